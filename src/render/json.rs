//! The report of `explain`, for programs.

use std::io::{self, Write};

use custack_analysis::Settings;
use custack_model::{Arch, CompilerStack};
use custack_report::findings::{Code, Finding, Kernel, KernelCause, NotAnalysed, Report};
use serde::Serialize;

/// Raised when a field goes away or changes its meaning.
pub const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
pub(super) struct Document<'r> {
    schema_version: u32,
    findings: Vec<Finding>,
    not_analysed: Vec<Image<'r>>,
    limit: Limit,
    kernel_count: usize,
    kernels: Vec<Row<'r>>,
}

#[derive(Serialize)]
pub(super) struct Image<'r> {
    input: &'r str,
    member: Option<&'r str>,
    offset: Option<u64>,
    arch: Option<Arch>,
    reason: &'r str,
    kernel_count: Option<usize>,
}

#[derive(Serialize)]
struct Limit {
    bytes: Option<u64>,
    least_bytes: u64,
    gpu: &'static str,
    reserved_bytes: u64,
    fits: bool,
}

#[derive(Serialize)]
struct Row<'r> {
    input: &'r str,
    member: Option<&'r str>,
    symbol: &'r str,
    name: String,
    arch: Option<Arch>,
    compiler_unknown: bool,
    compiler_stack_bytes: Option<u64>,
    stack_bytes: Option<u64>,
    least_bytes: Option<u64>,
    available_bytes: u64,
    formulas: Vec<Formula>,
    causes: &'r [KernelCause],
}

#[derive(Serialize)]
pub(super) struct Formula {
    base_bytes: i128,
    bytes_per_level: u64,
}

/// Writes the report as one JSON document.
pub fn write(out: &mut impl Write, report: &Report, settings: &Settings) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, &Document::new(report, settings))?;
    writeln!(out)
}

impl<'r> Document<'r> {
    pub(super) fn new(report: &'r Report, settings: &Settings) -> Self {
        let (indices, kernels): (Vec<_>, Vec<_>) = report.listed_kernels(settings).unzip();
        let names = super::names(&kernels, settings);
        let renumber = |finding: &Finding| Finding {
            kernels: finding.kernels.iter().filter_map(|index| indices.binary_search(index).ok()).collect(),
            ..finding.clone()
        };
        let limit = report.limit;
        Self {
            schema_version: SCHEMA_VERSION,
            findings: report.findings.iter().map(renumber).collect(),
            not_analysed: report
                .not_analysed
                .iter()
                .map(image)
                .chain(report.kernels.iter().filter_map(not_understood))
                .collect(),
            limit: Limit {
                bytes: limit.is_complete.then_some(limit.bytes),
                least_bytes: limit.bytes,
                gpu: limit.gpu.name,
                reserved_bytes: limit.reserved_bytes(),
                fits: limit.fits(),
            },
            kernel_count: report.totals.all_kernels(),
            kernels: kernels.iter().zip(names).map(|(kernel, name)| row(kernel, name, settings)).collect(),
        }
    }
}

pub(super) fn image(image: &NotAnalysed) -> Image<'_> {
    Image {
        input: &image.origin.input,
        member: image.origin.member.as_deref(),
        offset: image.origin.offset,
        arch: image.arch,
        reason: &image.reason,
        kernel_count: image.kernels,
    }
}

pub(super) fn formula(formula: &custack_analysis::Formula) -> Formula {
    Formula { base_bytes: formula.base(), bytes_per_level: formula.slope() }
}

fn not_understood(kernel: &Kernel) -> Option<Image<'_>> {
    kernel.causes.iter().any(|cause| cause.kind == Code::NotAnalysed && !cause.stated).then(|| Image {
        input: &kernel.origin.input,
        member: kernel.origin.member.as_deref(),
        offset: kernel.origin.offset,
        arch: kernel.arch,
        reason: "it has a kernel that sets the stack pointer in a way that custack can't follow",
        kernel_count: Some(1),
    })
}

fn row<'r>(kernel: &'r Kernel, name: String, settings: &Settings) -> Row<'r> {
    Row {
        input: &kernel.origin.input,
        member: kernel.origin.member.as_deref(),
        symbol: &kernel.symbol,
        name,
        arch: kernel.arch,
        compiler_unknown: kernel.compiler_stack == CompilerStack::Unknown,
        compiler_stack_bytes: kernel.compiler_stack.bytes(),
        stack_bytes: kernel.stack_bytes,
        least_bytes: kernel.stack_bytes.or(Some(kernel.need.min_bytes).filter(|&bytes| bytes > 0)),
        available_bytes: kernel.available_bytes(settings),
        formulas: kernel.need.formulas.iter().map(formula).collect(),
        causes: &kernel.causes,
    }
}
