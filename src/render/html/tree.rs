//! Call trees, as the page's icicle needs them.

use custack_analysis::{CauseKind, CycleId, Formula, StackUsage};
use custack_report::graph::{Ending, Step, TreeSize, Walker};
use custack_report::{Cause, FunctionRecord, Report};
use serde::Serialize;

use super::what_if::Controls;
use crate::render::graph::view;
use crate::wording::stack;

/// It leaves out the kernel's name, so that the many kernels that are alike can share one.
#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tree {
    summary: String,
    available_bytes: u64,
    steps: Vec<StepData>,
}

/// A [`StackUsage`]: the largest of the floor, and of each line's bytes at depth 1 plus its bytes for each further level
/// of a control.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Lines {
    floor: u64,
    lines: Vec<(u64, Vec<(u64, usize)>)>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
struct StepData {
    level: usize,
    title: String,
    frame: Option<u64>,
    kind: &'static str,
    leads_deepest: bool,
    /// That of its cycle's depth, and that of its alloca.
    #[serde(skip_serializing_if = "Option::is_none")]
    depth_control: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    alloca_control: Option<usize>,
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
    pub fn of(report: &Report, record: &FunctionRecord, controls: &Controls) -> Option<Self> {
        let root = record.call_graph.as_ref().filter(|_| record.is_kernel)?;
        let steps = Walker::new(&root.graph, TreeSize::READABLE).tree(root.node);
        Some(Self {
            summary: view::summary(report, record),
            available_bytes: record.available_bytes,
            steps: steps.iter().map(|step| StepData::new(step, record, controls)).collect(),
        })
    }
}

impl Lines {
    fn new(need: &StackUsage, control: impl Fn(CycleId) -> Option<usize>) -> Self {
        let levels = |formula: &Formula| {
            formula.per_level.iter().filter_map(|(&cycle, &bytes)| Some((bytes, control(cycle)?))).collect()
        };
        Self {
            floor: need.min_bytes,
            lines: need.formulas.iter().map(|it| (it.bytes_at_depth_1, levels(it))).collect(),
        }
    }
}

impl StepData {
    fn new(step: &Step, record: &FunctionRecord, controls: &Controls) -> Self {
        let control = |cycle| controls.of_cycle(record, cycle).filter(|_| record.what_if().is_some());
        let is_own_alloca = |cause: &&Cause| {
            let symbol = step.node.name.as_ref().map(|name| name.symbol());
            cause.kind == CauseKind::Alloca && symbol == Some(cause.functions[0].symbol())
        };
        let alloca = record.open_causes().find(is_own_alloca).filter(|_| record.what_if().is_some());
        let place = step.edge.and_then(|edge| edge.place.as_ref());
        let hidden =
            || Hidden { need: Lines::new(&step.node.usage, control), is_levels: step.ending == Ending::Unfolded };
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
            depth_control: step.node.cycle.and_then(control),
            alloca_control: alloca.and_then(|cause| controls.of_cause(cause)).filter(|_| step.frame_bytes().is_some()),
            remarks: view::remarks(step),
            place: place.map(stack::short_place),
            hidden: step.hides_bytes().then(hidden),
        }
    }
}
