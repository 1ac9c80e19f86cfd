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
pub use convention::{Convention, PASSED};
use custack_model::Body;
use custack_model::body::{self, Port, StackArguments, Terminator};
use machine::Machine;
use notes::Notes;
pub use own_code::{OwnCode, changed_registers};
use registers::REGISTERS;

use super::Code;
use super::instruction::Register;

/// Lifts the function in `range`, which [`Code::holds`]. A kernel has no `convention`.
///
/// The result is `None` before sm_70, and where the ways through the function are not all known.
pub fn lift(code: Code, range: Range<u32>, convention: Option<&Convention>, context: &dyn Context) -> Option<Body> {
    code.encoded(range.start)?;
    let (blocks, successors) = blocks::split(code, range, context)?;
    let mut notes = Notes::default();
    let body = body::build(&successors, REGISTERS, |builder, index| {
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
    })?;
    let port = Port(Register::STACK_POINTER.0);
    let stack_arguments = notes.frame_bytes.map(|bytes| StackArguments { port, offset: bytes as i32 });
    Some(Body { stack_arguments: stack_arguments.filter(|_| convention.is_some()), ..body })
}
