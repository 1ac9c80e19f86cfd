//! Says where a call through a pointer can go, and on what evidence.

use std::collections::{BTreeMap, BTreeSet};

use custack_analysis::{Cause, Evidence, Likelihood, ResolvedCall};
use custack_model::{FunctionId, IndirectCall, PointerSource, names};

use super::describe::Describer;

/// The targets that are named for each kind of evidence.
const MAX_TARGETS: usize = 5;

pub(super) fn pointer_call<'d>(words: Describer<'d>, caller: FunctionId, call: usize) -> Option<&'d IndirectCall<'d>> {
    words.unit.module[caller].calls[call].callee.pointer()
}

/// The variable that is the call's source at `index`.
fn variable<'d>(words: Describer<'d>, caller: FunctionId, call: usize, index: usize) -> Option<&'d str> {
    match pointer_call(words, caller, call)?.sources.get(index)? {
        PointerSource::Variable(name, _) => Some(name),
        _ => None,
    }
}

/// The table that must be rewritten for the cycle to close.
pub(super) fn rewritten_table<'d>(words: Describer<'d>, cause: &Cause) -> Option<&'d str> {
    cause.cycle_path.iter().rev().find_map(|&hop| match hop.evidence {
        Evidence::Rewritten(index) => variable(words, hop.caller, hop.call, index),
        _ => None,
    })
}

/// A line for each kind of evidence, with the targets of the call `closing` that it is the best evidence for.
pub(super) fn targets(words: Describer, closing: ResolvedCall) -> String {
    let mut by_evidence: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut seen = BTreeSet::new();
    let hops = words.unit.analysis.hops(closing.caller).into_iter();
    for hop in hops.filter(|hop| hop.call == closing.call && seen.insert(hop.callee)) {
        by_evidence.entry(hop.evidence).or_default().push(hop.callee);
    }
    let line = |(evidence, mut targets): (Evidence, Vec<_>)| {
        targets.sort_by_key(|&target| {
            (target != closing.callee, !words.unit.analysis.share_cycle(target, closing.caller))
        });
        let why = reason(words, closing.caller, closing.call, evidence);
        format!("{}: {why}", words.quoted_names(&targets, MAX_TARGETS))
    };
    by_evidence.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Why a call of `caller` can go to the targets that have this evidence.
pub(crate) fn reason(words: Describer, caller: FunctionId, call: usize, evidence: Evidence) -> String {
    let table = |index| words.settings.name(variable(words, caller, call, index).unwrap_or_default());
    let has_prototype = pointer_call(words, caller, call).is_some_and(|pointer| !pointer.prototypes.is_empty());
    let taken = if has_prototype { "address taken, same machine prototype" } else { "address taken" };
    let has_one_source = pointer_call(words, caller, call).is_some_and(|pointer| pointer.sources.len() == 1);
    let reads = if has_one_source { "reads" } else { "may read" };
    match evidence {
        Evidence::Direct | Evidence::Constant => "the pointer is this constant".into(),
        Evidence::Stated => "as you stated".into(),
        Evidence::Slot(bytes) => format!("in slot {} of a vtable, the slot that the call reads", bytes / 8),
        Evidence::Initialiser(index) => format!("in the initialiser of `{}`, which the call {reads}", table(index)),
        Evidence::AddressTaken => format!("{taken}, and nothing in the binary rules it out"),
        Evidence::Rewritten(index) => format!("{taken}; only if the program stores it in `{}`", table(index)),
    }
}

/// How to state that the cycle is false, and with `depth` how to bound it if it is real.
pub(super) fn help(words: Describer, cause: &Cause, depth: String) -> Vec<String> {
    if let Some(table) = rewritten_table(words, cause) {
        let table = names::shell_quote(&names::qualified_name(table));
        return vec![
            format!("as initialised, the tables allow no recursion; if they stay so, pass --const-table {table}"),
            format!("if they don't, and {}", depth.trim_start_matches("if ")),
        ];
    }
    let callers: Vec<_> = cause.cycle_path.last().map(|hop| hop.caller).into_iter().collect();
    let calls = format!("if the call has fewer targets, pass {}", words.flags("calls", &callers, "TARGET,..."));
    if cause.likelihood() == Likelihood::Possible { vec![calls, depth] } else { vec![depth, calls] }
}
