//! How resources are named and marked, so that the cloud alone says whose they are.

mod mark;
mod name;
pub(crate) mod note;

use std::fmt::Write as _;

use serde::Serialize;
use sha2::{Digest, Sha256};

pub(crate) use mark::{Mark, users_labels};
pub(crate) use name::NameRule;

/// The first `length` hex digits of the SHA-256 of a value's JSON. Cloud names and labels contain it, so neither
/// it nor the JSON of what is passed may change: a field that is added has to be left out while it is not set.
pub(crate) fn digest(value: &impl Serialize, length: usize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let mut hex = Sha256::digest(json).iter().fold(String::new(), |mut hex, byte| {
        _ = write!(hex, "{byte:02x}");
        hex
    });
    hex.truncate(length);
    hex
}
