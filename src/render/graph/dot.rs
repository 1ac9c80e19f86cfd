//! Call graphs for Graphviz.

use std::io::{self, Write};

use custack_model::names::printable;
use custack_report::Report;
use custack_report::graph::Step;
use rustc_hash::FxHashMap;

use super::view::{self, Cluster, Drawing};

/// A label is wrapped at this width.
const LINE_CHARS: usize = 60;
/// Graphviz refuses a very long string, and no one reads such a name in a box.
const MAX_CHARS: usize = 20 * LINE_CHARS;

/// Writes one digraph, with a cluster for each image.
pub fn write(out: &mut impl Write, drawing: &Drawing) -> io::Result<()> {
    writeln!(out, "digraph custack {{")?;
    writeln!(out, "  graph [rankdir=LR, fontname=Helvetica, labeljust=l, color=gray70];")?;
    writeln!(out, "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=Helvetica];")?;
    writeln!(out, "  edge [color=gray40];")?;
    drawing
        .clusters()
        .iter()
        .enumerate()
        .try_for_each(|(number, it)| write_cluster(out, drawing.report, number, it))?;
    writeln!(out, "}}")
}

fn write_cluster(out: &mut impl Write, report: &Report, number: usize, cluster: &Cluster) -> io::Result<()> {
    let (graph, first, reached) = (cluster.graph, cluster.roots[0].0, cluster.reached());
    let summaries: FxHashMap<_, _> =
        cluster.roots.iter().map(|&(root, node)| (node, view::summary(report, root))).collect();
    let deepest = deepest_calls(cluster, &reached);
    let on_arch = first.arch.map(|arch| format!(", {arch}")).unwrap_or_default();
    writeln!(out, "  subgraph cluster_{number} {{")?;
    writeln!(out, "    label={};", label([format!("{}{on_arch}", first.location)]))?;
    for (step, _) in &reached {
        writeln!(out, "    n{number}_{} [{}];", step.index, node_attributes(step, summaries.get(&step.index)))?;
        for edge in &step.node.edges {
            let attributes = [
                (edge.evidence.is_some() || step.node.name.is_none(), "style=dashed"),
                (step.node.cycle.is_some() && step.node.cycle == graph.nodes[edge.to].cycle, "color=darkviolet"),
                (deepest.get(&step.index) == Some(&edge.to), "penwidth=3"),
            ];
            let attributes: Vec<_> = attributes.into_iter().filter_map(|(is, text)| is.then_some(text)).collect();
            writeln!(out, "    n{number}_{} -> n{number}_{} [{}];", step.index, edge.to, attributes.join(", "))?;
        }
    }
    writeln!(out, "  }}")
}

/// The callee of each caller that lies on some root's deepest path.
fn deepest_calls(cluster: &Cluster, reached: &[(Step, Option<usize>)]) -> FxHashMap<usize, usize> {
    let mut untaken: FxHashMap<_, _> = reached.iter().filter_map(|(step, next)| Some((step.index, (*next)?))).collect();
    let mut taken = FxHashMap::default();
    for &(_, mut caller) in &cluster.roots {
        while let Some(callee) = untaken.remove(&caller) {
            taken.insert(caller, callee);
            caller = callee;
        }
    }
    taken
}

/// Only a root has a `summary`.
fn node_attributes(step: &Step, summary: Option<&String>) -> String {
    let node = step.node;
    let mut lines = vec![view::title(step)];
    lines.extend(step.frame_bytes().map(|bytes| format!("frame {bytes} bytes")));
    lines.extend(view::evidence(step).filter(|_| node.name.is_none()));
    lines.extend(node.remarks().map(String::from));
    lines.extend(summary.into_iter().flat_map(|summary| summary.split("; ")).map(String::from));
    let look = match () {
        () if node.name.is_none() => ", style=\"rounded,dashed\"",
        () if node.is_at_fault() => ", fillcolor=moccasin",
        () if node.cycle.is_some() => ", fillcolor=thistle1",
        () if summary.is_some() => ", fillcolor=lightblue1",
        () => "",
    };
    format!("label={}{look}", label(lines))
}

/// A quoted string that Graphviz shows as it is: it reads both backslash escapes and HTML entities.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    let mut pieces = Vec::new();
    for line in lines {
        let mut chars: Vec<_> = printable(&line).chars().collect();
        if chars.len() > MAX_CHARS {
            chars.splice(MAX_CHARS - 1.., ['…']);
        }
        pieces.extend(chars.chunks(LINE_CHARS).map(String::from_iter));
    }
    let escaped = |piece: &String| piece.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", pieces.iter().map(escaped).collect::<Vec<_>>().join(r"\n"))
}
