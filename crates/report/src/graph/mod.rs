//! Who calls whom, with which frames.

mod build;
mod need;
mod node;
mod select;
mod tree;
pub mod what_if;

pub use node::{Edge, Graph, Node, Root, TargetEvidence};
pub use select::RootSelector;
pub use tree::{Ending, Step, TreeSize, Walker};
