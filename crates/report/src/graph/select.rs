//! Chooses the kernels to draw: a library has too many, and most are alike or use no stack.

use std::cmp::Reverse;

use custack_analysis::{AnalysedModule, Settings};
use custack_model::{Frame, FunctionId, ModuleKind, names};
use rustc_hash::FxHashSet;

use super::node::Node;
use crate::record::FunctionRecord;

/// Which kernels to draw.
#[derive(Clone, Copy, Debug)]
pub struct RootSelector {
    /// At most so many, the deepest first.
    pub top: usize,
    /// Whether to keep only the deepest of each template, or of kernels that are named, one build for each need.
    pub folds: bool,
}

/// Whether it has no bound, its need, and whether it makes calls.
type Rank = (bool, u64, bool);

impl RootSelector {
    /// Every kernel.
    pub const ALL: Self = Self { top: usize::MAX, folds: false };

    /// The best candidates of one module. In one that has no kernel, they are its device functions.
    pub(crate) fn roots_in(self, code: &AnalysedModule, settings: &Settings) -> Vec<FunctionId> {
        let AnalysedModule { module, analysis, .. } = code;
        if module.kind == ModuleKind::Undecoded {
            return Vec::new();
        }
        let mut candidates = code.kernels.clone();
        if module.kernels().next().is_none() {
            let defined = module.iter().filter(|(_, it)| matches!(it.frame, Frame::Known(_) | Frame::NotUnderstood(_)));
            candidates
                .extend(defined.filter(|(_, function)| settings.wants_kernel(&function.symbol)).map(|(id, _)| id));
        }
        let rank = |id: FunctionId| {
            (analysis.bound(id).is_none(), analysis.need(id).typical_bytes(), !module[id].calls.is_empty())
        };
        candidates.sort_by_cached_key(|&id| Reverse(rank(id)));
        self.pick(candidates.into_iter().map(|id| (id, &*module[id].symbol, rank(id))), settings)
    }

    /// Chooses among the candidates of all modules, the deepest first.
    pub fn choose<'r>(self, records: &'r [FunctionRecord], settings: &Settings) -> Vec<&'r FunctionRecord> {
        let node = |record: &'r FunctionRecord| record.call_graph.as_ref().map(|root| &root.graph.nodes[root.node]);
        let mut candidates: Vec<(_, &Node)> =
            records.iter().filter_map(|record| Some((record, node(record)?))).collect();
        if candidates.iter().any(|(record, _)| record.is_kernel) {
            candidates.retain(|(record, _)| record.is_kernel);
        }
        let rank = |node: &Node| (!node.is_bounded, node.usage.typical_bytes(), !node.edges.is_empty());
        candidates.sort_by_key(|(record, node)| Reverse((rank(node), record.arch)));
        let mut chosen = self.pick(candidates.into_iter().map(|it| (it, it.0.name.symbol(), rank(it.1))), settings);
        if self.folds && settings.kernels.is_empty() && !chosen.iter().all(|(_, node)| node.is_plain()) {
            chosen.retain(|(_, node)| !node.is_plain());
        }
        chosen.into_iter().map(|(record, _)| record).collect()
    }

    /// The first few of `candidates`, which come with their symbols, deepest first.
    fn pick<'s, T>(self, candidates: impl Iterator<Item = (T, &'s str, Rank)>, settings: &Settings) -> Vec<T> {
        let is_by_name = !settings.kernels.is_empty();
        let mut seen = FxHashSet::default();
        let likeness = |symbol: &'s str, rank| {
            let template = Some(names::leading_scopes(symbol)).filter(|scopes| !is_by_name && !scopes.is_empty());
            (template.unwrap_or_else(|| vec![symbol]), is_by_name.then_some(rank))
        };
        let wanted = candidates.filter(|&(_, symbol, rank)| !self.folds || seen.insert(likeness(symbol, rank)));
        wanted.take(self.top).map(|(candidate, ..)| candidate).collect()
    }
}
