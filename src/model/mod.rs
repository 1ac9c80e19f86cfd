//! What every reader produces and the analysis consumes: functions, their frames and their calls.

mod arch;
mod call;
mod frame;
mod function;
pub mod log;
mod marker;
mod memory;
mod module;
mod source;

pub use arch::Arch;
pub use call::{AddressTaken, Call, Callee, PointerCall, PointerSource, Scope, Table, TableEntry};
pub use frame::{Alloca, Frame, Moves};
pub use function::{CompilerStack, Function, FunctionId, Linkage, Resources, is_driver_function};
pub use marker::{Marker, Statement, StrayMarker, Unplaced};
pub use memory::{ConstantBanks, Inventory, LocalAccess, ModuleMemory, Purpose, Storage, Variable};
pub use module::{Module, ModuleKind};
pub use source::{SourceLine, SourceMap};
