//! Lifts machine code, sm_70 and later, to a [`Body`].
//!
//! An instruction that is not modelled makes its results unknown. One that the decoder doesn't know makes every register
//! and all memory unknown.

mod bits;
mod blocks;
mod compare;
mod control;
mod convention;
mod division;
mod machine;
mod memory;
mod opaque;
mod products;
mod sums;

use std::ops::Range;
use std::rc::Rc;

use blocks::End;
pub use convention::{Convention, OwnCode, changed_registers};
use custack_model::Body;
use custack_model::body::{self, Builder, Terminator, Value};
use machine::{Machine, Notes, REGISTERS};

use super::{Code, Target};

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

/// Lifts the function in `range`, which [`Code::holds`]. A kernel has no `convention`.
///
/// The result is `None` before sm_70, and where the ways through the function are not all known.
pub fn lift(code: Code, range: Range<u32>, convention: Option<&Convention>, context: &dyn Context) -> Option<Body> {
    code.encoded(range.start)?;
    let (blocks, successors) = blocks::split(code, range, context)?;
    let mut notes = Notes::default();
    body::build(&successors, REGISTERS, |builder, index| {
        let block = &blocks[index];
        if index == 0 {
            notes = Notes::default();
        }
        let mut machine = Machine::new(builder, code, context, &mut notes);
        if index == 0 {
            machine.enter(convention);
        }
        for offset in code.offsets(block.instructions.clone()) {
            machine.step(offset, block.is_guarded);
        }
        match block.end {
            End::Jump => Terminator::Jump,
            End::Test(offset) => Terminator::Branch(machine.condition(offset)),
            End::Switch(offset) => Terminator::Switch(machine.selector(offset)),
            End::Return => machine.leave(convention),
            End::Exit => Terminator::Exit,
        }
    })
}
