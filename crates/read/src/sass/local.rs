//! A function's loads and stores of local memory, and what each is for.

use std::ops::Range;

use custack_model::{LocalAccess, Purpose};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::FxHashSet;

use super::cfg::Flow;
use super::instruction::{Access, Operand, Operation, Register, Space};
use super::{Code, SectionContext};

/// The registers that a call's return address is passed in.
const RETURN_ADDRESS: Range<u16> = Register::LINK.0..Register::LINK.0 + 2;

/// The bytes that ptxas counts as the spill stores and loads of the function in `range`: its marked spills, and its
/// saves. `spills` is sorted, and `None` where the toolkit didn't mark them.
pub fn spill_bytes(code: Code, range: Range<u32>, is_kernel: bool, spills: Option<&[u32]>) -> Option<(u64, u64)> {
    let all = code.local_accesses(range.clone());
    let saves = if is_kernel || all.is_empty() { FxHashSet::default() } else { saves(code, range) };
    let (mut stored, mut loaded) = (0, 0);
    for offset in all {
        if saves.contains(&offset) || spills?.binary_search(&offset).is_ok() {
            let is_store = matches!(code.instruction(offset).operation, Operation::Store(..));
            *(if is_store { &mut stored } else { &mut loaded }) += u64::from(code.access_bytes(offset));
        }
    }
    Some((stored, loaded))
}

/// The offsets at which the device function in `range` saves its caller's registers and puts them back.
///
/// A save stores a register that the caller owns before the function has written it, and a load from the same slot
/// restores that register.
fn saves(code: Code, range: Range<u32>) -> FxHashSet<u32> {
    let slot = |access: Access| {
        let on_stack = access.space == Space::Local && access.base == Operand::Register(Register::STACK_POINTER);
        on_stack.then_some(access.offset)
    };
    let mut written = FxHashSet::default();
    let (mut stores, mut loads) = (Vec::new(), Vec::new());
    for offset in code.offsets(range) {
        let instruction = code.instruction(offset);
        match (instruction.operation, instruction.result) {
            (Operation::Store(access, Operand::Register(register)), _) => {
                let is_callers = register.survives_call() || RETURN_ADDRESS.contains(&register.0);
                let slot = slot(access).filter(|_| is_callers && !written.contains(&register.0));
                stores.extend(slot.map(|slot| ((slot, register), offset)));
            }
            (Operation::Load(access), Some((register, _))) => {
                loads.extend(slot(access).map(|slot| ((slot, register), offset)));
            }
            _ => {}
        }
        written.extend(instruction.result.into_iter().flat_map(|(first, count)| first.0..first.0 + count));
    }
    let keys = |accesses: &[((i32, Register), u32)]| accesses.iter().map(|(key, _)| *key).collect::<FxHashSet<_>>();
    let paired = &keys(&stores) & &keys(&loads);
    stores.into_iter().chain(loads).filter(|(key, _)| paired.contains(key)).map(|(_, offset)| offset).collect()
}

/// Each access of the function in `range`, with an offset for its address. `spills` is sorted, and `None` where the
/// toolkit didn't mark them.
pub fn accesses(
    code: Code,
    range: Range<u32>,
    is_kernel: bool,
    spills: Option<&[u32]>,
    context: &impl SectionContext,
) -> Vec<LocalAccess> {
    let mut offsets = code.local_accesses(range.clone());
    offsets.extend(spills.unwrap_or_default());
    offsets.sort_unstable();
    offsets.dedup();
    if offsets.is_empty() {
        return Vec::new();
    }
    let saves = if is_kernel { FxHashSet::default() } else { saves(code, range.clone()) };
    let loops = Loops::find(&Flow::new(code, range, context));
    let describe = |offset: u32| {
        let operation = code.instruction(offset).operation;
        let (is_local, is_store) = match operation {
            Operation::Load(access) => (access.space == Space::Local, false),
            Operation::Store(access, _) => (access.space == Space::Local, true),
            // The decoder has no use for stores to shared memory.
            _ => (false, true),
        };
        let purpose = match spills.map(|spills| spills.binary_search(&offset).is_ok()) {
            Some(true) if !is_local => Purpose::SharedSpill,
            Some(true) => Purpose::Spill,
            _ if saves.contains(&offset) => Purpose::Save,
            Some(false) => Purpose::Data,
            None => Purpose::Unrecorded,
        };
        let bytes = code.access_bytes(offset);
        LocalAccess { address: offset.into(), purpose, is_store, bytes, in_loop: loops.contain(offset) }
    };
    offsets.into_iter().map(describe).collect()
}

/// The code that lies on a cycle of the control flow. A backward branch alone proves nothing: the compiler moves rare
/// paths to the end of a function, from where they jump back.
struct Loops {
    /// The offsets of the first and last instruction of each such block, in order.
    blocks: Vec<(u32, u32)>,
    is_exact: bool,
}

impl Loops {
    fn find(flow: &Flow) -> Self {
        let edges = flow
            .blocks
            .iter()
            .zip(0..)
            .flat_map(|(block, from): (_, u32)| block.successors.iter().map(move |&to| (from, to as u32)));
        let graph = DiGraph::<(), ()>::from_edges(edges);
        let cycles =
            kosaraju_scc(&graph).into_iter().filter(|part| part.len() > 1 || graph.contains_edge(part[0], part[0]));
        let ends = |block: usize| {
            let instructions = &flow.instructions[flow.blocks[block].instructions.clone()];
            Some((instructions.first()?.0, instructions.last()?.0))
        };
        let mut blocks: Vec<_> = cycles.flatten().filter_map(|block| ends(block.index())).collect();
        blocks.sort_unstable();
        Self { blocks, is_exact: flow.is_complete }
    }

    fn contain(&self, offset: u32) -> Option<bool> {
        let candidate = self.blocks.get(self.blocks.partition_point(|&(_, last)| last < offset));
        let is_on_cycle = candidate.is_some_and(|&(first, _)| first <= offset);
        (self.is_exact || !is_on_cycle).then_some(is_on_cycle)
    }
}
