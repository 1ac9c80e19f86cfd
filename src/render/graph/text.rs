//! Call trees for a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use custack_model::names::printable;
use custack_report::graph::{Budget, Ending, Forest, Graph, Root, Step, Walker};

use crate::render::resources::file_name;

/// A deeper step is indented no further, and shows its level as a number.
const MAX_INDENT: usize = 16;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const CYCLE: Style = AnsiColor::Magenta.on_default().bold();
const FAULT: Style = AnsiColor::Yellow.on_default();

/// Writes a tree for each root. Whole trees share what they have in common, and shortened ones each stand alone.
pub fn write(out: &mut impl Write, forest: &Forest, is_whole: bool) -> io::Result<()> {
    let mut walkers: Vec<_> = forest.graphs.iter().map(|graph| Walker::new(graph, Budget::WHOLE)).collect();
    let (mut has_cycle, mut is_shortened) = (false, false);
    for &(index, root) in &forest.order {
        let graph = &forest.graphs[index];
        let root = &graph.roots[root];
        let steps = if is_whole { walkers[index].tree(root) } else { Walker::new(graph, Budget::READABLE).tree(root) };
        has_cycle |= steps.iter().any(|step| step.node.cycle.is_some());
        is_shortened |= steps.iter().any(|step| matches!(step.ending, Ending::Cut | Ending::Others(_)));
        write_heading(out, graph, root)?;
        write_steps(out, &steps)?;
        writeln!(out)?;
    }
    let legend = [
        (!forest.order.is_empty(), "* marks the deepest path."),
        (has_cycle, "↺ marks a cycle, which the totals go through once."),
        (is_shortened, "--all shows every call."),
    ];
    let legend: Vec<_> = legend.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect();
    if !legend.is_empty() {
        writeln!(out, "{DIM}{}{DIM:#}", legend.join(" "))?;
    }
    super::gaps(forest).iter().try_for_each(|gap| writeln!(out, "{gap}"))
}

fn write_heading(out: &mut impl Write, graph: &Graph, root: &Root) -> io::Result<()> {
    let on_arch = graph.arch.map(|arch| format!(" on {arch}")).unwrap_or_default();
    writeln!(out, "{BOLD}{}{BOLD:#}{on_arch}, in {}", printable(root.name.shown()), root.origin)?;
    writeln!(out, "{}", printable(&root.summary))
}

fn write_steps(out: &mut impl Write, steps: &[Step]) -> io::Result<()> {
    let width = steps.iter().map(Step::total_bytes).max().unwrap_or(0).to_string().len().max("frame".len());
    writeln!(out, "{DIM}  {:>width$}  {:>width$}{DIM:#}", "frame", "total")?;
    // For each level above the step, whether more callees follow there.
    let mut continues = Vec::new();
    for step in steps {
        continues.truncate(step.level.saturating_sub(1));
        let (mark, style) = if step.is_deepest { ('*', BOLD) } else { (' ', Style::new()) };
        let (frame, total) = match step.frame_bytes() {
            Some(bytes) => (bytes.to_string(), step.total_bytes().to_string()),
            None if step.node.is_at_fault() && step.ending == Ending::Unfolded => ("?".into(), "?".into()),
            None => Default::default(),
        };
        write!(
            out,
            "{style}{mark} {frame:>width$}  {total:>width$}{style:#}  {DIM}{}{DIM:#}",
            branch(step, &continues)
        )?;
        write!(out, "{style}{}{style:#}", printable(&step.title()))?;
        write_remarks(out, step)?;
        continues.extend((step.level > 0).then_some(!step.is_last));
    }
    Ok(())
}

fn branch(step: &Step, continues: &[bool]) -> String {
    let rails: String = continues.iter().take(MAX_INDENT).map(|&more| if more { "│  " } else { "   " }).collect();
    match step.level {
        0 => String::new(),
        level if level > MAX_INDENT => format!("{rails}[{level}] "),
        _ => rails + if step.is_last { "└─ " } else { "├─ " },
    }
}

fn write_remarks(out: &mut impl Write, step: &Step) -> io::Result<()> {
    if step.node.cycle.is_some() && !matches!(step.ending, Ending::Others(_)) {
        write!(out, " {CYCLE}↺{CYCLE:#}")?;
    }
    let remarks = step.remarks();
    if !remarks.is_empty() {
        let style = if step.node.is_at_fault() { FAULT } else { Style::new() };
        write!(out, " {style}({}){style:#}", printable(&remarks.join("; ")))?;
    }
    match step.edge.and_then(|edge| edge.place.as_ref()) {
        Some(place) => writeln!(out, "  {DIM}{}:{}{DIM:#}", printable(file_name(&place.file)), place.line),
        None => writeln!(out),
    }
}
