//! Stands between a build and its compiler: runs it without its stack warning, and judges what it wrote.

mod args;
pub mod child;
mod compile;
mod compiler;
mod gate;
mod job;
mod output;
mod product;

pub use gate::{Ending, Gate, GateError};
pub use job::Job;
pub use product::Product;
