//! What every reader produces and the analysis consumes: functions, their frames and their calls.

mod arch;
pub mod body;
mod call;
mod code;
mod fact;
mod frame;
mod function;
mod id;
mod inventory;
mod location;
pub mod log;
mod marker;
mod memory;
mod module;
pub mod names;
mod proof;
mod source;

pub use arch::{Arch, ParseArchError};
pub use body::Body;
pub use call::{AddressTaken, Call, Callee, IndirectCall, PointerSource, Scope, Table, TableEntry};
pub use code::Code;
pub use fact::{Claim, ClaimKind, Fact, FactSource};
pub use frame::{Alloca, Frame, FrameLayout};
pub use function::{CompilerStack, Function, Linkage, Resources, is_driver_function};
pub use id::FunctionId;
pub use inventory::Inventory;
pub use location::{ImageLocation, Launch, Provenance};
pub use marker::{Marker, Statement, StrayMarker, Unplaced};
pub use memory::{ConstantBanks, LocalAccess, ModuleMemory, Purpose, Storage, Variable};
pub use module::{Module, ModuleKind};
pub use proof::{DepthDriver, Progress, Proof};
pub use source::{DeclaredTypes, FileStamp, SourceLine, SourceMap, file_name};
