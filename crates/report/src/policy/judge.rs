//! Rules on each diagnostic.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use custack_model::Code;

use super::baseline::{BaselineEntry, BaselineMatcher};
use super::budget::BudgetViolation;
use super::rules::{Policy, PolicyUse};
use crate::account::NotAnalysed;
use crate::diagnostic::{BaselineStatus, BudgetDetail, Diagnostic, Kind, Label, Ruling, Severity};
use crate::kernels::Kernels;
use crate::name;
use crate::record::{Basis, Cause, FunctionRecord, RecordId, Suppression};
use crate::report::Report;

/// Gives each diagnostic a ruling, and adds those for budgets and for code that was not analysed.
pub fn judge(report: &mut Report, policy: &Policy, violations: Vec<BudgetViolation>, usage: &mut PolicyUse) {
    let matcher = BaselineMatcher::new(policy.baseline.as_ref(), &report.baseline.snapshot);
    let mut judge = Judge { policy, records: &report.records, usage, matcher };
    for diagnostic in &mut report.diagnostics {
        diagnostic.ruling = Some(judge.rule(diagnostic));
    }
    report.diagnostics.extend(judge.budgets(violations));
    report.diagnostics.extend(judge.images(&report.account.not_analysed));

    let (fixed, entries) = judge.matcher.finish();
    report.fixed_since_baseline = fixed;
    for entry in entries {
        report.baseline.record(entry);
    }
    // Images that were not analysed have had their ruling: a user who accepts them knows what the check can't see.
    let saw_nothing =
        report.account.kernel_count() == report.account.logged_kernels && report.account.not_analysed.is_empty();
    if policy.is_whole_program && saw_nothing && report.passed() {
        report
            .diagnostics
            .push(Diagnostic { ruling: Some(Ruling::Fails(Arc::default())), ..Diagnostic::new(Kind::NoKernelCode) });
    }
}

/// One diagnostic for the images that share a reason and a ruling.
pub fn not_analysed<'i>(
    records: &[FunctionRecord],
    images: impl Iterator<Item = (&'i NotAnalysed, Option<Ruling>)>,
) -> Vec<Diagnostic> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (image, ruling) in images {
        groups.entry((&image.reason, ruling)).or_default().push(image.clone());
    }
    let diagnostic = |((_, mut ruling), images): ((_, Option<Ruling>), Vec<NotAnalysed>)| {
        let locations: BTreeSet<_> = images.iter().map(|image| &image.location).collect();
        let is_here = |id: &RecordId| {
            records[id.0].basis == Basis::Undecoded
                && records[id.0].is_kernel
                && locations.contains(&*records[id.0].location)
        };
        let kernels: Kernels = (0..records.len()).map(RecordId).filter(is_here).collect();
        if let Some(Ruling::Fails(failing)) = &mut ruling {
            *failing = kernels.all_failing();
        }
        Diagnostic { kernels, ruling, ..Diagnostic::new(Kind::NotAnalysed(images)) }
    };
    groups.into_iter().map(diagnostic).collect()
}

struct Judge<'j> {
    policy: &'j Policy,
    records: &'j [FunctionRecord],
    usage: &'j mut PolicyUse,
    matcher: BaselineMatcher<'j>,
}

impl Judge<'_> {
    fn rule(&mut self, diagnostic: &Diagnostic) -> Ruling {
        let (code, is_cause) = (diagnostic.code(), matches!(diagnostic.kind, Kind::Cause(_)));
        if is_cause && diagnostic.severity() == Severity::Note {
            return Ruling::Harmless;
        }
        if is_cause && let Some(ruling) = self.rule_for_all(diagnostic) {
            return ruling;
        }
        let subject = if is_cause { diagnostic.culprit() } else { "" };
        let (mut failing, mut accepted, mut is_known, mut is_harmless) = (Vec::new(), BTreeSet::new(), false, false);
        let mut reached: Vec<(RecordId, &Cause)> = Vec::new();
        for instance in &diagnostic.instances {
            reached.extend(instance.kernels().filter_map(|kernel| Some((kernel, instance.open_cause.as_deref()?))));
        }
        reached.sort_by_key(|(kernel, _)| *kernel);
        for &id in &diagnostic.kernels {
            let kernel = &self.records[id.0];
            let causes: Vec<_> = reached[reached.partition_point(|it| it.0 < id)..]
                .iter()
                .take_while(|it| it.0 == id)
                .map(|it| it.1)
                .collect();
            let suppressions = if is_cause {
                causes.iter().map(|cause| cause.suppressions.clone()).collect()
            } else {
                vec![self.usage.suppress(self.policy, code, kernel.name.symbol(), &kernel.markers, kernel.arch)]
            };
            if suppressions.iter().all(|of_one| !of_one.is_empty()) {
                accepted.extend(suppressions.into_iter().flatten());
            } else if code == Code::FalseAlarm {
                is_harmless = true;
            } else {
                let allowed = (code == Code::StackOverflow).then_some(kernel.available_bytes);
                let mut amount = Some(kernel.unproved_usage().min_bytes);
                if code == Code::StackOverflow {
                    match self.accepts_proved_causes(kernel) {
                        None => amount = Some(kernel.usage.min_bytes),
                        Some(_) if amount > allowed => {}
                        Some(suppressions) => {
                            is_known |= suppressions.is_empty();
                            accepted.extend(suppressions);
                            continue;
                        }
                    }
                }
                let entry = || BaselineEntry { amount, allowed, ..BaselineEntry::of_kernel(code, subject, kernel) };
                match self.matcher.enter(&causes, entry) {
                    BaselineStatus::Known => is_known = true,
                    status => failing.push((id, status)),
                }
            }
        }
        if is_harmless {
            Ruling::Harmless
        } else if failing.is_empty() && is_known {
            Ruling::InBaseline
        } else if failing.is_empty() && !accepted.is_empty() {
            Ruling::Accepted(accepted.into_iter().collect())
        } else {
            Ruling::Fails(failing.into())
        }
    }

    /// The ruling on a cause, where it is the same for each of its kernels.
    fn rule_for_all(&self, diagnostic: &Diagnostic) -> Option<Ruling> {
        let causes = || diagnostic.instances.iter().map(|instance| instance.open_cause.as_deref());
        if causes().flatten().all(|cause| !cause.suppressions.is_empty()) {
            let all: BTreeSet<_> = causes().flatten().flat_map(|cause| &cause.suppressions).collect();
            return Some(Ruling::Accepted(all.into_iter().cloned().collect()));
        }
        let all_fail = causes().all(|cause| cause.is_some_and(|cause| cause.suppressions.is_empty()));
        (all_fail && self.policy.baseline.is_none()).then(|| Ruling::Fails(diagnostic.kernels.all_failing()))
    }

    /// Whoever accepted a recursion with no bound has accepted its worst case. `None` unless an exception or the
    /// baseline accepts each recursion of `kernel` that is proved.
    fn accepts_proved_causes(&mut self, kernel: &FunctionRecord) -> Option<Vec<Suppression>> {
        let mut suppressions = Vec::new();
        for cause in kernel.proved_causes() {
            let entry = || BaselineEntry::of_kernel(cause.code(), name::culprit(&cause.functions), kernel);
            if cause.suppressions.is_empty() && !self.matcher.enter_if_known(entry) {
                return None;
            }
            suppressions.extend(cause.suppressions.iter().cloned());
        }
        Some(suppressions)
    }

    /// For each bound of each budget, one diagnostic for the kernels that fail and one for those in the baseline.
    fn budgets(&mut self, violations: Vec<BudgetViolation>) -> Vec<Diagnostic> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for violation in violations {
            let BudgetViolation { kernel, budget, figure, used, allowed, .. } = violation;
            let status = self.matcher.enter(&[], || BaselineEntry {
                amount: used.ok(),
                allowed: Some(allowed),
                bytes_per_level: 0,
                ..BaselineEntry::of_kernel(Code::Budget, &figure.to_string(), &self.records[kernel.0])
            });
            groups.entry((budget, figure, status == BaselineStatus::Known)).or_default().push((violation, status));
        }
        let diagnostic = |((budget, figure, is_known), mut group): ((usize, _, _), Vec<(BudgetViolation, _)>)| {
            // An unknown figure is further from the budget than any.
            group.sort_by_key(|(it, _)| Reverse(it.used.map_or(u64::MAX, |used| used.abs_diff(it.allowed))));
            let reason = self.policy.budgets()[budget].get_ref().reason.as_ref().map(|reason| reason.0.clone());
            let BudgetViolation { allowed, offset, .. } = group[0].0;
            let detail = BudgetDetail { figure, allowed, used: group.iter().map(|(it, _)| it.used).collect(), reason };
            let mut functions = group.iter().map(|(it, _)| self.records[it.kernel.0].name.clone()).collect();
            name::sort_and_dedup(&mut functions);
            let failing = group.iter().map(|(it, status)| (it.kernel, *status));
            Diagnostic {
                functions,
                kernels: group.iter().map(|(it, _)| it.kernel).collect(),
                labels: vec![Label::in_config(self.policy.config.place_at(offset))],
                ruling: Some(if is_known { Ruling::InBaseline } else { Ruling::Fails(failing.collect()) }),
                ..Diagnostic::new(Kind::Budget(detail))
            }
        };
        groups.into_iter().map(diagnostic).collect()
    }

    fn images(&mut self, images: &[NotAnalysed]) -> Vec<Diagnostic> {
        let (mut ruled, mut by_file) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for image in images {
            match self.usage.suppress_image(self.policy, image) {
                exceptions if exceptions.is_empty() => {
                    by_file.entry((image.location.file_name(), image.arch)).or_default().push(image)
                }
                exceptions => ruled.push((image, Some(Ruling::Accepted(exceptions)))),
            }
        }
        for images in by_file.into_values() {
            let is_known = self.matcher.enter(&[], || BaselineEntry::of_images(&images)) == BaselineStatus::Known;
            let ruling = if is_known { Ruling::InBaseline } else { Ruling::Fails(Arc::default()) };
            ruled.extend(images.into_iter().map(|image| (image, Some(ruling.clone()))));
        }
        not_analysed(self.records, ruled.into_iter())
    }
}
