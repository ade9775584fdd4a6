//! Clusters that run under one installation name, and which of them may do what.
//!
//! Each keeps an [announcement] in Google Cloud, and [`election`] works out from all of them where one stands.

pub mod announcement;
pub mod election;
mod peers;
mod settings;

pub use peers::{Peers, Rank, Rival};
pub use settings::Installation;
