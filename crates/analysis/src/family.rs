//! Decides which functions of a cycle a nesting marker covers.
//!
//! Optimised code records no classes, so the marker speaks for its own function and for the virtual ones of its signature
//! in every class. Less is taken from it: it covers those that one call can reach together with it, or together with another that it
//! covers. Where a `-G` build records their classes, those must also have a base in common.

use std::collections::BTreeMap;

use custack_model::{ClaimKind, Function, Module, Statement, names};
use petgraph::Incoming;
use petgraph::unionfind::UnionFind;

use super::facts::Lookup;
use super::graph::{CallGraph, Node};

/// For each of the `members` of a cycle that markers cover: the index of one of its family, and their total.
pub(super) fn marked_totals(
    module: &Module,
    graph: &CallGraph,
    members: &[Node],
    functions: &[Option<&Function>],
    facts: &Lookup,
) -> Vec<Option<(usize, u64)>> {
    let functions = || functions.iter().enumerate().filter_map(|(index, function)| Some((index, (*function)?)));
    let mut markers = Vec::new();
    for (index, function) in functions() {
        for marker in &function.markers {
            if let Statement::MaxNesting(total) = marker.statement {
                // A fact that replaces it says nothing of the rest of the family.
                let total = Some(total.into()).filter(|&it| !facts.replaces(ClaimKind::Nesting, &function.symbol, it));
                markers.push((index, (names::qualified_name(&function.symbol), marker.line), total));
            }
        }
    }
    if markers.is_empty() {
        return vec![None; members.len()];
    }
    let (mut families, mut first) = (UnionFind::new(members.len()), BTreeMap::new());
    let classes = classes(module, functions().map(|(_, function)| function));
    for (index, function) in functions() {
        let mut join = |key| families.union(index, *first.entry(key).or_insert(index));
        let source = source(function);
        let classes = &classes[&source];
        join((source, None));
        if function.address_taken.as_ref().is_some_and(|taken| taken.only_in_vtables) {
            let signature = names::signature(&function.symbol);
            let is_called = |&set: &Node| graph.edges.neighbors_directed(set, Incoming).next().is_some();
            let sets = graph.edges.neighbors_directed(members[index], Incoming);
            for set in sets.filter(|&it| graph.function(it).is_none()).filter(is_called) {
                classes.iter().for_each(|class| _ = join((signature.clone(), Some((set, class.clone())))));
            }
        }
    }
    // The instances of a template share a marker. Two markers may be about two hierarchies, so they add up.
    let mut totals = BTreeMap::<_, BTreeMap<_, Option<u64>>>::new();
    for (index, place, total) in markers {
        let known = totals.entry(families.find(index)).or_default().entry(place).or_insert(total);
        *known = total.zip(*known).map(|(total, known)| total.max(known));
    }
    let of_member = |index| {
        Some(families.find(index)).and_then(|it| Some((it, totals.get(&it)?.values().copied().sum::<Option<_>>()?)))
    };
    (0..members.len()).map(of_member).collect()
}

/// As [`names::source_function`], but a C function that is only named like a copy is one of its own.
fn source(function: &Function) -> String {
    let symbol = names::original_symbol(function);
    if symbol.starts_with("_Z") { names::source_function(symbol) } else { symbol.into() }
}

/// The class and the bases of each of `functions`, by [`source`], since a thunk has no record of its own.
/// In an object that records no types, all have one nameless class.
fn classes<'f>(module: &Module, functions: impl Iterator<Item = &'f Function<'f>>) -> BTreeMap<String, Vec<String>> {
    let (mut types, mut classes) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for function in functions {
        let known = classes.entry(source(function)).or_default();
        match types.entry(function.object).or_insert_with(|| module.source_maps.get(function.object)?.types()) {
            Some(types) => known
                .extend(types.classes.get(names::strip_clone_prefix(&function.symbol)).into_iter().flatten().cloned()),
            None => known.push(String::new()),
        }
    }
    classes
}
