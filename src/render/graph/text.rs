//! Call trees for a terminal.

use std::io::{self, Write};
use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use custack_report::graph::{Ending, Step, TreeSize, Walker};
use rustc_hash::FxHashMap;

use super::view::{self, Drawing};
use crate::wording::{english, stack};

/// A deeper step is indented no further, and shows its level as a number.
const MAX_INDENT: usize = 16;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const CYCLE: Style = AnsiColor::Magenta.on_default().bold();
const FAULT: Style = AnsiColor::Yellow.on_default();

/// Writes a tree for each root. Whole trees share what they have in common, and shortened ones each stand alone.
pub fn write(out: &mut impl Write, drawing: &Drawing) -> io::Result<()> {
    let mut walkers = FxHashMap::default();
    let (mut has_cycle, mut is_shortened) = (false, false);
    for (record, root) in drawing.roots.iter().filter_map(|record| Some((record, record.call_graph.as_ref()?))) {
        let steps = if drawing.report.settings.all {
            walkers
                .entry(Arc::as_ptr(&root.graph))
                .or_insert_with(|| Walker::new(&root.graph, TreeSize::WHOLE))
                .tree(root.node)
        } else {
            Walker::new(&root.graph, TreeSize::READABLE).tree(root.node)
        };
        has_cycle |= steps.iter().any(|step| step.node.cycle.is_some());
        is_shortened |= steps.iter().any(|step| matches!(step.ending, Ending::Cut | Ending::Others(_)));
        writeln!(out, "{BOLD}{}{BOLD:#}{}, in {}", record.name, english::on_arch(record.arch), record.location)?;
        writeln!(out, "{}", view::summary(drawing.report, record))?;
        write_steps(out, &steps)?;
        writeln!(out)?;
    }
    let legend = [
        (!drawing.roots.is_empty(), "* marks the deepest path."),
        (has_cycle, "↺ marks a cycle, which the totals go through once."),
        (is_shortened, "--all shows every call."),
    ];
    let legend: Vec<_> = legend.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect();
    if !legend.is_empty() {
        writeln!(out, "{DIM}{}{DIM:#}", legend.join(" "))?;
    }
    drawing.gaps().iter().try_for_each(|gap| writeln!(out, "{gap}"))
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
        write!(out, "{style}{}{style:#}", view::title(step))?;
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
    let remarks = view::remarks(step);
    if !remarks.is_empty() {
        let style = if step.node.is_at_fault() { FAULT } else { Style::new() };
        write!(out, " {style}({remarks}){style:#}")?;
    }
    match step.edge.and_then(|edge| edge.place.as_ref()) {
        Some(place) => writeln!(out, "  {DIM}{}{DIM:#}", stack::short_place(place)),
        None => writeln!(out),
    }
}
