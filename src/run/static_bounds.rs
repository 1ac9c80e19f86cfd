//! The static analysis of the images that ran, and what a measured peak implies for it.

use std::collections::{BTreeSet, HashMap};

use custack_analysis::{AnalysedModule, Analysis, CauseKind, Facts, Settings};
use custack_model::{Arch, Claim, FactSource, Frame, FunctionId, ImageLocation, Module, names};
use custack_read::cubin;
use custack_report::findings::{Describer, Finding, Report, Survey};

use super::report::{Fact, FactKind};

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

/// A marker in the source states a depth that only this run can confirm, so it is not taken on trust.
fn without_markers(mut module: Module) -> Module {
    module.functions.iter_mut().for_each(|function| function.markers.clear());
    module
}

/// The kernels of an image, by symbol.
pub fn outlines(cubin: &[u8]) -> HashMap<String, Outline> {
    let Ok(module) = cubin::read(cubin, None) else { return HashMap::new() };
    let has_markers = module.functions.iter().any(|function| !function.markers.is_empty());
    let marked = has_markers.then(|| Analysis::new(&module, &Facts::default()));
    let module = without_markers(module);
    let analysis = Analysis::new(&module, &Facts::default());
    let launchers = module.iter().filter(|(_, it)| it.frame == Frame::Driver && is_device_launch(&it.symbol));
    let launchers: Vec<_> = launchers.map(|(id, _)| id).collect();
    let outline = |id| Outline {
        arch: module.arch,
        registers: module[id].resources.registers,
        bound: analysis.bound(id),
        marked_bound: marked.as_ref().and_then(|marked| marked.bound(id)),
        launches_from_device: launchers.iter().any(|&launcher| !analysis.path(id, launcher).is_empty()),
    };
    module.kernels().map(|id| (module[id].symbol.to_string(), outline(id))).collect()
}

/// One kernel, with its image analysed.
pub struct KernelCode<'a> {
    unit: AnalysedModule<'a>,
    id: FunctionId,
}

/// The facts under which a kernel's bound just covers a peak.
#[derive(Default)]
pub struct Implied {
    pub facts: Vec<Fact>,
    /// Whether no other facts give the same bound.
    pub is_unique: bool,
}

impl<'a> KernelCode<'a> {
    pub fn read(cubin: &'a [u8], symbol: &str) -> Option<Self> {
        let module = without_markers(cubin::read(cubin, None).ok()?);
        let id = module.kernels().find(|&id| module[id].symbol == symbol)?;
        let mut unit = AnalysedModule::new(module, vec![ImageLocation::default()], &Settings::default());
        unit.kernels = vec![id];
        Some(Self { unit, id })
    }

    /// What `explain` says of it, in a program that sets this limit.
    pub fn findings(&self, stack_limit: Option<u64>) -> Vec<Finding> {
        let settings = Settings { stack_limit, ..Settings::default() };
        let findings = Report::new([Survey::of_unit(&self.unit, &settings)], &settings).findings;
        findings.into_iter().map(|finding| Finding { kernels: Vec::new(), ..finding }).collect()
    }

    /// The steepest formula of a kernel with no bound, as in `144 + 96 × depth`.
    pub fn formula(&self) -> String {
        let need = self.unit.analysis.need(self.id);
        let steepest = need.formulas.iter().max_by_key(|formula| (formula.slope(), formula.bytes_at_depth_1));
        let words = Describer { unit: &self.unit, settings: &Settings::default() };
        let known = steepest.map_or(need.min_bytes.to_string(), |formula| words.formula(formula));
        let kinds: BTreeSet<_> = self.unknowns().into_iter().map(|(kind, _)| kind).collect();
        let alloca = if kinds.contains(&Some(FactKind::Alloca)) { " + alloca" } else { "" };
        let rest = if kinds.is_empty() || kinds.contains(&None) { " + unknown" } else { "" };
        format!("{known}{alloca}{rest}")
    }

    /// The functions that lack a fact, each with the kind of fact, if a peak can imply it.
    fn unknowns(&self) -> BTreeSet<(Option<FactKind>, String)> {
        let AnalysedModule { module, analysis, .. } = &self.unit;
        let mut unknowns = BTreeSet::new();
        for cause in analysis.causes_of(self.id).into_iter().map(|index| &analysis.causes[index]) {
            let kind = match cause.kind {
                CauseKind::Recursion | CauseKind::IndirectRecursion => Some(FactKind::Depth),
                CauseKind::Alloca => Some(FactKind::Alloca),
                _ => None,
            };
            unknowns
                .extend(cause.unstated.iter().map(|&function| (kind, names::qualified_name(&module[function].symbol))));
        }
        unknowns
    }

    /// One peak fixes one figure. So several functions get the same one, and a depth beside an alloca gets none.
    pub fn implied_by(&self, peak: u64) -> Option<Implied> {
        let unknowns = self.unknowns();
        let kind = unknowns.first()?.0.filter(|&kind| unknowns.iter().all(|other| other.0 == Some(kind)))?;
        let facts = |value| Vec::from_iter(unknowns.iter().map(|(_, name)| Fact { kind, name: name.clone(), value }));
        let bound = |value| self.bound_under(&facts(value));
        let lowest = u64::from(kind == FactKind::Depth);
        let least = first_value(lowest, |value| bound(value) >= Some(peak))?;
        // A deeper path that does not recurse hides the first levels, which may have been reached all the same.
        let covering = bound(least);
        let greatest = first_value(least, |value| bound(value) > covering).map(|next| next - 1);
        let is_unique = unknowns.len() == 1 && (kind == FactKind::Alloca || greatest == Some(least));
        Some(Implied { facts: facts(greatest.unwrap_or(least)), is_unique })
    }

    pub fn bound_under(&self, facts: &[Fact]) -> Option<u64> {
        let measured = |fact: &Fact| {
            let claim = if fact.kind == FactKind::Depth { Claim::Depth(fact.value) } else { Claim::Alloca(fact.value) };
            Some(custack_model::Fact { subject: fact.name.parse().ok()?, claim, source: FactSource::Measurement })
        };
        let facts = facts.iter().filter_map(measured).collect();
        Analysis::new(&self.unit.module, &facts).bound(self.id)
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
