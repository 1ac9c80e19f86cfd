//! Where registers, stack, shared and constant memory go.

mod breakdown;
mod module;

pub(crate) use breakdown::BreakdownBuilder;
pub use breakdown::{Breakdown, StackUse, Traffic};
pub(crate) use module::named_variables;
pub use module::{ModuleRecord, NamedVariable};
