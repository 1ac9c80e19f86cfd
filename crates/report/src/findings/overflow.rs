//! The finding for a kernel that can need more stack than it will get.

use custack_model::{CompilerStack, FunctionId};

use super::describe::Describer;
use super::{Code, Finding, Kernel, Severity, kernel};

/// The limit to set is added once every kernel is known, since a program has only one.
pub(super) fn finding(words: Describer, id: FunctionId, kernel: &Kernel) -> Finding {
    let message = format!(
        "`{}` {} {} bytes of stack and will get {}",
        words.name(id),
        if kernel.stack_bytes.is_some() { "needs" } else { "needs at least" },
        kernel.need.min_bytes,
        kernel.available_bytes(words.settings),
    );
    let mut finding = Finding::new(Code::StackOverflow, Severity::Error, message);
    finding.functions = kernel::symbols(words.unit, &[id]);
    // Where another finding explains the need, it shows the path.
    if kernel.causes.is_empty() && kernel.compiler_stack != CompilerStack::Unknown {
        finding.note("path", words.path(id, &words.unit.analysis.deepest_path(id), ""));
        let recorded = words.compiler_note(kernel).filter(|_| kernel.compiler_stack.bytes().is_some());
        recorded.into_iter().for_each(|note| finding.note("note", note + ", which is too low"));
    }
    finding.note("note", "an overflow ends in error 700 (illegal address) or 719, and nothing says \"stack\"");
    finding
}
