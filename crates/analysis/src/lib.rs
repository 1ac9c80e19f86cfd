//! What follows from the model, whatever it was read from: call targets, cycles, bounds and occupancy.

mod bound;
mod cause;
mod compiler_view;
mod coverage;
mod cycle;
mod deallocation;
mod depth;
mod driver;
mod facts;
mod family;
mod gpu;
mod graph;
mod link;
mod module;
mod nesting;
pub mod occupancy;
mod paths;
mod reach;
mod stack;
mod targets;
mod usage;

pub use bound::Cost;
pub use cause::{Cause, CauseKind};
pub use compiler_view::CompilerView;
pub use deallocation::PlainDeletions;
pub use depth::{CycleDepth, ProvedFact, SourceProofs};
pub use driver::{DEFAULT_LIMIT, MAX_LIMIT, round_limit};
pub use facts::{FactId, FactUse, Facts, Shortfall};
pub use gpu::Gpu;
pub use graph::{CallEdge, Evidence, Likelihood, ResolvedCall, Target};
pub use link::device_link;
pub use module::{AnalysedModule, Settings};
pub use reach::CauseSet;
pub use stack::Analysis;
pub use usage::{CycleId, Formula, StackUsage};
