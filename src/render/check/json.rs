//! The rulings for programs: the document of `explain` for what fails, and the rest beside it.

use std::io::{self, Write};

use custack_model::Code;
use custack_report::{Diagnostic, Report, Ruling};
use serde::Serialize;

use super::text::reasons;
use crate::render::json;
use crate::wording::{self, Finding, Label};

#[derive(Serialize)]
struct Document<'r> {
    passed: bool,
    config: Option<&'r str>,
    #[serde(flatten)]
    failing: json::Document<'r>,
    accepted: Vec<Passing>,
    in_baseline: Vec<Passing>,
    unused: Vec<Passing>,
    fixed_since_baseline: usize,
}

/// A finding that does not fail.
#[derive(Serialize)]
struct Passing {
    code: Code,
    message: String,
    functions: Vec<String>,
    labels: Vec<Label>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Vec<String>,
}

pub fn write(out: &mut impl Write, report: &Report, config: Option<&str>) -> io::Result<()> {
    let passing = |diagnostic: &Diagnostic| {
        let Finding { code, message, functions, labels, .. } = wording::describe(report, diagnostic);
        Passing { code, message, functions, labels, reasons: reasons(diagnostic) }
    };
    let ruled = |is_meant: fn(&Ruling) -> bool| {
        report.diagnostics.iter().filter(move |it| it.ruling.as_ref().is_some_and(is_meant))
    };
    let document = Document {
        passed: report.passed(),
        config,
        failing: json::Document::new(report, report.failures().collect(), wording::describe_failure),
        accepted: ruled(|ruling| matches!(ruling, Ruling::Accepted(_))).map(passing).collect(),
        in_baseline: ruled(|ruling| *ruling == Ruling::InBaseline).map(passing).collect(),
        unused: report.unused.iter().map(passing).collect(),
        fixed_since_baseline: report.fixed_since_baseline,
    };
    json::write_document(out, document)
}
