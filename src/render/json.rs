//! The report of `explain`, for programs, and the parts that every JSON document shares.

use std::io::{self, Write};

use custack_model::{Arch, ClaimKind, Code, ImageLocation};
use custack_report::{Cause, Diagnostic, FunctionRecord, Name, RecordId, Report, Ruling, Verdict};
use serde::Serialize;

use crate::wording::{self, Finding};

/// Raised when a field goes away or changes its meaning.
const SCHEMA_VERSION: u32 = 1;

/// Writes `body` as one document, with its version.
pub fn write_document(out: &mut impl Write, body: impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        schema_version: u32,
        #[serde(flatten)]
        body: T,
    }
    serde_json::to_writer_pretty(&mut *out, &Versioned { schema_version: SCHEMA_VERSION, body })?;
    writeln!(out)
}

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    write_document(out, Document::new(report, report.diagnostics.iter().collect(), wording::describe))
}

#[derive(Serialize)]
pub struct Document<'r> {
    #[serde(flatten)]
    summary: Summary<'r>,
    findings: Vec<Finding>,
    kernels: Vec<Kernel<'r>>,
}

/// What is said of the whole input, the same in every command's document.
#[derive(Serialize)]
pub struct Summary<'r> {
    verdict: Verdict,
    architectures: Vec<Arch>,
    limit: Limit,
    kernel_count: usize,
    images: Images,
    skipped_files: usize,
    not_analysed: Vec<Image<'r>>,
    errors: Vec<String>,
    notes: Vec<String>,
}

/// How many images met each fate.
#[derive(Serialize)]
struct Images {
    analysed: usize,
    same_code: usize,
    left_out: usize,
    not_analysed: usize,
}

#[derive(Serialize)]
struct Limit {
    bytes: Option<u64>,
    least_bytes: u64,
    gpu: &'static str,
    reserved_bytes: u64,
    fits: bool,
}

/// The file that an image is in.
#[derive(Serialize)]
pub struct File<'r> {
    input: &'r str,
    member: Option<&'r str>,
}

#[derive(Serialize)]
struct Image<'r> {
    #[serde(flatten)]
    file: File<'r>,
    offset: Option<u64>,
    arch: Option<Arch>,
    reason: &'r str,
    kernel_count: Option<usize>,
}

#[derive(Serialize)]
struct Kernel<'r> {
    #[serde(flatten)]
    file: File<'r>,
    #[serde(flatten)]
    name: &'r Name,
    arch: Option<Arch>,
    compiler_unknown: bool,
    compiler_stack_bytes: Option<u64>,
    fixed_stack_bytes: Option<u64>,
    stack_bytes: Option<u64>,
    least_bytes: Option<u64>,
    available_bytes: u64,
    formulas: Vec<Formula>,
    causes: Vec<KernelCause<'r>>,
}

#[derive(Serialize)]
struct KernelCause<'r> {
    kind: Code,
    #[serde(serialize_with = "symbols")]
    functions: &'r Cause,
    stated: bool,
    proved_depth: Option<u64>,
    missing_facts: Vec<MissingFact<'r>>,
}

#[derive(Serialize)]
struct MissingFact<'r> {
    kind: ClaimKind,
    name: &'r str,
}

#[derive(Serialize)]
pub struct Formula {
    base_bytes: i128,
    bytes_per_level: u64,
}

impl<'r> Document<'r> {
    /// It lists the kernels of `diagnostics`, or with `--all` every one.
    pub fn new(
        report: &'r Report,
        diagnostics: Vec<&Diagnostic>,
        describe: fn(&Report, &Diagnostic) -> Finding,
    ) -> Self {
        let mut listed: Vec<_> = diagnostics.iter().flat_map(|diagnostic| concerned(diagnostic)).collect();
        if report.settings.all {
            report.prepare_names();
            listed = report.iter().map(|(id, _)| id).collect();
        }
        listed.sort_unstable();
        listed.dedup();
        let finding = |diagnostic: &&Diagnostic| Finding {
            kernels: concerned(diagnostic).iter().filter_map(|id| listed.binary_search(id).ok()).collect(),
            ..describe(report, diagnostic)
        };
        Self {
            summary: Summary::of(report),
            findings: diagnostics.iter().map(finding).collect(),
            kernels: listed.iter().map(|&id| kernel(&report[id])).collect(),
        }
    }
}

/// A failure concerns only the kernels that it fails for.
fn concerned(diagnostic: &Diagnostic) -> Vec<RecordId> {
    match &diagnostic.ruling {
        Some(Ruling::Fails(failing)) => failing.iter().map(|(id, _)| *id).collect(),
        _ => diagnostic.kernels.to_vec(),
    }
}

impl<'r> Summary<'r> {
    pub fn of(report: &'r Report) -> Self {
        let (account, limit) = (&report.account, report.limit);
        let image = |location: &'r ImageLocation, arch, reason, kernel_count| Image {
            file: File::of(location),
            offset: location.offset,
            arch,
            reason,
            kernel_count,
        };
        let unread = account.not_analysed.iter().map(|it| image(&it.location, it.arch, &*it.reason, it.kernels));
        let not_understood = report
            .records
            .iter()
            .filter(|it| it.is_kernel && it.open_causes().any(|cause| cause.code() == Code::NotAnalysed));
        let reason = "it has a kernel that sets the stack pointer in a way that custack can't follow";
        let unmatched = account.unmatched_kernels.iter().map(|pattern| format!("no kernel matches `{pattern}`"));
        Self {
            verdict: report.verdict(),
            architectures: account.kernels.keys().flatten().copied().collect(),
            limit: Limit {
                bytes: limit.bytes(),
                least_bytes: limit.least_bytes,
                gpu: limit.gpu.name,
                reserved_bytes: limit.reserved_bytes(),
                fits: limit.fits(),
            },
            kernel_count: account.kernel_count(),
            images: Images {
                analysed: account.images.analysed,
                same_code: account.images.same_code,
                left_out: account.images.left_out.values().sum(),
                not_analysed: account.images.not_analysed,
            },
            skipped_files: account.skipped_files,
            not_analysed: unread
                .chain(not_understood.map(|it| image(&it.location, it.arch, reason, Some(1))))
                .collect(),
            errors: account.errors.iter().map(ToString::to_string).chain(unmatched).collect(),
            notes: wording::verdict::caveats(report),
        }
    }
}

impl<'r> File<'r> {
    pub fn of(location: &'r ImageLocation) -> Self {
        Self { input: &location.input, member: location.member.as_deref() }
    }
}

pub fn formulas(usage: &custack_analysis::StackUsage) -> Vec<Formula> {
    usage
        .formulas
        .iter()
        .map(|formula| Formula { base_bytes: formula.base(), bytes_per_level: formula.slope() })
        .collect()
}

fn kernel(record: &FunctionRecord) -> Kernel<'_> {
    let causes = record.causes.iter().map(|cause| KernelCause {
        kind: cause.code(),
        functions: cause,
        stated: !cause.is_open(),
        proved_depth: cause.depth.proved().map(|proved| proved.levels),
        missing_facts: cause.remedies.iter().map(|(kind, name)| MissingFact { kind: *kind, name }).collect(),
    });
    Kernel {
        file: File::of(&record.location),
        name: &record.name,
        arch: record.arch,
        compiler_unknown: record.compiler_gave_up(),
        compiler_stack_bytes: record.compiler_stack.bytes(),
        fixed_stack_bytes: record.compiler_stack.fixed_bytes(),
        stack_bytes: record.stack_bytes,
        least_bytes: record.least_bytes(),
        available_bytes: record.available_bytes,
        formulas: formulas(&record.usage),
        causes: causes.collect(),
    }
}

fn symbols<S: serde::Serializer>(cause: &Cause, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(cause.functions.iter().map(|name| name.symbol()))
}
