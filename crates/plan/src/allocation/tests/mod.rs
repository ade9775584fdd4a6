//! The allocator, as a pure function of a reservation's figures and the entries on it.

mod caps;
mod index;
mod limits;
mod order;

use std::sync::Arc;

use slicekeeper_api::UsageUnit;

use super::allocator::allocate;
use super::{Allocation, Capacity, Indexed};
use crate::cloud::Stock;
use crate::testing::now;

fn capacity(total: u32, used: u32) -> Capacity {
    Capacity { stock: Stock { unit: UsageUnit::Chips, total, usable: total, used }, outsiders: 0, layout: None }
}

fn allocation(total: u32, used: u32, entries: &[Indexed]) -> Allocation {
    allocate(&capacity(total, used), &entries.iter().cloned().map(Arc::new).collect::<Vec<_>>(), now())
}
