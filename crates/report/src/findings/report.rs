//! The findings of the whole input.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use custack_analysis::{FactUse, Settings};

use super::logged::{self, LogSummary};
use super::survey::{DEEPEST_KERNELS, Sighting, Topic};
use super::{Finding, Kernel, Limit, MarkerUse, NotAnalysed, Note, Severity, Survey, Totals, not_analysed, words};

/// What `explain` has to say.
pub struct Report {
    /// The causes first, then what follows from them.
    pub findings: Vec<Finding>,
    /// The kernels that have a finding or rely on the stack limit, or with [`Settings::all`] every kernel.
    pub kernels: Vec<Kernel>,
    /// The few kernels with the highest bounds.
    pub deepest: Vec<Kernel>,
    /// The images that were not analysed.
    pub not_analysed: Vec<NotAnalysed>,
    /// The build logs.
    pub logs: Vec<LogSummary>,
    /// How much code there was.
    pub totals: Totals,
    /// The limit that the program must set.
    pub limit: Limit,
    /// Which of the user's facts applied.
    pub fact_use: FactUse,
    /// Which of the markers in the code did.
    pub marker_use: MarkerUse,
}

impl Report {
    /// Joins the surveys of the input's items.
    pub fn new(surveys: impl IntoIterator<Item = Survey>, settings: &Settings) -> Self {
        let mut all = Survey::default();
        let (mut not_analysed, mut logs) = (Vec::new(), Vec::new());
        for mut survey in surveys {
            for (topic, mut sighting) in survey.sightings {
                sighting.finding.kernels.iter_mut().for_each(|index| *index += all.kernels.len());
                match all.sightings.entry(topic) {
                    Entry::Vacant(first) => drop(first.insert(sighting)),
                    Entry::Occupied(known) => merge(known.into_mut(), sighting),
                }
            }
            all.kernels.append(&mut survey.kernels);
            all.deepest = deepest(all.deepest, survey.deepest);
            all.totals.add(survey.totals);
            all.fact_use.merge(survey.fact_use);
            all.marker_use.merge(survey.marker_use);
            not_analysed.extend(survey.not_analysed);
            logs.extend(survey.log);
        }
        let Survey { mut kernels, deepest, sightings, mut totals, fact_use, marker_use, .. } = all;
        let mut limit = Limit::of(&kernels, totals.unbounded_kernels == 0 && not_analysed.is_empty(), settings);
        let mut findings = conclude(sightings, &kernels, limit);
        findings.extend(not_analysed::findings(&not_analysed, &kernels, &findings));
        let logs = logged::add_to_report(logs, &mut kernels, &mut findings, &mut totals, settings);
        limit.is_complete &= totals.unbounded_kernels == 0 && (logs.is_empty() || totals.all_kernels() > 0);
        Self { findings, kernels, deepest, not_analysed, logs, totals, limit, fact_use, marker_use }
    }

    /// The kernels to list, with their indices: those that have a finding, or with [`Settings::all`] every one.
    pub fn listed_kernels(&self, settings: &Settings) -> impl Iterator<Item = (usize, &Kernel)> {
        let mut is_listed = vec![settings.all; self.kernels.len()];
        self.findings.iter().flat_map(|finding| &finding.kernels).for_each(|&index| is_listed[index] = true);
        self.kernels.iter().enumerate().filter(move |(index, _)| is_listed[*index])
    }
}

/// Keeps the wording for the worse kernel, and whichever source lines there are.
fn merge(known: &mut Sighting, mut other: Sighting) {
    let mut kernels = std::mem::take(&mut known.finding.kernels);
    let mut functions = std::mem::take(&mut known.finding.functions);
    kernels.append(&mut other.finding.kernels);
    functions.append(&mut other.finding.functions);
    if (other.finding.severity, other.weight) > (known.finding.severity, known.weight) {
        std::mem::swap(known, &mut other);
    }
    if known.finding.labels.is_empty() {
        known.finding.labels = other.finding.labels;
    }
    (known.finding.kernels, known.finding.functions) = (kernels, functions);
}

fn deepest(mut kernels: Vec<Kernel>, more: Vec<Kernel>) -> Vec<Kernel> {
    kernels.extend(more);
    kernels.sort_by_key(|kernel| Reverse((kernel.stack_bytes, kernel.arch)));
    let mut distinct: Vec<Kernel> = Vec::new();
    for kernel in kernels {
        if distinct.len() < DEEPEST_KERNELS && distinct.iter().all(|other| other.symbol != kernel.symbol) {
            distinct.push(kernel);
        }
    }
    distinct
}

/// Adds to each finding what only the whole input tells: how many kernels share it, and the limit.
fn conclude(sightings: BTreeMap<Topic, Sighting>, kernels: &[Kernel], limit: Limit) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (topic, Sighting { mut finding, .. }) in sightings {
        finding.functions.sort_unstable();
        finding.functions.dedup();
        let number = finding.kernels.len();
        let affected = words::count(number, "kernel");
        finding.message += &match topic {
            Topic::Cause(..) if finding.severity == Severity::Note => {
                format!("; the stated facts bound it in {affected}")
            }
            Topic::Cause(..) => format!(", so {affected} {} no fixed stack size", words::verb(number, "has", "have")),
            _ if number > 1 => format!(" (the worst of {affected})"),
            _ => String::new(),
        };
        if number > 1 {
            finding.notes.insert(0, Note { topic: "kernels", text: spread(&finding.kernels, kernels) });
        }
        if let Topic::Overflow(_) = topic {
            finding.note("help", limit.advice());
        }
        findings.push(finding);
    }
    findings.sort_by_key(|finding| (finding.code, Reverse(finding.kernels.len())));
    findings
}

/// `21 distinct, built for sm_60 and sm_70`.
fn spread(indices: &[usize], kernels: &[Kernel]) -> String {
    let rows = || indices.iter().map(|&index| &kernels[index]);
    let distinct = rows().map(|kernel| &kernel.symbol).collect::<BTreeSet<_>>().len();
    let archs: BTreeSet<_> = rows().filter_map(|kernel| kernel.arch).collect();
    let built_for = if archs.is_empty() { String::new() } else { format!(", built for {}", words::list(&archs, 8)) };
    format!("{distinct} distinct{built_for}; the figures here are for the worst")
}
