//! Tells how much stack each CUDA kernel needs, and why when the compiler can't.

pub mod analysis;
pub mod cli;
pub mod diff;
pub mod findings;
pub mod glossary;
pub mod graph;
pub mod input;
pub mod model;
pub mod names;
pub mod pipeline;
pub mod policy;
pub mod readers;
pub mod render;
pub mod resources;
#[cfg(target_os = "linux")]
pub mod run;
pub mod wrap;
