//! Chooses the functions of a cycle whose depths bound it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::graph::{CallGraph, Node};
use super::nesting::{Group, Limit};

/// With more cut vertices than this, none is tried without: each try costs a pass over the cycle.
const MAX_CUT_VERTICES_TRIED: usize = 32;

/// A strongly connected component that has a cycle. Its members are numbered from 0.
pub(super) struct Cycle {
    pub members: Vec<Node>,
    /// The callees of each member that are members.
    pub successors: Vec<Vec<usize>>,
    /// Every way round passes a cut vertex, so their depths limit the whole.
    pub cut_vertices: Vec<Option<RecursionDepth>>,
    /// By member.
    pub limits: Vec<Limit>,
    /// The members, callees first. Only a call to a cut vertex may lead to a later one.
    pub order: Vec<usize>,
}

/// How many times a cut vertex can be on the stack at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RecursionDepth {
    Stated(u64),
    Unstated,
}

/// What the levels of a cycle add up to.
pub(super) struct Levels {
    /// Those whose depth is stated, all together.
    pub stated: u64,
    /// One level of each of the others, if there are any.
    pub unstated: Option<u64>,
    /// For each cut vertex, the least that those two lose if it is on the stack once less.
    pub savings: Vec<u64>,
}

impl Cycle {
    /// `limits` go by the sorted `members`, and `frame` gives a member's bytes.
    pub fn new(graph: &CallGraph, members: Vec<Node>, limits: Vec<Limit>, frame: impl Fn(Node) -> u64) -> Self {
        let numbers: FxHashMap<_, _> = members.iter().copied().zip(0..).collect();
        let inner = |&member: &Node| graph.successors(member).filter_map(|next| numbers.get(&next).copied()).collect();
        let successors = members.iter().map(inner).collect();
        let cut_vertices = limits.iter().map(|limit| limit.most().map(RecursionDepth::Stated)).collect();
        let mut cycle = Self { members, successors, cut_vertices, limits, order: Vec::new() };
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
    pub fn cost(&self, order: &[usize], frames: &[u64]) -> (u64, u64) {
        let mut to_next_cut_vertex = vec![0_u64; self.members.len()];
        for &member in order {
            let onward = self.successors[member].iter().filter(|&&callee| self.cut_vertices[callee].is_none());
            let deepest = onward.map(|&callee| to_next_cut_vertex[callee]).max().unwrap_or(0);
            to_next_cut_vertex[member] = frames[member].saturating_add(deepest);
        }
        let levels = self.levels(|member| to_next_cut_vertex[member]);
        (levels.unstated.unwrap_or(0), levels.stated)
    }

    /// Makes cut vertices of the members of groups whose total is yet to be stated.
    pub fn add_unstated_groups(&mut self, groups: Vec<Option<Group>>) {
        for (member, group) in groups.into_iter().enumerate().filter(|(_, group)| group.is_some()) {
            self.limits[member].group = group;
            self.cut_vertices[member] = Some(RecursionDepth::Unstated);
        }
    }

    /// `level` gives the bytes from a cut vertex to the next. A group spends its total on its largest levels first.
    pub fn levels(&self, level: impl Fn(usize) -> u64) -> Levels {
        let group =
            |member: usize| self.limits[member].group.unwrap_or(Group { id: member, total: self.limits[member].depth });
        let mut cut: Vec<_> = (0..self.members.len()).filter(|&member| self.cut_vertices[member].is_some()).collect();
        cut.sort_by_cached_key(|&member| (group(member), Reverse(level(member))));
        let mut levels = Levels { stated: 0, unstated: None, savings: vec![0; self.members.len()] };
        for members in cut.chunk_by(|&one, &next| group(one) == group(next)) {
            let total = group(members[0]).total;
            let (mut left, mut bytes, mut last_level) = (total.unwrap_or(1), 0_u64, 0);
            for &member in members {
                let times = self.limits[member].depth.map_or(left, |depth| depth.min(left));
                left -= times;
                bytes = bytes.saturating_add(level(member).saturating_mul(times));
                if times > 0 {
                    last_level = level(member);
                }
                // A member that got no share can only take the place of the smallest that did.
                levels.savings[member] = last_level;
            }
            match total {
                Some(_) => levels.stated = levels.stated.saturating_add(bytes),
                None => levels.unstated = Some(levels.unstated.unwrap_or(0).saturating_add(bytes)),
            }
        }
        levels
    }

    /// The members whose depth is to be stated together with that of others.
    pub fn unstated_nested(&self) -> impl Iterator<Item = Node> {
        let is_nested = |limit: &Limit| limit.group.is_some_and(|group| group.total.is_none());
        self.members.iter().zip(&self.limits).filter(move |(_, limit)| is_nested(limit)).map(|(node, _)| *node)
    }

    pub fn unstated_cut_vertices(&self) -> impl Iterator<Item = Node> {
        self.members
            .iter()
            .zip(&self.cut_vertices)
            .filter(|(_, depth)| **depth == Some(RecursionDepth::Unstated))
            .map(|(node, _)| *node)
    }
}
