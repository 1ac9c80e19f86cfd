//! The verdict for programs: the document of `explain` for what fails, and the rest beside it.

use std::io::{self, Write};

use custack_report::findings::{Code, Finding, Label};
use custack_report::policy::Verdict;
use serde::Serialize;

use super::Check;
use crate::render::json;

#[derive(Serialize)]
struct Document<'c, Failing> {
    passed: bool,
    #[serde(flatten)]
    failing: Failing,
    accepted: Vec<Passing<'c>>,
    in_baseline: Vec<Passing<'c>>,
    unused: Vec<Passing<'c>>,
    fixed_since_baseline: usize,
}

/// A finding that does not fail.
#[derive(Serialize)]
struct Passing<'c> {
    code: Code,
    message: &'c str,
    functions: &'c [String],
    labels: &'c [Label],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reasons: &'c [String],
}

fn passing(finding: &Finding) -> Passing<'_> {
    let Finding { code, message, functions, labels, .. } = finding;
    Passing { code: *code, message, functions, labels, reasons: &[] }
}

/// Writes one JSON document.
pub fn write(out: &mut impl Write, check: Check) -> io::Result<()> {
    let Verdict { report, accepted, known, unused, gone, .. } = check.verdict;
    let document = Document {
        passed: check.passed(),
        failing: json::Document::new(report, check.settings),
        accepted: accepted.iter().map(|it| Passing { reasons: &it.reasons, ..passing(&it.finding) }).collect(),
        in_baseline: known.iter().map(passing).collect(),
        unused: unused.iter().map(passing).collect(),
        fixed_since_baseline: *gone,
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
