//! Chooses the functions of a cycle whose depths bound it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::graph::{CallGraph, Node};

/// With more cut vertices than this, none is tried without: each try costs a pass over the cycle.
const MAX_CUT_VERTICES_TRIED: usize = 32;

/// A strongly connected component that has a cycle. Its members are numbered from 0.
pub(super) struct Cycle {
    pub members: Vec<Node>,
    /// The callees of each member that are members.
    pub successors: Vec<Vec<usize>>,
    /// Every way round passes a cut vertex, so their depths limit the whole.
    pub cut_vertices: Vec<Option<RecursionDepth>>,
    /// The members in an order where each comes after the callees of its that are no cut vertices.
    pub order: Vec<usize>,
}

/// How many times a cut vertex can be on the stack at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RecursionDepth {
    Stated(u64),
    Unstated,
}

impl Cycle {
    /// `stated` gives a member's stated depth, and `frame` its bytes.
    pub fn new(
        graph: &CallGraph,
        mut members: Vec<Node>,
        stated: impl Fn(Node) -> Option<u64>,
        frame: impl Fn(Node) -> u64,
    ) -> Self {
        members.sort_unstable();
        let numbers: FxHashMap<_, _> = members.iter().copied().zip(0..).collect();
        let inner = |&member: &Node| graph.successors(member).filter_map(|next| numbers.get(&next).copied()).collect();
        let successors = members.iter().map(inner).collect();
        let cut_vertices = members.iter().map(|&member| stated(member).map(RecursionDepth::Stated)).collect();
        let mut cycle = Self { members, successors, cut_vertices, order: Vec::new() };
        cycle.add_cut_vertices(graph);
        let frames: Vec<_> = cycle.members.iter().map(|&member| frame(member)).collect();
        cycle.drop_needless_cut_vertices(&frames);
        cycle
    }

    fn callers(&self) -> Vec<Vec<usize>> {
        let mut callers = vec![Vec::new(); self.members.len()];
        for (caller, callees) in self.successors.iter().enumerate() {
            for &callee in callees {
                callers[callee].push(caller);
            }
        }
        callers
    }

    /// Orders the members, and asks `unblock` for a new cut vertex whenever a cycle is in the way.
    fn sort(&self, mut unblock: impl FnMut(&[bool]) -> Option<usize>) -> Option<Vec<usize>> {
        let callers = self.callers();
        // A member is settled once callers need not wait for it: it is a cut vertex, or it is in the order.
        let mut is_settled: Vec<_> = self.cut_vertices.iter().map(Option::is_some).collect();
        let unsettled = |callees: &Vec<usize>| callees.iter().filter(|&&callee| !is_settled[callee]).count();
        let mut waiting: Vec<_> = self.successors.iter().map(unsettled).collect();
        let mut order: Vec<_> = (0..self.members.len()).filter(|&member| waiting[member] == 0).collect();
        let mut done = 0;
        while done < self.members.len() {
            let member = match order.get(done) {
                Some(&member) => {
                    done += 1;
                    member
                }
                None => unblock(&is_settled)?,
            };
            if !std::mem::replace(&mut is_settled[member], true) {
                for &caller in &callers[member] {
                    waiting[caller] -= 1;
                    if waiting[caller] == 0 {
                        order.push(caller);
                    }
                }
            }
        }
        Some(order)
    }

    /// Prefers a function that calls itself, then one that many ways lead through, then the one called from outside.
    fn add_cut_vertices(&mut self, graph: &CallGraph) {
        let callers = self.callers();
        let mut candidates: Vec<_> =
            (0..self.members.len()).filter(|&member| graph.function(self.members[member]).is_some()).collect();
        candidates.sort_by_cached_key(|&member| {
            let (inward, outward) = (&callers[member], &self.successors[member]);
            let all_callers = graph.edges.neighbors_directed(self.members[member], petgraph::Incoming).count();
            Reverse((outward.contains(&member), inward.len() * outward.len(), all_callers > inward.len()))
        });
        let mut candidates = candidates.into_iter();
        let mut added = Vec::new();
        let order =
            self.sort(|is_settled| candidates.find(|&next| !is_settled[next]).inspect(|&next| added.push(next)));
        // Target sets only lead to functions, so the candidates suffice to break every cycle.
        self.order = order.unwrap_or_default();
        for member in added {
            self.cut_vertices[member] = Some(RecursionDepth::Unstated);
        }
    }

    /// Any set of cut vertices that breaks every cycle gives a sound bound, and fewer often give a lower one.
    fn drop_needless_cut_vertices(&mut self, frames: &[u64]) {
        let mut cut_vertices: Vec<_> =
            (0..self.members.len()).filter(|&member| self.cut_vertices[member].is_some()).collect();
        if !(2..=MAX_CUT_VERTICES_TRIED).contains(&cut_vertices.len()) {
            return;
        }
        cut_vertices
            .sort_by_key(|&member| (Reverse(self.cut_vertices[member]), self.successors[member].len(), frames[member]));
        for member in cut_vertices {
            let before = self.cost(&self.order, frames);
            let depth = self.cut_vertices[member].take();
            match self.sort(|_| None) {
                Some(order) if depth == Some(RecursionDepth::Unstated) || self.cost(&order, frames) <= before => {
                    self.order = order
                }
                _ => self.cut_vertices[member] = depth,
            }
        }
    }

    /// About what the levels add up to: those of unstated depth first, since they matter most.
    fn cost(&self, order: &[usize], frames: &[u64]) -> (u64, u64) {
        let mut to_next_cut_vertex = vec![0_u64; self.members.len()];
        let (mut unstated, mut stated) = (0_u64, 0_u64);
        for &member in order {
            let onward = self.successors[member].iter().filter(|&&callee| self.cut_vertices[callee].is_none());
            let level =
                frames[member].saturating_add(onward.map(|&callee| to_next_cut_vertex[callee]).max().unwrap_or(0));
            to_next_cut_vertex[member] = level;
            match self.cut_vertices[member] {
                Some(RecursionDepth::Unstated) => unstated = unstated.saturating_add(level),
                Some(RecursionDepth::Stated(depth)) => stated = stated.saturating_add(level.saturating_mul(depth)),
                None => {}
            }
        }
        (unstated, stated)
    }

    pub fn unstated_cut_vertices(&self) -> impl Iterator<Item = Node> {
        self.members
            .iter()
            .zip(&self.cut_vertices)
            .filter(|(_, depth)| **depth == Some(RecursionDepth::Unstated))
            .map(|(node, _)| *node)
    }
}
