//! Words for an overflow, and for the limit that ends it.

use custack_analysis::{DEFAULT_LIMIT, MAX_LIMIT};
use custack_model::names::FrontEnd;
use custack_report::{FunctionRecord, Limit, PathStep, Report};

use super::finding::Finding;
use super::front_end::how_to_set_limit;
use super::{english, fix, stack};

pub fn describe_overflow(
    finding: &mut Finding,
    report: &Report,
    kernel: &FunctionRecord,
    path: &[PathStep],
    toolkit: Option<&str>,
) {
    let needs = if kernel.stack_bytes.is_some() { "needs" } else { "needs at least" };
    finding.message = format!(
        "`{}` {needs} {} bytes of stack and will get {}",
        kernel.name, kernel.usage.min_bytes, kernel.available_bytes
    );
    finding.note("path", stack::path(path));
    super::depth::note_overflow(finding, kernel);
    if let Some(note) = stack::compiler_note(kernel, toolkit, true)
        .filter(|_| kernel.causes.is_empty() && kernel.compiler_stack.bytes().is_some())
    {
        finding.note("note", note);
    }
    if report.settings.stack_limit.is_none() {
        finding.note("note", format!("the default limit of {DEFAULT_LIMIT} is assumed; --stack-limit states another"));
    }
    finding.note("note", "an overflow ends in error 700 (illegal address), 714 or 719, which don't name the cause");
    match fix::offer(report, kernel).filter(|_| report.limit.fits()) {
        Some(offer) => {
            finding.note("help", offer);
            finding.note("help", format!("or {}", advice(report.limit)));
        }
        None => finding.note("help", advice(report.limit)),
    }
}

/// What the stacks cost where no finding says so: what the deepest kernel makes the driver reserve, and what a
/// stated limit wastes.
pub fn memory_notes(report: &Report) -> Vec<String> {
    let (limit, mut notes) = (report.limit, Vec::new());
    if let Some(kernel) =
        report.deepest.first().filter(|it| it.reserved_at_launch > report.settings.limit().max(limit.least_bytes))
    {
        let (cost, gpu) =
            (english::memory(kernel.reserved_memory(report.settings.gpu)), kernel.gpu(report.settings.gpu));
        notes.push(format!(
            "`{}` makes the driver reserve {cost} on {}, for stacks of {} bytes",
            kernel.name,
            english::with_article(gpu.name),
            kernel.held_bytes()
        ));
    }
    let (stated, gpu) = (limit.gpu.reserved_bytes(report.settings.limit()), english::with_article(limit.gpu.name));
    if limit.is_complete && stated > limit.reserved_bytes() {
        let (cost, waste) = (english::memory(stated), english::memory(stated - limit.reserved_bytes()));
        notes.push(format!(
            "your limit of {} reserves {cost} on {gpu}; {} would do, and free {waste}",
            report.settings.limit(),
            limit.least_bytes
        ));
    }
    notes
}

/// What to do, and what that costs.
pub fn advice(limit: Limit) -> String {
    let (bytes, cost, gpu) =
        (limit.least_bytes, english::memory(limit.reserved_bytes()), english::with_article(limit.gpu.name));
    let remedy = "make the frames smaller or the recursion shallower";
    if bytes > MAX_LIMIT {
        return format!("this can't fit: the driver allows at most {MAX_LIMIT} bytes a thread; {remedy}");
    }
    if !limit.fits() {
        let memory = limit.gpu.memory_gib;
        return format!("this can't fit: a limit of {bytes} reserves {cost}, and {gpu} has {memory} GiB; {remedy}");
    }
    let step = how_to_set_limit(limit.front_end, bytes);
    if limit.front_end == FrontEnd::Optix {
        return step;
    }
    let caveat = if limit.is_complete { "" } else { "\n(that is the least: some kernels have no bound yet)" };
    format!("{step}; that reserves {cost} on {gpu}{caveat}")
}
