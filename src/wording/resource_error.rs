//! Words for code that ptxas or nvlink refused, since it needs too much of something.

use custack_analysis::Settings;
use custack_model::ImageLocation;
use custack_model::log::{Resource, ResourceError};
use custack_model::names::printable;

use super::english;
use super::finding::Finding;

/// The errors that a finding lists after its first.
const MAX_LISTED: usize = 4;

/// `errors` are of one log, and for the same kind of resource.
pub fn describe(finding: &mut Finding, log: &ImageLocation, errors: &[ResourceError], settings: &Settings) {
    let (first, others) = errors.split_first().expect("a diagnostic has an error");
    finding.message = sentence(first, settings);
    finding.note("log", format!("line {} of {log}; the code was not built", first.line));
    if !others.is_empty() {
        let mut lines: Vec<_> = others.iter().take(MAX_LISTED).map(|error| sentence(error, settings)).collect();
        let rest = others.len() - lines.len();
        lines.extend((rest > 0).then(|| format!("and {}", english::count(rest, "more error"))));
        finding.note("also", lines.join("\n"));
    }
    finding.note("help", remedy(first));
}

fn sentence(error: &ResourceError, settings: &Settings) -> String {
    let quoted = |symbol: &str| format!("`{}`", printable(&settings.name(symbol)));
    let subject = error.kernel.as_deref().map_or("a file".into(), quoted);
    let memory = match &error.resource {
        Resource::Registers(callee) => {
            let figures =
                error.used_and_limit.map(|(used, limit)| format!("{used} registers, and {subject} may have {limit}"));
            let needs = figures.unwrap_or(format!("more registers than {subject} may have"));
            return format!("{subject} calls {}, which needs {needs}", quoted(callee));
        }
        Resource::Shared => "static shared memory",
        Resource::Local => "local memory",
        Resource::Constant => "constant memory",
        Resource::OptimizerConstants => "constant memory for the compiler's own constants",
        Resource::Parameters => "parameters",
    };
    match error.used_and_limit {
        Some((used, limit)) => format!("{subject} needs {used} bytes of {memory}, and may have {limit}"),
        None => format!("{subject} needs too much {memory}"),
    }
}

fn remedy(error: &ResourceError) -> String {
    let figures = error.used_and_limit;
    let shed = figures.map_or("use less".into(), |(used, limit)| format!("shed {} bytes", used.saturating_sub(limit)));
    match &error.resource {
        Resource::Shared => format!(
            "{shed}, or make it `extern __shared__` and size it at the launch; above 48 KiB, first call\n\
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES)"
        ),
        Resource::Local => format!("{shed}, or move the largest local arrays to global memory"),
        Resource::Constant => format!("{shed}, or make the largest `__constant__` variables `__device__ const`"),
        Resource::OptimizerConstants => "build with -Xptxas --disable-optimizer-constants".into(),
        Resource::Parameters => format!("{shed}, or put the large arguments in global memory and pass a pointer"),
        Resource::Registers(_) => format!(
            "compile the callee with -maxrregcount={}, or loosen the kernel's __launch_bounds__ or -maxrregcount",
            figures.map_or("N".into(), |(_, limit)| limit.to_string())
        ),
    }
}
