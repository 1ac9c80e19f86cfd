//! Words for an overflow, and for the limit that ends it.

use custack_analysis::MAX_LIMIT;
use custack_model::names::FrontEnd;
use custack_report::{FunctionRecord, Limit, PathStep, Report};

use super::finding::Finding;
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
    // Where another finding explains the need, it shows the path.
    if kernel.causes.is_empty() && !kernel.compiler_gave_up() {
        finding.note("path", stack::path(path));
        if let Some(note) =
            stack::compiler_note(kernel, toolkit, true).filter(|_| kernel.compiler_stack.bytes().is_some())
        {
            finding.note("note", note);
        }
    }
    finding.note("note", "an overflow ends in error 700 (illegal address) or 719, and nothing says \"stack\"");
    match fix::offer(report, kernel).filter(|_| report.limit.fits()) {
        Some(offer) => {
            finding.note("help", offer);
            finding.note("help", format!("or {}", advice(report.limit)));
        }
        None => finding.note("help", advice(report.limit)),
    }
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

/// What a program of this front end does to set the limit.
pub fn how_to_set_limit(front_end: FrontEnd, bytes: u64) -> String {
    match front_end {
        FrontEnd::Cuda => format!("call cudaDeviceSetLimit(cudaLimitStackSize, {bytes}) before the launch"),
        FrontEnd::OpenMp => format!("run with LIBOMPTARGET_STACK_SIZE={bytes}"),
        FrontEnd::Nvhpc => format!("run with NV_ACC_CUDA_STACKSIZE={bytes}"),
        FrontEnd::Julia => format!("call CUDA.limit!(CUDA.LIMIT_STACK_SIZE, {bytes}) before the launch"),
        FrontEnd::Optix => "OptiX sizes its own stacks: see optixPipelineSetStackSize".into(),
    }
}
