//! Stands between a build and its compiler: runs it without its stack warning, and judges what it wrote.

mod args;
pub mod child;
mod compile;
mod compiler;
mod gate;
mod job;
mod link;
mod output;
mod product;
mod steps;
mod written;

pub use gate::{Ending, Gate, GateError};
pub use job::Job;
pub use product::Product;
