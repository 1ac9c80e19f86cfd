//! Which findings fail.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::baseline::{Ledger, Standing};
use super::budget::{self, Audit, Breach};
use super::offence::Offence;
use super::waiver::{Grounds, Waivers};
use super::{Baseline, Policy, Review, unused};
use crate::diff::{self, Snapshot};
use crate::findings::{Code, Finding, Kernel, NotAnalysed, Report, Severity, not_analysed, words};

/// The kernels that a note names.
const MAX_NAMED: usize = 4;

/// The findings of the whole input, sorted by what becomes of them.
pub struct Verdict {
    /// The report, with only the findings that fail. Each has only the kernels that it fails for.
    pub report: Report,
    /// False alarms, and causes that the stated facts bound.
    pub harmless: Vec<Finding>,
    /// What exceptions and markers accept.
    pub accepted: Vec<Accepted>,
    /// What would fail but for the baseline.
    pub known: Vec<Finding>,
    /// Entries of `custack.toml`, facts and markers that match nothing.
    pub unused: Vec<Finding>,
    /// How many of the baseline's records no longer occur.
    pub gone: usize,
    /// The baseline that this input would have, if the policy has one.
    pub baseline: Baseline,
}

/// A finding that is accepted for all its kernels.
pub struct Accepted {
    /// The finding.
    pub finding: Finding,
    /// The reason of each exception, or the marker, that accepts it.
    pub reasons: Vec<String>,
}

impl Policy<'_> {
    /// Joins the reviews of the input's items.
    pub fn judge(self, reviews: Vec<Review>) -> Verdict {
        let has_only_logs = !reviews.is_empty() && reviews.iter().all(|review| review.is_log);
        let (mut waivers, mut audit, mut snapshot) = (Waivers::default(), Audit::default(), Snapshot::default());
        let surveys = reviews.into_iter().map(|review| {
            waivers.extend(review.waivers);
            audit.extend(review.audit);
            snapshot.extend(review.snapshot);
            review.survey
        });
        let mut report = Report::new(surveys, self.settings);
        let findings = std::mem::take(&mut report.findings);
        let (harmless, accepted, known, unused, baseline) = Default::default();
        let verdict = Verdict { report, harmless, accepted, known, unused, gone: 0, baseline };
        let mut judge =
            Judge { policy: self, waivers, ledger: Ledger::new(self.baseline.map(|(old, _)| old), &snapshot), verdict };

        // Those for whole images are made again, from the images that are not accepted.
        let is_of_images = |finding: &Finding| finding.code == Code::NotAnalysed && finding.functions.is_empty();
        findings.into_iter().filter(|it| !is_of_images(it)).for_each(|finding| judge.finding(finding));
        judge.budgets(&audit.breaches);
        judge.images();

        let Judge { waivers, ledger, mut verdict, .. } = judge;
        if has_only_logs && verdict.report.findings.is_empty() {
            verdict.report.findings.push(only_logs());
        }
        verdict.unused = unused::findings(self, &waivers, &audit, &verdict.report);
        let offences;
        (verdict.gone, offences) = ledger.close();
        Verdict { baseline: Baseline { snapshot, offences }, ..verdict }
    }
}

fn only_logs() -> Finding {
    let mut finding =
        Finding::new(Code::NotAnalysed, Severity::Warning, "a log can't show that a stack is safe".into());
    finding.note("why", "it names no calls, and most releases of ptxas miss some recursion and alloca");
    finding.note("help", "check the objects or the program that the build made");
    finding
}

struct Judge<'j> {
    policy: Policy<'j>,
    waivers: Waivers,
    ledger: Ledger<'j>,
    verdict: Verdict,
}

/// The kernels of one finding, by what becomes of them.
#[derive(Default)]
struct Tally {
    failing: Vec<(usize, Standing)>,
    known: Vec<usize>,
    accepted: usize,
    grounds: BTreeSet<Grounds>,
}

impl Tally {
    fn count(&mut self, kernel: usize, standing: Standing) {
        match standing {
            Standing::Known => self.known.push(kernel),
            standing => self.failing.push((kernel, standing)),
        }
    }
}

impl Judge<'_> {
    fn finding(&mut self, finding: Finding) {
        if finding.severity == Severity::Note && finding.code != Code::FalseAlarm {
            return self.verdict.harmless.push(finding);
        }
        let of_kernel = is_of_kernel(finding.code);
        let subject =
            if of_kernel { String::new() } else { diff::culprit(finding.functions.iter().map(String::as_str)) };
        let mut tally = Tally::default();
        for &index in &finding.kernels {
            let kernel = &self.verdict.report.kernels[index];
            let waivers = match of_kernel {
                true => vec![self.waivers.for_kernel(kernel, finding.code, self.policy.config)],
                false => open_causes(kernel, &finding).map(|at| self.waivers.for_cause(kernel, at)).collect(),
            };
            if waivers.iter().all(|grounds| !grounds.is_empty()) {
                tally.accepted += 1;
                tally.grounds.extend(waivers.into_iter().flatten());
            } else if finding.code != Code::FalseAlarm {
                let allowed =
                    (finding.code == Code::StackOverflow).then(|| kernel.available_bytes(self.policy.settings));
                tally.count(
                    index,
                    self.ledger.enter(|| Offence { allowed, ..Offence::of_kernel(finding.code, &subject, kernel) }),
                );
            }
        }
        match (&tally.failing[..], &tally.known[..]) {
            ([], []) if tally.accepted < finding.kernels.len() => self.verdict.harmless.push(finding),
            ([], []) if !tally.grounds.is_empty() => self.accept(finding, &tally.grounds),
            ([], [_, ..]) => self.verdict.known.push(Finding { kernels: tally.known, ..finding }),
            _ => self.fail(finding, tally),
        }
    }

    fn accept(&mut self, finding: Finding, grounds: &BTreeSet<Grounds>) {
        let reason = |grounds: &Grounds| match grounds {
            Grounds::Exception(index) => self.policy.config.exceptions()[*index].get_ref().reason.0.clone(),
            Grounds::Marker(function, marker) => format!("{} in `{function}`", marker.statement),
        };
        self.verdict.accepted.push(Accepted { finding, reasons: grounds.iter().map(reason).collect() });
    }

    fn fail(&mut self, mut finding: Finding, tally: Tally) {
        let name =
            |index: usize| format!("`{}`", self.policy.settings.name(&self.verdict.report.kernels[index].symbol));
        if tally.accepted > 0 && !tally.failing.is_empty() {
            let failing: BTreeSet<_> = tally.failing.iter().map(|(index, _)| name(*index)).collect();
            let rest = words::count(tally.accepted, "other kernel");
            finding
                .note("fails", format!("for {}; it is accepted or bounded in {rest}", words::list(failing, MAX_NAMED)));
        }
        if self.policy.baseline.is_some() {
            let changes: BTreeSet<_> =
                tally.failing.iter().map(|(index, it)| format!("{} ({it})", name(*index))).collect();
            finding.note("baseline", format!("new or worse: {}", words::list(changes, MAX_NAMED)));
        }
        finding.kernels = tally.failing.iter().map(|(index, _)| *index).collect();
        self.verdict.report.findings.push(finding);
    }

    fn budgets(&mut self, breaches: &[Breach]) {
        let mut by_bound: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for breach in breaches {
            let standing = self.ledger.enter(|| breach.offence());
            by_bound.entry((breach.bound, standing == Standing::Known)).or_default().push((breach, standing));
        }
        for (_, mut group) in by_bound {
            group.sort_by_key(|(breach, _)| Reverse(breach.excess()));
            let breaches: Vec<_> = group.iter().map(|(breach, _)| *breach).collect();
            let finding = budget::finding(&breaches, self.policy.config, self.policy.settings);
            let (kernels, mut tally) = (&mut self.verdict.report.kernels, Tally::default());
            for (breach, standing) in group {
                tally.count(kernels.len(), standing);
                kernels.push(breach.kernel.clone());
            }
            match tally.failing[..] {
                [] => self.verdict.known.push(Finding { kernels: tally.known, ..finding }),
                _ => self.fail(finding, tally),
            }
        }
    }

    fn images(&mut self) {
        let (mut accepted, mut by_file) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for image in self.verdict.report.not_analysed.clone() {
            match self.waivers.for_image(&image, self.policy.config) {
                grounds if grounds.is_empty() => {
                    by_file.entry((diff::file_name(&image.origin), image.arch)).or_default().push(image)
                }
                grounds => accepted.entry(BTreeSet::from_iter(grounds)).or_default().push(image),
            }
        }
        let (mut known, mut failing) = (Vec::new(), Vec::new());
        for images in by_file.into_values() {
            let is_known = self.ledger.enter(|| Offence::of_images(&images)) == Standing::Known;
            if is_known { known.extend(images) } else { failing.extend(images) }
        }
        for (grounds, images) in accepted {
            self.of_images(&images).into_iter().for_each(|finding| self.accept(finding, &grounds));
        }
        let (known, failing) = (self.of_images(&known), self.of_images(&failing));
        self.verdict.known.extend(known);
        self.verdict.report.findings.extend(failing);
    }

    fn of_images(&self, images: &[NotAnalysed]) -> Vec<Finding> {
        not_analysed::findings(images, &self.verdict.report.kernels, &self.verdict.report.findings)
    }
}

/// Whether a finding's subject is a kernel, rather than a function at fault.
fn is_of_kernel(code: Code) -> bool {
    matches!(code, Code::StackOverflow | Code::FalseAlarm | Code::CompilerWarning)
}

/// The indices of the kernel's causes that are part of `finding` and that no fact bounds.
fn open_causes<'k>(kernel: &'k Kernel, finding: &'k Finding) -> impl Iterator<Item = usize> + 'k {
    let is_at_fault = |symbol: &String| finding.functions.binary_search(symbol).is_ok();
    let open = kernel.causes.iter().enumerate().filter(|(_, cause)| cause.kind == finding.code && !cause.stated);
    open.filter(move |(_, cause)| cause.functions.iter().all(is_at_fault)).map(|(index, _)| index)
}
