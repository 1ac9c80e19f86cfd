//! Makes a frame of the values that the stack pointer takes.

use custack_model::{Alloca, Frame};

use super::instruction::{Instruction, Operand, Operation, Register};
use super::stack_offset::StackOffset;
use super::value::{Value, alignment_of};

/// An unknown stack pointer leaves the frame unknown, but for two things that compilers do. An epilogue may copy back a
/// saved one that the trace has lost sight of, and the register may serve as scratch for a few instructions. Neither
/// stores or calls meanwhile.
#[derive(Default)]
pub struct FrameBuilder {
    deepest: Option<StackOffset>,
    alloca: Option<Alloca>,
    /// The instructions that move the stack pointer by a variable amount.
    pub alloca_sites: Vec<u32>,
    /// Whether an alloca in a loop starts from where an earlier one left the stack pointer.
    piles_up: bool,
    /// Whether the last move took a constant off a stack pointer that an alloca had moved.
    follows_growth: bool,
    /// The first instruction that makes the stack pointer unknown.
    first_unknown: Option<u32>,
    /// Whether one of those does more than copy.
    computes_unknown: bool,
    is_used_unknown: bool,
    is_left_unknown: bool,
}

impl FrameBuilder {
    /// The last argument has the stack pointer's values before and after the instruction.
    pub fn observe(&mut self, offset: u32, instruction: Instruction, in_loop: bool, [before, after]: [&Value; 2]) {
        if !matches!(before, Value::Stack(_)) {
            match instruction.operation {
                Operation::Store(..) | Operation::Call(_) | Operation::Unknown => self.is_used_unknown = true,
                Operation::Leave => self.is_left_unknown = true,
                _ => {}
            }
        }
        match after {
            _ if !instruction.writes(Register::STACK_POINTER) => {}
            Value::Stack(depth) => {
                let was_dynamic = matches!(before, Value::Stack(depth) if depth.is_dynamic());
                // An alloca of a constant size is told from room for arguments by the rounding that follows it.
                let is_rounding = self.follows_growth && matches!(instruction.operation, Operation::And(..));
                self.piles_up |= in_loop && was_dynamic && (adds_variable(instruction.operation) || is_rounding);
                self.follows_growth = was_dynamic && subtracts_constant(instruction.operation);
                self.reach(offset, instruction.operation, *depth);
            }
            _ => {
                self.first_unknown.get_or_insert(offset);
                self.computes_unknown |= !only_restores(instruction.operation);
            }
        }
    }

    fn reach(&mut self, offset: u32, operation: Operation, depth: StackOffset) {
        self.deepest = Some(self.deepest.unwrap_or(StackOffset::ENTRY).deepest(depth));
        if !depth.is_dynamic() {
            return;
        }
        let alloca = self.alloca.get_or_insert(Alloca { address: offset.into(), ..Alloca::default() });
        alloca.sites += u32::from(adds_variable(operation));
        self.alloca_sites.extend(adds_variable(operation).then_some(offset));
        if let Operation::And(_, mask) = operation {
            // The user states one total, and each alloca is rounded on its own.
            let alignment = alignment_of(mask).unwrap_or(0).into();
            alloca.extra += alloca.alignment.min(alignment);
            alloca.alignment = alloca.alignment.max(alignment);
        }
    }

    pub fn frame(&self) -> Frame {
        let mut moves = self.deepest.unwrap_or(StackOffset::ENTRY).layout(self.alloca.unwrap_or_default());
        if let (Some(alloca), Some(own)) = (moves.alloca.as_mut().filter(|_| self.piles_up), self.alloca) {
            alloca.per_turn = Some(alloca.extra - own.extra + alloca.alignment.saturating_sub(Alloca::GRAIN));
        }
        let saves_stack_pointer = moves.alignment > 1 || moves.alloca.is_some();
        let is_harmless = !self.is_used_unknown
            && if self.is_left_unknown {
                saves_stack_pointer && !self.computes_unknown
            } else {
                self.deepest.is_some()
            };
        match self.first_unknown {
            Some(offset) if !is_harmless => Frame::NotUnderstood(offset.into()),
            _ => Frame::Known(moves),
        }
    }
}

fn adds_variable(operation: Operation) -> bool {
    let is_variable = |term: &&Operand| !matches!(term, Operand::Immediate(_));
    matches!(operation, Operation::Sum(terms) if terms.iter().filter(is_variable).count() > 1)
}

fn subtracts_constant(operation: Operation) -> bool {
    let is_negative = |term: &Operand| matches!(term, Operand::Immediate(bytes) if (*bytes as i32) < 0);
    matches!(operation, Operation::Sum(terms) if terms.iter().any(is_negative))
}

/// Whether it is a copy, a reload, or the release of a fixed frame.
fn only_restores(operation: Operation) -> bool {
    match operation {
        Operation::Load(_) => true,
        Operation::Sum(terms) => {
            let is_release = |term: &&Operand| matches!(term, Operand::Immediate(bytes) if *bytes as i32 >= 0);
            matches!(terms.iter().filter(|term| !is_release(term)).collect::<Vec<_>>()[..], [Operand::Register(_)])
        }
        _ => false,
    }
}
