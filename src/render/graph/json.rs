//! Call graphs for programs.

use std::io::{self, Write};

use custack_model::{Arch, SourceLine};
use custack_report::graph::Step;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::view::{Cluster, Drawing};
use crate::render::json::{self, File, Formula, Summary};
use crate::wording;

#[derive(Serialize)]
struct Document<'g> {
    #[serde(flatten)]
    summary: Summary<'g>,
    #[serde(serialize_with = "one_at_a_time")]
    graphs: &'g Drawing<'g>,
}

#[derive(Serialize)]
struct GraphRow<'g> {
    arch: Option<Arch>,
    roots: Vec<RootRow<'g>>,
    nodes: Vec<NodeRow<'g>>,
}

#[derive(Serialize)]
struct RootRow<'g> {
    node: usize,
    kernel: bool,
    #[serde(flatten)]
    file: File<'g>,
}

#[derive(Serialize)]
struct NodeRow<'g> {
    symbol: Option<&'g str>,
    name: Option<&'g str>,
    frame_bytes: Option<u64>,
    stack_bytes: Option<u64>,
    least_bytes: u64,
    formulas: Vec<Formula>,
    cycle: Option<usize>,
    remarks: Vec<&'static str>,
    deepest_callee: Option<usize>,
    calls: Vec<CallRow<'g>>,
}

#[derive(Serialize)]
struct CallRow<'g> {
    node: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'g SourceLine>,
}

/// Writes the graphs as one JSON document.
pub fn write(out: &mut impl Write, drawing: &Drawing) -> io::Result<()> {
    json::write_document(out, Document { summary: Summary::of(drawing.report), graphs: drawing })
}

fn one_at_a_time<S: serde::Serializer>(drawing: &Drawing, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(drawing.clusters().iter().map(graph_row))
}

fn graph_row<'g>(cluster: &Cluster<'g>) -> GraphRow<'g> {
    let reached = cluster.reached();
    let numbers: FxHashMap<_, _> = reached.iter().map(|(step, _)| step.index).zip(0..).collect();
    let mut cycles = FxHashMap::default();
    let nodes = reached.iter().map(|(step, deepest)| {
        let fresh = cycles.len();
        NodeRow {
            cycle: step.node.cycle.map(|cycle| *cycles.entry(cycle).or_insert(fresh)),
            deepest_callee: deepest.map(|index| numbers[&index]),
            ..node_row(step, &numbers)
        }
    });
    let roots = cluster.roots.iter().map(|(root, node)| RootRow {
        node: numbers[node],
        kernel: root.is_kernel,
        file: File::of(&root.location),
    });
    GraphRow { arch: cluster.roots[0].0.arch, roots: roots.collect(), nodes: nodes.collect() }
}

fn node_row<'g>(step: &Step<'g>, numbers: &FxHashMap<usize, usize>) -> NodeRow<'g> {
    let node = step.node;
    let calls = node.edges.iter().map(|edge| CallRow {
        node: numbers[&edge.to],
        evidence: edge.evidence.as_ref().map(wording::evidence),
        source: edge.place.as_ref(),
    });
    NodeRow {
        symbol: node.name.as_ref().map(|name| name.symbol()),
        name: node.name.as_ref().map(|name| name.shown()),
        frame_bytes: step.frame_bytes(),
        stack_bytes: node.is_bounded.then_some(node.usage.min_bytes),
        least_bytes: node.usage.min_bytes,
        formulas: json::formulas(&node.usage),
        cycle: None,
        remarks: node.remarks().collect(),
        deepest_callee: None,
        calls: calls.collect(),
    }
}
