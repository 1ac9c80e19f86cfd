//! The static analysis of the images that ran, and what a measured peak implies for it.

use std::collections::{BTreeSet, HashMap};

use custack_analysis::{Facts, Settings};
use custack_model::{Arch, ClaimKind, Fact, FactSource};
use custack_read::input::{Bundle, SourcePtx};
use custack_report::graph::{Root, RootSelector, TreeSize, Walker};
use custack_report::{Detail, FunctionRecord, Options, Report};

use super::report::ImpliedFact;
use crate::analyse::analyse_with;
use crate::wording::stack;

/// From this architecture on, a function that recurses saves its return address in its frame.
const FIRST_SM_WITH_SAVED_RETURNS: u16 = 70;

/// What the plan for a kernel depends on.
#[derive(Clone, Copy)]
pub struct Outline {
    pub arch: Option<Arch>,
    pub registers: Option<u32>,
    /// The bound, if it has one without any facts.
    pub bound: Option<u64>,
    /// The bound that the markers in its source give it.
    pub marked_bound: Option<u64>,
    /// The bound that those and the user's facts give it.
    pub stated_bound: Option<u64>,
    /// The most stack that it can pass over without a write, if it lacks only depths.
    pub stride: Option<u64>,
    pub launches_from_device: bool,
}

/// A cubin that the driver loaded, and the PTX that it was made from.
pub struct LoadedImage<'a> {
    pub cubin: Vec<u8>,
    pub ptx: Option<&'a [u8]>,
}

/// Whether this function of the driver's launches a kernel or a graph.
pub fn is_device_launch(symbol: &str) -> bool {
    symbol.contains("Launch")
}

impl LoadedImage<'_> {
    /// Analyses every kernel that `settings` choose. `name` stands for the image's path.
    fn analyse(&self, name: &str, settings: Settings, detail: Detail) -> Report {
        let bundle = Bundle { ptx: self.ptx.map(SourcePtx::text), ..Bundle::new(&self.cubin) };
        let options = Options { settings: Settings { all: true, ..settings }, detail, policy: None };
        analyse_with(&options, |pipeline, visit| vec![pipeline.run_bundle(name, &bundle, visit)])
    }

    /// Its kernels, by symbol. Their calls are followed only if the image `imports_launch`.
    pub fn outlines(&self, facts: &Facts, imports_launch: bool) -> HashMap<String, Outline> {
        // Facts and markers are what the run is to confirm, so the measuring relies on neither.
        let detail = Detail { graphs: imports_launch.then_some(RootSelector::ALL), ..Detail::default() };
        let plain = self.analyse("", Settings { ignores_markers: true, ..Settings::default() }, detail);
        let under = |facts| self.analyse("", Settings { facts, ..Settings::default() }, Detail::default());
        let marked = (plain.account.unbounded_kernels > 0).then(|| under(Facts::default()));
        let stated = facts.iter().next().map(|_| under(facts.clone()));
        let outline = |id, kernel: &FunctionRecord| Outline {
            arch: kernel.arch,
            registers: kernel.resources.registers,
            bound: kernel.stack_bytes,
            marked_bound: marked.as_ref().and_then(|report| report[id].stack_bytes),
            stated_bound: stated.as_ref().or(marked.as_ref()).and_then(|report| report[id].stack_bytes),
            stride: stride(kernel),
            launches_from_device: kernel.call_graph.as_ref().is_some_and(launches_from_device),
        };
        let kernels = plain.iter().filter(|(_, record)| record.is_kernel);
        kernels.map(|(id, kernel)| (kernel.name.symbol().into(), outline(id, kernel))).collect()
    }
}

/// Each way round a cycle writes a return address. So what lies between two writes goes round no cycle more than
/// twice, which is depth 3.
fn stride(kernel: &FunctionRecord) -> Option<u64> {
    (kernel.lacks_only_depths() && kernel.arch?.sm >= FIRST_SM_WITH_SAVED_RETURNS).then(|| kernel.usage.at(3))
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
    image: &'a LoadedImage<'a>,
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
    /// `stack_limit` is the one that the program sets. Of the user's `facts`, those that a peak can imply are left out.
    pub fn read(
        program: &'a str,
        image: &'a LoadedImage,
        symbol: &str,
        facts: &Facts,
        stack_limit: Option<u64>,
    ) -> Option<Self> {
        let facts = facts.iter().filter(|(_, fact)| Measure::of(fact.claim.kind()).is_none());
        let settings = Settings {
            kernels: vec![symbol.parse().ok()?],
            facts: facts.map(|(_, fact)| fact.clone()).collect(),
            stack_limit,
            ignores_markers: true,
            ..Settings::default()
        };
        let report = image.analyse(program, settings, Detail::default());
        let kernel = report.records.iter().find(|record| record.name.symbol() == symbol)?.clone();
        Some(Self { program, image, kernel, report })
    }

    /// The formula of a kernel with no bound of its own, as in `144 + 96 × depth`.
    pub fn formula(&self) -> String {
        let usage = &self.kernel.usage;
        let known = usage.main_formula(None).map_or(usage.min_bytes.to_string(), |it| stack::formula(&self.kernel, it));
        let measures = self.measures();
        let alloca = if measures.contains(&Some(Measure::Bytes)) { " + alloca" } else { "" };
        let lacks_more = measures.contains(&None) || measures.is_empty() && self.kernel.stack_bytes.is_none();
        format!("{known}{alloca}{}", if lacks_more { " + unknown" } else { "" })
    }

    /// Whether a fact is about one of the functions that leave the kernel without a bound.
    pub fn is_cause_named_by(&self, fact: &Fact) -> bool {
        self.kernel.causes.iter().flat_map(|cause| &cause.functions).any(|name| fact.subject.matches(name.symbol()))
    }

    /// What a peak can tell of each fact that is missing.
    fn measures(&self) -> BTreeSet<Option<Measure>> {
        let mut measures = BTreeSet::new();
        for cause in self.kernel.open_causes() {
            measures.extend(cause.remedies.iter().map(|&(kind, _)| Measure::of(kind)));
            if cause.remedies.is_empty() {
                measures.insert(None);
            }
        }
        measures
    }

    /// One peak fixes one figure. So several facts get the same one, and a depth beside an alloca gets none.
    pub fn implied_by(&self, peak: u64) -> Option<Implied> {
        let [Some(measure)] = Vec::from_iter(self.measures())[..] else { return None };
        let missing: BTreeSet<_> = self.kernel.open_causes().flat_map(|cause| &cause.remedies).collect();
        let facts = |value| {
            Vec::from_iter(missing.iter().map(|(kind, name)| ImpliedFact { kind: *kind, name: name.clone(), value }))
        };
        let bound = |value| self.bound_under(&facts(value));
        let least = first_value(u64::from(measure == Measure::Levels), |value| bound(value) >= Some(peak))?;
        // A deeper path that does not recurse hides the first levels, which may have been reached all the same.
        let covering = bound(least);
        let greatest = first_value(least, |value| bound(value) > covering).map(|next| next - 1);
        let is_unique = missing.len() == 1 && (measure == Measure::Bytes || greatest == Some(least));
        Some(Implied { facts: facts(greatest.unwrap_or(least)), is_unique })
    }

    pub fn bound_under(&self, facts: &[ImpliedFact]) -> Option<u64> {
        let measured = facts.iter().filter_map(|fact| {
            let claim = fact.kind.with_number(fact.value)?;
            Some(Fact { subject: fact.name.parse().ok()?, claim, source: FactSource::Measurement })
        });
        let settings = &self.report.settings;
        let facts = settings.facts.iter().map(|(_, fact)| fact.clone()).chain(measured).collect();
        let report = self.image.analyse(self.program, Settings { facts, ..settings.clone() }, Detail::default());
        report.records.iter().find(|record| record.name.symbol() == self.kernel.name.symbol())?.stack_bytes
    }
}

/// What the number of a fact counts, for the facts that a peak can imply.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Measure {
    Levels,
    Bytes,
}

impl Measure {
    fn of(kind: ClaimKind) -> Option<Self> {
        match kind {
            ClaimKind::Depth | ClaimKind::Nesting => Some(Self::Levels),
            ClaimKind::Alloca => Some(Self::Bytes),
            ClaimKind::Frame | ClaimKind::Calls | ClaimKind::ConstTable => None,
        }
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
