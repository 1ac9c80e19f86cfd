//! Turns proofs into facts about the cycles of a module, from its own code or from the PTX that it was made from.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use custack_model::{Claim, DepthDriver, Fact, FactSource, Frame, FunctionId, Module, names};
use petgraph::visit::{Dfs, Reversed, Walker};
use rustc_hash::FxHashMap;

use super::strategy::Question;
use super::{Answer, Prover};
use crate::cycle::Cycle;
use crate::driver::MAX_LIMIT;
use crate::facts::{Facts, Lookup};
use crate::graph::{CallGraph, Components, Likelihood, Node, node};
use crate::nesting::{Group, Limit};
use crate::targets::{Narrowing, call_graph};

/// A level that comes back must keep its return address.
const LEAST_LEVEL_BYTES: u64 = 8;

/// That some functions of a cycle are on the stack at most so many times in all.
pub type ProvedFact = Fact<Vec<FunctionId>>;

/// What the code says of the depth of one cycle.
#[derive(Clone, Debug, Default)]
pub struct CycleDepth {
    /// It bounds every way round.
    pub proof: Option<ProvedFact>,
    /// Where there is no proof.
    pub driver: Option<DepthDriver>,
}

/// What was proved from one module of PTX, for the machine code of each architecture that was made from it.
#[derive(Default)]
pub struct SourceProofs(Mutex<FxHashMap<Vec<usize>, Vec<CycleDepth>>>);

impl SourceProofs {
    /// The cycles of one question share a budget, so only the whole question is sure to have the same answers.
    fn get_or_prove(&self, components: &[usize], prove: impl FnOnce() -> Vec<CycleDepth>) -> Vec<CycleDepth> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(components.to_vec()).or_insert_with(prove).clone()
    }
}

/// A call graph with its components.
#[derive(Clone, Copy)]
pub(crate) struct Program<'p, 'a> {
    pub module: &'p Module<'a>,
    pub graph: &'p CallGraph,
    pub components: &'p Components,
}

impl Program<'_, '_> {
    fn functions(&self, nodes: impl IntoIterator<Item = Node>) -> Vec<FunctionId> {
        nodes.into_iter().filter_map(|member| self.graph.function(member)).collect()
    }

    fn frame_bytes(&self, member: Node) -> u64 {
        self.graph.function(member).map_or(0, |function| self.module[function].frame.layout().fixed_bytes())
    }

    /// A component, with no limit on any member.
    fn cycle(&self, component: usize) -> Cycle {
        let mut members = self.components.members[component].clone();
        members.sort_unstable();
        let limits = vec![Limit::default(); members.len()];
        Cycle::new(self.graph, members, limits, |member| self.frame_bytes(member))
    }

    /// The most levels that any GPU could hold.
    fn max_depth(&self, cycle: &Cycle) -> u64 {
        let frames: Vec<_> = cycle.members.iter().map(|&member| self.frame_bytes(member)).collect();
        let level = cycle.cost(&cycle.order, &frames).0 / cycle.unstated_cut_vertices().count().max(1) as u64;
        MAX_LIMIT / level.max(LEAST_LEVEL_BYTES)
    }

    fn prove(&self, prover: &mut Prover, cycle: &Cycle) -> CycleDepth {
        let (members, counted) = (self.functions(cycle.members.clone()), self.functions(cycle.unstated_cut_vertices()));
        match prover.prove(&Question { members: &members, counted: &counted, max_depth: self.max_depth(cycle) }) {
            Answer::Proved(depth, proof) => {
                let source = FactSource::Proof(Arc::new(proof));
                CycleDepth {
                    proof: Some(Fact { subject: counted, claim: Claim::Nesting(depth), source }),
                    driver: None,
                }
            }
            Answer::Unproved(driver) => CycleDepth { proof: None, driver },
        }
    }

    /// The depth of each of these components.
    pub fn depths(&self, components: &[usize]) -> Vec<CycleDepth> {
        let mut prover = Prover::new(self.module, self.graph, self.components);
        components.iter().map(|&component| self.prove(&mut prover, &self.cycle(component))).collect()
    }

    /// Adds to the `depths` of these components what `module`, the PTX that they were assembled from, says of them.
    pub fn add_from_source(
        &self,
        depths: &mut [CycleDepth],
        components: &[usize],
        module: &Module,
        known: &SourceProofs,
    ) {
        let graph = call_graph(module, &Lookup::new(&Facts::default()), Narrowing::Full);
        // The prover must see all callers of a function, and not those of one copy.
        let graph = graph.merged();
        let source = Program { module, graph, components: &graph.components(Likelihood::IfRewritten) };
        let defined = module.iter().filter(|(_, function)| matches!(function.frame, Frame::Known(_)));
        let ids: FxHashMap<_, _> = defined.map(|(id, function)| (&*function.symbol, id)).collect();
        let original = |function: FunctionId| ids.get(names::ptx_symbol(&self.module[function].symbol)).copied();
        let mut open = Vec::new();
        for (&component, depth) in components.iter().zip(depths).filter(|(_, depth)| depth.proof.is_none()) {
            let cycle = self.cycle(component);
            // The PTX has all the ways in only if it has every function that leads here.
            let callers = Dfs::new(Reversed(&self.graph.edges), cycle.members[0]).iter(Reversed(&self.graph.edges));
            let callers = self.functions(callers);
            let originals: Option<Vec<_>> = callers.iter().map(|&caller| original(caller)).collect();
            let Some(&[first, ..]) = originals.as_deref() else { continue };
            open.push((source.components.of(node(first)), cycle, callers, depth));
        }
        let asked = Vec::from_iter(BTreeSet::from_iter(open.iter().map(|(component, ..)| *component)));
        let answers = known.get_or_prove(&asked, || source.depths(&asked));
        for (component, cycle, callers, depth) in open {
            let found = &answers[asked.partition_point(|&other| other < component)];
            depth.proof = found.proof.as_ref().and_then(|proof| self.carry_over(proof, &cycle, &original));
            let driver = found.driver.and_then(|driver| match driver {
                DepthDriver::Parameter { kernel, position } => {
                    let kernel = *callers.iter().find(|&&caller| original(caller) == Some(kernel))?;
                    Some(DepthDriver::Parameter { kernel, position })
                }
                DepthDriver::Memory => Some(driver),
            });
            depth.driver = depth.driver.or(driver).filter(|_| depth.proof.is_none());
        }
    }

    /// ptxas copies functions and inlines them, and neither puts one on the stack more often than the PTX does.
    fn carry_over(
        &self,
        proof: &ProvedFact,
        cycle: &Cycle,
        original: &impl Fn(FunctionId) -> Option<FunctionId>,
    ) -> Option<ProvedFact> {
        let mut subject = self.functions(cycle.members.clone());
        subject.retain(|&copy| original(copy).is_some_and(|function| proof.subject.contains(&function)));
        let carried = Fact { subject, claim: proof.claim.clone(), source: proof.source.clone() };
        let limited = limited(cycle, self.graph, &carried, |member| self.frame_bytes(member));
        let is_whole = limited.unstated_cut_vertices().next().is_none();
        (is_whole && carried.claim.number()? <= self.max_depth(cycle)).then_some(carried)
    }
}

/// `cycle` under a proof besides what is stated. Whichever is smaller counts.
pub(crate) fn limited(cycle: &Cycle, graph: &CallGraph, proof: &ProvedFact, frame: impl Fn(Node) -> u64) -> Cycle {
    let mut limits = cycle.limits.clone();
    limits.iter_mut().for_each(|limit| limit.group = limit.group.filter(|group| group.total.is_some()));
    let counted: Vec<_> = proof.subject.iter().filter_map(|&it| cycle.members.binary_search(&node(it)).ok()).collect();
    let total = proof.claim.number();
    // A member can be in one group only.
    let ungrouped: Vec<_> = counted.iter().copied().filter(|&member| limits[member].group.is_none()).collect();
    for &member in &ungrouped {
        limits[member].group = Some(Group { id: ungrouped[0], total });
    }
    for member in counted {
        limits[member].depth = limits[member].depth.into_iter().chain(total).min();
    }
    Cycle::new(graph, cycle.members.clone(), limits, frame)
}
