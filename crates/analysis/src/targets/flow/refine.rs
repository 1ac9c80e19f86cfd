//! Narrows the call graph by what the flow of pointers shows.

use std::sync::Arc;

use custack_model::{Module, ModuleKind};

use super::contexts::Context;
use super::edges::call_graph;
use super::solver::Solver;
use crate::graph::{CallEdge, CallGraph, Evidence, Likelihood};

/// The most code that is followed to remove a cycle, and the most where it can only lower a bound.
const MAX_CODE_BYTES: usize = 24 << 20;
const MAX_ACYCLIC_CODE_BYTES: usize = 1 << 20;
/// The steps that any module may take, and those for each byte of its code.
const BASE_BUDGET: usize = 1 << 22;
const BUDGET_PER_BYTE: usize = 4;

/// Drops the targets that no pointer can reach, adds those that it is seen to, and tells a helper's callers apart.
pub fn refine(module: &Module, graph: &mut CallGraph) {
    let Some((globals, budget)) = budget(module, graph).and_then(|it| Some((module.globals()?, it))) else { return };
    let types = module.source_maps.first().and_then(|map| map.types()).unwrap_or_default();
    let Some(solver) = Solver::solve(module, &globals, &types, graph, budget) else { return };
    let (merged, followed) = call_graph(&solver, &solver.merged_contexts());
    let contexts = solver.contexts(&merged, &followed);
    *graph = if contexts.iter().any(|context| matches!(context, Context::Copy(..))) {
        CallGraph { without_copies: Some(Arc::new(merged)), ..call_graph(&solver, &contexts).0 }
    } else {
        merged
    };
}

/// `None` for a module that is not followed. Objects that are yet to be linked may construct or store anything.
fn budget(module: &Module, graph: &CallGraph) -> Option<usize> {
    let is_open = |edge: &CallEdge| !matches!(edge.evidence, Evidence::Direct | Evidence::Constant | Evidence::Stated);
    if module.kind != ModuleKind::Linked || !graph.edges.edge_weights().flatten().any(is_open) {
        return None;
    }
    let has_pointer_cycle = || {
        let cycles = graph.components(Likelihood::IfRewritten).members;
        cycles.iter().any(|members| members.len() > 1 && members.iter().any(|&it| graph.function(it).is_none()))
    };
    let bytes = module.code_bytes();
    let is_worthwhile = bytes <= MAX_ACYCLIC_CODE_BYTES || (bytes <= MAX_CODE_BYTES && has_pointer_cycle());
    is_worthwhile.then_some(BASE_BUDGET + BUDGET_PER_BYTE * bytes)
}
