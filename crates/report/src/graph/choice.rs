//! Chooses the kernels to draw: a library has too many, and most are alike or use no stack.

use std::cmp::Reverse;

use custack_analysis::{AnalysedModule, FactUse, Settings};
use custack_model::{Frame, FunctionId, ModuleKind, names};
use rustc_hash::FxHashSet;

use super::{Graph, Root};
use crate::Item;
use crate::findings::{NotAnalysed, TYPICAL_DEPTH};
use crate::resources::NamePool;

/// Which kernels to draw.
pub struct Choice<'c> {
    /// What the user asked for.
    pub settings: &'c Settings,
    /// At most so many, the deepest first.
    pub top: usize,
    /// Whether to keep only the deepest of each template, or of kernels that are named, one build for each need.
    pub folds: bool,
    /// Shares the names between images.
    pub names: NamePool,
}

/// The graphs of the whole input.
#[derive(Default)]
pub struct Forest {
    /// Each has only the chosen roots. It may have nodes that those don't reach.
    pub graphs: Vec<Graph>,
    /// The indices of a graph and of one of its roots, the deepest first.
    pub order: Vec<(usize, usize)>,
    /// The kernels that were asked for, drawn or not.
    pub kernel_count: usize,
    /// Likewise the device functions of the images that have no kernel.
    pub function_count: usize,
    /// The images that have no graph.
    pub not_analysed: Vec<NotAnalysed>,
    /// Which of the user's facts applied.
    pub fact_use: FactUse,
}

/// Whether it has no bound, its need, and whether it makes calls.
type Rank = (bool, u64, bool);

impl Choice<'_> {
    /// The best candidates of one item.
    pub fn part(&self, item: Item) -> Forest {
        let gap = |image| Forest { not_analysed: vec![image], ..Forest::default() };
        let unreadable = |origin, arch, reason| gap(NotAnalysed { origin, arch, reason, kernels: None });
        match item {
            Item::Code(unit) if unit.module.kind != ModuleKind::Undecoded => self.unit(unit),
            Item::Code(unit) if unit.kernels.is_empty() => Forest::default(),
            Item::Code(unit) => {
                gap(NotAnalysed::undecoded(unit.origins[0].clone(), unit.module.arch, unit.kernels.len()))
            }
            Item::Log(origin, _) => unreadable(origin, None, "it is a log, and only device code records calls".into()),
            Item::Unreadable(origin, arch, reason) => unreadable(origin, arch, reason),
        }
    }

    fn unit(&self, unit: &AnalysedModule) -> Forest {
        let AnalysedModule { module, analysis, .. } = unit;
        let is_library = module.kernels().all(|id| names::is_device_runtime(&module[id].symbol));
        let functions = module.iter().filter(|(_, function)| {
            let is_defined = matches!(function.frame, Frame::Known(_) | Frame::NotUnderstood(_));
            is_library && is_defined && !function.is_kernel && self.settings.wants_kernel(&function.symbol)
        });
        let mut candidates = unit.kernels.clone();
        candidates.extend(functions.map(|(id, _)| id));
        let function_count = candidates.len() - unit.kernels.len();

        let rank = |id: FunctionId| {
            (analysis.bound(id).is_none(), analysis.need(id).at(TYPICAL_DEPTH), !module[id].calls.is_empty())
        };
        candidates.sort_by_cached_key(|&id| Reverse((module[id].is_kernel, rank(id))));
        let roots = self.pick(candidates.into_iter().map(|id| (id, &*module[id].symbol, rank(id))));
        Forest {
            graphs: Vec::from_iter((!roots.is_empty()).then(|| Graph::new(unit, &roots, self.settings, &self.names))),
            kernel_count: unit.kernels.len(),
            function_count,
            fact_use: analysis.fact_use.clone(),
            ..Forest::default()
        }
    }

    /// The first few of `candidates`, which come with their symbols, deepest first.
    fn pick<'s, T>(&self, candidates: impl Iterator<Item = (T, &'s str, Rank)>) -> Vec<T> {
        let is_by_name = !self.settings.kernels.is_empty();
        let mut seen = FxHashSet::default();
        let wanted = candidates.filter(|&(_, symbol, rank)| {
            let template = Some(names::leading_scopes(symbol)).filter(|scopes| !is_by_name && !scopes.is_empty());
            let likeness = (template.unwrap_or_else(|| vec![symbol]), is_by_name.then_some(rank));
            !self.folds || seen.insert(likeness)
        });
        wanted.take(self.top).map(|(candidate, ..)| candidate).collect()
    }

    /// Joins the parts, and chooses among their candidates.
    pub fn join(&self, parts: Vec<Forest>) -> Forest {
        let mut all = Forest::default();
        for part in parts {
            all.graphs.extend(part.graphs);
            all.kernel_count += part.kernel_count;
            all.function_count += part.function_count;
            all.not_analysed.extend(part.not_analysed);
            all.fact_use.merge(part.fact_use);
        }
        let mut candidates = Vec::new();
        for (index, graph) in all.graphs.iter().enumerate() {
            let roots = graph.roots.iter().filter(|root| root.is_kernel || all.kernel_count == 0);
            candidates.extend(roots.map(|root| ((index, root.node), root.name.symbol(), graph.rank(root))));
        }
        candidates.sort_by_key(|&((index, _), _, rank)| Reverse((rank, all.graphs[index].arch)));
        let mut chosen = self.pick(candidates.into_iter());
        let is_plain = |&(index, node): &(usize, usize)| all.graphs[index].nodes[node].is_plain();
        if self.folds && self.settings.kernels.is_empty() && !chosen.iter().all(is_plain) {
            chosen.retain(|root| !is_plain(root));
        }
        all.keep(&chosen);
        all
    }
}

impl Graph {
    fn rank(&self, root: &Root) -> Rank {
        let node = &self.nodes[root.node];
        (!node.is_bounded, node.weight, !node.edges.is_empty())
    }
}

impl Forest {
    /// Keeps only these roots, which go by their graphs and nodes.
    fn keep(&mut self, chosen: &[(usize, usize)]) {
        let kept: FxHashSet<_> = chosen.iter().collect();
        for (index, graph) in self.graphs.iter_mut().enumerate() {
            graph.roots.retain(|root| kept.contains(&(index, root.node)));
        }
        // Roots are in the order of their nodes.
        let position = |index: usize, node| self.graphs[index].roots.partition_point(|root| root.node < node);
        self.order = chosen.iter().map(|&(index, node)| (index, position(index, node))).collect();
    }

    /// The graphs that have a chosen root.
    pub fn drawn(&self) -> impl Iterator<Item = &Graph> {
        self.graphs.iter().filter(|graph| !graph.roots.is_empty())
    }
}
