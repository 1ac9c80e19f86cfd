//! What the decoder needs to know from outside the code.

use super::instruction::Target;
use super::registers::Registers;
use super::value::AbstractValue;

/// What the rest of the cubin says about a section's code. Offsets count from the section's start.
pub trait SectionContext {
    /// The symbol and addend that the loader writes into the instruction at `offset`.
    fn relocation(&self, offset: u32) -> Option<(usize, i32)>;
    /// The labels of the jump at `offset`. Empty where they are not recorded.
    fn jump_table(&self, offset: u32) -> &[u32];
    /// Whether the call at `offset` is recorded as going into the driver.
    fn is_driver_call(&self, offset: u32) -> bool;
    /// The registers that the call at `offset` may change. `None` where it may be any.
    fn changed_by_call(&self, offset: u32, target: Target) -> Option<Registers>;
    /// What a word of a constant bank holds.
    fn constant(&self, bank: u8, offset: u32) -> AbstractValue;
    /// Whether the table that turns this kernel's function pointers into code offsets starts here.
    fn is_function_table(&self, bank: u8, offset: i32) -> bool;
    /// C++ can't take the address of these, so only the compiler's own temporaries ever hold it.
    fn is_constructor_or_destructor(&self, symbol: usize) -> bool;
}
