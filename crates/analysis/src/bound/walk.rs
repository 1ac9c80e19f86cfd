//! The longest walk through a cycle whose limits are all known, found by trying every way to spend them.
//!
//! The sum of levels takes each cut vertex to be on the stack as often as it may. No walk may be able to do that: a
//! function of depth 1 can't be come back to, and two loops may compete for the function that they share.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::Incoming;

use super::Bounds;
use crate::cycle::{Cycle, RecursionDepth};
use crate::graph::{CallGraph, Components};
use crate::usage::StackUsage;

/// The calls that are tried for one cycle. Past that, the sum of levels stands.
const MAX_STEPS: usize = 1 << 17;
/// A larger limit is not tried. The sum of levels is then mostly close.
const MAX_LIMIT: u64 = 1 << 10;

/// A member, and the index of one of its states.
type Place = (usize, usize);

/// One digit of a number that says how much of each limit a walk has spent.
#[derive(Clone, Copy)]
struct Counter {
    unit: u64,
    limit: u64,
}

impl Counter {
    fn spend(self, spent: u64) -> Option<u64> {
        (spent / self.unit % (self.limit + 1) < self.limit).then(|| spent + self.unit)
    }
}

/// The counters that each member advances, for the members that are `counted`. `None` if they do not fit in a number.
fn counters(cycle: &Cycle, is_counted: impl Fn(usize) -> bool) -> Option<Vec<Vec<Counter>>> {
    let (mut next_unit, mut of_groups) = (1_u64, BTreeMap::new());
    let mut add = |limit: u64| {
        let unit = next_unit;
        next_unit = unit.checked_mul(Some(limit).filter(|&it| it <= MAX_LIMIT)? + 1)?;
        Some(Counter { unit, limit })
    };
    let mut counters = vec![Vec::new(); cycle.members.len()];
    for (member, limit) in cycle.limits.iter().enumerate().filter(|&(member, _)| is_counted(member)) {
        if let Some(depth) = limit.depth {
            counters[member].push(add(depth)?);
        }
        if let Some((group, total)) = limit.group.and_then(|group| Some((group, group.total?))) {
            counters[member].push((*of_groups.entry(group).or_insert_with(|| add(total)))?);
        }
    }
    Some(counters)
}

impl Bounds {
    /// Lowers the needs with which `cycle` is entered from outside to those of the longest walks.
    pub(super) fn tighten(&mut self, graph: &CallGraph, components: &Components, cycle: &Cycle) {
        if cycle.cut_vertices.contains(&Some(RecursionDepth::Unstated)) {
            return;
        }
        let is_outside = |other: &_| components.of(*other) != components.of(cycle.members[0]);
        let mut entries = BTreeSet::new();
        for (member, &node) in cycle.members.iter().enumerate() {
            let callers = graph.edges.neighbors_directed(node, Incoming).filter(is_outside);
            let states = callers.flat_map(|caller| &self.states[caller.index()]);
            entries.extend(states.map(|state| (member, self.entered(state, node))));
        }
        // Fewer limits allow more walks, but leave fewer to tell apart.
        let choices = [counters(cycle, |_| true), counters(cycle, |member| cycle.cut_vertices[member].is_some())];
        let walks = choices.iter().flatten().find_map(|counters| {
            let mut steps = MAX_STEPS;
            entries
                .iter()
                .map(|&entry| self.longest_walks(cycle, counters, entry, &mut steps))
                .collect::<Option<Vec<_>>>()
        });
        let Some(walks) = walks.filter(|walks| !walks.is_empty()) else { return };
        let mut most = 0;
        for (&(member, state), ends) in entries.iter().zip(walks) {
            let mut need = StackUsage::default();
            for ((last, state), bytes) in ends {
                let exits = graph.successors(cycle.members[last]).filter(is_outside);
                need.join(&self.deepest_of(&self.states[cycle.members[last].index()][state], exits).plus(bytes));
            }
            most = need.min_bytes.max(most);
            self.states[cycle.members[member].index()][state].need = need;
        }
        // Any other place is reached only as part of one of those walks.
        for node in &cycle.members {
            self.states[node.index()]
                .iter_mut()
                .for_each(|state| state.need.min_bytes = state.need.min_bytes.min(most));
        }
    }

    /// The bytes of the longest walk from `entry` that ends at each place. `None` once the `steps` run out.
    fn longest_walks(
        &self,
        cycle: &Cycle,
        counters: &[Vec<Counter>],
        entry: Place,
        steps: &mut usize,
    ) -> Option<BTreeMap<Place, u64>> {
        *steps = steps.checked_sub(cycle.members.len())?;
        let mut ranks = vec![0; cycle.members.len()];
        cycle.order.iter().rev().enumerate().for_each(|(rank, &member)| ranks[member] = rank);
        let enter = |spent, place @ (member, _): Place| {
            Some((counters[member].iter().try_fold(spent, |spent, it| it.spend(spent))?, ranks[member], place))
        };
        // Each call spends more or leads to a later rank, so all ways to a key are known by the time that it is first.
        let mut pending = BTreeMap::from([(enter(0, entry)?, 0_u64)]);
        let mut ends = BTreeMap::new();
        while let Some(((spent, _, place @ (member, state)), above)) = pending.pop_first() {
            let state = &self.states[cycle.members[member].index()][state];
            let bytes = above.saturating_add(state.growth);
            raise(&mut ends, place, bytes);
            *steps = steps.checked_sub(cycle.successors[member].len())?;
            for &next in &cycle.successors[member] {
                if let Some(key) = enter(spent, (next, self.entered(state, cycle.members[next]))) {
                    raise(&mut pending, key, bytes);
                }
            }
        }
        Some(ends)
    }
}

fn raise<K: Ord>(most: &mut BTreeMap<K, u64>, key: K, bytes: u64) {
    most.entry(key).and_modify(|known| *known = bytes.max(*known)).or_insert(bytes);
}
