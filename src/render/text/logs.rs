//! What `explain` says about logs besides their warnings.

use std::io::{self, Write};

use custack_analysis::Settings;
use custack_model::log::{Figures, Record};
use custack_model::names::{printable, shell_quote};
use custack_report::findings::{LogSummary, words};

/// Writes what was left unknown or out.
pub fn write_caveats(out: &mut impl Write, log: &LogSummary) -> io::Result<()> {
    if let lines @ 1.. = log.unattributed_lines as usize {
        let lines = words::count(lines, "line");
        writeln!(
            out,
            "note: {}: {lines} of figures left unknown, as jobs interleave or lines are missing",
            log.origin
        )?;
    }
    if let blocks @ 1.. = log.omitted_blocks {
        writeln!(out, "note: {}: {blocks} blocks of figures were not kept; --all keeps them", log.origin)?;
    }
    Ok(())
}

/// Writes the figures of the functions with the largest frames.
pub fn write_figures(out: &mut impl Write, log: &LogSummary, settings: &Settings) -> io::Result<()> {
    if log.notable.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nThe largest frames in {}:", log.origin)?;
    for Record { symbol, arch, is_kernel, figures, .. } in &log.notable {
        let kind = if *is_kernel { "kernel" } else { "function" };
        let arch = arch.map(|arch| format!(" for {arch}")).unwrap_or_default();
        writeln!(out, "  {kind} {}{arch}: {}", printable(&settings.name(symbol)), describe(figures))?;
    }
    if let Some(module) = &log.module {
        writeln!(out, "  whole module: {}", describe(module))?;
    }
    let input = shell_quote(&log.origin.input);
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
    let registers = figures.registers.map(|count| words::count(count as usize, "register"));
    let bytes = bytes.into_iter().filter_map(|(bytes, what)| Some(format!("{} B {what}", bytes?)));
    let banks = figures.constant_banks.iter().map(|(bank, bytes)| format!("{bytes} B constant bank {bank}"));
    registers.into_iter().chain(bytes).chain(banks).collect::<Vec<_>>().join(", ")
}
