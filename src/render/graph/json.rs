//! Call graphs for programs.

use std::io::{self, Write};

use custack_model::{Arch, SourceLine};
use custack_report::graph::{Forest, Graph, Step};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::render::json::{Formula, Image, SCHEMA_VERSION, formula, image};

#[derive(Serialize)]
struct Document<'g> {
    schema_version: u32,
    kernel_count: usize,
    not_analysed: Vec<Image<'g>>,
    #[serde(serialize_with = "one_at_a_time")]
    graphs: &'g Forest,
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
    input: &'g str,
    member: Option<&'g str>,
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
    evidence: Option<&'g str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'g SourceLine>,
}

/// Writes the graphs as one JSON document.
pub fn write(out: &mut impl Write, forest: &Forest) -> io::Result<()> {
    let document = Document {
        schema_version: SCHEMA_VERSION,
        kernel_count: forest.kernel_count,
        not_analysed: forest.not_analysed.iter().map(image).collect(),
        graphs: forest,
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

fn one_at_a_time<S: serde::Serializer>(forest: &Forest, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(forest.drawn().map(graph_row))
}

fn graph_row(graph: &Graph) -> GraphRow<'_> {
    let reached = super::reached(graph);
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
    let roots = graph.roots.iter().map(|root| RootRow {
        node: numbers[&root.node],
        kernel: root.is_kernel,
        input: &root.origin.input,
        member: root.origin.member.as_deref(),
    });
    GraphRow { arch: graph.arch, roots: roots.collect(), nodes: nodes.collect() }
}

fn node_row<'g>(step: &Step<'g>, numbers: &FxHashMap<usize, usize>) -> NodeRow<'g> {
    let node = step.node;
    let calls = node.edges.iter().map(|edge| CallRow {
        node: numbers[&edge.to],
        evidence: edge.evidence.as_deref(),
        source: edge.place.as_ref(),
    });
    NodeRow {
        symbol: node.name.as_ref().map(|name| name.symbol()),
        name: node.name.as_ref().map(|name| name.shown()),
        frame_bytes: step.frame_bytes(),
        stack_bytes: node.is_bounded.then_some(node.need.min_bytes),
        least_bytes: node.need.min_bytes,
        formulas: node.need.formulas.iter().map(formula).collect(),
        cycle: None,
        remarks: node.remarks().collect(),
        deepest_callee: None,
        calls: calls.collect(),
    }
}
