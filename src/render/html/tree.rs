//! Call trees, as the page's icicle needs them.

use std::sync::Arc;

use custack_analysis::{AnalysedModule, Settings, StackUsage};
use custack_model::names::printable;
use custack_model::{Arch, ImageLocation, ModuleKind};
use custack_report::graph::{Budget, Ending, Graph, Root, Step, Walker};
use custack_report::resources::{Name, NamePool};
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::render::resources::file_name;

/// The tree of each kernel of one unit.
#[derive(Default)]
pub struct Trees {
    pub(super) arch: Option<Arch>,
    pub(super) kernels: Vec<(ImageLocation, Arc<Name>, Arc<Tree>)>,
}

/// It leaves out the kernel's name, so that the many kernels that are alike can share one.
#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tree {
    need: Lines,
    summary: String,
    available_bytes: u64,
    covered_depth: Option<u64>,
    is_whole: bool,
    depth_flags: String,
    steps: Vec<StepData>,
}

/// A [`StackUsage`]: the largest of the floor, and of each line's bytes at depth 1 plus its slope for each further level.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Lines {
    floor: u64,
    lines: Vec<(u64, u64)>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct StepData {
    level: usize,
    title: String,
    frame: Option<u64>,
    kind: &'static str,
    leads_deepest: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    remarks: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hidden: Option<Hidden>,
}

/// The need of a step, where the steps from there on don't show all of it.
#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct Hidden {
    need: Lines,
    /// Whether the rest is further levels of a cycle, rather than callees that are not listed.
    is_levels: bool,
}

impl Trees {
    /// The trees of the kernels that the user asked for.
    pub fn of(unit: &AnalysedModule, settings: &Settings, names: &NamePool) -> Self {
        if unit.module.kind == ModuleKind::Undecoded {
            return Self::default();
        }
        let graph = Graph::new(unit, &unit.kernels, settings, names);
        let mut distinct = FxHashSet::<Arc<Tree>>::default();
        let kernels = graph.roots.iter().map(|root| {
            let tree = Arc::new(Tree::new(&graph, root));
            let tree = distinct.get(&tree).cloned().unwrap_or(tree);
            distinct.insert(tree.clone());
            (root.origin.clone(), root.name.clone(), tree)
        });
        Self { arch: graph.arch, kernels: kernels.collect() }
    }
}

impl Tree {
    fn new(graph: &Graph, root: &Root) -> Self {
        let need = &graph.nodes[root.node].need;
        Self {
            need: Lines::new(need),
            summary: printable(&root.summary).into(),
            available_bytes: root.available_bytes,
            covered_depth: need.depth_covered_by(root.available_bytes),
            is_whole: root.is_whole,
            depth_flags: root.depth_flags.clone(),
            steps: Walker::new(graph, Budget::READABLE).tree(root).iter().map(StepData::new).collect(),
        }
    }
}

impl Lines {
    fn new(need: &StackUsage) -> Self {
        Self {
            floor: need.min_bytes,
            lines: need.formulas.iter().map(|it| (it.bytes_at_depth_1, it.slope())).collect(),
        }
    }
}

impl StepData {
    fn new(step: &Step) -> Self {
        let place = step.edge.and_then(|edge| edge.place.as_ref());
        let hidden = || Hidden { need: Lines::new(&step.node.need), is_levels: step.ending == Ending::Unfolded };
        Self {
            level: step.level,
            title: if step.level == 0 { String::new() } else { printable(&step.title()).into() },
            frame: step.frame_bytes(),
            kind: match step.ending {
                Ending::Others(_) => "plain",
                _ if step.node.is_at_fault() => "fault",
                _ if step.node.cycle.is_some() => "cycle",
                _ => "plain",
            },
            leads_deepest: step.leads_deepest,
            remarks: printable(&step.remarks().join("; ")).into(),
            place: place.map(|place| format!("{}:{}", printable(file_name(&place.file)), place.line)),
            hidden: step.hides_bytes().then(hidden),
        }
    }
}
