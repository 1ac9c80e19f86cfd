//! Decides which functions of a cycle a nesting marker covers.
//!
//! The marker is about a method and its overrides, and machine code records no classes. So it covers the virtual
//! functions of its signature that one call can reach together with it, or together with another that it covers.

use std::collections::BTreeMap;

use custack_model::{Function, Statement, names};
use petgraph::Incoming;
use petgraph::unionfind::UnionFind;

use super::graph::{CallGraph, Node};

/// For each of the `members` of a cycle that markers cover: the index of one of its family, and their total.
pub(super) fn marked_totals(
    graph: &CallGraph,
    members: &[Node],
    functions: &[Option<&Function>],
) -> Vec<Option<(usize, u64)>> {
    let functions = || functions.iter().enumerate().filter_map(|(index, function)| Some((index, (*function)?)));
    let mut markers = Vec::new();
    for (index, function) in functions() {
        for marker in &function.markers {
            if let Statement::MaxNesting(total) = marker.statement {
                markers.push((index, (names::qualified_name(&function.symbol), marker.line), u64::from(total)));
            }
        }
    }
    if markers.is_empty() {
        return vec![None; members.len()];
    }
    let (mut families, mut first) = (UnionFind::new(members.len()), BTreeMap::new());
    for (index, function) in functions() {
        let mut join = |key| families.union(index, *first.entry(key).or_insert(index));
        join((names::source_function(&function.symbol), None));
        if function.address_taken.as_ref().is_some_and(|taken| taken.only_in_vtables) {
            let signature = names::signature(&function.symbol);
            let is_called = |&set: &Node| graph.edges.neighbors_directed(set, Incoming).next().is_some();
            let sets = graph.edges.neighbors_directed(members[index], Incoming);
            for set in sets.filter(|&it| graph.function(it).is_none()).filter(is_called) {
                join((signature.clone(), Some(set)));
            }
        }
    }
    // The instances of a template share a marker. Two markers may be about two hierarchies, so they add up.
    let mut totals = BTreeMap::<_, BTreeMap<_, u64>>::new();
    for (index, place, total) in markers {
        let known = totals.entry(families.find(index)).or_default().entry(place).or_default();
        *known = total.max(*known);
    }
    let of_member = |index| Some(families.find(index)).and_then(|it| Some((it, totals.get(&it)?.values().sum())));
    (0..members.len()).map(of_member).collect()
}
