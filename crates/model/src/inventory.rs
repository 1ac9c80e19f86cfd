//! What a reader can tell of an object's memory on request.

use super::{Function, LocalAccess, ModuleMemory, Variable};

/// Where one object's memory goes. A reader works out each answer when it is asked.
pub trait Inventory {
    /// What all its kernels share.
    fn memory(&self) -> &ModuleMemory;
    /// Its named constant and global variables.
    fn module_variables(&self) -> Vec<Variable>;
    /// The shared variables of one of its kernels, as far as their names are recorded.
    fn shared_variables(&self, kernel: &Function) -> Vec<Variable>;
    /// The loads and stores of local memory in one of its functions. `None` where the code is not decoded.
    fn local_accesses(&self, function: &Function) -> Option<Vec<LocalAccess>>;
}
