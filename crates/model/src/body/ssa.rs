//! Turns a lifter's assignments to registers into SSA form.
//!
//! The blocks are lifted in reverse post-order, on the guess that a loop changes nothing. Whatever turns out to change
//! gets a phi, and the function is lifted again. So a lifter always sees simplified values, and no phi is needless.

use rustc_hash::FxHashMap;

use super::builder::State;
use super::{Block, BlockId, Body, Builder, Op, Terminator, Value, Width, finish};

/// After so many passes, everything is taken to change in every loop.
const OPTIMISTIC_PASSES: usize = 6;
/// Limits on the time and memory for one function: blocks times registers, and values.
const MAX_STATE_ENTRIES: usize = 1 << 25;
const MAX_VALUES: usize = 1 << 21;

/// Builds a body. `successors` has the edges of each of the lifter's blocks, of which the first is the entry.
///
/// `lift` writes the block with the given index, using `registers` registers. It is called several times for each, and
/// must do the same each time. The result is `None` if an edge leads to the entry, or if the function is too large.
pub fn build(
    successors: &[Vec<usize>],
    registers: usize,
    mut lift: impl FnMut(&mut Builder, usize) -> Terminator,
) -> Option<Body> {
    let (order, blocks) = finish::order_blocks(successors)?;
    if order.len().saturating_mul(registers) > MAX_STATE_ENTRIES {
        return None;
    }
    let mut ssa = Ssa { blocks, changes: FxHashMap::default(), phis: Vec::new(), exits: Vec::new() };
    let mut builder = Builder { registers, ..Builder::default() };
    for pass in 0..2 * OPTIMISTIC_PASSES {
        let mut headers = Vec::new();
        (ssa.phis, ssa.exits) = (Vec::new(), Vec::new());
        for (id, &original) in (0..).map(BlockId).zip(&order) {
            builder.block = id;
            builder.state = ssa.entry_state(&mut builder, id);
            if ssa.blocks[id.index()].predecessors.iter().any(|&from| from >= id) {
                headers.push((id, builder.state.clone()));
            }
            let block = &mut ssa.blocks[id.index()];
            block.terminator = lift(&mut builder, original);
            block.effects = std::mem::take(&mut builder.effects);
            ssa.exits.push(std::mem::take(&mut builder.state));
            if builder.nodes.len() > MAX_VALUES {
                return None;
            }
        }
        if !ssa.find_changes(&builder, &headers, pass >= OPTIMISTIC_PASSES) {
            ssa.fill_phis(&mut builder)?;
            return Some(finish::sweep(builder, ssa.blocks));
        }
        builder = builder.restarted();
    }
    None
}

/// What a loop does to an entry of the state.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Assigns(Width),
    /// It may overwrite this word of the frame.
    Forgets,
}

struct Ssa {
    blocks: Vec<Block>,
    /// By the loop's header and the index in the state.
    changes: FxHashMap<BlockId, Vec<Option<Change>>>,
    /// Each phi, with its index in the state.
    phis: Vec<(Value, usize)>,
    /// The state at the end of each block so far.
    exits: Vec<State>,
}

fn entry(state: &State, index: usize) -> Option<Value> {
    state.get(index).copied().flatten()
}

impl Ssa {
    fn entry_state(&mut self, builder: &mut Builder, id: BlockId) -> State {
        let predecessors = &self.blocks[id.index()].predecessors;
        let earlier: Vec<_> = predecessors.iter().filter_map(|from| self.exits.get(from.index())).collect();
        let Some(&first) = earlier.first() else { return vec![None; builder.registers] };
        if predecessors.len() == 1 {
            return first.clone();
        }
        let changes = self.changes.get(&id);
        let merge = |index: usize| {
            let mut incoming = earlier.iter().map(|state| entry(state, index));
            let change = changes.and_then(|changes| *changes.get(index)?);
            let width = match change {
                _ if index >= builder.registers && incoming.clone().any(|value| value.is_none()) => return None,
                Some(Change::Forgets) => return None,
                Some(Change::Assigns(width)) => width,
                None if incoming.clone().all(|value| value == first[index]) => return first[index],
                None => builder[incoming.find_map(|value| value)?].width,
            };
            let phi = builder.fresh(Op::Phi(id, Vec::new()), width);
            self.phis.push((phi, index));
            Some(phi)
        };
        (0..first.len()).map(merge).collect()
    }

    /// Holds what each loop's header assumed against what its back edges bring, and says whether it was wrong.
    fn find_changes(&mut self, builder: &Builder, headers: &[(BlockId, State)], gives_up: bool) -> bool {
        let mut was_wrong = false;
        let mut suspects = Vec::new();
        for (id, assumed) in headers {
            let changes = self.changes.entry(*id).or_default();
            changes.resize(changes.len().max(assumed.len()), None);
            for from in self.blocks[id.index()].predecessors.iter().filter(|&from| from >= id) {
                for (index, &assumed) in assumed.iter().enumerate() {
                    let (brought, is_slot) = (entry(&self.exits[from.index()], index), index >= builder.registers);
                    let change = match brought {
                        _ if is_slot && assumed.is_none() => continue,
                        None if is_slot => Change::Forgets,
                        None => continue,
                        Some(_) if changes[index].is_some() => continue,
                        Some(value) => Change::Assigns(builder[value].width),
                    };
                    if brought != assumed {
                        was_wrong = true;
                        changes[index] = Some(change);
                    } else if gives_up {
                        suspects.push((*id, index, if is_slot { Change::Forgets } else { change }));
                    }
                }
            }
        }
        for (id, index, change) in suspects.into_iter().filter(|_| was_wrong) {
            self.changes.entry(id).or_default()[index] = Some(change);
        }
        was_wrong
    }

    fn fill_phis(&self, builder: &mut Builder) -> Option<()> {
        for &(phi, index) in &self.phis {
            let (&Op::Phi(block, _), width) = (&builder[phi].op, builder[phi].width) else { continue };
            let input = |from: &BlockId| builder.read(entry(&self.exits[from.index()], index), width);
            let inputs = self.blocks[block.index()].predecessors.iter().map(input).collect();
            builder.nodes[phi.index()].op = Op::Phi(block, inputs);
        }
        while let Some(phi) = builder.paired_phis.pop() {
            let [Op::Phi(block, lows), Op::Phi(_, highs)] = builder.halves(phi).map(|half| builder[half].op.clone())
            else {
                continue;
            };
            let inputs = lows.into_iter().zip(highs).map(|(low, high)| builder.pair(low, high)).collect();
            builder.nodes[phi.index()].op = Op::Phi(block, inputs);
            if builder.nodes.len() > MAX_VALUES {
                return None;
            }
        }
        Some(())
    }
}
