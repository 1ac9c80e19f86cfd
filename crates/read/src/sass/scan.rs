//! The quick look at a function, which settles nearly all of them.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::code::Code;
use super::instruction::{Access, Operand, Operation, Register, Space, Target};
use super::value::Value;
use super::{SectionContext, dataflow};

/// With more calls through pointers, one trace of the whole function is quicker than a look at each.
const MAX_NEARBY_CALLS: usize = 4;

/// A function's calls and writes of the stack pointer, each with its offset.
pub struct Scan<'s, S> {
    code: Code<'s>,
    range: Range<u32>,
    context: &'s S,
    pub calls: Vec<(u32, Target)>,
    stack_writes: Vec<(u32, Operation)>,
    /// Where jumps land. They are all there only after [`Self::add_labels`].
    labels: Vec<u32>,
    has_unknown_labels: bool,
}

impl<'s, S: SectionContext> Scan<'s, S> {
    pub fn new(code: Code<'s>, range: Range<u32>, context: &'s S) -> Self {
        let (mut calls, mut stack_writes, mut labels) = (Vec::new(), Vec::new(), Vec::new());
        let is_inner = |label| range.contains(&label) && code.landing(label) != code.landing(range.start);
        for offset in code.notable(range.clone()) {
            let instruction = code.instruction(offset);
            match instruction.operation {
                // The compiler also uses a call as a long jump within a function.
                Operation::Call(Target::Offset(label)) if is_inner(label) => labels.push(label),
                Operation::Call(target) if !context.is_driver_call(offset) => calls.push((offset, target)),
                // A branch into another function counts as a call.
                Operation::Branch(to) if !range.contains(&to) => calls.push((offset, Target::Offset(to))),
                operation if instruction.writes(Register::STACK_POINTER) => stack_writes.push((offset, operation)),
                _ => {}
            }
        }
        Self { code, range, context, calls, stack_writes, labels, has_unknown_labels: false }
    }

    /// A second pass, which few functions need.
    pub fn add_labels(&mut self) {
        for offset in self.code.branches(self.range.clone()) {
            match self.code.instruction(offset).operation {
                Operation::Branch(to) if !self.range.contains(&to) => {}
                Operation::Branch(label) | Operation::Push(_, label) => self.labels.push(label),
                Operation::Switch => {
                    let table = self.context.jump_table(offset);
                    self.has_unknown_labels |= table.is_empty();
                    self.labels.extend(table.iter().chain([&offset]));
                }
                _ => {}
            }
        }
    }

    pub fn pointer_calls(&self) -> impl Iterator<Item = u32> {
        self.calls.iter().filter(|(_, target)| matches!(target, Target::Pointer { .. })).map(|(offset, _)| *offset)
    }

    /// The frame, if the only writes of the stack pointer set it up, subtract one constant and add constants back.
    pub fn plain_frame(&self, is_kernel: bool) -> Option<PlainFrame> {
        self.single_subtraction(is_kernel).or_else(|| (is_kernel && self.has_no_stack()).then(PlainFrame::default))
    }

    fn single_subtraction(&self, is_kernel: bool) -> Option<PlainFrame> {
        let mut frame = PlainFrame::default();
        for &(offset, operation) in &self.stack_writes {
            let added = match operation {
                _ if is_kernel && sets_up_stack(self.code, operation) => continue,
                Operation::Sum(
                    [Operand::Register(Register::STACK_POINTER), Operand::Immediate(added), Operand::ZERO],
                ) => added as i32,
                _ => return None,
            };
            match added {
                0.. => {}
                _ if frame.bytes == 0 => frame = PlainFrame { offset, bytes: added.unsigned_abs().into() },
                _ => return None,
            }
        }
        Some(frame)
    }

    /// Hand-scheduled kernels use the stack pointer as one more register. They never set it up, call, or touch local
    /// memory.
    fn has_no_stack(&self) -> bool {
        self.calls.is_empty()
            && !self.stack_writes.iter().any(|&(_, operation)| sets_up_stack(self.code, operation))
            && self.code.local_accesses(self.range.clone()).is_empty()
    }

    /// In a loop, the one subtraction is an alloca of a constant size.
    pub fn may_repeat(&self, frame: PlainFrame) -> bool {
        frame.bytes > 0 && self.labels.iter().any(|&label| label <= frame.offset)
    }

    /// The pointer of each call, if all are read from tables just before. A large kernel often has one such call.
    pub fn nearby_pointers(&self) -> Option<FxHashMap<u32, Value>> {
        let nearby = |call: u32| {
            let start = self.labels.iter().copied().filter(|&label| label <= call).fold(self.range.start, u32::max);
            if self.has_unknown_labels || self.pointer_calls().nth(MAX_NEARBY_CALLS).is_some() {
                return None;
            }
            Some((call, dataflow::table_read(self.code, start, call, self.context)?))
        };
        self.pointer_calls().map(nearby).collect()
    }
}

/// A frame that one instruction reserves.
#[derive(Clone, Copy, Default)]
pub struct PlainFrame {
    offset: u32,
    pub bytes: u64,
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
