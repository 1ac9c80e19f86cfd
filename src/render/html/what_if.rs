//! The page's controls, and what the whole input needs as they move.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use custack_analysis::{CycleId, DEFAULT_LIMIT, MAX_LIMIT, round_limit};
use custack_model::names::{Pattern, printable, shell_quote};
use custack_model::{Alloca, ClaimKind};
use custack_report::graph::what_if::{self, Line, Remedy, Unknown};
use custack_report::{Cause, FunctionRecord, Report};
use indexmap::IndexMap;
use serde::Serialize;

/// One control for each cycle and each alloca that lacks a number.
pub(super) struct Controls {
    unknowns: Vec<Unknown>,
    indices: BTreeMap<Remedy, usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ControlData {
    kind: ClaimKind,
    names: Vec<String>,
    flags: Vec<String>,
    least: u64,
    /// Whether its flags would also replace a stated number in an image that has no estimate for it.
    reaches_further: bool,
}

/// What a kernel needs as the controls move. Kernels that are alike share one.
#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Estimate {
    /// For each line its bytes, and the bytes for each product of the steps of some controls.
    lines: Vec<LineData>,
    alloca_step: u64,
    /// The controls that must be set for a bound.
    lacks: Vec<usize>,
    is_bound: bool,
    reserved_bytes: u64,
    available_bytes: u64,
    /// Its bytes and whether they are a bound, while no control is set.
    at_first: (u64, bool),
}

type LineData = (u64, Vec<(u64, Vec<usize>)>);

/// What the limit and the verdict follow from. It covers every kernel, also those that the table leaves out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Whole<'w> {
    controls: Vec<ControlData>,
    /// Each with the number of its kernels.
    estimates: Vec<(&'w Estimate, usize)>,
    /// The limit and the stacks that the kernels without an estimate need, and how many of them overflow or lack a bound.
    limit_bytes: u64,
    held_bytes: u64,
    overflowing: usize,
    unbounded: usize,
    /// Whether the limit is sure once every estimate is a bound.
    are_others_bounded: bool,
    has_gaps: bool,
    stated_limit: u64,
    limit_step: u64,
    max_limit: u64,
}

impl Controls {
    pub fn of(report: &Report) -> Self {
        let kernels = report.records.iter().filter(|record| record.what_if().is_some());
        let unknowns = what_if::unknowns(kernels.map(FunctionRecord::open_causes));
        let numbered =
            unknowns.iter().enumerate().flat_map(|(at, unknown)| unknown.iter().map(move |it| (it.clone(), at)));
        Self { indices: numbered.collect(), unknowns }
    }

    pub fn of_cause(&self, cause: &Cause) -> Option<usize> {
        self.indices.get(what_if::remedies(cause).first()?).copied()
    }

    pub fn of_cycle(&self, record: &FunctionRecord, cycle: CycleId) -> Option<usize> {
        self.of_cause(record.open_causes().find(|cause| cause.cycle == Some(cycle))?)
    }

    pub fn estimate(&self, record: &FunctionRecord) -> Option<Estimate> {
        let what_if = record.what_if()?;
        let line = |line: &Line| {
            let factors = |factors: &[Remedy]| factors.iter().map(|factor| self.indices[factor]).collect();
            (line.bytes, line.terms.iter().map(|(of, &bytes)| (bytes, factors(of))).collect())
        };
        Some(Estimate {
            lines: what_if.lines.iter().map(line).collect(),
            alloca_step: what_if.alloca_step,
            lacks: record.open_causes().filter_map(|cause| self.of_cause(cause)).collect(),
            is_bound: what_if.is_bound,
            reserved_bytes: record.reserved_at_launch,
            available_bytes: record.available_bytes,
            at_first: (record.usage.min_bytes, record.stack_bytes.is_some()),
        })
    }

    /// The distinct estimates of a report, each with the number of its kernels.
    pub fn estimates(&self, report: &Report) -> IndexMap<Estimate, usize> {
        let mut counts = IndexMap::new();
        for estimate in report.records.iter().filter_map(|record| self.estimate(record)) {
            *counts.entry(estimate).or_default() += 1;
        }
        counts
    }

    fn data(&self, report: &Report) -> Vec<ControlData> {
        if self.unknowns.is_empty() {
            return Vec::new();
        }
        let causes = report.records.iter().flat_map(|record| record.causes.iter());
        let at_fault = causes.flat_map(|cause| &cause.functions).map(|name| name.qualified()).collect();
        let control = |unknown: &Unknown| {
            let kind = unknown.first()?.0;
            let names = unknown
                .iter()
                .map(|(_, name)| printable(name.trim_start_matches("::").trim_end_matches(Pattern::AS_COMPILED)).into())
                .collect();
            Some(ControlData {
                kind,
                names,
                flags: unknown.iter().map(|it| flag(it, &at_fault)).collect(),
                least: if kind == ClaimKind::Alloca { Alloca::GRAIN } else { 1 },
                reaches_further: reaches_further(unknown, report),
            })
        };
        self.unknowns.iter().filter_map(control).collect()
    }
}

/// A flag up to its number. The `::` that starts its NAME is left out where it keeps no other function from matching.
fn flag((kind, name): &Remedy, at_fault: &BTreeSet<&str>) -> String {
    let is_needed = at_fault.iter().any(|other| other.ends_with(name.trim_end_matches(Pattern::AS_COMPILED)));
    format!("--{} {}=", kind.name(), shell_quote(if is_needed { name } else { name.trim_start_matches("::") }))
}

fn reaches_further(unknown: &Unknown, report: &Report) -> bool {
    let goes_by_it = |line: &Line| line.terms.keys().flatten().any(|factor| unknown.contains(factor));
    let others = report.records.iter().filter(|it| !it.what_if().iter().flat_map(|it| &it.lines).any(goes_by_it));
    let is_alloca = unknown.iter().any(|(kind, _)| *kind == ClaimKind::Alloca);
    let is_stated =
        |cause: &&Arc<Cause>| !cause.is_open() && cause.depth.proved().is_none() && cause.cycle.is_none() == is_alloca;
    let causes = others.filter(|it| it.is_kernel).flat_map(|it| it.causes.iter()).filter(is_stated);
    let symbols: BTreeSet<_> = causes.flat_map(|cause| &cause.functions).map(|name| name.symbol()).collect();
    let mut patterns = unknown.iter().filter_map(|(_, name)| name.parse::<Pattern>().ok());
    patterns.any(|pattern| symbols.iter().any(|symbol| pattern.matches(symbol)))
}

impl<'w> Whole<'w> {
    pub fn new(report: &Report, controls: &Controls, estimates: &'w IndexMap<Estimate, usize>) -> Self {
        let account = &report.account;
        let others = || report.records.iter().filter(|record| record.what_if().is_none());
        let has_gaps = account.has_errors() || !account.not_analysed.is_empty();
        let unbounded = || report.records.iter().filter(|record| record.stack_bytes.is_none());
        let estimated = unbounded().filter(|record| record.what_if().is_some()).count();
        let overflowing = unbounded().filter(|record| record.what_if().is_none() && record.overflows()).count();
        Self {
            controls: controls.data(report),
            estimates: estimates.iter().map(|(estimate, &kernels)| (estimate, kernels)).collect(),
            limit_bytes: others().map(FunctionRecord::limit_needed).fold(DEFAULT_LIMIT, u64::max),
            held_bytes: report.limit.held_bytes,
            overflowing: others().filter(|record| record.overflows()).count(),
            unbounded: account.unbounded_kernels.saturating_sub(estimated + overflowing),
            are_others_bounded: report.limit.is_complete
                || (!has_gaps && estimated > 0 && estimated == account.unbounded_kernels),
            has_gaps,
            stated_limit: report.settings.limit(),
            limit_step: round_limit(1),
            max_limit: MAX_LIMIT,
        }
    }
}
