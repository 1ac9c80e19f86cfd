//! Findings of one line each, in the forms that editors and build tools take for a compiler's.

use std::io::{self, Write};

use custack_model::names::printable;
use custack_report::{Diagnostic, Kind, Report, Severity};

use crate::wording::{self, Finding, verdict};

/// Whose messages to imitate.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Dialect {
    /// `file:line: warning: message [code]`
    Gcc,
    /// `file(line): warning code: message`
    Msvc,
}

/// Writes what `explain` finds, then its verdict.
pub fn write_report(out: &mut impl Write, dialect: Dialect, report: &Report) -> io::Result<()> {
    for diagnostic in &report.diagnostics {
        write(out, dialect, &wording::describe(report, diagnostic), input(report, diagnostic))?;
    }
    for caveat in verdict::caveats(report) {
        writeln!(out, "note: {caveat}")?;
    }
    writeln!(out, "{}: {}", verdict::word(report.verdict()), verdict::reason(report))
}

/// Writes the message and its help. A finding with no line of source is put on its `input`.
pub fn write(out: &mut impl Write, dialect: Dialect, finding: &Finding, input: Option<&str>) -> io::Result<()> {
    let level = match finding.severity {
        Severity::Note => "note",
        Severity::Warning => "warning",
        Severity::Error => "error",
    };
    // Paths stay whole, since a build tool's folder is seldom the editor's.
    let line = finding.labels.iter().map(|label| &label.place).find(|place| place.line > 0);
    let place = match (line, dialect) {
        (Some(at), Dialect::Gcc) => format!("{}:{}", at.file, at.line),
        (Some(at), Dialect::Msvc) => format!("{}({})", at.file, at.line),
        (None, _) => input.unwrap_or("custack").into(),
    };
    let helps = finding.notes.iter().filter(|note| note.topic == "help");
    let help: String = helps.map(|note| format!("; {}", note.text.replace('\n', " "))).collect();
    let (message, code) = (&finding.message, finding.code);
    let text = match dialect {
        Dialect::Gcc => format!("{place}: {level}: {message}{help} [{code}]"),
        Dialect::Msvc => format!("{place}: {level} {code}: {message}{help}"),
    };
    writeln!(out, "{}", printable(&text))
}

/// The input that a finding is about.
pub fn input<'r>(report: &'r Report, diagnostic: &'r Diagnostic) -> Option<&'r str> {
    match &diagnostic.kind {
        Kind::NotAnalysed(images) => Some(&images[0].location.input),
        _ => diagnostic.kernels.first().map(|&id| &*report[id].location.input),
    }
}
