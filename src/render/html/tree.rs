//! Call trees, as the page's icicle needs them.

use custack_analysis::StackUsage;
use custack_model::ClaimKind;
use custack_report::graph::{Ending, Step, TreeSize, Walker};
use custack_report::{FunctionRecord, Report};
use serde::Serialize;

use crate::render::graph::view;
use crate::wording::stack;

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

impl Tree {
    pub fn of(report: &Report, record: &FunctionRecord) -> Option<Self> {
        let root = record.call_graph.as_ref().filter(|_| record.is_kernel)?;
        let unstated = record.open_causes().filter(|cause| cause.cycle.is_some()).flat_map(|cause| &cause.unstated);
        Some(Self {
            need: Lines::new(&record.usage),
            summary: view::summary(report, record),
            available_bytes: record.available_bytes,
            covered_depth: record.usage.depth_covered_by(record.available_bytes),
            is_whole: record.lacks_only_depths(),
            depth_flags: stack::flags(ClaimKind::Depth, unstated, "N"),
            steps: Walker::new(&root.graph, TreeSize::READABLE).tree(root.node).iter().map(StepData::new).collect(),
        })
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
        let hidden = || Hidden { need: Lines::new(&step.node.usage), is_levels: step.ending == Ending::Unfolded };
        Self {
            level: step.level,
            title: if step.level == 0 { String::new() } else { view::title(step) },
            frame: step.frame_bytes(),
            kind: match step.ending {
                Ending::Others(_) => "plain",
                _ if step.node.is_at_fault() => "fault",
                _ if step.node.cycle.is_some() => "cycle",
                _ => "plain",
            },
            leads_deepest: step.leads_deepest,
            remarks: view::remarks(step),
            place: place.map(stack::short_place),
            hidden: step.hides_bytes().then(hidden),
        }
    }
}
