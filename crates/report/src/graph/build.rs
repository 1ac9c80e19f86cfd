//! Copies a part of a unit's call graph.

use std::cmp::Reverse;

use custack_analysis::{AnalysedModule, CauseKind, Evidence, Settings, Target};
use custack_model::{Frame, FunctionId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edge, Graph, Node, Root};
use crate::findings::{Describer, Kernel, TYPICAL_DEPTH, pointers};
use crate::resources::NamePool;

impl Graph {
    /// The graph of `roots`, which are distinct.
    pub fn new(unit: &AnalysedModule, roots: &[FunctionId], settings: &Settings, names: &NamePool) -> Self {
        let mut builder = Builder::new(Describer { unit, settings }, names);
        let roots = roots.iter().map(|&root| builder.root(root)).collect();
        let mut nodes = Vec::new();
        while let Some(&target) = builder.targets.get(nodes.len()) {
            nodes.push(builder.node(target));
        }
        let ranks: Vec<_> = nodes.iter().map(|node| (Reverse(node.weight), node.is_bounded)).collect();
        for node in &mut nodes {
            node.edges.sort_by_key(|edge| ranks[edge.to]);
            // A long list is cut short, and must not lose the reasons that there is no bound.
            node.edges.get_mut(1..).unwrap_or_default().sort_by_key(|edge| ranks[edge.to].1);
        }
        Self { arch: unit.module.arch, roots, nodes }
    }
}

struct Builder<'b> {
    words: Describer<'b>,
    names: &'b NamePool,
    /// Those found so far, in the order of their nodes.
    targets: Vec<Target>,
    indices: FxHashMap<Target, usize>,
    own_causes: FxHashMap<FunctionId, Vec<(CauseKind, bool)>>,
    /// Whether the first set holds all of the second.
    covers: FxHashMap<(Target, Target), bool>,
}

impl<'b> Builder<'b> {
    fn new(words: Describer<'b>, names: &'b NamePool) -> Self {
        let mut own_causes = FxHashMap::<_, Vec<_>>::default();
        for cause in words.unit.analysis.causes.iter().filter(|cause| cause.cycle.is_none()) {
            own_causes.entry(cause.functions[0]).or_default().push((cause.kind, cause.unstated.is_empty()));
        }
        Self {
            words,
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

    fn root(&mut self, id: FunctionId) -> Root {
        let unit = self.words.unit;
        let causes = unit.analysis.causes_of(id).into_iter().map(|index| &unit.analysis.causes[index]);
        let (cycles, others): (Vec<_>, Vec<_>) =
            causes.filter(|cause| !cause.unstated.is_empty()).partition(|cause| cause.cycle.is_some());
        let pivots: Vec<_> = cycles.iter().flat_map(|cause| &cause.unstated).copied().collect();
        let is_whole = others.is_empty() && unit.module.kind.has_exact_frames();
        let (kernel, is_kernel) = (Kernel::new(unit, id), unit.module[id].is_kernel);
        Root {
            node: self.index(id.into()),
            name: self.names.function(&kernel.symbol),
            is_kernel,
            summary: self.summary(&kernel, is_whole, is_kernel),
            available_bytes: kernel.available_bytes(self.words.settings),
            is_whole,
            depth_flags: self.words.flags("depth", &pivots, "N"),
            origin: kernel.origin,
        }
    }

    fn summary(&self, kernel: &Kernel, is_whole: bool, is_kernel: bool) -> String {
        let steepest = kernel.need.formulas.iter().max_by_key(|formula| formula.at(TYPICAL_DEPTH));
        let steepest = steepest.filter(|formula| formula.slope() > 0);
        let bytes = steepest.map_or(kernel.need.at(1).to_string(), |formula| self.words.formula(formula));
        let mut needs = format!("needs {}{bytes} bytes", if is_whole { "" } else { "at least " });
        if steepest.is_some_and(|formula| formula.bytes_at_depth_1 < kernel.need.at(1)) {
            needs += &format!(", and never less than {}", kernel.need.at(1));
        }
        let verdict = match kernel.need.depth_covered_by(kernel.available_bytes(self.words.settings)) {
            _ if !is_kernel => return needs,
            Some(0) => "is too small".into(),
            _ if !is_whole => return needs,
            Some(depth) => format!("covers depth {depth}"),
            None => "is enough".into(),
        };
        format!("{needs}; {} {verdict}", self.words.supply(kernel))
    }

    fn node(&mut self, target: Target) -> Node {
        let AnalysedModule { module, analysis, .. } = self.words.unit;
        let id = analysis.function(target);
        let need = analysis.need(target);
        Node {
            name: id.map(|id| self.names.function(&module[id].symbol)),
            is_bounded: analysis.bound(target).is_some(),
            cycle: analysis.cycle(target),
            edges: self.edges(target),
            frame: id.map_or(Frame::Unread, |id| module[id].frame),
            cost: analysis.cost(target),
            causes: id.and_then(|id| self.own_causes.remove(&id)).unwrap_or_default(),
            weight: need.at(TYPICAL_DEPTH),
            need,
        }
    }

    fn edges(&mut self, from: Target) -> Vec<Edge> {
        let AnalysedModule { module, analysis, .. } = self.words.unit;
        let Some(caller) = analysis.function(from) else {
            let members = analysis.members(from).into_iter();
            return members.map(|member| Edge { to: self.index(member.into()), place: None, evidence: None }).collect();
        };
        let (mut edges, mut seen) = (Vec::new(), FxHashSet::default());
        for links in analysis.links(caller).chunk_by(|one, next| one.0.call == next.0.call) {
            for (position, &(link, to)) in links.iter().enumerate() {
                // Weaker evidence for the same functions says nothing new.
                if links[..position].iter().any(|surer| self.covers(surer.1, to)) || !seen.insert(to) {
                    continue;
                }
                edges.push(Edge {
                    to: self.index(to),
                    place: module.locate(caller, module[caller].calls[link.call].address).pop(),
                    evidence: (link.evidence != Evidence::Direct)
                        .then(|| pointers::reason(self.words, caller, link.call, link.evidence)),
                });
            }
        }
        edges
    }

    fn covers(&mut self, outer: Target, inner: Target) -> bool {
        let analysis = &self.words.unit.analysis;
        *self.covers.entry((outer, inner)).or_insert_with(|| {
            let outer = analysis.members(outer);
            analysis.members(inner).iter().all(|member| outer.binary_search(member).is_ok())
        })
    }
}
