//! The finding for a kernel that the compiler gave up on, though it has a bound.

use custack_analysis::{Evidence, ResolvedCall};
use custack_model::{FunctionId, PointerSource};

use super::describe::Describer;
use super::pointers::pointer_call;
use super::{Code, Finding, Kernel, Severity, kernel};

/// What misled the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Misled {
    ConstantPointer,
    VirtualSlot,
    StatedTargets,
    OtherTargets,
    /// The kernel makes no call through a pointer.
    Bystander,
}

/// `closing` is the call that closes a cycle in the compiler's view.
pub(super) fn diagnose(words: Describer, kernel: FunctionId, closing: Option<ResolvedCall>) -> Misled {
    let Some((hop, call)) = closing.and_then(|hop| Some((hop, pointer_call(words, hop.caller, hop.call)?))) else {
        return if words.unit.compiler_view().calls_pointers(kernel) {
            Misled::OtherTargets
        } else {
            Misled::Bystander
        };
    };
    let is_stated = |own: ResolvedCall| matches!(own.evidence, Evidence::Stated | Evidence::Initialiser(_));
    let has_facts = words.settings.facts.iter().any(|(_, fact)| fact.claim.number().is_none());
    match &call.sources[..] {
        all if all.iter().all(|source| matches!(source, PointerSource::Function(_))) => Misled::ConstantPointer,
        _ if has_facts && words.unit.analysis.hops(hop.caller).into_iter().any(is_stated) => Misled::StatedTargets,
        all if all.iter().any(|source| matches!(source, PointerSource::Slot(_))) => Misled::VirtualSlot,
        _ => Misled::OtherTargets,
    }
}

pub(super) fn finding(
    words: Describer,
    misled: Misled,
    closing: Option<ResolvedCall>,
    id: FunctionId,
    kernel: &Kernel,
) -> Finding {
    let (needs, available) = (kernel.need.min_bytes, kernel.available_bytes(words.settings));
    let message = format!("`{}`: not recursion; needs {needs} bytes and will get {available}", words.name(id));
    let mut finding = Finding::new(Code::FalseAlarm, Severity::Note, message);
    finding.functions = kernel::symbols(words.unit, &[closing.map_or(id, |hop| hop.caller)]);
    finding.labels.extend(closing.and_then(|hop| words.call_label(hop, "the compiler sees a cycle here".into())));
    let belief = match closing {
        Some(hop) => format!(
            "the compiler lets the pointer call in `{}` reach every function of the same prototype,\n`{}` among them",
            words.name(hop.caller),
            words.name(hop.callee)
        ),
        None => "the compiler lets a pointer call reach every function whose address is taken".into(),
    };
    finding.note(
        "why",
        match misled {
            Misled::ConstantPointer => format!(
                "{belief}; but the pointer is a constant\n(debug code builds and destroys arrays of objects through such pointers)"
            ),
            Misled::VirtualSlot => format!("{belief}; but the call reads a different slot of the vtable"),
            Misled::StatedTargets => format!("{belief}; but the facts that you stated rule that out"),
            Misled::OtherTargets => format!("{belief}; but no target that this kernel's calls can have leads back"),
            Misled::Bystander => "the kernel calls no pointer, and nothing that it calls is recursive\n\
                (the compiler also counts functions whose address a kernel merely takes, as in constructing an object)"
                .into(),
        },
    );
    finding.note("path", words.path(id, &words.unit.analysis.deepest_path(id), ""));
    let verdict = match kernel.overflows(words.settings) {
        true => "a limit must still be set: the driver makes room only for the kernel's own frame".into(),
        false => format!("no limit needs to be set: {} is enough", words.supply(kernel)),
    };
    finding.note("note", verdict);
    finding
}
