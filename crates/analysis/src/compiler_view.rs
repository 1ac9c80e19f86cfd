//! The call graph as the compiler sees it, where a pointer call reaches every function of its prototype.

use std::collections::BTreeSet;

use custack_model::{FunctionId, Module};
use petgraph::visit::EdgeRef;

use super::cause::CycleFinder;
use super::facts::{Facts, Lookup};
use super::graph::{CallGraph, Components, Likelihood, ResolvedCall, likelihood, node};
use super::targets::{Narrowing, call_graph};

/// Tells what misleads the compiler about a kernel.
pub struct CompilerView {
    graph: CallGraph,
    components: Components,
    /// For each component, a component that it reaches and that is a cycle through a pointer.
    cycle_reached: Vec<Option<usize>>,
    calls_pointers: Vec<bool>,
}

impl CompilerView {
    /// Builds the graph.
    pub fn new(module: &Module) -> Self {
        let facts = Facts::default();
        let graph = call_graph(module, &Lookup::new(&facts), Narrowing::AsCompiler);
        let components = graph.components(Likelihood::IfRewritten);
        let (mut cycle_reached, mut calls_pointers) = (Vec::new(), Vec::new());
        for (index, members) in components.members.iter().enumerate() {
            let callees = members.iter().flat_map(|&member| graph.successors(member));
            let below = callees.map(|callee| components.of(callee)).filter(|&below| below != index);
            let is_cycle = members.len() > 1 && members.iter().any(|&member| graph.function(member).is_none());
            let mut functions = members.iter().filter_map(|&member| graph.function(member));
            let mut reach = (is_cycle.then_some(index), functions.any(|function| module[function].calls_pointer()));
            for below in below {
                reach = (reach.0.or(cycle_reached[below]), reach.1 || calls_pointers[below]);
            }
            cycle_reached.push(reach.0);
            calls_pointers.push(reach.1);
        }
        Self { graph, components, cycle_reached, calls_pointers }
    }

    /// Whether any call through a pointer is made on the way from `kernel`.
    pub fn calls_pointers(&self, kernel: FunctionId) -> bool {
        self.calls_pointers[self.components.of(node(kernel))]
    }

    /// Whether the compiler sees a cycle through a pointer on the way from `kernel`.
    pub fn sees_cycle(&self, kernel: FunctionId) -> bool {
        self.cycle_reached[self.components.of(node(kernel))].is_some()
    }

    /// The indirect calls that, in the compiler's view, lie on the same cycle as `caller`: each one's caller and address.
    pub fn misleading_calls(&self, module: &Module, caller: FunctionId) -> Vec<(FunctionId, u64)> {
        let members = &self.components.members[self.components.of(node(caller))];
        let edges = members.iter().flat_map(|&member| self.graph.edges.edges(member));
        let inside = edges.filter(|&edge| likelihood(edge) > Likelihood::Direct && self.components.contains(edge));
        let calls = inside.filter_map(|edge| Some((self.graph.function(edge.source())?, edge.weight().as_ref()?.call)));
        let calls: BTreeSet<_> = calls.map(|(caller, call)| (caller, module[caller].calls[call].address)).collect();
        calls.into_iter().collect()
    }

    /// For each of `kernels`, the call through a pointer that closes such a cycle.
    pub fn closing_calls(&self, kernels: &[FunctionId]) -> Vec<Option<ResolvedCall>> {
        let finder = CycleFinder::new(&self.graph, &|_| true);
        let mut known = rustc_hash::FxHashMap::default();
        let closing = |&kernel: &FunctionId| {
            let cycle = self.cycle_reached[self.components.of(node(kernel))]?;
            *known.entry(cycle).or_insert_with(|| finder.pointer_round(&self.components.members[cycle])?.pop())
        };
        kernels.iter().map(closing).collect()
    }
}
