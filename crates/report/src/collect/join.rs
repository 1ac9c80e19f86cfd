//! Adds what only the whole input tells: the logs beside the code, the limit, and the policy's rulings.

use std::cmp::Reverse;
use std::sync::Arc;

use custack_analysis::Gpu;
use rustc_hash::FxHashMap;

use super::part::{DEEPEST_KERNELS, Part};
use crate::diagnostic::{Diagnostic, Instance, Kind, LoggedWarnings, Ruling};
use crate::kernels::Kernels;
use crate::limit::Limit;
use crate::name::{self, NamePool};
use crate::options::Options;
use crate::policy::{Baseline, judge, not_analysed, unused};
use crate::record::{FunctionRecord, RecordId};
use crate::report::Report;

/// How many files are ranked by their deepest kernels.
const COSTLIEST_FILES: usize = 10;

pub fn conclude(mut whole: Part, options: &Options, names: &NamePool) -> Report {
    let settings = &options.settings;
    let mut diagnostics: Vec<_> = std::mem::take(&mut whole.pending).into_values().map(|it| it.diagnostic).collect();
    list_kernels(&mut diagnostics);
    for diagnostic in &mut diagnostics {
        name::sort_and_dedup(&mut diagnostic.functions);
    }
    diagnostics.sort_by_key(|diagnostic| (diagnostic.code(), Reverse(diagnostic.kernels.len())));
    let warnings = add_logs(&mut whole, &mut diagnostics, options, names);
    diagnostics.extend(warnings);
    diagnostics.extend(whole.logs.iter().flat_map(|log| log.refusals(names)));

    name::tell_apart(whole.records.iter().chain(&whole.deepest).filter(|it| it.is_kernel).map(|it| &it.name));

    let mut account = whole.account;
    if options.is_for_whole_program() {
        let unmatched = settings.kernels.iter().enumerate().filter(|(index, _)| !whole.matched_kernels.contains(index));
        account.unmatched_kernels = unmatched.map(|(_, pattern)| pattern.clone()).collect();
    }
    if options.needs_snapshot() {
        account.not_analysed.iter().for_each(|image| whole.snapshot.add_gap(image));
    }
    let is_complete = !account.has_errors()
        && account.not_analysed.is_empty()
        && account.unbounded_kernels == 0
        && whole.logs.iter().all(|log| log.resource_errors.is_empty())
        && (whole.logs.is_empty() || account.kernel_count() > 0);
    let deepest = costliest(whole.deepest, settings.gpu);
    let mut report = Report {
        settings: settings.clone(),
        limit: Limit::of(whole.records.iter().chain(&deepest), is_complete, settings.gpu),
        account,
        records: whole.records,
        deepest,
        modules: whole.modules,
        logs: whole.logs.into_iter().map(|log| log.summary).collect(),
        diagnostics,
        unused: Vec::new(),
        baseline: Baseline::of(whole.snapshot),
        fixed_since_baseline: 0,
    };
    match &options.policy {
        Some(policy) => judge(&mut report, policy, whole.violations, &mut whole.policy_use),
        None => report
            .diagnostics
            .extend(not_analysed(&report.records, report.account.not_analysed.iter().map(|it| (it, None)))),
    }
    report.unused = unused(settings, options.policy.as_ref(), &whole.fact_use, whole.marker_use, &whole.policy_use);
    if options.policy.as_ref().is_some_and(|policy| policy.denies_unused) {
        let fail = |unused| Diagnostic { ruling: Some(Ruling::Fails(Arc::default())), ..unused };
        report.diagnostics.extend(report.unused.drain(..).map(fail));
    }
    report
}

/// Gives each diagnostic the kernels of all its instances.
fn list_kernels(diagnostics: &mut [Diagnostic]) {
    let mut lists = FxHashMap::<Vec<_>, Kernels>::default();
    for Diagnostic { kernels, instances, .. } in diagnostics {
        let list = || {
            let mut ids: Vec<_> = instances.iter().flat_map(Instance::kernels).collect();
            ids.sort_unstable();
            ids.dedup();
            ids.into_iter().collect()
        };
        let key = instances.iter().map(|instance| Arc::as_ptr(&instance.records)).collect();
        *kernels = lists.entry(key).or_insert_with(list).clone();
    }
}

/// Ranks the kernels by the memory that their stacks take. Several files, or a wheel's libraries, get one place each.
fn costliest(mut kernels: Vec<FunctionRecord>, gpu: Option<Gpu>) -> Vec<FunctionRecord> {
    kernels.sort_by_cached_key(|kernel| Reverse((kernel.reserved_memory(gpu), kernel.held_bytes(), kernel.arch)));
    let file = |kernel: &FunctionRecord| (kernel.location.input.clone(), kernel.location.member.clone());
    let is_one_file = kernels.iter().all(|kernel| file(kernel) == file(&kernels[0]));
    let mut chosen: Vec<FunctionRecord> = Vec::new();
    for kernel in kernels {
        let repeats = |other: &FunctionRecord| {
            if is_one_file { other.name.symbol() == kernel.name.symbol() } else { file(other) == file(&kernel) }
        };
        if chosen.len() < if is_one_file { DEEPEST_KERNELS } else { COSTLIEST_FILES } && !chosen.iter().any(repeats) {
            chosen.push(kernel);
        }
    }
    chosen
}

/// Adds the logs' records, and returns the diagnostic for their warnings. Beside code, a log counts only for the
/// warnings that the code leaves unexplained.
fn add_logs(
    whole: &mut Part,
    diagnostics: &mut [Diagnostic],
    options: &Options,
    names: &NamePool,
) -> Option<Diagnostic> {
    let Part { account, records, modules, logs, matched_kernels, .. } = whole;
    let (settings, launch) = (&options.settings, options.detail.resources);
    let (code_kernels, code_records) = (account.kernel_count(), records.len());
    let mut warnings =
        LoggedWarnings { records: Vec::new(), omitted_instances: Vec::new(), has_code: code_kernels > 0 };
    let mut warned_kernels = Vec::new();
    for log in logs {
        let refused = log.resource_errors.iter().filter_map(|error| error.kernel.as_ref());
        let symbols = log.records.iter().map(|record| &record.symbol).chain(refused);
        let is_matched = |at: &usize| symbols.clone().any(|symbol| settings.kernels[*at].matches(symbol));
        matched_kernels.extend((0..settings.kernels.len()).filter(is_matched));
        log.join(&mut records[..code_records], diagnostics);
        for record in std::mem::take(&mut log.records) {
            let is_warned = record.warnings > 0;
            if record.is_kernel && (is_warned || !warnings.has_code) {
                account.count_kernels(record.arch, 1);
            }
            if is_warned || launch.is_some() || (settings.all && record.is_kernel) {
                records.push(log.function_record(&record, options, names));
            }
            if is_warned {
                warned_kernels.push(RecordId(records.len() - 1));
                warnings.records.push(record);
            }
        }
        account.count_kernels(None, log.omitted_instances.iter().map(|(_, count)| count).sum());
        warnings.omitted_instances.append(&mut log.omitted_instances);
        if launch.is_some() {
            modules.append(&mut log.modules);
        }
    }
    account.logged_kernels = account.kernel_count() - code_kernels;
    account.unbounded_kernels += account.logged_kernels;
    (!warned_kernels.is_empty()).then(|| Diagnostic {
        kernels: warned_kernels.into_iter().collect(),
        ..Diagnostic::new(Kind::CompilerWarning(warnings))
    })
}
