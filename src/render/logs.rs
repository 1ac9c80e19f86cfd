//! The figures that `explain` shows of a log that has no warning.

use std::io::{self, Write};

use custack_analysis::Settings;
use custack_model::log::{Figures, Record};
use custack_model::names::{printable, shell_quote};
use custack_report::LogSummary;

use crate::wording::english;

/// Writes the figures of the functions with the largest frames.
pub fn write_figures(out: &mut impl Write, log: &LogSummary, settings: &Settings) -> io::Result<()> {
    if log.notable.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nThe largest frames in {}:", log.location)?;
    for Record { symbol, arch, is_kernel, figures, .. } in &log.notable {
        let kind = if *is_kernel { "kernel" } else { "function" };
        let arch = arch.map(|arch| format!(" for {arch}")).unwrap_or_default();
        writeln!(out, "  {kind} {}{arch}: {}", printable(&settings.name(symbol)), describe(figures))?;
    }
    if let Some(module) = &log.module {
        writeln!(out, "  whole module: {}", describe(module))?;
    }
    let input = shell_quote(&log.location.input);
    writeln!(out, "`custack resources {input}` lists every function, and `custack doc spills` explains a figure.")
}

fn describe(figures: &Figures) -> String {
    let bytes = [
        (figures.frame_bytes.map(u64::from), "own stack frame"),
        (figures.stack_bytes.map(u64::from), "stack with callees"),
        (figures.spill_store_bytes.map(u64::from), "spill stores"),
        (figures.spill_load_bytes.map(u64::from), "spill loads"),
        (figures.local_bytes.map(u64::from), "local memory"),
        (figures.shared_bytes.map(u64::from), "shared memory"),
        (figures.global_bytes, "global variables"),
    ];
    let registers = figures.registers.map(|count| english::count(count as usize, "register"));
    let bytes = bytes.into_iter().filter_map(|(bytes, what)| Some(format!("{} B {what}", bytes?)));
    let banks = figures.constant_banks.iter().map(|(bank, bytes)| format!("{bytes} B constant bank {bank}"));
    registers.into_iter().chain(bytes).chain(banks).collect::<Vec<_>>().join(", ")
}
