//! Tests of the sandbox from outside, in one binary because each binary costs a link.
#![cfg(test)]

mod autoscaler;
mod compute;
mod gke;
mod stepped;
mod tpu;
mod up;
