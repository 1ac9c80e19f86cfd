//! Copies a part of a module's call graph.

use std::cmp::Reverse;
use std::sync::Arc;

use custack_analysis::{AnalysedModule, CauseKind, Evidence, Target};
use custack_model::{Frame, FunctionId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::node::{Edge, Graph, Node, Root, TargetEvidence};
use crate::name::NamePool;

impl Graph {
    /// One graph for all of `roots`, and the place of each in it.
    pub(crate) fn of(code: &AnalysedModule, roots: &[FunctionId], names: &NamePool) -> Vec<Root> {
        if roots.is_empty() {
            return Vec::new();
        }
        let mut builder = Builder::new(code, names);
        let roots: Vec<_> = roots.iter().map(|&root| builder.index(root.into())).collect();
        let mut nodes = Vec::with_capacity(roots.len());
        while let Some(&target) = builder.targets.get(nodes.len()) {
            nodes.push(builder.node(target));
        }
        let ranks: Vec<_> = nodes.iter().map(|node| (Reverse(node.usage.typical_bytes()), node.is_bounded)).collect();
        for node in &mut nodes {
            node.edges.sort_by_key(|edge| ranks[edge.to]);
            // A long list is cut short, and must not lose the reasons that there is no bound.
            node.edges.get_mut(1..).unwrap_or_default().sort_by_key(|edge| ranks[edge.to].1);
        }
        let graph = Arc::new(Self { nodes });
        roots.into_iter().map(|node| Root { graph: graph.clone(), node, what_if: None }).collect()
    }
}

struct Builder<'b> {
    code: &'b AnalysedModule<'b>,
    names: &'b NamePool,
    /// Those found so far, in the order of their nodes.
    targets: Vec<Target>,
    indices: FxHashMap<Target, usize>,
    own_causes: FxHashMap<FunctionId, Vec<(CauseKind, bool)>>,
    /// Whether the first set holds all of the second.
    covers: FxHashMap<(Target, Target), bool>,
}

impl<'b> Builder<'b> {
    fn new(code: &'b AnalysedModule, names: &'b NamePool) -> Self {
        let mut own_causes = FxHashMap::<_, Vec<_>>::default();
        for cause in code.analysis.causes.iter().filter(|cause| cause.cycle.is_none()) {
            own_causes.entry(cause.functions[0]).or_default().push((cause.kind, cause.unstated.is_empty()));
        }
        Self {
            code,
            names,
            targets: Vec::new(),
            indices: FxHashMap::default(),
            own_causes,
            covers: FxHashMap::default(),
        }
    }

    fn index(&mut self, target: Target) -> usize {
        *self.indices.entry(target).or_insert_with(|| {
            self.targets.push(target);
            self.targets.len() - 1
        })
    }

    fn node(&mut self, target: Target) -> Node {
        let AnalysedModule { module, analysis, .. } = self.code;
        let id = analysis.function(target);
        Node {
            name: id.map(|id| self.names.function(&module[id].symbol)),
            is_bounded: analysis.bound(target).is_some(),
            cycle: analysis.cycle(target),
            edges: self.edges(target),
            frame: id.map_or(Frame::Unread, |id| module[id].frame),
            cost: analysis.cost(target),
            causes: id.and_then(|id| self.own_causes.remove(&id)).unwrap_or_default(),
            usage: analysis.need(target),
        }
    }

    fn edges(&mut self, from: Target) -> Vec<Edge> {
        let AnalysedModule { module, analysis, .. } = self.code;
        let Some(caller) = analysis.function(from) else {
            let members = analysis.members(from).into_iter();
            return members.map(|member| Edge { to: self.index(member), place: None, evidence: None }).collect();
        };
        let (mut edges, mut seen) = (Vec::new(), FxHashSet::default());
        for links in analysis.links(from).chunk_by(|one, next| one.0.call == next.0.call) {
            for (position, &(link, to)) in links.iter().enumerate() {
                // Weaker evidence for the same functions says nothing new.
                if links[..position].iter().any(|surer| self.covers(surer.1, to)) || !seen.insert(to) {
                    continue;
                }
                edges.push(Edge {
                    to: self.index(to),
                    place: module.locate(caller, module[caller].calls[link.call].address).pop(),
                    evidence: (link.evidence != Evidence::Direct)
                        .then(|| TargetEvidence::new(&module[caller].calls[link.call], link.evidence, self.names)),
                });
            }
        }
        edges
    }

    fn covers(&mut self, outer: Target, inner: Target) -> bool {
        let analysis = &self.code.analysis;
        *self.covers.entry((outer, inner)).or_insert_with(|| {
            let outer: FxHashSet<_> = analysis.members(outer).into_iter().collect();
            analysis.members(inner).iter().all(|member| outer.contains(member))
        })
    }
}
