//! What leaves a stack without a bound.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use custack_model::{Code, FunctionId};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashSet;

use super::cycle::Cycle;
use super::depth::CycleDepth;
use super::graph::{CallGraph, Components, Edge, Likelihood, Node, ResolvedCall, likelihood, node};
use super::paths::Paths;
use super::usage::CycleId;

/// The kinds of cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CauseKind {
    /// A cycle of direct calls.
    Recursion,
    /// A cycle that closes only through a pointer.
    IndirectRecursion,
    /// The stack pointer moves by an amount known only at run time.
    Alloca,
    /// A function that is called is not in the input.
    MissingFunction,
    /// A call has no possible target in the input.
    NoTarget,
    /// An instruction sets the stack pointer in a way that custack does not understand.
    NotUnderstood,
}

impl CauseKind {
    /// The code of its finding.
    pub fn code(self) -> Code {
        match self {
            Self::Recursion => Code::Recursion,
            Self::IndirectRecursion => Code::IndirectRecursion,
            Self::Alloca => Code::Alloca,
            Self::MissingFunction | Self::NoTarget => Code::UnresolvedCall,
            Self::NotUnderstood => Code::NotAnalysed,
        }
    }
}

/// One reason that the kernels which reach it have no fixed stack size.
#[derive(Clone, Debug)]
pub struct Cause {
    /// What it is.
    pub kind: CauseKind,
    /// The functions of the cycle, or the function at fault.
    pub functions: Vec<FunctionId>,
    /// The functions that the user has yet to state a fact of. With none, the cause is bounded.
    pub unstated: Vec<FunctionId>,
    /// Those of `unstated` for which one fact is to be stated with their namesakes: a nesting, not a depth.
    pub nested: Vec<FunctionId>,
    /// The instruction at fault, for a cause that is no cycle.
    pub address: Option<u64>,
    /// Its term in a [`Formula`](super::Formula), for a cycle.
    pub cycle: Option<CycleId>,
    /// The calls of one way round, for a cycle. A call through a pointer comes last.
    pub cycle_path: Vec<ResolvedCall>,
    /// What the code says of the depth, for a cycle.
    pub depth: CycleDepth,
    /// Whether a fact would be missing but for the proof.
    pub rests_on_proof: bool,
}

impl Cause {
    pub(super) fn in_function(kind: CauseKind, function: FunctionId, address: Option<u64>, is_stated: bool) -> Self {
        let unstated = if is_stated { Vec::new() } else { vec![function] };
        Self {
            kind,
            functions: vec![function],
            unstated,
            nested: Vec::new(),
            address,
            cycle: None,
            cycle_path: Vec::new(),
            depth: CycleDepth::default(),
            rests_on_proof: false,
        }
    }

    pub(super) fn note_depth(&mut self, depth: &CycleDepth) {
        self.depth = depth.clone();
        if depth.proof.is_some() {
            self.rests_on_proof = !self.unstated.is_empty();
            (self.unstated, self.nested) = (Vec::new(), Vec::new());
        }
    }

    /// How sure the least sure call of the way round is.
    pub fn likelihood(&self) -> Likelihood {
        self.cycle_path.iter().map(|hop| hop.evidence.likelihood()).max().unwrap_or(Likelihood::Direct)
    }
}

/// Describes cycles by the surest calls that close them.
pub(super) struct CycleFinder<'g> {
    graph: &'g CallGraph,
    /// Which nodes a cycle may pass through.
    is_kept: &'g dyn Fn(Node) -> bool,
    /// The components of the calls that are at least so likely, by [`Likelihood`].
    layers: [OnceCell<Components>; 4],
}

impl<'g> CycleFinder<'g> {
    pub fn new(graph: &'g CallGraph, is_kept: &'g dyn Fn(Node) -> bool) -> Self {
        Self { graph, is_kept, layers: Default::default() }
    }

    fn allows(&self, edge: Edge, least: Likelihood) -> bool {
        likelihood(edge) <= least && (self.is_kept)(edge.target())
    }

    fn layer(&self, least: Likelihood) -> &Components {
        self.layers[least as usize].get_or_init(|| self.graph.components_of(|edge| self.allows(edge, least)))
    }

    /// The edges from `members` that lie on a cycle of calls at least so likely.
    pub fn closing(&self, members: &[Node], least: Likelihood) -> impl Iterator<Item = Edge<'g>> {
        let edges = members.iter().flat_map(|&member| self.graph.edges.edges(member));
        edges.filter(move |&edge| self.allows(edge, least) && self.layer(least).contains(edge))
    }

    /// A shortest way round that ends with `last`.
    fn round(&self, last: Edge, least: Likelihood) -> Vec<ResolvedCall> {
        let inside = |edge: Edge| self.allows(edge, least) && self.layer(least).contains(edge);
        let back = Paths::from(last.target()).to(last.source(), self.graph, inside).unwrap_or_default();
        let mut hops = self.graph.hops_along(&[&[last.id()], &back[..]].concat());
        hops.rotate_left(1);
        hops
    }

    /// A way round that closes through a pointer, if `members` have one.
    pub fn pointer_round(&self, members: &[Node]) -> Option<Vec<ResolvedCall>> {
        let is_pointer = |edge: &Edge| likelihood(*edge) > Likelihood::Direct;
        members.iter().flat_map(|&member| self.graph.edges.edges(member)).find(is_pointer)?;
        [Likelihood::Shown, Likelihood::Possible, Likelihood::IfRewritten].into_iter().find_map(|least| {
            let pointers = self.closing(members, least).filter(is_pointer);
            let last = pointers.min_by_key(|&edge| (std::cmp::Reverse(likelihood(edge)), edge.id()))?;
            Some(self.round(last, least))
        })
    }

    /// One cause for each cycle of direct calls in the component, and one for all that close through pointers.
    ///
    /// While a depth is missing, the way round is one that `open` finds, which passes no function that has one.
    pub fn causes(&self, id: CycleId, cycle: &Cycle, open: &Self) -> Vec<Cause> {
        let unstated: FxHashSet<_> = cycle.unstated_cut_vertices().collect();
        let nested: FxHashSet<_> = cycle.unstated_nested().collect();
        let cause = |kind, members: &[Node], cycle_path| {
            let mut functions: Vec<_> = members.iter().filter_map(|&member| self.graph.function(member)).collect();
            functions.sort_unstable();
            let among = |set: &FxHashSet<_>| functions.iter().copied().filter(|&it| set.contains(&node(it))).collect();
            Cause {
                kind,
                unstated: among(&unstated),
                nested: among(&nested),
                functions,
                address: None,
                cycle: Some(id),
                cycle_path,
                depth: CycleDepth::default(),
                rests_on_proof: false,
            }
        };
        // The way round starts at a cut vertex where it can, since that is the function to state a depth for.
        let direct_round = |finder: &Self, members: &[Node]| {
            let closing = finder.closing(members, Likelihood::Direct);
            let last = closing.min_by_key(|edge| (!unstated.contains(&edge.target()), edge.id()))?;
            Some(finder.round(last, Likelihood::Direct))
        };
        let direct = self.layer(Likelihood::Direct);
        let components: BTreeSet<_> =
            self.closing(&cycle.members, Likelihood::Direct).map(|edge| direct.of(edge.source())).collect();
        let recursions = components.into_iter().map(|component| &direct.members[component]).filter_map(|members| {
            let round = direct_round(open, members).or_else(|| direct_round(self, members))?;
            Some(cause(CauseKind::Recursion, members, round))
        });
        let indirect = open.pointer_round(&cycle.members).or_else(|| self.pointer_round(&cycle.members));
        recursions.chain(indirect.map(|round| cause(CauseKind::IndirectRecursion, &cycle.members, round))).collect()
    }
}
