//! Writes the calls between instances into the call graph.

use std::collections::{BTreeMap, BTreeSet};

use custack_model::FunctionId;
use petgraph::visit::EdgeRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::atom::{Base, Set};
use super::contexts::Context;
use super::instance::{Code, InstanceId};
use super::solver::Solver;
use crate::graph::{CallEdge, CallGraph, Evidence, Node, node};

/// Builds the graph that has a node for each context.
struct Rewriter<'r, 'm> {
    solver: &'r Solver<'m>,
    graph: CallGraph,
    /// For a hub, the set of its callees, unless it has none.
    nodes: FxHashMap<Context, Node>,
    sets: FxHashMap<BTreeSet<Node>, Node>,
}

/// The graph for these `contexts` of the instances, and the calls that were followed: the caller, and the index in its
/// calls. One for which nothing was found keeps its targets, in case the host supplies one.
pub fn call_graph(solver: &Solver, contexts: &[Context]) -> (CallGraph, FxHashSet<(FunctionId, usize)>) {
    let mut rewriter =
        Rewriter { solver, graph: solver.graph.clone(), nodes: FxHashMap::default(), sets: FxHashMap::default() };
    let copies = rewriter.add_nodes(contexts);
    let mut calls = BTreeMap::<_, BTreeSet<_>>::new();
    for (instance, &context) in (0..).map(InstanceId).zip(contexts) {
        let Some(function) = solver.function_of(instance) else { continue };
        let Some(body) = solver.module.body(function) else { continue };
        for (call, callee) in solver.callees(instance) {
            let callee = Some(contexts[callee.0]).filter(|callee| rewriter.nodes.contains_key(callee));
            let Some((call, callee)) = body[call].index.zip(callee) else { continue };
            for caller in [context, Context::Any(function)] {
                calls.entry((function, caller, call)).or_default().insert(callee);
            }
        }
    }
    let followed: FxHashSet<_> = calls.keys().map(|&(function, _, call)| (function, call)).collect();
    let is_kept = |caller: Node, edge: &Option<CallEdge>| {
        solver.graph.function(caller).zip(*edge).is_none_or(|(caller, edge)| !followed.contains(&(caller, edge.call)))
    };
    let old = std::mem::take(&mut rewriter.graph.edges);
    rewriter.graph.edges = old.filter_map(
        |_, ()| Some(()),
        |id, edge| old.edge_endpoints(id).is_some_and(|(caller, _)| is_kept(caller, edge)).then_some(*edge),
    );
    for (copy, function) in copies {
        for edge in solver.graph.edges.edges(node(function)).filter(|edge| is_kept(edge.source(), edge.weight())) {
            rewriter.graph.edges.add_edge(copy, edge.target(), *edge.weight());
        }
    }
    for ((function, caller, call), callees) in calls {
        let caller = rewriter.nodes.get(&caller).copied().unwrap_or(node(function));
        for (target, evidence) in rewriter.targets(&solver.edges[&function][call], &callees) {
            rewriter.graph.edges.add_edge(caller, target, Some(CallEdge { call, evidence }));
        }
    }
    (rewriter.graph, followed)
}

impl Rewriter<'_, '_> {
    /// Returns the nodes that are copies.
    fn add_nodes(&mut self, contexts: &[Context]) -> Vec<(Node, FunctionId)> {
        let mut copies = Vec::new();
        for &context in contexts {
            match context {
                Context::Any(function) => _ = self.nodes.insert(context, node(function)),
                Context::Copy(function, _) if !self.nodes.contains_key(&context) => {
                    let copy = self.graph.add_copy(function);
                    self.nodes.insert(context, copy);
                    copies.push((copy, function));
                }
                _ => {}
            }
        }
        for (hub, _) in self.solver.all_hubs() {
            let members = self.solver.callees(hub).map(|(_, callee)| self.nodes[&contexts[callee.0]]).collect();
            let set = self.set(members);
            self.nodes.extend(set.map(|set| (Context::Hub(hub), set)));
        }
        copies
    }

    /// `None` for a set that is empty.
    fn set(&mut self, members: BTreeSet<Node>) -> Option<Node> {
        let add = |members: &BTreeSet<Node>| self.graph.add_set_of_nodes(members.iter().copied());
        (!members.is_empty()).then(|| *self.sets.entry(members).or_insert_with_key(add))
    }

    /// The edges of a call that was found to reach `callees`, where the code alone `allowed` others.
    fn targets(&mut self, allowed: &[(Node, Evidence)], callees: &BTreeSet<Context>) -> Vec<(Node, Evidence)> {
        let (mut targets, mut traced, mut has_hubs) = (Vec::new(), BTreeSet::new(), false);
        for callee in callees {
            let original = match *callee {
                Context::Any(function) | Context::Copy(function, _) => node(function),
                Context::Hub(instance) => {
                    let Code::Hub(hub) = self.solver[instance].code else { continue };
                    has_hubs = true;
                    hub.targets
                }
            };
            let (known, target) = (targets.len(), self.nodes[callee]);
            targets.extend(allowed.iter().filter(|&&(it, _)| it == original).map(|&(_, why)| (target, why)));
            traced.extend((targets.len() == known).then_some(target));
        }
        // A store that may hit any field of any object puts pointers where the program never does.
        let anywhere = self.solver.memory.outside_stores.get(&(Base::Outside, None, 0));
        let is_blurred = has_hubs && anywhere.is_some_and(|&value| value != Set::DATUM);
        let evidence = if is_blurred { Evidence::AddressTaken } else { Evidence::Traced };
        self.set(traced).map(|set| (set, evidence)).into_iter().chain(targets).collect()
    }
}
