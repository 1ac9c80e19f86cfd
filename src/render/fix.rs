//! What `custack fix` did, for a terminal and for programs.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};
use custack_model::Arch;
use custack_model::names::printable;
use custack_report::fix::{FixPlan, Raise};
use custack_report::{Name, Report, Severity};
use serde::Serialize;

use super::finding;
use super::json::{File, write_document};
use super::table::{Cells, Table};
use crate::wording::{self, Finding, english, stack};

const BOLD: Style = Style::new().bold();
/// The most files that the last line names.
const MAX_FILES: usize = 3;

pub struct Outcome<'o> {
    pub report: &'o Report,
    pub plan: &'o FixPlan<'o>,
    pub is_dry_run: bool,
    pub output: Option<&'o Path>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Status {
    Fixed,
    WouldFix,
    Unchanged,
    Refused,
}

impl Outcome<'_> {
    fn status(&self) -> Status {
        match self.plan {
            plan if plan.is_refused() => Status::Refused,
            plan if plan.raises.is_empty() => Status::Unchanged,
            _ if self.is_dry_run => Status::WouldFix,
            _ => Status::Fixed,
        }
    }

    fn raises(&self) -> &[Raise<'_>] {
        if self.plan.is_refused() { &[] } else { &self.plan.raises }
    }

    /// Those that leave a kernel without a bound, with the facts to state.
    fn findings(&self) -> Vec<Finding> {
        let open = self.report.diagnostics.iter().filter(|diagnostic| diagnostic.severity() == Severity::Warning);
        open.map(|diagnostic| wording::describe(self.report, diagnostic)).collect()
    }

    fn summary(&self) -> String {
        let kernels = english::count(self.raises().len(), "kernel");
        let inputs: BTreeSet<_> = self.raises().iter().map(|raise| printable(&raise.kernel.location.input)).collect();
        let files = match self.output {
            Some(output) => printable(&output.to_string_lossy()).into(),
            None => english::list(inputs, MAX_FILES),
        };
        match self.status() {
            Status::Fixed | Status::WouldFix => match self.plan.out_of_reach.len() {
                0 => format!("{kernels} in {files}"),
                left => format!("{kernels} in {files}; {left} more can't be reached"),
            },
            Status::Unchanged if !self.plan.out_of_reach.is_empty() => "no figure could be raised".into(),
            Status::Unchanged if !self.report.limit.is_complete => "no figure needs to be raised".into(),
            Status::Unchanged => {
                format!("every figure covers its bound, in {}", wording::verdict::scope(&self.report.account))
            }
            Status::Refused if self.report.account.has_errors() => "some of what was asked for was not read".into(),
            Status::Refused if self.plan.lacks_bounds => {
                "not every kernel has a bound; state the facts above, or choose a part with --kernel or --arch".into()
            }
            Status::Refused => "a bound can't fit".into(),
        }
    }
}

pub fn write_text(out: &mut impl Write, outcome: &Outcome, width: Option<usize>) -> io::Result<()> {
    for finding in outcome.findings() {
        finding::write(out, &finding)?;
    }
    if let raises @ [first, ..] = outcome.raises() {
        let has_one_file = raises.iter().all(|raise| raise.kernel.location.is_beside(&first.kernel.location));
        let mut table = Table::of(raises);
        table.column("was", Cells::Figures, |raise| stack::recorded(raise.kernel));
        table.column("now", Cells::Figures, |raise| raise.bytes.to_string());
        table.column("GPU memory", Cells::Figures, |raise| english::memory(raise.reserved_bytes));
        table.column("on", Cells::Words, |raise| raise.gpu.name.into());
        table.column("arch", Cells::Words, |raise| raise.kernel.arch.map(String::from).unwrap_or_default());
        if !has_one_file {
            table.optional("file", Cells::Names, |raise| raise.kernel.location.to_string());
        }
        table.column("kernel", Cells::Names, |raise| raise.kernel.name.shown().into());
        table.write_text(out, width)?;
        writeln!(out)?;
    }
    for note in wording::fix::notes(outcome.report, outcome.plan) {
        writeln!(out, "{BOLD}note{BOLD:#}: {note}")?;
    }
    let (word, colour) = match outcome.status() {
        Status::Fixed => ("fixed", AnsiColor::Green),
        Status::WouldFix => ("would fix", AnsiColor::Cyan),
        Status::Unchanged => ("unchanged", AnsiColor::Cyan),
        Status::Refused => ("nothing written", AnsiColor::Red),
    };
    let style = colour.on_default().bold();
    writeln!(out, "{style}{word}{style:#}: {}", outcome.summary())
}

#[derive(Serialize)]
struct Document<'r> {
    status: Status,
    kernels: Vec<Kernel<'r>>,
    findings: Vec<Finding>,
    errors: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Kernel<'r> {
    #[serde(flatten)]
    file: File<'r>,
    #[serde(flatten)]
    name: &'r Name,
    arch: Option<Arch>,
    old_bytes: Option<u64>,
    new_bytes: u64,
    stack_bytes: Option<u64>,
    gpu: &'static str,
    reserved_bytes: u64,
}

pub fn write_json(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    let kernels = outcome.raises().iter().map(|&Raise { kernel, bytes, gpu, reserved_bytes }| Kernel {
        file: File::of(&kernel.location),
        name: &kernel.name,
        arch: kernel.arch,
        old_bytes: kernel.compiler_stack.bytes().or(kernel.compiler_stack.fixed_bytes()),
        new_bytes: bytes,
        stack_bytes: kernel.stack_bytes,
        gpu: gpu.name,
        reserved_bytes,
    });
    let document = Document {
        status: outcome.status(),
        kernels: kernels.collect(),
        findings: outcome.findings(),
        errors: outcome.report.account.errors.iter().map(ToString::to_string).collect(),
        notes: wording::fix::notes(outcome.report, outcome.plan),
    };
    write_document(out, document)
}
