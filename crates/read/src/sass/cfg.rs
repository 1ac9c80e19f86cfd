//! A function's basic blocks and the ways between them.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::SectionContext;
use super::code::Code;
use super::instruction::{Instruction, Operation, Target, Token};

/// How many different reconvergence stacks one block is walked with. Compiled code has one or two.
const MAX_WALKS: usize = 16;

pub struct Block {
    /// Its indices in [`Flow::instructions`].
    pub instructions: Range<usize>,
    pub successors: Vec<usize>,
}

pub struct Flow {
    /// Each instruction with its offset.
    pub instructions: Vec<(u32, Instruction)>,
    /// In address order, so the entry is first.
    pub blocks: Vec<Block>,
    /// Whether every jump's labels are known. If not, a thread may enter a block anywhere.
    pub is_complete: bool,
}

impl Flow {
    pub fn new(code: Code, range: Range<u32>, context: &impl SectionContext) -> Self {
        let instructions: Vec<_> = code.offsets(range.clone()).map(|at| (at, code.instruction(at))).collect();
        let index_of = |label: u32| instructions.binary_search_by_key(&code.landing(label), |(at, _)| *at).ok();
        let labels = |offset: u32, operation: Operation| match operation {
            Operation::Call(Target::Offset(label)) if code.landing(label) == code.landing(range.start) => Vec::new(),
            Operation::Branch(label) | Operation::Push(_, label) | Operation::Call(Target::Offset(label)) => {
                index_of(label).into_iter().collect()
            }
            Operation::Switch => context.jump_table(offset).iter().filter_map(|&to| index_of(to)).collect(),
            _ => Vec::new(),
        };

        let mut starts = vec![0];
        for (index, &(offset, instruction)) in instructions.iter().enumerate() {
            let labels = labels(offset, instruction.operation);
            if !labels.is_empty() || diverts(instruction.operation) {
                starts.push(index + 1);
                starts.extend(labels);
            }
        }
        starts.push(instructions.len());
        starts.sort_unstable();
        starts.dedup();

        let mut blocks = Vec::new();
        let mut pushed = Vec::new();
        let mut lost = Vec::new();
        for (number, bounds) in starts.windows(2).enumerate() {
            let (offset, last) = instructions[bounds[1] - 1];
            let labels = labels(offset, last.operation);
            let mut successors: Vec<_> = labels.iter().filter_map(|index| starts.binary_search(index).ok()).collect();
            pushed.push(if matches!(last.operation, Operation::Push(..)) { successors.pop() } else { None });
            if last.operation == Operation::Switch && successors.is_empty() {
                lost.push(number);
            }
            if (last.conditional || !diverts(last.operation)) && bounds[1] < instructions.len() {
                successors.push(number + 1);
            }
            blocks.push(Block { instructions: bounds[0]..bounds[1], successors });
        }

        let mut flow = Self { instructions, blocks, is_complete: true };
        lost.extend(flow.connect_resumes(&pushed));
        flow.connect_to_every_block(&lost);
        flow
    }

    /// For each block, whether it may lie in a loop: whether it is passed over by a jump backwards.
    pub fn may_loop(&self) -> Vec<bool> {
        let mut earliest_target = usize::MAX;
        let mut may_loop = vec![false; self.blocks.len()];
        for (index, block) in self.blocks.iter().enumerate().rev() {
            earliest_target = block.successors.iter().copied().fold(earliest_target, usize::min);
            may_loop[index] = earliest_target <= index;
        }
        may_loop
    }

    fn last_operation(&self, block: usize) -> Operation {
        self.instructions[self.blocks[block].instructions.end - 1].1.operation
    }

    /// Before sm_70, `SYNC`, `BRK` and `CONT` go to a label that an earlier instruction pushed. This walks the function
    /// with that stack, and returns the blocks whose label it could not find.
    fn connect_resumes(&mut self, pushed: &[Option<usize>]) -> Vec<usize> {
        let resumes: Vec<_> =
            (0..self.blocks.len()).filter(|&at| matches!(self.last_operation(at), Operation::Resume(_))).collect();
        if resumes.is_empty() {
            return resumes;
        }
        let mut stacks = TokenStacks::default();
        let mut seen = FxHashSet::default();
        let mut walks = vec![0; self.blocks.len()];
        let mut edges = FxHashSet::default();
        let mut pending = vec![(0, None)];
        while let Some((block, mut stack)) = pending.pop() {
            if !seen.insert((block, stack)) {
                continue;
            }
            walks[block] += 1;
            if walks[block] > MAX_WALKS {
                return resumes;
            }
            match (self.last_operation(block), pushed[block]) {
                (Operation::Push(token, _), Some(label)) => stack = Some(stacks.push(stack, token, label)),
                (Operation::Resume(token), _) => {
                    let Some((label, rest)) = stacks.resume(stack, token) else { return resumes };
                    edges.insert((block, label));
                    pending.push((label, rest));
                }
                _ => {}
            }
            pending.extend(self.blocks[block].successors.iter().map(|&next| (next, stack)));
        }
        for (block, label) in edges {
            self.blocks[block].successors.push(label);
        }
        Vec::new()
    }

    /// Lets each of `blocks` go to any block but the entry, by way of one empty block so that the edges stay few.
    fn connect_to_every_block(&mut self, blocks: &[usize]) {
        if blocks.is_empty() {
            return;
        }
        let hub = self.blocks.len();
        for &block in blocks {
            self.blocks[block].successors.push(hub);
        }
        self.blocks.push(Block { instructions: 0..0, successors: (1..hub).collect() });
        self.is_complete = false;
    }
}

/// Whether a thread that runs it does not go on to the next instruction.
fn diverts(operation: Operation) -> bool {
    matches!(operation, Operation::Branch(_) | Operation::Switch | Operation::Leave | Operation::Resume(_))
}

/// A reconvergence stack: the index of its top entry, or `None` when it is empty.
type Stack = Option<usize>;

/// Every reconvergence stack seen, sharing their lower parts, so that equal stacks have equal indices.
#[derive(Default)]
struct TokenStacks {
    entries: Vec<(Stack, Token, usize)>,
    indices: FxHashMap<(Stack, Token, usize), usize>,
}

impl TokenStacks {
    fn push(&mut self, below: Stack, token: Token, label: usize) -> usize {
        *self.indices.entry((below, token, label)).or_insert_with(|| {
            self.entries.push((below, token, label));
            self.entries.len() - 1
        })
    }

    /// The label of the nearest `wanted` token, and the stack after going there.
    fn resume(&self, mut stack: Stack, wanted: Token) -> Option<(usize, Stack)> {
        loop {
            let (below, token, label) = self.entries[stack?];
            if token == wanted {
                return Some((label, if token == Token::Continue { stack } else { below }));
            }
            stack = below;
        }
    }
}
