//! The report of `explain`, for a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use custack_report::{FunctionRecord, Kind, Report, Verdict};

use super::table::{Cells, Table};
use super::{finding, logs};
use crate::wording::{self, front_end, stack, verdict};

const BOLD: Style = Style::new().bold();

/// Writes a report as `custack explain` prints it on a terminal, with ANSI colours.
pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for diagnostic in &report.diagnostics {
        finding::write(out, &wording::describe(report, diagnostic))?;
    }
    if report.settings.all && !report.records.is_empty() {
        report.prepare_names();
        kernel_table(out, report, &report.records)?;
        writeln!(out)?;
    }
    let lines_hint = report.diagnostics.iter().find_map(|diagnostic| match &diagnostic.kind {
        Kind::Cause(detail) if diagnostic.labels.is_empty() => {
            Some(front_end::how_to_get_lines(detail.kernel.front_end()))
        }
        _ => None,
    });
    for hint in lines_hint.into_iter().chain(verdict::caveats(report)) {
        writeln!(out, "{BOLD}hint{BOLD:#}: {hint}")?;
    }
    let colour = match report.verdict() {
        Verdict::Safe => AnsiColor::Green,
        Verdict::Unsafe => AnsiColor::Red,
        Verdict::Unknown => AnsiColor::Yellow,
        Verdict::NoKernels | Verdict::NoWarnings => AnsiColor::Cyan,
    };
    let style = colour.on_default().bold();
    writeln!(out, "{style}{}{style:#}: {}", verdict::word(report.verdict()), verdict::reason(report))?;
    for note in wording::memory_notes(report) {
        writeln!(out, "{BOLD}memory{BOLD:#}: {note}")?;
    }
    if report.diagnostics.is_empty() && report.deepest.is_empty() {
        report.logs.iter().try_for_each(|log| logs::write_figures(out, log, &report.settings))?;
    } else if report.diagnostics.is_empty() && !report.settings.all {
        writeln!(out, "\nThe deepest kernels:")?;
        kernel_table(out, report, &report.deepest)?;
    }
    Ok(())
}

fn kernel_table(out: &mut impl Write, report: &Report, kernels: &[FunctionRecord]) -> io::Result<()> {
    let mut table = Table::of(kernels);
    table.column("stack", Cells::Figures, |kernel| stack::cell(kernel.stack_bytes, kernel.least_bytes()));
    table.column("compiler", Cells::Figures, stack::recorded);
    table.column("reserves", Cells::Figures, |kernel| stack::memory_cell(kernel, report.settings.gpu));
    table.column("arch", Cells::Words, |kernel| kernel.arch.map_or("-".into(), String::from));
    if kernels.iter().any(|kernel| kernel.location.file_name() != kernels[0].location.file_name()) {
        table.column("input", Cells::Names, |kernel| kernel.location.file_name().into());
    }
    table.column("kernel", Cells::Names, FunctionRecord::title);
    table.write_text(out, None)
}
