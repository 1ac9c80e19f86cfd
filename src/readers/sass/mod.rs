//! Reads calls and stack-pointer moves from machine code. It is not a disassembler.
//!
//! Nearly every function reserves one fixed frame and makes direct calls, which a single quick scan finds. The others
//! are traced along their control flow.

mod code;
mod depth;
mod flow;
mod instruction;
pub mod local;
mod maxwell;
mod registers;
mod state;
mod trace;
mod value;
mod volta;
mod watch;

use std::ops::Range;

pub use code::Code;
use instruction::{Access, Operand, Register, Space};
pub use instruction::{Operation, Target};
pub use registers::Registers;
pub use value::{Origin, Place};

use crate::model::{Frame, Moves};

/// With more calls through pointers, one trace of the whole function is quicker than a look at each.
const MAX_NEARBY_CALLS: usize = 4;

/// What the rest of the cubin says about a section's code. Offsets count from the section's start.
pub trait Surroundings {
    /// The symbol and addend that the loader writes into the instruction at `offset`.
    fn relocation(&self, offset: u32) -> Option<(usize, i32)>;
    /// The labels of the jump at `offset`. Empty where they are not recorded.
    fn jump_table(&self, offset: u32) -> &[u32];
    /// Whether the call at `offset` is recorded as going into the driver.
    fn is_driver_call(&self, offset: u32) -> bool;
    /// The registers that the call at `offset` may change. `None` where it may be any.
    fn changed_by_call(&self, offset: u32, target: Target) -> Option<Registers>;
    /// What a word of a constant bank holds.
    fn constant(&self, bank: u8, offset: u32) -> Origin;
    /// Whether the table that turns this kernel's function pointers into code offsets starts here.
    fn is_function_table(&self, bank: u8, offset: i32) -> bool;
    /// C++ can't take the address of these, so only the compiler's own temporaries ever hold it.
    fn is_constructor_or_destructor(&self, symbol: usize) -> bool;
}

/// Where a call goes, in the terms of the section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// To this offset.
    Offset(u32),
    /// To this symbol.
    Symbol(usize),
    /// Through a pointer.
    Pointer {
        /// Whether the pointer is an offset in the section rather than an address.
        relative: bool,
        /// Every way that it may have come about, if that is known.
        origins: Option<Vec<Origin>>,
    },
}

/// What one function does with the stack.
pub struct Body {
    /// Its addresses are offsets in the section.
    pub frame: Frame,
    /// Each call with its offset, in order. Calls into the driver that are recorded as such are left out.
    pub calls: Vec<(u32, Destination)>,
}

/// Reads the function in `range`, which [`Code::holds`]. `has_neighbours` says that its section holds others too.
pub fn read(
    code: Code,
    range: Range<u32>,
    is_kernel: bool,
    has_neighbours: bool,
    surroundings: &impl Surroundings,
) -> Body {
    let mut calls = Vec::new();
    let mut stack_writes = Vec::new();
    let mut labels = Vec::new();
    for offset in code.notable(range.clone()) {
        let instruction = code.instruction(offset);
        match instruction.operation {
            // The compiler also uses a call as a long jump within a function.
            Operation::Call(Target::Offset(label)) if range.contains(&label) && !is_entry(code, &range, label) => {
                labels.push(label);
            }
            Operation::Call(target) if !surroundings.is_driver_call(offset) => calls.push((offset, target)),
            _ if instruction.writes(Register::STACK_POINTER) => stack_writes.push((offset, instruction.operation)),
            _ => {}
        }
    }

    let plain = plain_frame(code, is_kernel, &stack_writes);
    if plain.is_none() && is_kernel && calls.is_empty() && has_no_stack(code, range.clone(), &stack_writes) {
        return Body { frame: Frame::Moves(Moves::default()), calls: Vec::new() };
    }
    let is_pointer = |(_, target): &&(u32, Target)| matches!(target, Target::Pointer { .. });
    let pointer_calls: Vec<_> = calls.iter().filter(is_pointer).map(|(offset, _)| *offset).collect();
    let mut knows_labels = true;
    if has_neighbours || !pointer_calls.is_empty() || plain.is_some_and(|frame| frame.bytes > 0) {
        for offset in code.branches(range.clone()) {
            match code.instruction(offset).operation {
                Operation::Branch(label) if !range.contains(&label) => calls.push((offset, Target::Offset(label))),
                Operation::Branch(label) | Operation::Push(_, label) => labels.push(label),
                Operation::Switch => {
                    knows_labels &= !surroundings.jump_table(offset).is_empty();
                    labels.extend(surroundings.jump_table(offset).iter().chain([&offset]));
                }
                _ => {}
            }
        }
        calls.sort_by_key(|(offset, _)| *offset);
    }
    // In a loop, the one subtraction is an alloca of a constant size.
    let plain = plain.filter(|frame| frame.bytes == 0 || labels.iter().all(|&label| label > frame.offset));
    let plain = plain.map(|frame| Frame::Moves(Moves::fixed(frame.bytes)));

    // A large kernel often has one call through a table, which the instructions just before it explain.
    let nearby = |&call: &u32| {
        let start = labels.iter().copied().filter(|&label| label <= call).fold(range.start, u32::max);
        Some((call, knows_labels.then(|| trace::table_read(code, start, call, surroundings))??))
    };
    let quick = plain.filter(|_| pointer_calls.len() <= MAX_NEARBY_CALLS);
    let (frame, pointers) = quick
        .and_then(|frame| Some((frame, pointer_calls.iter().map(nearby).collect::<Option<_>>()?)))
        .unwrap_or_else(|| {
            let trace = trace::trace(code, range.clone(), is_kernel, surroundings);
            (plain.unwrap_or(trace.frame), trace.pointers)
        });
    let destination = |offset: u32, target| match (target, surroundings.relocation(offset)) {
        (Target::Pointer { relative, .. }, _) => {
            let origins = pointers.get(&offset).and_then(|value| value.origins()).map(<[Origin]>::to_vec);
            Destination::Pointer { relative, origins }
        }
        (_, Some((symbol, _))) => Destination::Symbol(symbol),
        (Target::Offset(label), None) => Destination::Offset(label),
        (Target::Relocated, None) => Destination::Offset(u32::MAX),
    };
    Body { frame, calls: calls.into_iter().map(|(offset, target)| (offset, destination(offset, target))).collect() }
}

fn is_entry(code: Code, function: &Range<u32>, label: u32) -> bool {
    code.landing(label) == code.landing(function.start)
}

/// Hand-scheduled kernels use the stack pointer as one more register. They never set it up, nor touch local memory.
fn has_no_stack(code: Code, range: Range<u32>, stack_writes: &[(u32, Operation)]) -> bool {
    !stack_writes.iter().any(|&(_, operation)| sets_up_stack(code, operation)) && code.local_accesses(range).is_empty()
}

/// Whether it fetches the stack pointer that a kernel starts with.
fn sets_up_stack(code: Code, operation: Operation) -> bool {
    match operation {
        Operation::Load(Access { space: Space::Constant(0), base: Operand::ZERO, offset, words: 1, .. }) => {
            offset as u32 == code.stack_top()
        }
        Operation::Sum([only, Operand::ZERO, Operand::ZERO] | [Operand::ZERO, only, Operand::ZERO]) => {
            only == Operand::Constant { bank: 0, offset: code.stack_top() }
        }
        _ => false,
    }
}

/// A frame that one instruction reserves.
#[derive(Clone, Copy, Default)]
struct PlainFrame {
    offset: u32,
    bytes: u64,
}

/// The frame, if the only writes of the stack pointer set it up, subtract one constant and add constants back.
fn plain_frame(code: Code, is_kernel: bool, stack_writes: &[(u32, Operation)]) -> Option<PlainFrame> {
    let mut frame = PlainFrame::default();
    for &(offset, operation) in stack_writes {
        match operation {
            _ if is_kernel && sets_up_stack(code, operation) => {}
            Operation::Sum([Operand::Register(Register::STACK_POINTER), Operand::Immediate(added), Operand::ZERO]) => {
                match added as i32 {
                    0.. => {}
                    taken if frame.bytes == 0 => frame = PlainFrame { offset, bytes: taken.unsigned_abs().into() },
                    _ => return None,
                }
            }
            _ => return None,
        }
    }
    Some(frame)
}
