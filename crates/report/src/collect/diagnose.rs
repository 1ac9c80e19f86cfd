//! Finds the diagnostics of one module.

mod reading;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use custack_analysis::{AnalysedModule, Cause, CauseKind, Evidence, ResolvedCall};
use custack_model::{FunctionId, PointerSource};
use rustc_hash::FxHashMap;

use super::context::Context;
use super::part::{DedupKey, Part, Pending};
use super::tail_call::is_debug_tail_recursion;
use crate::diagnostic::{CauseDetail, Diagnostic, FalseAlarmReason, Instance, Kind, Label};
use crate::graph::TargetEvidence;
use crate::name::Name;
use crate::record::{Basis, FunctionRecord};

/// A cycle's calls that get a label.
const MAX_LABELS: usize = 6;
/// Each call that misleads the compiler has to be mended, so more of those get one.
const MAX_MISLEADING_CALLS: usize = 40;

/// What a kernel shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trigger {
    /// By its index in the analysis.
    Cause(usize),
    /// With the caller, the index in its calls and the callee that close a cycle in the compiler's view.
    FalseAlarm(FalseAlarmReason, Option<(FunctionId, usize, FunctionId)>),
    OnlyPtx,
    Overflow,
}

/// Adds the diagnostics of the records of `part`, whose functions are `kept`.
pub fn collect(context: &Context, kept: &[FunctionId], part: &mut Part) {
    let code = context.code;
    let kernels = || kept.iter().copied().zip(&part.records).enumerate().filter(|(_, (_, record))| record.is_kernel);
    let is_false_alarm =
        |it: &FunctionRecord| it.compiler_gave_up() && it.stack_bytes.is_some() && it.causes.is_empty();
    let alarmed: Vec<_> = kernels().filter(|(_, (_, record))| is_false_alarm(record)).map(|(_, (id, _))| id).collect();
    let closing_calls = if alarmed.is_empty() { Vec::new() } else { code.compiler_view().closing_calls(&alarmed) };

    // An overflow is filed under the trigger that explains it. Keys are costly, so each is made once for a trigger.
    let (mut triggered, mut by_causes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for (index, (id, record)) in kernels() {
        by_causes.entry(code.analysis.cause_set(id)).or_default().push(index);
        let alarm = alarmed.binary_search(&id).ok().map(|position| {
            let closing = closing_calls[position].map(|call| (call.caller, call.call, call.callee));
            Trigger::FalseAlarm(false_alarm_reason(code, id, closing), closing)
        });
        let mut add = |trigger, explanation| triggered.entry((trigger, explanation)).or_default().push(index);
        if let Some(alarm) = alarm {
            add(alarm, None);
        }
        if record.overflows() {
            add(Trigger::Overflow, code.analysis.causes_of(id).first().map(|&it| Trigger::Cause(it)).or(alarm));
        } else if record.basis == Basis::Ptx
            && !record.is_unbounded()
            && (!record.causes.is_empty() || code.compiler_view().sees_cycle(id))
        {
            add(Trigger::OnlyPtx, None);
        }
    }
    let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (trigger, group) in groups_of_causes(context, &Vec::from_iter(by_causes.into_values()), kept, &part.records) {
        by_key.entry(dedup_key(context, trigger, None)).or_default().push((trigger, group));
    }
    for ((trigger, explanation), indices) in triggered {
        let group = Group::new(indices, |index| part.records[index].usage.min_bytes);
        by_key.entry(dedup_key(context, trigger, explanation)).or_default().push((trigger, group));
    }
    for (key, groups) in by_key {
        part.pending.extend(pending(context, &groups, kept, &part.records).map(|pending| (key, pending)));
    }
}

/// The records of the kernels that show a trigger.
#[derive(Clone)]
struct Group {
    indices: Arc<[usize]>,
    /// The most bytes that one needs, and the first that does.
    worst: (u64, Reverse<usize>),
}

impl Group {
    fn new(indices: Vec<usize>, bytes: impl Fn(usize) -> u64) -> Self {
        let worst = indices.iter().map(|&index| (bytes(index), Reverse(index))).max().unwrap_or_default();
        Self { indices: indices.into(), worst }
    }
}

/// Each of `classes` holds records with the same causes. Causes that the same classes reach share their group.
fn groups_of_causes(
    context: &Context,
    classes: &[Vec<usize>],
    kept: &[FunctionId],
    records: &[FunctionRecord],
) -> Vec<(Trigger, Group)> {
    let (mut reached_by, mut groups) = (BTreeMap::<_, Vec<_>>::new(), FxHashMap::<_, Group>::default());
    for (class, indices) in classes.iter().enumerate() {
        for &cause in context.code.analysis.causes_of(kept[indices[0]]) {
            reached_by.entry(cause).or_default().push(class);
        }
    }
    let new_group = |reaching: &Vec<usize>| {
        let indices = reaching.iter().flat_map(|&class| &classes[class]).copied().collect();
        Group::new(indices, |index| records[index].usage.typical_bytes())
    };
    let group =
        |(cause, reaching)| (Trigger::Cause(cause), groups.entry(reaching).or_insert_with_key(new_group).clone());
    reached_by.into_iter().map(group).collect()
}

fn dedup_key(context: &Context, trigger: Trigger, explanation: Option<Trigger>) -> DedupKey {
    match trigger {
        Trigger::Cause(index) => {
            let cause = context.cause(index);
            let names: BTreeSet<_> = cause.functions.iter().map(|name| name.qualified().to_owned()).collect();
            DedupKey::Cause(cause.kind, names.into_iter().collect())
        }
        Trigger::FalseAlarm(reason, closing) => DedupKey::FalseAlarm(
            reason,
            closing.map(|(caller, ..)| context.name(caller).qualified().into()).unwrap_or_default(),
        ),
        Trigger::OnlyPtx => DedupKey::OnlyPtx,
        Trigger::Overflow => DedupKey::Overflow(explanation.map(|it| Box::new(dedup_key(context, it, None)))),
    }
}

/// The one diagnostic for triggers that share a key.
fn pending(
    context: &Context,
    groups: &[(Trigger, Group)],
    kept: &[FunctionId],
    records: &[FunctionRecord],
) -> Option<Pending> {
    let open_cause = |trigger| match trigger {
        Trigger::Cause(cause) => Some(context.cause(cause)).filter(|cause| cause.is_open()),
        _ => None,
    };
    let (trigger, group) =
        groups.iter().max_by_key(|(trigger, group)| (open_cause(*trigger).is_some(), group.worst))?;
    let (bytes, Reverse(index)) = group.worst;
    let mut diagnostic = diagnostic(context, *trigger, kept[index], &records[index]);
    for (trigger, Group { indices, .. }) in groups {
        let open_cause = open_cause(*trigger).cloned();
        diagnostic.instances.push(Instance { open_cause, first_record: 0, records: indices.clone() });
        diagnostic.functions.extend(match *trigger {
            Trigger::Cause(cause) => context.cause(cause).functions.clone(),
            Trigger::FalseAlarm(_, Some((caller, ..))) => context.originals(&[caller]),
            _ => indices.iter().map(|&index| records[index].name.clone()).collect(),
        });
    }
    Some(Pending { diagnostic, weight: (bytes, records[index].arch) })
}

fn diagnostic(context: &Context, trigger: Trigger, id: FunctionId, record: &FunctionRecord) -> Diagnostic {
    let AnalysedModule { module, analysis, .. } = context.code;
    let (kernel, path) = (Box::new(record.clone()), || context.path(id, &analysis.deepest_path(id)));
    match trigger {
        Trigger::Cause(index) => cause_diagnostic(context, index, id, record),
        Trigger::FalseAlarm(reason, call) => {
            let closing = call.map(|(caller, _, callee)| [caller, callee].map(|function| context.name(function)));
            let misleading = call.map(|(caller, ..)| context.code.compiler_view().misleading_calls(module, caller));
            let labels =
                misleading.into_iter().flatten().filter_map(|(caller, address)| context.label(caller, address));
            let kind = Kind::FalseAlarm { kernel, reason, closing, path: path() };
            Diagnostic { labels: distinct(labels, MAX_MISLEADING_CALLS), ..Diagnostic::new(kind) }
        }
        Trigger::OnlyPtx => Diagnostic::new(Kind::OnlyPtx(kernel)),
        Trigger::Overflow => Diagnostic::new(Kind::Overflow { kernel, path: path(), toolkit: module.toolkit.clone() }),
    }
}

fn cause_diagnostic(context: &Context, index: usize, kernel: FunctionId, record: &FunctionRecord) -> Diagnostic {
    let AnalysedModule { module, analysis, .. } = context.code;
    let cause = &analysis.causes[index];
    let way_in = analysis.path(kernel, cause.cycle_path.first().map_or(cause.functions[0], |call| call.caller));
    let (closing, way_round) = cause.cycle_path.split_last().unzip();
    let closing = closing.filter(|_| cause.kind == CauseKind::IndirectRecursion);
    let rewritten = cause.cycle_path.iter().rfind(|call| matches!(call.evidence, Evidence::Rewritten(_)));
    let pointer = closing.and_then(|call| module[call.caller].calls[call.call].callee.pointer());
    let reads_slot = pointer.is_some_and(|call| call.sources.iter().any(|it| matches!(it, PointerSource::Slot(_))));
    let is_method =
        |call: &ResolvedCall| module[call.callee].address_taken.as_ref().is_some_and(|it| it.only_in_vtables);
    let is_virtual =
        reads_slot && closing.is_some_and(|call| matches!(call.evidence, Evidence::Slot(_)) || is_method(call));
    let detail = CauseDetail {
        kernel: record.clone(),
        cause: context.cause(index).clone(),
        path: context.path(kernel, &[&way_in[..], way_round.unwrap_or_default()].concat()),
        cycle_path: cause.cycle_path.iter().map(|call| context.name(call.caller)).collect(),
        likelihood: cause.likelihood(),
        targets: closing.map(|&call| targets(context, call)).unwrap_or_default(),
        is_virtual,
        acyclic_reading: closing.map(|&call| reading::acyclic_reading(context.code, call, is_virtual)),
        is_debug_only: cause.kind == CauseKind::Recursion
            && cause.functions.len() == 1
            && is_debug_tail_recursion(module, cause.functions[0]),
        rewritten_table: rewritten.and_then(|call| evidence(context, *call, call.evidence).table),
        address: cause.address,
        toolkit: module.toolkit.clone(),
    };
    Diagnostic { labels: labels(context, cause, &way_in), ..Diagnostic::new(Kind::Cause(Box::new(detail))) }
}

fn evidence(context: &Context, call: ResolvedCall, evidence: Evidence) -> TargetEvidence {
    TargetEvidence::new(&context.code.module[call.caller].calls[call.call], evidence, context.names)
}

/// The targets of the call `closing`, each under the best evidence for it. Those that lead back come first.
fn targets(context: &Context, closing: ResolvedCall) -> Vec<(TargetEvidence, Vec<Arc<Name>>)> {
    let analysis = &context.code.analysis;
    let mut by_evidence: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for call in analysis.hops(closing.caller) {
        if call.call == closing.call && seen.insert(call.callee) {
            by_evidence.entry(call.evidence).or_default().push(call.callee);
        }
    }
    let group = |(why, mut targets): (Evidence, Vec<_>)| {
        targets.sort_by_key(|&target| (target != closing.callee, !analysis.share_cycle(target, closing.caller)));
        (evidence(context, closing, why), targets.into_iter().map(|target| context.name(target)).collect())
    };
    by_evidence.into_iter().map(group).collect()
}

fn labels(context: &Context, cause: &Cause, way_in: &[ResolvedCall]) -> Vec<Label> {
    let calls: Vec<_> = match cause.kind {
        CauseKind::Recursion => {
            let callers = cause.cycle_path.iter().take(MAX_LABELS);
            let calls = callers.flat_map(|call| context.code.analysis.hops(call.caller));
            let is_inside = |call: &ResolvedCall| {
                call.evidence == Evidence::Direct && cause.functions.binary_search(&call.callee).is_ok()
            };
            calls.filter(is_inside).take(8 * MAX_LABELS).collect()
        }
        CauseKind::IndirectRecursion => Vec::from_iter(cause.cycle_path.last().copied()),
        CauseKind::MissingFunction => Vec::from_iter(way_in.last().copied()),
        _ => return Vec::from_iter(cause.address.and_then(|address| context.label(cause.functions[0], address))),
    };
    distinct(calls.into_iter().filter_map(|call| context.call_label(call)), MAX_LABELS)
}

fn distinct(labels: impl Iterator<Item = Label>, most: usize) -> Vec<Label> {
    let mut seen = BTreeSet::new();
    labels.filter(|label| seen.insert(label.place.clone())).take(most).collect()
}

fn false_alarm_reason(
    code: &AnalysedModule,
    kernel: FunctionId,
    closing: Option<(FunctionId, usize, FunctionId)>,
) -> FalseAlarmReason {
    let indirect =
        closing.and_then(|(caller, call, _)| Some((caller, code.module[caller].calls[call].callee.pointer()?)));
    let Some((caller, call)) = indirect else {
        let calls_pointers = code.compiler_view().calls_pointers(kernel);
        return if calls_pointers { FalseAlarmReason::OtherTargets } else { FalseAlarmReason::NoIndirectCall };
    };
    let entries = code.module.tables.iter().flat_map(|table| &table.entries);
    let mut slots =
        entries.filter(|entry| closing.is_some_and(|it| it.2 == entry.function)).filter_map(|entry| entry.slot);
    let shares_slot = slots.any(|slot| call.sources.contains(&PointerSource::Slot(slot)));
    let is_stated = |own: ResolvedCall| matches!(own.evidence, Evidence::Stated | Evidence::Initialiser(_));
    if call.sources.iter().all(|source| matches!(source, PointerSource::Function(_))) {
        FalseAlarmReason::ConstantPointer
    } else if !code.analysis.fact_use.applied.is_empty() && code.analysis.hops(caller).into_iter().any(is_stated) {
        FalseAlarmReason::StatedTargets
    } else if call.sources.iter().any(|source| matches!(source, PointerSource::Slot(_))) && !shares_slot {
        FalseAlarmReason::VirtualSlot
    } else {
        FalseAlarmReason::OtherTargets
    }
}
