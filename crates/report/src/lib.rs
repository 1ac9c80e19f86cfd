//! What custack has to say of an input: findings, figures, call graphs, the policy and differences.

pub mod diff;
pub mod english;
pub mod findings;
pub mod graph;
mod item;
pub mod policy;
pub mod resources;

pub use item::Item;
