//! Unfolds a graph into trees. A function's calls are listed once, so a tree is no larger than its graph.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::node::{Edge, Graph, Node};

/// How much of a tree to unfold.
#[derive(Clone, Copy)]
pub struct TreeSize {
    /// The calls below the root.
    pub levels: usize,
    /// The callees that are listed for one caller.
    pub callees: usize,
    /// Past so many steps, no further function is unfolded.
    pub steps: usize,
}

impl TreeSize {
    /// What a person can take in.
    pub const READABLE: Self = Self { levels: 100, callees: 12, steps: 150 };
    /// Everything.
    pub const WHOLE: Self = Self { levels: usize::MAX, callees: usize::MAX, steps: usize::MAX };
}

/// What follows a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its callees, if it has any.
    Unfolded,
    /// Nothing: it is already on the path, so this call closes a cycle.
    Again,
    /// Nothing: its callees are listed further up.
    Above,
    /// Nothing: the tree has reached its size.
    Cut,
    /// Nothing: it is the deepest of so many callees that are not listed.
    Others(usize),
}

/// One line of a tree.
pub struct Step<'g> {
    /// The index of `node` in [`Graph::nodes`].
    pub index: usize,
    /// The function or set.
    pub node: &'g Node,
    /// The call that leads here. The root has none.
    pub edge: Option<&'g Edge>,
    /// The step that makes that call.
    pub parent: Option<usize>,
    /// How many steps lie between the root and it.
    pub level: usize,
    /// The bytes on the stack when it is entered, with each cycle gone through once.
    pub entered_at: u64,
    /// What follows it.
    pub ending: Ending,
    /// Whether it lies on the same cycle as its caller. Its need then counts levels that an earlier step counts too.
    pub continues_cycle: bool,
    /// Whether it is its caller's last.
    pub is_last: bool,
    /// Whether it lies on the root's deepest path.
    pub is_deepest: bool,
    /// Whether it lies on the deepest path from its caller.
    pub leads_deepest: bool,
    /// The next step on the way from here to the deepest point.
    pub deepest_callee: Option<usize>,
}

impl Step<'_> {
    /// The bytes that it adds, where it stands for one call of a function whose frame is known.
    pub fn frame_bytes(&self) -> Option<u64> {
        self.node.frame_bytes(self.entered_at).filter(|_| !matches!(self.ending, Ending::Again | Ending::Others(_)))
    }

    /// The bytes on the stack once it has its frame.
    pub fn total_bytes(&self) -> u64 {
        self.entered_at.saturating_add(self.frame_bytes().unwrap_or(0))
    }

    /// Whether its need holds bytes that no step shows: further levels of a cycle, or callees that are not listed.
    pub fn hides_bytes(&self) -> bool {
        !self.continues_cycle && (self.node.cycle.is_some() || self.ending != Ending::Unfolded)
    }
}

/// Unfolds the roots of one graph. A later tree refers to what an earlier one has shown.
pub struct Walker<'g> {
    graph: &'g Graph,
    size: TreeSize,
    unfolded: FxHashSet<usize>,
}

impl<'g> Walker<'g> {
    /// The size is that of each tree.
    pub fn new(graph: &'g Graph, size: TreeSize) -> Self {
        Self { graph, size, unfolded: FxHashSet::default() }
    }

    /// The steps of the tree of `root`, each before its callees.
    pub fn tree(&mut self, root: usize) -> Vec<Step<'g>> {
        let (mut steps, mut pending) = (Vec::new(), vec![self.step(root, None)]);
        let (mut path, mut on_path) = (Vec::new(), FxHashSet::default());
        while let Some(mut step) = pending.pop() {
            for left in path.drain(step.level..) {
                on_path.remove(&left);
            }
            let is_spent = step.level >= self.size.levels || steps.len() >= self.size.steps;
            step.ending = match step.ending {
                ending if ending != Ending::Unfolded || step.node.edges.is_empty() => ending,
                _ if on_path.contains(&step.index) => Ending::Again,
                _ if self.unfolded.contains(&step.index) => Ending::Above,
                _ if is_spent => Ending::Cut,
                _ => {
                    self.unfolded.insert(step.index);
                    on_path.insert(step.index);
                    path.push(step.index);
                    pending.extend(self.callees(&step, steps.len()).into_iter().rev());
                    Ending::Unfolded
                }
            };
            steps.push(step);
        }
        mark_deepest(&mut steps);
        steps
    }

    fn step(&self, index: usize, edge: Option<&'g Edge>) -> Step<'g> {
        Step {
            index,
            node: &self.graph.nodes[index],
            edge,
            parent: None,
            level: 0,
            entered_at: 0,
            ending: Ending::Unfolded,
            continues_cycle: false,
            is_last: false,
            is_deepest: false,
            leads_deepest: false,
            deepest_callee: None,
        }
    }

    fn callees(&self, caller: &Step<'g>, position: usize) -> Vec<Step<'g>> {
        let edges = &caller.node.edges;
        // A line that says "1 more" might as well name it.
        let is_long = edges.len().saturating_sub(1) > self.size.callees;
        let (listed, others) = edges.split_at(if is_long { self.size.callees } else { edges.len() });
        let callee = |edge: &'g Edge, ending| Step {
            parent: Some(position),
            level: caller.level + 1,
            entered_at: caller.total_bytes(),
            ending,
            continues_cycle: caller.node.cycle.is_some() && caller.node.cycle == self.graph.nodes[edge.to].cycle,
            ..self.step(edge.to, Some(edge))
        };
        let deepest_other = others.iter().max_by_key(|edge| self.graph.nodes[edge.to].usage.typical_bytes());
        let mut steps: Vec<_> = listed.iter().map(|edge| callee(edge, Ending::Unfolded)).collect();
        steps.extend(deepest_other.map(|edge| Step { edge: None, ..callee(edge, Ending::Others(others.len())) }));
        if let Some(last) = steps.last_mut() {
            last.is_last = true;
        }
        steps
    }
}

/// Marks the way to the deepest point, which ends with the last step that adds anything, and the longest way round
/// each cycle on it.
fn mark_deepest(steps: &mut [Step]) {
    // For each step: whether its deepest callee leads out of the cycle, and the bytes from there on.
    let mut below = vec![(false, 0_u64); steps.len()];
    // For each step: the bytes at which a call below it closes its cycle, and the callee that leads there.
    let mut rounds = vec![None; steps.len()];
    for position in (0..steps.len()).rev() {
        let step = &steps[position];
        let Some(parent) = step.parent else { break };
        // An unknown size is more than none.
        let own = step.frame_bytes().unwrap_or(0).max(step.node.is_at_fault().into());
        let shown = below[position].1.saturating_add(own);
        let extent = if step.hides_bytes() { shown.max(step.node.usage.typical_bytes()) } else { shown };
        let rank = (!step.continues_cycle || below[position].0, extent);
        let closes_at = (step.ending == Ending::Again).then_some(step.entered_at);
        if let Some(bytes) = closes_at.or(rounds[position].map(|(bytes, _)| bytes)).filter(|_| step.continues_cycle) {
            rounds[parent] = rounds[parent].max(Some((bytes, Reverse(position))));
        }
        if extent > 0 && rank >= below[parent] {
            (below[parent], steps[parent].deepest_callee) = (rank, Some(position));
        }
    }
    for position in 0..steps.len() {
        let leads = |parent: usize| {
            steps[parent].deepest_callee == Some(position) || rounds[parent].is_some_and(|(_, next)| next.0 == position)
        };
        let leads_deepest = steps[position].parent.is_none_or(leads);
        let is_deepest = leads_deepest && steps[position].parent.is_none_or(|parent| steps[parent].is_deepest);
        (steps[position].leads_deepest, steps[position].is_deepest) = (leads_deepest, is_deepest);
    }
}
