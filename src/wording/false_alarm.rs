//! Words for a kernel that the compiler gave up on, though it has a bound.

use std::sync::Arc;

use custack_report::{FalseAlarmReason, FunctionRecord, Name, PathStep, Report};

use super::finding::Finding;
use super::stack;

pub fn describe(
    finding: &mut Finding,
    report: &Report,
    kernel: &FunctionRecord,
    reason: FalseAlarmReason,
    closing: Option<&[Arc<Name>; 2]>,
    path: &[PathStep],
) {
    let (needs, available) = (kernel.usage.min_bytes, kernel.available_bytes);
    finding.message = format!("`{}`: not recursion; needs {needs} bytes and will get {available}", kernel.name);
    let belief = match closing {
        Some([caller, callee]) => format!(
            "the compiler lets the pointer call in `{caller}` reach every function of the same prototype,\n`{callee}` among them"
        ),
        None => "the compiler lets a pointer call reach every function whose address is taken".into(),
    };
    let but = |truth| format!("{belief}; but {truth}");
    let why = match reason {
        FalseAlarmReason::ConstantPointer => {
            but("the pointer is a constant\n(debug code builds and destroys arrays of objects through such pointers)")
        }
        FalseAlarmReason::VirtualSlot => but("the call reads a different slot of the vtable"),
        FalseAlarmReason::StatedTargets => but("the facts that you stated rule that out"),
        FalseAlarmReason::OtherTargets => but("no target that this kernel's calls can have leads back"),
        FalseAlarmReason::NoIndirectCall => "the kernel calls no pointer, and nothing that it calls is recursive\n\
            (the compiler also counts functions whose address a kernel merely takes, as in constructing an object)"
            .into(),
    };
    finding.note("why", why);
    finding.note("path", stack::path(path));
    if kernel.overflows() {
        finding.note("note", "it still needs a fix or a limit: the driver makes room only for the kernel's own frame");
    } else {
        finding.note("note", format!("no limit needs to be set: {} is enough", stack::supply(report, kernel)));
    }
    if matches!(reason, FalseAlarmReason::VirtualSlot | FalseAlarmReason::OtherTargets) && closing.is_some() {
        let remedy = "qualify it (`Class::method()`), or make the method or its class `final`";
        finding.note("help", format!("to end the warning, make each such virtual call a direct one:\n{remedy}"));
    }
}
