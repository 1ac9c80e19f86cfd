//! The findings for what leaves a stack without a bound.

use custack_analysis::{Cause, CauseKind, Evidence, Likelihood, ResolvedCall};
use custack_model::{FunctionId, ModuleKind};

use super::describe::Describer;
use super::{Code, Finding, Kernel, Severity, pointers};

/// A cycle's calls that get a label.
const MAX_LABELS: usize = 6;
/// The depth at which a kernel's formulas are compared, to show the one that matters.
pub(crate) const TYPICAL_DEPTH: u64 = 16;

/// Describes `cause` as `kernel` meets it. The message says only what happens; its consequence is added once all the
/// kernels are counted.
pub(super) fn finding(words: Describer, cause: &Cause, id: FunctionId, kernel: &Kernel) -> Finding {
    let severity = if cause.unstated.is_empty() { Severity::Note } else { Severity::Warning };
    let mut finding = Finding::new(Code::from(cause.kind), severity, subject(words, cause));
    let at_fault = cause.cycle_path.first().map_or(cause.functions[0], |hop| hop.caller);
    let path = words.unit.analysis.path(id, at_fault);
    finding.labels = labels(words, cause, &path);

    let round = cause.cycle_path.split_last().map_or(&[][..], |(_, before_last)| before_last);
    finding.note("path", words.path(id, &[&path[..], round].concat(), &ending(words, cause)));
    if cause.functions.len() > cause.cycle_path.len().max(1) {
        finding.note("cycle", format!("in all it takes in {}", words.quoted_names(&cause.functions, 6)));
    }
    if let (CauseKind::IndirectRecursion, Some(&closing)) = (cause.kind, cause.cycle_path.last()) {
        finding.note("targets", pointers::targets(words, closing));
    }
    finding.note("needs", needs(words, cause, kernel));
    if let Some(note) = words.compiler_note(kernel).filter(|_| severity > Severity::Note) {
        let is_sure = matches!(cause.kind, CauseKind::Recursion | CauseKind::Alloca);
        let is_too_low = is_sure && kernel.compiler_stack.bytes().is_some();
        finding.note("note", if is_too_low { note + ", which is too low" } else { note });
    }
    if severity > Severity::Note {
        help(words, cause).into_iter().for_each(|help| finding.note("help", help));
    }
    finding
}

fn subject(words: Describer, cause: &Cause) -> String {
    let culprit = words.name(cause.cycle_path.last().map_or(cause.functions[0], |hop| hop.caller));
    let first = || words.name(cause.cycle_path[0].caller);
    match (cause.kind, cause.likelihood()) {
        (CauseKind::Recursion, _) if cause.functions.len() == 1 => format!("`{culprit}` calls itself"),
        (CauseKind::Recursion, _) => match &cause.cycle_path[1..] {
            [] => format!("`{culprit}` calls itself, also through other functions"),
            rest => {
                let through: Vec<_> = rest.iter().map(|hop| hop.caller).collect();
                format!("`{}` calls itself through {}", first(), words.quoted_names(&through, 2))
            }
        },
        (CauseKind::IndirectRecursion, Likelihood::IfRewritten) => {
            let table = pointers::rewritten_table(words, cause).unwrap_or_default();
            format!("`{culprit}` can call itself only if the table `{}` is rewritten", words.settings.name(table))
        }
        (CauseKind::IndirectRecursion, Likelihood::Possible) => {
            format!("`{culprit}` may call itself through a pointer")
        }
        (CauseKind::IndirectRecursion, _) => match cause.cycle_path.last().map(|hop| hop.evidence) {
            Some(Evidence::Slot(_)) => format!("`{culprit}` can call itself through a virtual call"),
            _ => format!("`{culprit}` can call itself through a pointer"),
        },
        (CauseKind::Alloca, _) => format!("`{culprit}` grows its frame at run time, with alloca"),
        (CauseKind::MissingFunction, _) => format!("`{culprit}` is called but is not in the input"),
        (CauseKind::NoTarget, _) => format!("`{culprit}` makes a call that no function in the input can answer"),
        (CauseKind::NotUnderstood, _) => {
            format!("`{culprit}` sets the stack pointer in a way that custack can't follow")
        }
    }
}

fn ending(words: Describer, cause: &Cause) -> String {
    match cause.cycle_path[..] {
        [] => String::new(),
        [_] => " ↺".into(),
        [first, ..] => format!(" ↺ {}", words.name(first.caller)),
    }
}

fn labels(words: Describer, cause: &Cause, path: &[ResolvedCall]) -> Vec<super::Label> {
    let own = |text: &str| words.label(cause.functions[0], cause.address?, text.into());
    let calling = |hop: ResolvedCall| words.call_label(hop, format!("calls `{}`", words.name(hop.callee)));
    let mut labels: Vec<_> = match cause.kind {
        CauseKind::Recursion => {
            let hops = cause.cycle_path.iter().take(MAX_LABELS).flat_map(|hop| words.unit.analysis.hops(hop.caller));
            let inside = |hop: &ResolvedCall| {
                hop.evidence == Evidence::Direct && cause.functions.binary_search(&hop.callee).is_ok()
            };
            hops.filter(inside).take(8 * MAX_LABELS).filter_map(calling).collect()
        }
        CauseKind::IndirectRecursion => {
            let closing = |&hop: &ResolvedCall| {
                words.call_label(hop, format!("this call can reach `{}`", words.name(hop.callee)))
            };
            cause.cycle_path.last().and_then(closing).into_iter().collect()
        }
        CauseKind::MissingFunction => path.last().copied().and_then(calling).into_iter().collect(),
        CauseKind::Alloca => own("the size is known only at run time").into_iter().collect(),
        CauseKind::NoTarget => own("this call").into_iter().collect(),
        CauseKind::NotUnderstood => own("here").into_iter().collect(),
    };
    let mut seen = std::collections::BTreeSet::new();
    labels.retain(|label| seen.insert(label.place.clone()));
    labels.truncate(MAX_LABELS);
    labels
}

fn needs(words: Describer, cause: &Cause, kernel: &Kernel) -> String {
    let (on_arch, supply) = (words.on_arch(), words.supply(kernel));
    let available = kernel.available_bytes(words.settings);
    if let Some(bound) = kernel.stack_bytes {
        let verdict = if bound > available { "is too small" } else { "is enough" };
        return format!("{bound} bytes{on_arch} with the stated facts; {supply} {verdict}");
    }
    let formulas = kernel.need.formulas.iter();
    let own = formulas.filter(|formula| cause.cycle.is_none_or(|cycle| formula.per_level.contains_key(&cycle)));
    let formula = own.max_by_key(|formula| formula.at(TYPICAL_DEPTH));
    let known = formula.map_or(kernel.need.min_bytes.to_string(), |formula| words.formula(formula));
    let is_cycle = |kind| matches!(kind, Code::Recursion | Code::IndirectRecursion);
    let is_whole = kernel.kind != ModuleKind::Ptx && kernel.causes.iter().all(|it| it.stated || is_cycle(it.kind));
    // A path that goes round no cycle may be deeper than the first levels of one that does.
    let floor =
        formula.filter(|formula| formula.bytes_at_depth_1 < kernel.need.min_bytes).map(|_| kernel.need.min_bytes);
    let on_arch = on_arch + &floor.map(|bytes| format!(", and never less than {bytes}")).unwrap_or_default();
    match (cause.kind, formula, kernel.need.depth_covered_by(available)) {
        (CauseKind::Alloca, ..) if !cause.unstated.is_empty() => {
            let room = available.saturating_sub(kernel.need.min_bytes);
            format!("at least {known} bytes{on_arch}, plus the alloca; {supply} leaves {room} bytes")
        }
        _ if !is_whole || formula.is_none() => format!("at least {known} bytes{on_arch}"),
        (_, _, Some(0)) => format!("{known} bytes{on_arch}; {supply} is too small at any depth"),
        (_, _, Some(depth)) => format!("{known} bytes{on_arch}; {supply} covers depth {depth}"),
        (_, _, None) => format!("{} bytes{on_arch}, as its levels use none of the stack limit", kernel.need.at(1)),
    }
}

fn help(words: Describer, cause: &Cause) -> Vec<String> {
    let flags = |flag, value| words.flags(flag, &cause.unstated, value);
    let depth = || format!("if the depth is at most N, pass {} to get the limit to set", flags("depth", "N"));
    match cause.kind {
        CauseKind::Recursion => vec![depth()],
        CauseKind::IndirectRecursion => pointers::help(words, cause, depth()),
        CauseKind::Alloca => vec![format!(
            "if one call allocates at most N bytes, pass {} to get the limit to set\n\
             (in a loop, count every turn, each rounded up to 16)",
            flags("alloca", "N")
        )],
        CauseKind::MissingFunction => vec![format!(
            "add the object or library that defines it to the input,\nor if it needs at most N bytes, pass {}",
            flags("frame", "N")
        )],
        CauseKind::NoTarget => vec![format!(
            "add the objects that hold its targets to the input,\nor if the call is never made, pass {}",
            flags("calls", "")
        )],
        CauseKind::NotUnderstood => vec![format!(
            "the instruction is at {:#x}; if the function's frame is at most N bytes, pass {}",
            cause.address.unwrap_or(0) as u32,
            flags("frame", "N")
        )],
    }
}
