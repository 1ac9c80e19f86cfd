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
    variable_moves: Vec<u32>,
    /// Those in a loop that take a constant off a stack pointer which an alloca has moved, each with that constant.
    /// Room for arguments is given back and struck off, so what is left are allocas of a constant size.
    constant_moves: Vec<(u32, i32)>,
    /// Whether a variable move in a loop starts from where an earlier one left the stack pointer.
    piles_up: bool,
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
                let repeats = in_loop && matches!(before, Value::Stack(depth) if depth.is_dynamic());
                self.piles_up |= repeats && adds_variable(instruction.operation);
                match added_constant(instruction.operation).filter(|_| !adds_variable(instruction.operation)) {
                    Some(bytes @ ..0) if repeats => self.constant_moves.push((offset, bytes)),
                    Some(bytes @ 0..) if repeats => _ = self.constant_moves.pop_if(|(_, taken)| *taken == -bytes),
                    _ => {}
                }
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
        self.variable_moves.extend(adds_variable(operation).then_some(offset));
        if let Operation::And(_, mask) = operation {
            // The user states one total, and each alloca is rounded on its own.
            let alignment = alignment_of(mask).unwrap_or(0).into();
            alloca.extra += alloca.alignment.min(alignment);
            alloca.alignment = alloca.alignment.max(alignment);
        }
    }

    /// The instruction of each alloca, but for those that take a constant once.
    pub fn alloca_sites(&self) -> Vec<u32> {
        self.variable_moves.iter().copied().chain(self.constant_moves.iter().map(|&(offset, _)| offset)).collect()
    }

    pub fn frame(&self) -> Frame {
        let alloca = Alloca { sites: self.alloca_sites().len() as u32, ..self.alloca.unwrap_or_default() };
        let mut moves = self.deepest.unwrap_or(StackOffset::ENTRY).layout(alloca);
        let piles_up = self.piles_up || !self.constant_moves.is_empty();
        if let (Some(alloca), Some(own)) = (moves.alloca.as_mut().filter(|_| piles_up), self.alloca) {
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

fn added_constant(operation: Operation) -> Option<i32> {
    let Operation::Sum(terms) = operation else { return None };
    let constant = |term: &Operand| if let Operand::Immediate(bytes) = term { Some(*bytes as i32) } else { None };
    terms.iter().filter_map(constant).reduce(i32::wrapping_add)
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
