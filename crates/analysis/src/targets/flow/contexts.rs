//! Gives a function a node of its own for each different thing that its callers make it call.
//!
//! A helper that is handed a small callback is then not charged for a large one, and one that is handed another callback
//! at each level is no recursion. No copy lies on a cycle, so depths and causes are of the functions' own nodes alone.

use std::collections::BTreeSet;

use custack_model::body::CallId;
use custack_model::{Frame, FrameLayout, FunctionId};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::{FxHashMap, FxHashSet};

use super::instance::InstanceId;
use super::solver::Solver;
use crate::graph::{CallGraph, Likelihood, node};

/// Instances that lead to the same calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Context {
    /// The function as a whole, with the calls of all its instances.
    Any(FunctionId),
    /// A copy of it, by its number.
    Copy(FunctionId, usize),
    Hub(InstanceId),
}

impl Solver<'_> {
    /// The context of each instance where none is told apart.
    pub fn merged_contexts(&self) -> Vec<Context> {
        let instances = (0..self.instances.len()).map(InstanceId);
        instances.map(|instance| self.function_of(instance).map_or(Context::Hub(instance), Context::Any)).collect()
    }

    /// The context of each instance, given the graph of the `merged` ones and the calls that were `followed` for it.
    pub fn contexts(&self, merged: &CallGraph, followed: &FxHashSet<(FunctionId, usize)>) -> Vec<Context> {
        let components = merged.components(Likelihood::IfRewritten);
        let dead_ends: FxHashSet<_> = merged.dead_ends.iter().map(|&(caller, _)| caller).collect();
        let can_be_copied = |function: FunctionId| {
            let mut inner = merged.edges.edges(node(function)).filter(|&edge| components.contains(edge));
            matches!(self.module[function].frame, Frame::Known(FrameLayout { alloca: None, .. }))
                && !dead_ends.contains(&function)
                && inner.all(|edge| edge.weight().is_some_and(|it| followed.contains(&(function, it.call))))
        };
        let mut copiable = FxHashMap::default();
        let mut contexts = self.merged_contexts();
        // For each instance, the highest component in which it leads to a function as a whole. Callees are lower.
        let mut highest: Vec<Option<usize>> = vec![None; contexts.len()];
        let mut copies = FxHashMap::<(FunctionId, BTreeSet<(CallId, Context)>), usize>::default();
        let graph = self.instance_graph();
        for mut members in kosaraju_scc(&graph) {
            let is_cycle = members.len() > 1 || graph.contains_edge(members[0], members[0]);
            members.sort_by_key(|member| self.function_of(InstanceId(member.index())).is_none());
            for instance in members.into_iter().map(|member| InstanceId(member.index())) {
                highest[instance.0] = self.callees(instance).filter_map(|(_, callee)| highest[callee.0]).max();
                let Some(function) = self.function_of(instance) else { continue };
                let own = Some(components.of(node(function)));
                if is_cycle
                    || highest[instance.0] >= own
                    || !*copiable.entry(function).or_insert_with(|| can_be_copied(function))
                {
                    highest[instance.0] = own;
                    continue;
                }
                let calls = self.callees(instance).map(|(call, callee)| (call, contexts[callee.0])).collect();
                let next = copies.len();
                contexts[instance.0] = Context::Copy(function, *copies.entry((function, calls)).or_insert(next));
            }
        }
        without_sole_copies(contexts)
    }

    pub fn callees(&self, instance: InstanceId) -> impl Iterator<Item = (CallId, InstanceId)> {
        self[instance].callees.iter().flat_map(|(&call, callees)| callees.iter().map(move |&callee| (call, callee)))
    }

    fn instance_graph(&self) -> DiGraph<(), ()> {
        let mut graph = DiGraph::new();
        self.instances.iter().for_each(|_| _ = graph.add_node(()));
        for caller in 0..self.instances.len() {
            graph.extend_with_edges(self.callees(InstanceId(caller)).map(|(_, it)| (caller as u32, it.0 as u32)));
        }
        graph
    }
}

/// A function whose instances are all alike needs no copy.
fn without_sole_copies(mut contexts: Vec<Context>) -> Vec<Context> {
    let mut distinct = FxHashMap::<_, FxHashSet<_>>::default();
    for &context in &contexts {
        if let Context::Any(function) | Context::Copy(function, _) = context {
            distinct.entry(function).or_default().insert(context);
        }
    }
    for context in &mut contexts {
        if let Context::Copy(function, _) = *context
            && distinct[&function].len() == 1
        {
            *context = Context::Any(function);
        }
    }
    contexts
}
