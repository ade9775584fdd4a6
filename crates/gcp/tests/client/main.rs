//! The client against a scripted server on loopback.
#![cfg(test)]

mod credentials;
mod mock;
mod operations;
mod reads;
mod writes;
