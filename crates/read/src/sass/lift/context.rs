//! What the lifter needs to know besides the instructions.

use std::rc::Rc;

use custack_model::body::{Builder, Value};

use super::convention::Convention;
use crate::sass::Target;

/// What the rest of the cubin says about a section's code. Offsets count from the section's start.
pub trait Context {
    /// What the loader writes into the instruction at `offset`: an address, and which part of it.
    fn relocation(&self, builder: &mut Builder, offset: u32) -> Option<(Value, Part)>;
    /// The word at this offset of a constant bank, if it is known before the launch.
    fn constant(&self, builder: &mut Builder, bank: u8, offset: u32) -> Option<Value>;
    /// The address of what lies at `index + offset` in a constant bank.
    fn bank_address(&self, builder: &mut Builder, bank: u8, index: Option<Value>, offset: i64) -> Value;
    /// The labels of the jump at `offset`. Empty where they are not recorded.
    fn jump_table(&self, offset: u32) -> &[u32];
    /// Where the kernel's own bank has the table that turns function pointers into code offsets.
    fn function_table(&self) -> Option<u32>;
    /// The address of the function that starts at this offset.
    fn function_at(&self, builder: &mut Builder, offset: u32) -> Option<Value>;
    /// How the call at `offset` uses the registers.
    fn convention(&self, offset: u32, target: Target) -> Rc<Convention>;
    /// The model's address for an offset.
    fn address(&self, offset: u32) -> u64;
}

/// The part of an address that a relocation writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The low word, which is all of an address in shared memory or in a bank.
    Low,
    /// The high word.
    High,
    /// What the instruction takes as an address, or a part that is not known.
    Other,
}
