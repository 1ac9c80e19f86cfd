//! The ways into a cycle.

use std::collections::VecDeque;

use custack_model::FunctionId;
use petgraph::Incoming;
use rustc_hash::FxHashSet;

use super::code::Code;
use crate::graph::{Components, node};

/// Callers are followed until there are this many. Those further out may pass anything.
const MAX_CALLERS: usize = 256;
/// A caller on a larger cycle of its own may pass anything too, since each member multiplies the work.
const MAX_OUTER_MEMBERS: usize = 3;

/// Every call chain from a kernel to the cycle passes a root, and after the last root only inner functions.
pub struct Approach {
    /// The functions that may start with any arguments.
    pub roots: Vec<FunctionId>,
    /// The members, and the functions that are called from nowhere but roots and each other.
    pub inner: FxHashSet<FunctionId>,
    /// The inner functions that lie on other cycles.
    pub recursive: FxHashSet<FunctionId>,
}

fn callers(code: &Code, function: FunctionId) -> Vec<FunctionId> {
    let incoming = |to| code.graph.edges.neighbors_directed(to, Incoming);
    // A set of targets stands between a call through a pointer and its callee.
    let through_sets = |from| code.graph.function(from).map_or_else(|| incoming(from).collect(), |_| vec![from]);
    incoming(node(function)).flat_map(through_sets).filter_map(|caller| code.graph.function(caller)).collect()
}

impl Approach {
    pub fn new(code: &Code, components: &Components, members: &[FunctionId]) -> Self {
        let mut seen: FxHashSet<_> = members.iter().copied().collect();
        let anywhere = Self { roots: members.to_vec(), inner: seen.clone(), recursive: FxHashSet::default() };
        let mut approach = Self { roots: Vec::new(), inner: seen.clone(), recursive: FxHashSet::default() };
        let outside = members.iter().flat_map(|&member| callers(code, member));
        let mut pending: VecDeque<_> = outside.filter(|&caller| seen.insert(caller)).collect();
        if seen.len() > MAX_CALLERS || members.iter().any(|&member| code.module[member].is_kernel) {
            return anywhere;
        }
        while let Some(function) = pending.pop_front() {
            let (callers, component) = (callers(code, function), components.of(node(function)));
            let is_too_much =
                seen.len() + callers.len() > MAX_CALLERS || components.members[component].len() > MAX_OUTER_MEMBERS;
            if code.module[function].is_kernel || callers.is_empty() || is_too_much {
                approach.roots.push(function);
                continue;
            }
            approach.inner.insert(function);
            if callers.iter().any(|&caller| components.of(node(caller)) == component) {
                approach.recursive.insert(function);
            }
            pending.extend(callers.into_iter().filter(|&caller| seen.insert(caller)));
        }
        if approach.roots.is_empty() { anywhere } else { approach }
    }
}
