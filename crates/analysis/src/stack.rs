//! The stack analysis of one module.

use std::cell::RefCell;
use std::cmp::Reverse;

use custack_model::{ClaimKind, Frame, FrameLayout, FunctionId, Module};
use petgraph::visit::EdgeRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::bound::{Bounds, Cost};
use super::cause::{Cause, CauseKind, CycleFinder};
use super::coverage::Coverage;
use super::cycle::{Cycle, RecursionDepth};
use super::depth::{self, CycleDepth, Program, SourceProofs};
use super::facts::{FactUse, Facts, Lookup};
use super::graph::{CallEdge, CallGraph, Components, Likelihood, Node, ResolvedCall, Target, node};
use super::paths::Paths;
use super::reach::{CauseSet, Reach};
use super::targets::{Narrowing, call_graph};
use super::usage::{CycleId, StackUsage};
use super::{family, nesting};

/// So many searches for paths are kept.
const MAX_SEARCHES: usize = 16;

/// The call graph of a module, its causes, and each function's need under the user's facts.
pub struct Analysis {
    /// Every cause, whether a kernel reaches it or not.
    pub causes: Vec<Cause>,
    /// Which of the user's facts applied.
    pub fact_use: FactUse,
    graph: CallGraph,
    components: Components,
    costs: Vec<Cost>,
    /// For each cycle, in the order of the components.
    depths: Vec<CycleDepth>,
    bounds: Bounds,
    /// Where there are any.
    bounds_without_proofs: Option<Bounds>,
    reach: Reach,
    /// The searches from a few functions, over the calls that are at least so likely.
    paths: RefCell<FxHashMap<(FunctionId, Likelihood), Paths>>,
    stated_depths: FxHashMap<Node, u64>,
    /// The same with what is proved.
    most_times: FxHashMap<Node, u64>,
    has_exact_frames: bool,
}

impl Analysis {
    /// Analyses every function of `module`.
    pub fn new(module: &Module, facts: &Facts) -> Self {
        let facts = Lookup::new(facts).in_module(module);
        let graph = call_graph(module, &facts, Narrowing::Full);
        Self::solve(module, facts, graph, &FxHashSet::default(), |program, cycles| program.depths(cycles))
    }

    /// Whether some recursion has no proof of its depth.
    pub fn lacks_proof(&self) -> bool {
        self.depths.iter().any(|depth| depth.proof.is_none())
    }

    /// The same module under the same facts, with what `source`, the PTX that it was assembled from, proves besides.
    /// `known` must have been used for no other code.
    pub fn with_source(&self, module: &Module, facts: &Facts, source: &Module, known: &SourceProofs) -> Self {
        let mut analysis = Self::solve(
            module,
            Lookup::new(facts).in_module(module),
            self.graph.clone(),
            &FxHashSet::default(),
            |program, cycles| {
                let mut depths = self.depths.clone();
                program.add_from_source(&mut depths, cycles, source, known);
                depths
            },
        );
        analysis.fact_use = self.fact_use.clone();
        analysis
    }

    /// The same module under other depths and sizes. Its calls and its proofs are kept, as they are costly to find, so
    /// `facts` must say the same of calls as before.
    ///
    /// The need of a cycle that lacked a depth is linear in its new one, so that it can be extended to any other.
    pub fn with_facts(&self, module: &Module, facts: &Facts) -> Self {
        let open = self.causes.iter().filter(|cause| !cause.unstated.is_empty()).filter_map(|cause| cause.cycle);
        Self::solve(module, Lookup::new(facts).in_module(module), self.graph.clone(), &open.collect(), |_, _| {
            self.depths.clone()
        })
    }

    /// `prove` gives what the code says of the depth of each of these components.
    fn solve(
        module: &Module,
        facts: Lookup,
        graph: CallGraph,
        summed: &FxHashSet<CycleId>,
        prove: impl FnOnce(Program, &[usize]) -> Vec<CycleDepth>,
    ) -> Self {
        let components = graph.components(Likelihood::IfRewritten);
        let coverage = Coverage::new(module, &facts);
        let (mut costs, mut causes) = own_costs(module, &facts, &coverage);
        costs.resize(graph.edges.node_count(), Cost::default());
        for (copy, function) in &graph.copies {
            costs[copy.index()] = costs[function.index()];
        }
        for calls in graph.dead_ends.chunk_by(|one, next| one.0 == next.0) {
            let (caller, call) = calls[0];
            causes.push(Cause::in_function(
                CauseKind::NoTarget,
                caller,
                Some(module[caller].calls[call].address),
                false,
            ));
        }

        let (mut cycles, mut stated_depths) = (FxHashMap::default(), FxHashMap::default());
        for (index, members) in components.members.iter().enumerate() {
            if members.len() > 1 || graph.successors(members[0]).any(|callee| callee == members[0]) {
                let mut members = members.clone();
                members.sort_unstable();
                let functions: Vec<_> = members.iter().map(|&it| Some(&module[graph.function(it)?])).collect();
                for function in functions.iter().flatten() {
                    coverage.note_inlined(ClaimKind::Depth, function, function.calls.iter().map(|call| call.address));
                }
                let marked = family::marked_totals(module, graph.merged(), &members, &functions, &facts);
                let limits = nesting::stated_limits(&functions, &marked, &facts);
                stated_depths.extend(members.iter().zip(&limits).filter_map(|(&it, limit)| Some((it, limit.most()?))));
                let mut cycle = Cycle::new(&graph, members, limits, |member| costs[member.index()].growth(0));
                // Only a cycle through a set of targets can be one of overrides.
                if functions.iter().any(Option::is_none) {
                    let is_open = |member: usize| cycle.cut_vertices[member] == Some(RecursionDepth::Unstated);
                    cycle.add_unstated_groups(nesting::unstated_groups(&functions, &cycle.limits, is_open));
                }
                if cycle.unstated_cut_vertices().next().is_some() {
                    nesting::note_deleting_destructors(&functions, &cycle.limits, &facts);
                }
                cycles.insert(index, cycle);
            }
        }
        let is_unstated = |member| !stated_depths.contains_key(&member);
        let (finder, open_finder) = (CycleFinder::new(&graph, &|_| true), CycleFinder::new(&graph, &is_unstated));
        let indices: Vec<_> = (0..components.members.len()).filter(|index| cycles.contains_key(index)).collect();
        // A depth gives no bound while the frames are not known.
        let depths = match module.kind.has_exact_frames() {
            // Proofs are about functions. One for a cycle of those holds for each cycle that is left of it.
            true if !graph.copies.is_empty() => {
                let merged = graph.merged().components(Likelihood::IfRewritten);
                let own_node = |index| cycles[index].members[0];
                let indices: Vec<_> = indices.iter().map(|index| merged.of(own_node(index))).collect();
                prove(Program { module, graph: graph.merged(), components: &merged }, &indices)
            }
            true => prove(Program { module, graph: &graph, components: &components }, &indices),
            false => vec![CycleDepth::default(); indices.len()],
        };
        let solve = |cycles: &_| Bounds::new(&graph, &components, cycles, summed, &costs, module.kernels().map(node));
        let bounds_without_proofs = depths.iter().any(|depth| depth.proof.is_some()).then(|| solve(&cycles));
        let mut most_times = stated_depths.clone();
        for (&index, depth) in indices.iter().zip(&depths) {
            let mut own = finder.causes(CycleId(index), &cycles[&index], &open_finder);
            own.iter_mut().for_each(|cause| cause.note_depth(depth));
            causes.extend(own);
            if let Some(proof) = &depth.proof {
                let cycle = depth::limited(&cycles[&index], &graph, proof, |member| costs[member.index()].growth(0));
                most_times.extend(
                    cycle.members.iter().zip(&cycle.limits).filter_map(|(&it, limit)| Some((it, limit.most()?))),
                );
                cycles.insert(index, cycle);
            }
        }
        let bounds = solve(&cycles);

        let reach = Reach::new(&graph, &components, &causes);
        let (fact_use, has_exact_frames) = (facts.into_usage(), module.kind.has_exact_frames());
        Self {
            causes,
            fact_use,
            graph,
            components,
            costs,
            depths,
            bounds,
            bounds_without_proofs,
            most_times,
            reach,
            paths: RefCell::default(),
            stated_depths,
            has_exact_frames,
        }
    }

    /// Stands for the causes that `function` reaches.
    pub fn cause_set(&self, function: impl Into<Target>) -> CauseSet {
        self.reach.of(self.components.of(function.into().0))
    }

    /// The most stack that `function` and its callees can use, if that is known.
    pub fn bound(&self, function: impl Into<Target> + Copy) -> Option<u64> {
        let is_known = self.has_exact_frames && !self.reach.lacks_fact(self.cause_set(function));
        is_known.then(|| self.need(function).min_bytes)
    }

    /// What `function` and its callees need, as far as that is known.
    pub fn need(&self, function: impl Into<Target>) -> StackUsage {
        self.bounds.need(function.into().0)
    }

    /// What `function` would be known to need if no depth were proved.
    pub fn need_without_proofs(&self, function: FunctionId) -> StackUsage {
        self.bounds_without_proofs.as_ref().unwrap_or(&self.bounds).need(node(function))
    }

    /// How often a function of a cycle can be on the stack, as stated or proved.
    pub fn depth(&self, function: FunctionId) -> Option<u64> {
        self.most_times.get(&node(function)).copied()
    }

    /// The depth that a fact or a marker gives a function of a cycle.
    pub fn stated_depth(&self, function: FunctionId) -> Option<u64> {
        self.stated_depths.get(&node(function)).copied()
    }

    /// The bytes that `function` itself adds to a stack that is `depth` bytes deep.
    pub fn growth(&self, function: FunctionId, depth: u64) -> u64 {
        self.costs[function.index()].growth(depth)
    }

    /// The indices in [`Self::causes`] of those that `function` reaches, in order.
    pub fn causes_of(&self, function: FunctionId) -> &[usize] {
        self.reach.causes(self.cause_set(function))
    }

    /// Every target of every call of `caller`, in the order of the calls. A target may come with several reasons.
    pub fn hops(&self, caller: FunctionId) -> Vec<ResolvedCall> {
        self.graph.hops(caller)
    }

    /// The edges from `caller`, in the order of its calls, the surest first. Unlike hops, they leave sets whole.
    pub fn links(&self, caller: Target) -> Vec<(CallEdge, Target)> {
        let edges = self.graph.edges.edges(caller.0);
        let mut links: Vec<_> = edges.filter_map(|edge| Some(((*edge.weight())?, Target(edge.target())))).collect();
        links.sort_by_key(|&(link, target)| (link.call, link.evidence, target));
        links
    }

    /// The function that `target` is, unless it is a set.
    pub fn function(&self, target: Target) -> Option<FunctionId> {
        self.graph.function(target.0)
    }

    /// The functions that `target` stands for, in order. Of the copies of one, it gives that which needs most.
    pub fn members(&self, target: Target) -> Vec<Target> {
        let in_set = || self.graph.successors(target.0).map(Target).collect();
        let mut members = self.function(target).map_or_else(in_set, |_| vec![target]);
        let rank = |member| (self.bound(member).is_some(), Reverse(self.need(member).typical_bytes()));
        members.sort_unstable_by(|&a, &b| self.function(a).cmp(&self.function(b)).then_with(|| rank(a).cmp(&rank(b))));
        members.dedup_by_key(|member| self.function(*member));
        members
    }

    /// What `target` itself adds to the stack.
    pub fn cost(&self, target: Target) -> Cost {
        self.costs[target.0.index()]
    }

    /// The cycle that `target` lies on.
    pub fn cycle(&self, target: Target) -> Option<CycleId> {
        let component = self.components.of(target.0);
        let is_cycle =
            self.components.members[component].len() > 1 || self.graph.edges.contains_edge(target.0, target.0);
        is_cycle.then_some(CycleId(component))
    }

    /// Whether the two functions lie on one cycle, or are the same.
    pub fn share_cycle(&self, one: FunctionId, other: FunctionId) -> bool {
        self.components.of(node(one)) == self.components.of(node(other))
    }

    /// Whether a cycle of this cause's kind is left among its functions without those that `is_left_out`.
    pub fn still_cycles(&self, cause: &Cause, is_left_out: impl Fn(FunctionId) -> bool) -> bool {
        let mut kept = self.components.members[self.components.of(node(cause.functions[0]))].clone();
        kept.retain(|&member| self.graph.function(member).is_none_or(|function| !is_left_out(function)));
        kept.sort_unstable();
        let graph = self.graph.subgraph(&kept);
        let members: Vec<_> =
            cause.functions.iter().filter_map(|&it| kept.binary_search(&node(it)).ok()).map(Node::new).collect();
        let finder = CycleFinder::new(&graph, &|_| true);
        match cause.kind {
            CauseKind::IndirectRecursion => finder.pointer_round(&members).is_some(),
            _ => finder.closing(&members, Likelihood::Direct).next().is_some(),
        }
    }

    /// A shortest path from one function to another, by the surest calls that give one.
    pub fn path(&self, from: FunctionId, to: FunctionId) -> Vec<ResolvedCall> {
        let mut searches = self.paths.borrow_mut();
        if searches.len() > MAX_SEARCHES {
            searches.clear();
        }
        let mut paths = [Likelihood::Shown, Likelihood::IfRewritten].into_iter().filter_map(|least| {
            let search = searches.entry((from, least)).or_insert_with(|| Paths::from(node(from)));
            search.to(node(to), &self.graph, |edge| super::graph::likelihood(edge) <= least)
        });
        self.graph.hops_along(&paths.next().unwrap_or_default())
    }

    /// The calls that lead from `function` to its deepest point. The path goes through a cycle once.
    pub fn deepest_path(&self, function: FunctionId) -> Vec<ResolvedCall> {
        let mut path = Vec::new();
        let mut seen = FxHashSet::from_iter([node(function)]);
        let (mut caller, mut depth) = (node(function), 0_u64);
        loop {
            depth = depth.saturating_add(self.costs[caller.index()].growth(depth));
            let onward = self.graph.steps(caller).into_iter().rev().filter(|(_, callee)| !seen.contains(callee));
            let floors = onward.map(|step| (self.bounds.floor(step.1, depth), step));
            let Some((1.., (hop, callee))) = floors.max_by_key(|(floor, _)| *floor) else { return path };
            seen.insert(callee);
            caller = callee;
            path.push(hop);
        }
    }
}

/// What each function adds to the stack, and the causes that lie in single functions.
fn own_costs(module: &Module, facts: &Lookup, coverage: &Coverage) -> (Vec<Cost>, Vec<Cause>) {
    let mut causes = Vec::new();
    let costs = module.iter().map(|(id, function)| {
        let symbol = &function.symbol;
        let (kind, address, stated) = match function.frame {
            Frame::Known(FrameLayout { alloca: Some(alloca), .. }) => {
                (CauseKind::Alloca, Some(alloca.address), coverage.alloca(function, alloca))
            }
            Frame::NotUnderstood(address) => (CauseKind::NotUnderstood, Some(address), facts.frame(symbol)),
            Frame::External => (CauseKind::MissingFunction, None, facts.frame(symbol)),
            Frame::Known(_) | Frame::Driver | Frame::Unread => {
                return Cost { moves: function.frame.layout(), alloca_bytes: 0 };
            }
        };
        causes.push(Cause::in_function(kind, id, address, stated.is_some()));
        match (kind, stated.unwrap_or(0)) {
            (CauseKind::Alloca, alloca_bytes) => Cost { moves: function.frame.layout(), alloca_bytes },
            (_, bytes) => Cost { moves: FrameLayout::fixed(bytes), alloca_bytes: 0 },
        }
    });
    (costs.collect(), causes)
}
