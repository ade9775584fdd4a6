//! The wire types, as their users see them. The end-to-end suite holds them to Google's discovery documents.
#![cfg(test)]

mod addresses;
mod errors;
mod requests;
mod resources;

fn id(path: &str) -> slicekeeper_wire::ResourceId {
    format!("projects/lab/{path}").parse().unwrap()
}
