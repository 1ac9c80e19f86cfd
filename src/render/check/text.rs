//! The verdict for a terminal.

use std::io::{self, Write};

use anstyle::AnsiColor;
use custack_model::names::printable;
use custack_report::findings::{Code, Finding, Severity, words};
use custack_report::policy::{Accepted, Verdict};

use super::Check;
use crate::render::finding;

/// Writes what fails and what is unused, then one line that sums up.
pub fn write(out: &mut impl Write, check: Check) -> io::Result<()> {
    let Verdict { accepted, known, harmless, .. } = check.verdict;
    let passing = known.iter().map(|it| (it, Some("it is in the baseline".into())));
    let passing =
        passing.chain(accepted.iter().map(|Accepted { finding, reasons }| (finding, Some(reasons.join("\n")))));
    for (finding, reason) in passing.chain(harmless.iter().map(|it| (it, None))) {
        if check.verbose {
            let mut finding = Finding { severity: Severity::Note, ..finding.clone() };
            reason.into_iter().for_each(|reason: String| finding.note("accepted", reason));
            finding::write(out, &finding)?;
        } else if finding.code == Code::NotAnalysed {
            writeln!(out, "note: accepted: {}", printable(&finding.message))?;
        }
    }
    check.problems().try_for_each(|problem| finding::write(out, problem))?;
    write_summary(out, check)
}

/// Writes the verdict in a line, and what it does not vouch for.
pub fn write_summary(out: &mut impl Write, check: Check) -> io::Result<()> {
    let Verdict { report, accepted, known, unused, gone, .. } = check.verdict;
    if report.totals.ptx_arch.is_some() {
        writeln!(out, "note: some kernels are only PTX, so their calls were checked but not their sizes")?;
    }
    if *gone > 0 {
        let records = format!("{} of the baseline {}", words::count(*gone, "record"), words::verb(*gone, "is", "are"));
        writeln!(out, "note: {records} fixed; --update-baseline keeps that from coming back")?;
    }
    let failing = report.findings.len();
    let counts = [
        (failing, format!("{} {}", words::count(failing, "finding"), words::verb(failing, "fails", "fail"))),
        (usize::from(check.had_trouble), "some input could not be read".into()),
        (accepted.len(), format!("{} accepted", accepted.len())),
        (known.len(), format!("{} in the baseline", known.len())),
        (unused.len(), format!("{} unused", words::count(unused.len(), "statement"))),
    ];
    let counts: String = counts.iter().filter(|(number, _)| *number > 0).map(|(_, text)| format!("; {text}")).collect();
    let (colour, word) = if check.passed() { (AnsiColor::Green, "passed") } else { (AnsiColor::Red, "failed") };
    let (style, kernels) = (colour.on_default().bold(), words::count(report.totals.all_kernels(), "kernel"));
    writeln!(out, "{style}{word}{style:#}: {kernels} under a stack limit of {}{counts}", check.settings.limit())
}
