//! Tests of the sandbox from outside, in one binary because each binary costs a link.
#![cfg(test)]

mod compute;
mod up;
