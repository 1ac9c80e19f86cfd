//! The static analysis of the images that ran, and what a measured peak implies for it.

use std::collections::{BTreeSet, HashMap};

use custack_analysis::{CauseKind, Settings};
use custack_model::{Arch, Claim, ClaimKind, Fact, FactSource};
use custack_report::graph::{Root, RootSelector, TreeSize, Walker};
use custack_report::{Detail, FunctionRecord, Options, Report};

use super::report::ImpliedFact;
use crate::analyse::analyse_bytes;
use crate::wording::stack;

/// What the plan for a kernel depends on.
#[derive(Clone, Copy)]
pub struct Outline {
    pub arch: Option<Arch>,
    pub registers: Option<u32>,
    /// The bound, if it has one without any facts.
    pub bound: Option<u64>,
    /// The bound that the markers in its source give it.
    pub marked_bound: Option<u64>,
    pub launches_from_device: bool,
}

/// Whether this function of the driver's launches a kernel or a graph.
pub fn is_device_launch(symbol: &str) -> bool {
    symbol.contains("Launch")
}

/// The kernels of an image, by symbol. Their calls are followed only if the image `imports_launch`.
pub fn outlines(cubin: &[u8], imports_launch: bool) -> HashMap<String, Outline> {
    let analyse = |ignores_markers, graphs| {
        let settings = Settings { all: true, ignores_markers, ..Settings::default() };
        analyse_bytes("", cubin, &Options { settings, detail: Detail { graphs, ..Detail::default() }, policy: None })
    };
    // A marker states a depth that only this run can confirm, so it is not taken on trust.
    let plain = analyse(true, imports_launch.then_some(RootSelector::ALL));
    let marked = (plain.account.unbounded_kernels > 0).then(|| analyse(false, None));
    let outline = |(id, kernel): (_, &FunctionRecord)| Outline {
        arch: kernel.arch,
        registers: kernel.resources.registers,
        bound: kernel.stack_bytes,
        marked_bound: marked.as_ref().and_then(|marked| marked[id].stack_bytes),
        launches_from_device: kernel.call_graph.as_ref().is_some_and(launches_from_device),
    };
    plain.iter().filter(|(_, record)| record.is_kernel).map(|it| (it.1.name.symbol().into(), outline(it))).collect()
}

fn launches_from_device(root: &Root) -> bool {
    let steps = Walker::new(&root.graph, TreeSize::WHOLE).tree(root.node);
    steps.iter().any(|step| {
        step.node.is_the_drivers() && step.node.name.as_ref().is_some_and(|it| is_device_launch(it.symbol()))
    })
}

/// One kernel, with its image analysed.
pub struct KernelCode<'a> {
    /// The path of the program, which stands for that of the image.
    program: &'a str,
    cubin: &'a [u8],
    kernel: FunctionRecord,
    /// What `explain` says of this kernel alone.
    pub report: Report,
}

/// The facts under which a kernel's bound just covers a peak.
#[derive(Default)]
pub struct Implied {
    pub facts: Vec<ImpliedFact>,
    /// Whether no other facts give the same bound.
    pub is_unique: bool,
}

impl<'a> KernelCode<'a> {
    /// `stack_limit` is the one that the program sets.
    pub fn read(program: &'a str, cubin: &'a [u8], symbol: &str, stack_limit: Option<u64>) -> Option<Self> {
        let kernels = vec![symbol.parse().ok()?];
        let settings = Settings { kernels, stack_limit, all: true, ignores_markers: true, ..Settings::default() };
        let report = analyse_bytes(program, cubin, &Options { settings, ..Options::default() });
        let kernel = report.records.iter().find(|record| record.name.symbol() == symbol)?.clone();
        Some(Self { program, cubin, kernel, report })
    }

    /// The formula of a kernel with no bound, as in `144 + 96 × depth`.
    pub fn formula(&self) -> String {
        let usage = &self.kernel.usage;
        let known = usage.main_formula(None).map_or(usage.min_bytes.to_string(), |it| stack::formula(&self.kernel, it));
        let kinds: BTreeSet<_> = self.unknowns().into_iter().map(|(kind, _)| kind).collect();
        let alloca = if kinds.contains(&Some(ClaimKind::Alloca)) { " + alloca" } else { "" };
        let rest = if kinds.is_empty() || kinds.contains(&None) { " + unknown" } else { "" };
        format!("{known}{alloca}{rest}")
    }

    /// The functions that lack a fact, each with the kind of fact, if a peak can imply it.
    fn unknowns(&self) -> BTreeSet<(Option<ClaimKind>, &str)> {
        let mut unknowns = BTreeSet::new();
        for cause in self.kernel.open_causes() {
            let kind = match cause.kind {
                CauseKind::Recursion | CauseKind::IndirectRecursion => Some(ClaimKind::Depth),
                CauseKind::Alloca => Some(ClaimKind::Alloca),
                _ => None,
            };
            unknowns.extend(cause.unstated.iter().map(|name| (kind, name.qualified())));
        }
        unknowns
    }

    /// One peak fixes one figure. So several functions get the same one, and a depth beside an alloca gets none.
    pub fn implied_by(&self, peak: u64) -> Option<Implied> {
        let unknowns = self.unknowns();
        let kind = unknowns.first()?.0.filter(|&kind| unknowns.iter().all(|other| other.0 == Some(kind)))?;
        let facts =
            |value| Vec::from_iter(unknowns.iter().map(|&(_, name)| ImpliedFact { kind, name: name.into(), value }));
        let bound = |value| self.bound_under(&facts(value));
        let lowest = u64::from(kind == ClaimKind::Depth);
        let least = first_value(lowest, |value| bound(value) >= Some(peak))?;
        // A deeper path that does not recurse hides the first levels, which may have been reached all the same.
        let covering = bound(least);
        let greatest = first_value(least, |value| bound(value) > covering).map(|next| next - 1);
        let is_unique = unknowns.len() == 1 && (kind == ClaimKind::Alloca || greatest == Some(least));
        Some(Implied { facts: facts(greatest.unwrap_or(least)), is_unique })
    }

    pub fn bound_under(&self, facts: &[ImpliedFact]) -> Option<u64> {
        let measured = |fact: &ImpliedFact| {
            let claim =
                if fact.kind == ClaimKind::Depth { Claim::Depth(fact.value) } else { Claim::Alloca(fact.value) };
            Some(Fact { subject: fact.name.parse().ok()?, claim, source: FactSource::Measurement })
        };
        let settings = Settings { facts: facts.iter().filter_map(measured).collect(), ..self.report.settings.clone() };
        let report = analyse_bytes(self.program, self.cubin, &Options { settings, ..Options::default() });
        report.records.iter().find(|record| record.name.symbol() == self.kernel.name.symbol())?.stack_bytes
    }
}

/// The first value from `lowest` on that `holds`, which then holds for all higher ones. No stack has room for a
/// million of anything, so the search ends there.
fn first_value(lowest: u64, holds: impl Fn(u64) -> bool) -> Option<u64> {
    let power = (0..=20).find(|power| holds(lowest + (1 << power) - 1))?;
    let (mut low, mut high) = (lowest + (1 << power) / 2, lowest + (1 << power) - 1);
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    Some(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_the_first_value_that_holds() {
        for lowest in [0, 1, 20] {
            for first in (0..70).chain([523_712]) {
                assert_eq!(first_value(lowest, |value| value >= first), Some(first.max(lowest)));
            }
        }
        assert_eq!(first_value(1, |_| false), None);
    }
}
