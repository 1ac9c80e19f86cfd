//! The call graph.
//!
//! A pointer call has an edge to each of a few target sets, which are nodes of their own. Calls share those sets, so
//! the graph stays linear where thousands of calls have thousands of targets.

use std::collections::BTreeSet;
use std::sync::Arc;

use custack_model::FunctionId;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, EdgeIndex, EdgeReference, NodeIndex};
use petgraph::visit::{EdgeFiltered, EdgeRef};
use rustc_hash::FxHashMap;

/// A function, at the index of its id, or after those a set of targets or a copy of a function.
pub(super) type Node = NodeIndex;

/// Why a call can reach a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Evidence {
    /// The call names it.
    Direct,
    /// The pointer is a constant.
    Constant,
    /// The user says so.
    Stated,
    /// The variable that the pointer is read from starts out holding it. The index is that of the call's source.
    Initialiser(usize),
    /// The pointer, or the object that it is read from, was followed to the call from where the program makes it.
    Traced,
    /// It is in this slot of a vtable, in bytes, and the object may be of any class.
    Slot(i64),
    /// Its address is taken, and nothing rules it out.
    AddressTaken,
    /// It is not in that variable's initialiser, but the program could put it there.
    Rewritten(usize),
}

/// How sure it is that a call is ever made, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Likelihood {
    /// The code names the callee.
    Direct,
    /// The binary shows a way for the pointer to get there.
    Shown,
    /// The binary shows nothing against it.
    Possible,
    /// Only if the program overwrites an initialised table.
    IfRewritten,
}

impl Evidence {
    /// How sure this makes the call.
    pub fn likelihood(self) -> Likelihood {
        match self {
            Self::Direct => Likelihood::Direct,
            Self::Constant | Self::Stated | Self::Initialiser(_) | Self::Traced => Likelihood::Shown,
            Self::Slot(_) | Self::AddressTaken => Likelihood::Possible,
            Self::Rewritten(_) => Likelihood::IfRewritten,
        }
    }
}

/// An edge from a function. One from a target set carries nothing.
#[derive(Clone, Copy, Debug)]
pub struct CallEdge {
    /// The index in the function's calls.
    pub call: usize,
    /// Why that call can take this edge.
    pub evidence: Evidence,
}

/// What an edge leads to: a function, or a set of targets that calls share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target(pub(super) Node);

impl From<FunctionId> for Target {
    fn from(function: FunctionId) -> Self {
        Self(node(function))
    }
}

/// One call, with one of its targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResolvedCall {
    /// The function that calls.
    pub caller: FunctionId,
    /// The index in its calls.
    pub call: usize,
    /// The target.
    pub callee: FunctionId,
    /// Why that is a target.
    pub evidence: Evidence,
}

pub(super) type Edge<'g> = EdgeReference<'g, Option<CallEdge>>;

#[derive(Clone, Default)]
pub(super) struct CallGraph {
    pub edges: DiGraph<(), Option<CallEdge>>,
    pub functions: usize,
    /// The calls that have no target at all: the caller, and the index in its calls.
    pub dead_ends: Vec<(FunctionId, usize)>,
    /// The further nodes of the functions whose callers are told apart. None of them lies on a cycle.
    pub copies: FxHashMap<Node, FunctionId>,
    /// Where there are copies, the graph with one node for each function.
    pub without_copies: Option<Arc<Self>>,
}

pub(super) fn node(function: FunctionId) -> Node {
    Node::new(function.index())
}

pub(super) fn likelihood(edge: Edge) -> Likelihood {
    edge.weight().map_or(Likelihood::Direct, |link| link.evidence.likelihood())
}

/// The strongly connected components, callees before their callers.
pub(super) struct Components {
    pub members: Vec<Vec<Node>>,
    of_node: Vec<usize>,
}

impl Components {
    pub fn of(&self, node: Node) -> usize {
        self.of_node[node.index()]
    }

    pub fn contains(&self, edge: Edge) -> bool {
        self.of(edge.source()) == self.of(edge.target())
    }
}

impl CallGraph {
    pub fn function(&self, node: Node) -> Option<FunctionId> {
        let own = (node.index() < self.functions).then(|| FunctionId::new(node.index()));
        own.or_else(|| self.copies.get(&node).copied())
    }

    /// The graph in which each function has one node, with the calls of all its copies.
    pub fn merged(&self) -> &Self {
        self.without_copies.as_deref().unwrap_or(self)
    }

    pub fn add_copy(&mut self, function: FunctionId) -> Node {
        let copy = self.edges.add_node(());
        self.copies.insert(copy, function);
        copy
    }

    /// Adds a set of targets.
    pub fn add_set(&mut self, members: BTreeSet<FunctionId>) -> Node {
        self.add_set_of_nodes(members.into_iter().map(node))
    }

    pub fn add_set_of_nodes(&mut self, members: impl Iterator<Item = Node>) -> Node {
        let set = self.edges.add_node(());
        for member in members {
            self.edges.add_edge(set, member, None);
        }
        set
    }

    pub fn successors(&self, node: Node) -> impl Iterator<Item = Node> {
        self.edges.neighbors(node)
    }

    /// The components of the graph of the calls that are at least this likely.
    pub fn components(&self, least: Likelihood) -> Components {
        self.components_of(|edge| likelihood(edge) <= least)
    }

    /// The components of the graph of the edges that are `allowed`.
    pub fn components_of(&self, allowed: impl Fn(Edge) -> bool) -> Components {
        // Unlike petgraph's Tarjan, this does not recurse, and call chains can be long.
        let members = kosaraju_scc(&EdgeFiltered::from_fn(&self.edges, allowed));
        let mut of_node = vec![0; self.edges.node_count()];
        for (index, component) in members.iter().enumerate() {
            for member in component {
                of_node[member.index()] = index;
            }
        }
        Components { members, of_node }
    }

    /// Every target of every call of `caller`, in the order of the calls. A target may come with several reasons.
    pub fn hops(&self, caller: FunctionId) -> Vec<ResolvedCall> {
        self.merged().steps(node(caller)).into_iter().map(|(hop, _)| hop).collect()
    }

    /// The same for one node of a function, with the node that each call leads to.
    pub fn steps(&self, from: Node) -> Vec<(ResolvedCall, Node)> {
        let mut steps = Vec::new();
        for edge in self.edges.edges(from) {
            let Some((caller, CallEdge { call, evidence })) = self.function(from).zip(*edge.weight()) else { continue };
            let step = |to| Some((ResolvedCall { caller, call, callee: self.function(to)?, evidence }, to));
            match step(edge.target()) {
                Some(step) => steps.push(step),
                None => steps.extend(self.successors(edge.target()).filter_map(step)),
            }
        }
        steps.sort_by_key(|(hop, _)| (hop.call, hop.evidence, hop.callee));
        steps
    }

    /// The graph of `members` alone, which are sorted. Each gets the node of its index among them.
    pub fn subgraph(&self, members: &[Node]) -> Self {
        let mut edges = DiGraph::default();
        let nodes: FxHashMap<_, _> = members.iter().map(|&member| (member, edges.add_node(()))).collect();
        for edge in members.iter().flat_map(|&member| self.edges.edges(member)) {
            if let Some(&target) = nodes.get(&edge.target()) {
                edges.add_edge(nodes[&edge.source()], target, *edge.weight());
            }
        }
        let functions = members.partition_point(|&member| self.function(member).is_some());
        Self { edges, functions, ..Self::default() }
    }

    /// The calls along a path of edges that starts at a function.
    pub fn hops_along(&self, path: &[EdgeIndex]) -> Vec<ResolvedCall> {
        let mut hops = Vec::new();
        let mut open = None;
        for &edge in path {
            let Some((source, target)) = self.edges.edge_endpoints(edge) else { continue };
            open = self.function(source).zip(self.edges[edge]).or(open);
            if let (Some((caller, CallEdge { call, evidence })), Some(callee)) = (open, self.function(target)) {
                hops.push(ResolvedCall { caller, call, callee, evidence });
            }
        }
        hops
    }
}
