//! End-to-end tests: the built binary, a real API server and the emulator.

pub mod discovery;
