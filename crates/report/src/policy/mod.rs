//! Decides which findings fail a build: by `custack.toml`, the markers in the source, and a baseline.

pub mod baseline;
mod budget;
pub mod config;
mod offence;
mod review;
mod unused;
mod verdict;
mod waiver;

pub use baseline::Baseline;
pub use config::Config;
pub use review::{Policy, Review};
pub use verdict::{Accepted, Verdict};
