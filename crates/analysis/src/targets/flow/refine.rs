//! Narrows the call graph by what the flow of pointers shows.

use std::collections::BTreeSet;

use custack_model::{FunctionId, Module, ModuleKind};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::atom::{Base, Set};
use super::instance::{Code, InstanceId};
use super::solver::Solver;
use crate::graph::{CallEdge, CallGraph, Evidence, Likelihood, Node, node};

/// The most code that is followed to remove a cycle, and the most where it can only lower a bound.
const MAX_CODE_BYTES: usize = 24 << 20;
const MAX_ACYCLIC_CODE_BYTES: usize = 1 << 20;
/// The steps that any module may take, and those for each byte of its code.
const BASE_BUDGET: usize = 1 << 22;
const BUDGET_PER_BYTE: usize = 4;
/// In a larger cycle no depths are counted: each costs a pass over the instances.
const MAX_COUNTED_FUNCTIONS: usize = 64;

/// Drops the targets that no pointer can reach, and adds those that it is seen to.
///
/// A helper that is handed another callback at each level is on the stack several times, and yet is no recursion. The
/// graph gets the depth of each function of such a cycle.
pub fn refine(module: &Module, graph: &mut CallGraph) {
    let Some((globals, budget)) = budget(module, graph).and_then(|it| Some((module.globals()?, it))) else { return };
    let types = module.source_maps.first().and_then(|map| map.types()).unwrap_or_default();
    let Some(mut solver) = Solver::solve(module, &globals, &types, graph, budget) else { return };
    let (targets, instances) = (solver.targets(), solver.instance_graph());
    let unfollowed = targets.unfollowed.clone();
    targets.replace_in(graph);
    graph.unrolled_depths = depths(graph, &instances, unfollowed);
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

/// Sets by their index, each with the reason that a call may go there.
type SetEdges = Vec<(usize, Evidence)>;

/// The new targets of some calls, as sets that they share.
#[derive(Default)]
struct Targets {
    /// Each set's index.
    sets: FxHashMap<BTreeSet<FunctionId>, usize>,
    /// The caller, the index in its calls, and the sets that the call may go to.
    calls: Vec<(FunctionId, usize, SetEdges)>,
    /// The callers of the calls for which nothing was found. Those keep their targets, in case the host supplies one.
    unfollowed: FxHashSet<FunctionId>,
}

impl Targets {
    /// `None` for a set that is empty.
    fn add(&mut self, members: BTreeSet<FunctionId>) -> Option<usize> {
        let next = self.sets.len();
        (!members.is_empty()).then(|| *self.sets.entry(members).or_insert(next))
    }

    fn replace_in(self, graph: &mut CallGraph) {
        let changed: FxHashSet<_> = self.calls.iter().map(|&(caller, call, _)| (node(caller), call)).collect();
        let old = std::mem::take(&mut graph.edges);
        let is_kept = |id, edge: Option<CallEdge>| {
            edge.zip(old.edge_endpoints(id)).is_none_or(|(edge, (caller, _))| {
                edge.evidence == Evidence::Constant || !changed.contains(&(caller, edge.call))
            })
        };
        graph.edges = old.filter_map(|_, ()| Some(()), |id, &edge| is_kept(id, edge).then_some(edge));
        let mut sets: Vec<_> = self.sets.into_iter().collect();
        sets.sort_unstable_by_key(|&(_, index)| index);
        let sets: Vec<_> = sets.into_iter().map(|(members, _)| graph.add_set(members)).collect();
        for (caller, call, targets) in self.calls {
            for (set, evidence) in targets {
                graph.edges.add_edge(node(caller), sets[set], Some(CallEdge { call, evidence }));
            }
        }
    }
}

/// The instances and their calls. A hub has no function.
type InstanceGraph = DiGraph<Option<FunctionId>, ()>;

impl Solver<'_> {
    fn callees(&self, instance: InstanceId) -> impl Iterator<Item = InstanceId> {
        self[instance].callees.values().flatten().copied()
    }

    fn targets(&mut self) -> Targets {
        let mut targets = Targets::default();
        // A store that may hit any field of any object puts pointers where the program never does.
        let is_blurred =
            self.memory.outside_stores.get(&(Base::Outside, None, 0)).is_some_and(|&value| value != Set::EMPTY);
        let mut of_hubs = FxHashMap::default();
        for (instance, _) in self.all_hubs() {
            let members = self.callees(instance).filter_map(|callee| self.function_of(callee)).collect();
            of_hubs.insert(instance, targets.add(members));
        }
        for (place, reached) in std::mem::take(&mut self.reached) {
            let evidence =
                if is_blurred && !reached.hubs.is_empty() { Evidence::AddressTaken } else { Evidence::Traced };
            let mut edges = Vec::from_iter(targets.add(reached.traced).map(|set| (set, evidence)));
            for (allowed, evidence) in self.edges(place) {
                let hubs = reached
                    .hubs
                    .iter()
                    .filter(|&&it| matches!(self[it].code, Code::Hub(hub) if hub.targets == allowed));
                edges.extend(hubs.filter_map(|hub| Some((of_hubs[hub]?, evidence))));
            }
            if edges.is_empty() {
                targets.unfollowed.insert(place.0);
            } else {
                targets.calls.push((place.0, place.1, edges));
            }
        }
        targets
    }

    fn instance_graph(&self) -> InstanceGraph {
        let mut graph = InstanceGraph::new();
        let instances = || (0..self.instances.len()).map(InstanceId);
        for instance in instances() {
            graph.add_node(self.function_of(instance));
        }
        for caller in instances() {
            graph.extend_with_edges(self.callees(caller).map(|callee| (caller.0 as u32, callee.0 as u32)));
        }
        graph
    }
}

/// For each cycle of functions whose instances form none: how often each of its functions can be on the stack.
fn depths(graph: &CallGraph, instances: &InstanceGraph, mut recursive: FxHashSet<FunctionId>) -> FxHashMap<Node, u64> {
    let order = kosaraju_scc(instances);
    let is_cycle = |members: &&Vec<NodeIndex>| members.len() > 1 || instances.contains_edge(members[0], members[0]);
    recursive.extend(order.iter().filter(is_cycle).flatten().filter_map(|&instance| instances[instance]));
    let reached: FxHashSet<_> = instances.node_weights().flatten().collect();
    let deepest = |function: FunctionId| {
        let mut counts = vec![0; instances.node_count()];
        for members in &order {
            let callees = members.iter().flat_map(|&member| instances.neighbors(member));
            let below = callees.map(|callee| counts[callee.index()]).max().unwrap_or(0);
            let own = u64::from(instances[members[0]] == Some(function));
            members.iter().for_each(|member| counts[member.index()] = below + own);
        }
        counts.into_iter().fold(1, u64::max)
    };
    let mut depths = FxHashMap::default();
    for members in graph.components(Likelihood::IfRewritten).members.iter().filter(|members| members.len() > 1) {
        let functions: Vec<_> = members.iter().filter_map(|&member| graph.function(member)).collect();
        let is_unrolled = functions.iter().all(|function| reached.contains(function) && !recursive.contains(function));
        if is_unrolled && depths.len() + functions.len() <= MAX_COUNTED_FUNCTIONS {
            depths.extend(functions.into_iter().map(|function| (node(function), deepest(function))));
        }
    }
    depths
}
