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
    /// The first instruction that leaves the stack pointer at a variable depth.
    first_dynamic: Option<u32>,
    /// The multiples that it is rounded to at such a depth.
    roundings: Vec<u64>,
    /// Whether a fixed move may come between a variable one and its rounding.
    rounds_late: bool,
    /// The instructions that move the stack pointer by a variable amount, once for each amount.
    variable_moves: Vec<u32>,
    /// Those in a loop that take a constant off a stack pointer which an alloca has moved.
    /// Room for arguments is given back and struck off, so what is left are allocas of a constant size.
    constant_moves: Vec<u32>,
    /// The constant of the last of those, while neither a branch nor another move has followed it.
    last_taken: Option<i32>,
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
        if matches!(instruction.operation, Operation::Branch(_) | Operation::Switch | Operation::Resume(_)) {
            self.last_taken = None;
        }
        if !instruction.writes(Register::STACK_POINTER) {
            return;
        }
        let last_taken = self.last_taken.take();
        match after {
            Value::Stack(depth) => {
                let repeats = in_loop && matches!(before, Value::Stack(depth) if depth.is_dynamic());
                let is_variable = added_variables(instruction.operation) > 0;
                self.piles_up |= repeats && is_variable;
                match added_constant(instruction.operation).filter(|_| !is_variable) {
                    Some(bytes @ ..0) if repeats => {
                        self.constant_moves.push(offset);
                        self.last_taken = Some(bytes);
                    }
                    Some(bytes @ 0..) if last_taken == Some(-bytes) && !instruction.conditional => {
                        self.constant_moves.pop();
                    }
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
        self.first_dynamic.get_or_insert(offset);
        self.variable_moves.extend(std::iter::repeat_n(offset, added_variables(operation)));
        if let Operation::And(_, mask) = operation {
            self.roundings.extend(alignment_of(mask).map(u64::from));
            self.rounds_late |= !depth.ends_in_unknown();
        }
    }

    /// The instruction of each alloca, but for those that take a constant once.
    pub fn alloca_sites(&self) -> Vec<u32> {
        [&self.variable_moves[..], &self.constant_moves].concat()
    }

    /// The allocas, without the fixed moves that follow them.
    ///
    /// The user states one total. Rounding that total once is right only for a sole alloca that is rounded at once.
    /// Otherwise each rounding is charged its whole multiple, which it can't exceed wherever it comes.
    fn alloca(&self) -> Alloca {
        let sites = self.alloca_sites().len() as u32;
        let (alignment, extra) = match self.roundings[..] {
            [alignment] if sites == 1 && !self.rounds_late => (alignment, 0),
            _ => (Alloca::GRAIN, self.roundings.iter().sum()),
        };
        Alloca { address: self.first_dynamic.unwrap_or(0).into(), alignment, extra, per_turn: None, sites }
    }

    pub fn frame(&self) -> Frame {
        let own = self.alloca();
        let mut moves = self.deepest.unwrap_or(StackOffset::ENTRY).layout(own);
        let piles_up = self.piles_up || !self.constant_moves.is_empty();
        if let Some(alloca) = moves.alloca.as_mut().filter(|_| piles_up) {
            let rounding = self.roundings.iter().max().map_or(0, |largest| largest.saturating_sub(Alloca::GRAIN));
            alloca.per_turn = Some(alloca.extra - own.extra + rounding);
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

/// How many variable amounts it adds to a register.
fn added_variables(operation: Operation) -> usize {
    let Operation::Sum(terms) = operation else { return 0 };
    terms.iter().filter(|term| !matches!(term, Operand::Immediate(_))).count().saturating_sub(1)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[derive(Clone, Copy, Debug)]
    enum Move {
        Variable(u64),
        Fixed(i32),
        Round(u32),
        Branch,
    }

    fn frame_of(moves: &[Move], in_loop: bool) -> custack_model::FrameLayout {
        let (mut builder, mut before) = (FrameBuilder::default(), Value::Stack(StackOffset::ENTRY));
        let stack = Operand::Register(Register::STACK_POINTER);
        let sum = |term| Operation::Sum([stack, term, Operand::ZERO]);
        for (offset, &step) in (0..).zip(moves) {
            let (operation, after) = match step {
                Move::Variable(_) => (sum(Operand::Unknown), before.plus(&Value::Unknown)),
                Move::Fixed(bytes) => (sum(Operand::Immediate(-bytes as u32)), before.plus_constant(-bytes)),
                Move::Round(to) => (Operation::And(stack, to.wrapping_neg()), before.masked(to.wrapping_neg())),
                Move::Branch => (Operation::Branch(0), before.clone()),
            };
            let result = (!matches!(step, Move::Branch)).then_some((Register::STACK_POINTER, 1));
            builder.observe(offset, Instruction { operation, result, conditional: false }, in_loop, [&before, &after]);
            before = after;
        }
        builder.frame().layout()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..ProptestConfig::default() })]

        #[test]
        fn no_order_of_moves_goes_deeper_than_the_frame(start in 0..2000u64, moves in prop::collection::vec(prop_oneof![
            (0..1100u64).prop_map(Move::Variable),
            (0..140).prop_map(|words| Move::Fixed(8 * words)),
            (3..11u32).prop_map(|bits| Move::Round(1u32 << bits)),
        ], 1..8)) {
            let (mut depth, mut total) = (start, 0);
            for &step in &moves {
                match step {
                    Move::Variable(bytes) => (depth, total) = (depth + bytes, total + bytes),
                    Move::Fixed(bytes) => depth += bytes as u64,
                    Move::Round(to) => depth = depth.next_multiple_of(to.into()),
                    Move::Branch => {}
                }
            }
            prop_assert!(frame_of(&moves, false).stack_after(start, total) >= depth);
        }
    }

    #[test]
    fn only_a_constant_that_is_surely_given_back_is_no_alloca() {
        let sites = |rest: &[Move]| frame_of(&[&[Move::Variable(0)], rest].concat(), true).alloca.unwrap().sites;
        let (take, release) = (Move::Fixed(256), Move::Fixed(-256));
        assert_eq!(sites(&[take, release]), 1);
        assert_eq!(sites(&[take, take, release, release]), 2);
        assert_eq!(sites(&[take, Move::Branch, release]), 2);
    }
}
