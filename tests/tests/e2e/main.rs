//! The end-to-end suite.
#![cfg(test)]

mod wire;
