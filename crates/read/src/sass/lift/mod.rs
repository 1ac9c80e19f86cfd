//! Lifts machine code, sm_70 and later, to a [`Body`].
//!
//! An instruction that is not modelled makes its results unknown. One that the decoder doesn't know makes every register
//! and all memory unknown.

mod bits;
mod blocks;
mod compare;
mod context;
mod control;
mod convention;
mod division;
mod machine;
mod memory;
mod notes;
mod opaque;
mod own_code;
mod products;
mod registers;
mod sums;

use std::ops::Range;

use blocks::End;
pub use context::{Context, Part};
pub use convention::Convention;
use custack_model::Body;
use custack_model::body::{self, Terminator};
use machine::Machine;
use notes::Notes;
pub use own_code::{OwnCode, changed_registers};
use registers::REGISTERS;

use super::Code;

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
