//! The rulings for a terminal.

use std::io::{self, Write};

use anstyle::AnsiColor;
use custack_model::Code;
use custack_model::names::printable;
use custack_report::{Diagnostic, Report, Ruling, Severity, Suppression};

use super::host::problems;
use crate::render::finding;
use crate::render::source::shown_path;
use crate::wording::{self, Finding, english, verdict};

/// Writes what fails and what is unused, then one line that sums up. With `verbose`, what passes comes first.
pub fn write(out: &mut impl Write, report: &Report, config: Option<&str>, verbose: bool) -> io::Result<()> {
    for diagnostic in report.diagnostics.iter().filter(|it| !it.fails() && (verbose || it.code() == Code::NotAnalysed))
    {
        let mut finding = Finding { severity: Severity::Note, ..wording::describe(report, diagnostic) };
        match diagnostic.ruling {
            Some(Ruling::InBaseline) => finding.note("accepted", "it is in the baseline"),
            Some(Ruling::Accepted(_)) => finding.note("accepted", reasons(diagnostic).join("\n")),
            _ => {}
        }
        if verbose {
            finding::write(out, &finding)?;
        } else {
            writeln!(out, "note: accepted: {}", printable(&finding.message))?;
        }
    }
    problems(report).try_for_each(|(_, problem)| finding::write(out, &problem))?;
    write_summary(out, report, config)
}

/// The reason of each exception, or the marker, that accepts a diagnostic.
pub fn reasons(diagnostic: &Diagnostic) -> Vec<String> {
    let Some(Ruling::Accepted(suppressions)) = &diagnostic.ruling else { return Vec::new() };
    let reason = |suppression: &Suppression| match suppression {
        Suppression::Exception(_, reason) => reason.clone(),
        Suppression::Marker(function, marker) => format!("{} in `{}`", marker.statement, printable(function)),
    };
    suppressions.iter().map(reason).collect()
}

/// Writes whether the check passed, under which `config` file, and what that does not vouch for.
pub fn write_summary(out: &mut impl Write, report: &Report, config: Option<&str>) -> io::Result<()> {
    for caveat in verdict::caveats(report) {
        writeln!(out, "note: {caveat}")?;
    }
    if let fixed @ 1.. = report.fixed_since_baseline {
        let records =
            format!("{} of the baseline {}", english::count(fixed, "record"), english::verb(fixed, "is", "are"));
        writeln!(out, "note: {records} fixed; --update-baseline keeps that from coming back")?;
    }
    let rulings = || report.diagnostics.iter().filter_map(|diagnostic| diagnostic.ruling.as_ref());
    let (failing, unused) = (report.failures().count(), report.unused.len());
    let accepted = rulings().filter(|ruling| matches!(ruling, Ruling::Accepted(_))).count();
    let known = rulings().filter(|&ruling| *ruling == Ruling::InBaseline).count();
    let skipped = report.account.skipped_files;
    let counts = [
        (failing, format!("{} {}", english::count(failing, "finding"), english::verb(failing, "fails", "fail"))),
        (report.account.has_errors().into(), "some of what was asked for was not read".into()),
        (accepted, format!("{accepted} accepted")),
        (known, format!("{known} in the baseline")),
        (unused, format!("{} unused", english::count(unused, "statement"))),
        (skipped, format!("{} showed no device code", english::count(skipped, "file"))),
    ];
    let counts: String = counts.iter().filter(|(number, _)| *number > 0).map(|(_, text)| format!("; {text}")).collect();
    let (colour, word) = if report.passed() { (AnsiColor::Green, "passed") } else { (AnsiColor::Red, "failed") };
    let (style, scope) = (colour.on_default().bold(), verdict::scope(&report.account));
    let config = config.map_or("no custack.toml".into(), shown_path);
    writeln!(
        out,
        "{style}{word}{style:#}: {scope} under a stack limit of {}, with {config}{counts}",
        report.settings.limit()
    )
}
