//! Shortest paths in the call graph.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use petgraph::graph::EdgeIndex;
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;

use super::graph::{CallGraph, Edge, Node, likelihood};

/// A breadth-first search that goes on where it stopped, so that many paths from one node cost one search.
pub(super) struct Paths {
    /// The edge by which each node was first reached, with its source.
    reached_by: FxHashMap<Node, Option<(EdgeIndex, Node)>>,
    queue: VecDeque<Node>,
}

impl Paths {
    pub fn from(start: Node) -> Self {
        Self { reached_by: FxHashMap::from_iter([(start, None)]), queue: VecDeque::from([start]) }
    }

    /// The edges of a shortest path to `goal`, over the edges that are `allowed`. Each call must allow the same.
    pub fn to(&mut self, goal: Node, graph: &CallGraph, allowed: impl Fn(Edge) -> bool) -> Option<Vec<EdgeIndex>> {
        while !self.reached_by.contains_key(&goal) {
            let node = self.queue.pop_front()?;
            let mut edges: Vec<_> = graph.edges.edges(node).filter(|&edge| allowed(edge)).collect();
            edges.sort_by_key(|&edge| (likelihood(edge), edge.id()));
            for edge in edges {
                if let Entry::Vacant(unreached) = self.reached_by.entry(edge.target()) {
                    unreached.insert(Some((edge.id(), node)));
                    self.queue.push_back(edge.target());
                }
            }
        }
        let back = std::iter::successors(self.reached_by[&goal], |(_, source)| self.reached_by[source]);
        let mut path: Vec<_> = back.map(|(edge, _)| edge).collect();
        path.reverse();
        Some(path)
    }
}
