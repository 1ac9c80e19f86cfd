//! The longest path through the call graph, in bytes.
//!
//! A function that realigns the stack grows it by an amount that depends on where it starts. So each function is taken
//! once for each remainder of the stack pointer that it can be entered with, which makes its growth a constant.
//!
//! A walk through a cycle is cut at each cut vertex. Every segment is at most the longest way from its cut vertex to the next, and
//! a cut vertex starts at most as many segments as its depth, so the cost does not grow with the depth. Where the
//! depths are known and small, the longest [`walk`] is found exactly.

mod walk;

use custack_model::FrameLayout;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cycle::{Cycle, Levels};
use super::graph::{CallGraph, Components, Node};
use super::usage::{CycleId, StackUsage};

/// A kernel's stack starts at a multiple of this and of no more: the start moves once any module in the context uses
/// printf, assert or malloc.
const START_ALIGNMENT: u64 = 16;
/// Remainders are tracked up to this. A larger alignment is charged its worst case.
const MAX_MODULUS: u64 = 512;

/// A node's moves, and its stated alloca.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub(super) moves: FrameLayout,
    pub(super) alloca_bytes: u64,
}

impl Cost {
    /// The bytes that it adds when entered `depth` bytes deep.
    pub fn growth(self, depth: u64) -> u64 {
        let start = depth % MAX_MODULUS;
        let capped = |alignment: u64| alignment.min(MAX_MODULUS);
        let (mut moves, mut slack) = (self.moves, 0_u64);
        for alignment in
            [Some(&mut moves.alignment), moves.alloca.as_mut().map(|it| &mut it.alignment)].into_iter().flatten()
        {
            slack = slack.saturating_add(*alignment - capped(*alignment));
            *alignment = capped(*alignment);
        }
        match moves.stack_after(start, self.alloca_bytes) {
            u64::MAX => u64::MAX,
            deepest => (deepest - start).saturating_add(slack),
        }
    }
}

/// A node, entered with one remainder.
struct State {
    remainder: u64,
    growth: u64,
    need: StackUsage,
}

pub(super) struct Bounds {
    modulus: u64,
    /// By node.
    states: Vec<Vec<State>>,
}

impl Bounds {
    /// `roots` are the kernels, and `cycles` go by component. The `summed` ones keep the sum of their levels.
    pub fn new(
        graph: &CallGraph,
        components: &Components,
        cycles: &FxHashMap<usize, Cycle>,
        summed: &FxHashSet<CycleId>,
        costs: &[Cost],
        roots: impl Iterator<Item = Node>,
    ) -> Self {
        let modulus = costs.iter().map(|cost| cost.moves.largest_alignment()).max().unwrap_or(1).min(MAX_MODULUS);
        let mut bounds = Self { modulus, states: costs.iter().map(|_| Vec::new()).collect() };
        for root in roots {
            for start in (0..modulus).step_by(START_ALIGNMENT as usize) {
                bounds.enter(graph, costs, root, start);
            }
        }
        // Functions that no kernel reaches get a figure too.
        for &node in components.members.iter().rev().flatten() {
            if bounds.states[node.index()].is_empty() {
                bounds.enter(graph, costs, node, 0);
            }
        }
        for (index, members) in components.members.iter().enumerate() {
            match cycles.get(&index) {
                Some(cycle) => {
                    bounds.solve_cycle(graph, components, CycleId(index), cycle);
                    if !summed.contains(&CycleId(index)) {
                        bounds.tighten(graph, components, cycle);
                    }
                }
                None => bounds.solve(graph, members[0]),
            }
        }
        bounds
    }

    fn enter(&mut self, graph: &CallGraph, costs: &[Cost], root: Node, remainder: u64) {
        let mut pending = vec![(root, remainder)];
        while let Some((node, remainder)) = pending.pop() {
            if self.states[node.index()].iter().all(|state| state.remainder != remainder) {
                let state =
                    State { remainder, growth: costs[node.index()].growth(remainder), need: StackUsage::default() };
                pending.extend(graph.successors(node).map(|next| (next, self.remainder_after(&state))));
                self.states[node.index()].push(state);
            }
        }
    }

    fn remainder_after(&self, state: &State) -> u64 {
        state.remainder.wrapping_add(state.growth) % self.modulus
    }

    /// The index among the states of `callee` of the one that a call from `state` enters.
    fn entered(&self, state: &State, callee: Node) -> usize {
        let remainder = self.remainder_after(state);
        self.states[callee.index()].iter().position(|entered| entered.remainder == remainder).unwrap_or(0)
    }

    fn deepest_of(&self, state: &State, callees: impl Iterator<Item = Node>) -> StackUsage {
        let mut need = StackUsage::default();
        for callee in callees {
            need.join(&self.states[callee.index()][self.entered(state, callee)].need);
        }
        need
    }

    /// For a node whose callees are all solved.
    fn solve(&mut self, graph: &CallGraph, node: Node) {
        for index in 0..self.states[node.index()].len() {
            let state = &self.states[node.index()][index];
            let need = self.deepest_of(state, graph.successors(node)).plus(state.growth);
            self.states[node.index()][index].need = need;
        }
    }

    /// For each state of each member: the longest way on to a cut vertex, and the longest way out that meets none.
    fn segments(&self, graph: &CallGraph, components: &Components, cycle: &Cycle) -> Vec<Vec<Segment>> {
        let mut segments = vec![Vec::new(); cycle.members.len()];
        for &member in &cycle.order {
            let node = cycle.members[member];
            for state in &self.states[node.index()] {
                let exits = graph.successors(node).filter(|&next| components.of(next) != components.of(node));
                let mut segment =
                    Segment { to_cut_vertex: 0, to_end: self.deepest_of(state, exits), is_reentered: false };
                for &next in cycle.successors[member].iter().filter(|&&next| cycle.cut_vertices[next].is_none()) {
                    let onward: &Segment = &segments[next][self.entered(state, cycle.members[next])];
                    segment.to_cut_vertex = segment.to_cut_vertex.max(onward.to_cut_vertex);
                    segment.to_end.join(&onward.to_end);
                }
                segment.to_cut_vertex = segment.to_cut_vertex.saturating_add(state.growth);
                segment.to_end = segment.to_end.plus(state.growth);
                segments[member].push(segment);
            }
        }
        for (member, node) in cycle.members.iter().enumerate() {
            for state in &self.states[node.index()] {
                for &next in &cycle.successors[member] {
                    segments[next][self.entered(state, cycle.members[next])].is_reentered = true;
                }
            }
        }
        segments
    }

    fn solve_cycle(&mut self, graph: &CallGraph, components: &Components, id: CycleId, cycle: &Cycle) {
        let segments = self.segments(graph, components, cycle);
        let cut_vertices = || (0..cycle.members.len()).filter(|&member| cycle.cut_vertices[member].is_some());
        let reentered = |member: usize| segments[member].iter().filter(|segment| segment.is_reentered);
        let level = |member| reentered(member).map(|segment| segment.to_cut_vertex).max().unwrap_or(0);

        let Levels { stated, unstated, savings } = cycle.levels(level);
        let all_levels = stated.saturating_add(unstated.unwrap_or(0));
        // The last segment of a walk leads out of the cycle, in place of one that leads on.
        let mut whole = StackUsage::default();
        for member in cut_vertices() {
            for segment in reentered(member) {
                whole.join(&segment.to_end.clone().plus(all_levels).minus(savings[member]));
            }
        }
        for member in cut_vertices() {
            for (state, segment) in self.states[cycle.members[member].index()].iter_mut().zip(&segments[member]) {
                // The first segment starts from outside, perhaps with a remainder that never comes again.
                let round = whole.clone().plus(segment.to_cut_vertex).minus(savings[member]);
                state.need = segment.to_end.clone();
                state.need.join(&match unstated {
                    Some(per_level) => round.recursing(id, per_level),
                    None => round,
                });
            }
        }
        for &member in cycle.order.iter().filter(|&&member| cycle.cut_vertices[member].is_none()) {
            self.solve(graph, cycle.members[member]);
        }
    }

    /// The need of a node, however it is entered.
    pub fn need(&self, node: Node) -> StackUsage {
        let mut need = StackUsage::default();
        for state in &self.states[node.index()] {
            need.join(&state.need);
        }
        need
    }

    /// The floor of the need of a node that is entered `depth` bytes deep.
    pub fn floor(&self, node: Node, depth: u64) -> u64 {
        let states = &self.states[node.index()];
        let entered = states.iter().find(|state| state.remainder == depth % self.modulus);
        entered.or(states.first()).map_or(0, |state| state.need.min_bytes)
    }
}

#[derive(Clone)]
struct Segment {
    to_cut_vertex: u64,
    to_end: StackUsage,
    /// Whether a member of the cycle calls it with this remainder.
    is_reentered: bool,
}
