//! What one image contributes to the report. It owns all its data, so the image can be dropped.

use std::collections::BTreeMap;

use custack_analysis::{AnalysedModule, CauseKind, FactUse, ResolvedCall, Settings};
use custack_model::{Arch, CompilerStack, Frame, FunctionId, ModuleKind, names};
use rustc_hash::FxHashMap;

use super::causes::TYPICAL_DEPTH;
use super::describe::Describer;
use super::false_alarm::Misled;
use super::logged::Logged;
use super::{Finding, Kernel, KernelCause, MarkerUse, NotAnalysed, causes, false_alarm, kernel, overflow};
use crate::Item;

/// How many of the deepest kernels are named for a clean input.
pub(super) const DEEPEST_KERNELS: usize = 3;

/// What makes two sightings one finding. Functions go by their templates.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Cause(CauseKind, Vec<String>),
    FalseAlarm(Misled, String),
    /// With the topic that explains the need, if the compiler's figure is not simply too low.
    Overflow(Option<Box<Topic>>),
}

/// A finding, worded for the worst kernel seen so far.
pub(super) struct Sighting {
    pub finding: Finding,
    /// The bytes that its kernel needs, and its architecture.
    pub weight: (u64, Option<Arch>),
}

/// How much code there was.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The kernels asked for, by architecture.
    pub kernels: BTreeMap<Option<Arch>, usize>,
    /// Those of them that have no bound.
    pub unbounded_kernels: usize,
    /// The newest architecture of the PTX among them, whose sizes are only the least.
    pub ptx_arch: Option<Arch>,
    /// The device functions that are defined.
    pub functions: usize,
    /// The kernels that were not asked for: with no `--kernel`, those of the device runtime.
    pub other_kernels: usize,
    /// Whether a kernel that has yet to be linked calls a pointer, which other objects can give more targets.
    pub has_unlinked_pointer_calls: bool,
}

impl Totals {
    /// The kernels of every architecture.
    pub fn all_kernels(&self) -> usize {
        self.kernels.values().sum()
    }

    pub(super) fn add(&mut self, other: Self) {
        for (arch, kernels) in other.kernels {
            *self.kernels.entry(arch).or_default() += kernels;
        }
        self.unbounded_kernels += other.unbounded_kernels;
        self.ptx_arch = self.ptx_arch.max(other.ptx_arch);
        self.functions += other.functions;
        self.other_kernels += other.other_kernels;
        self.has_unlinked_pointer_calls |= other.has_unlinked_pointer_calls;
    }
}

/// The kernels and findings of one item of the input.
#[derive(Default)]
pub struct Survey {
    /// Those with a finding, or with `--all` every one.
    pub(super) kernels: Vec<Kernel>,
    pub(super) deepest: Vec<Kernel>,
    pub(super) sightings: BTreeMap<Topic, Sighting>,
    pub(super) not_analysed: Option<NotAnalysed>,
    pub(super) log: Option<Logged>,
    pub(super) totals: Totals,
    pub(super) fact_use: FactUse,
    pub(super) marker_use: MarkerUse,
}

impl Survey {
    /// Surveys one item.
    pub fn of(item: Item, settings: &Settings) -> Self {
        let unreadable = |origin, arch, reason| Self {
            not_analysed: Some(NotAnalysed { origin, arch, reason, kernels: None }),
            ..Self::default()
        };
        match item {
            Item::Code(unit) => Self::of_unit(unit, settings),
            Item::Log(origin, log) => Self { log: Some(Logged::new(origin, log, settings)), ..Self::default() },
            Item::Unreadable(origin, arch, reason) => unreadable(origin, arch, reason),
        }
    }

    /// Surveys analysed code.
    pub fn of_unit(unit: &AnalysedModule, settings: &Settings) -> Self {
        let AnalysedModule { module, analysis, .. } = unit;
        let mut survey =
            Self { fact_use: analysis.fact_use.clone(), marker_use: MarkerUse::of(unit), ..Self::default() };
        let mut bounded: Vec<_> = unit.kernels.iter().filter_map(|&id| Some((analysis.bound(id)?, id))).collect();
        survey.totals = Totals {
            kernels: Some((module.arch, unit.kernels.len())).filter(|(_, kernels)| *kernels > 0).into_iter().collect(),
            unbounded_kernels: unit.kernels.len() - bounded.len(),
            ptx_arch: module.arch.filter(|_| module.kind == ModuleKind::Ptx && !unit.kernels.is_empty()),
            functions: module
                .functions
                .iter()
                .filter(|it| !it.is_kernel && matches!(it.frame, Frame::Known(_)))
                .count(),
            other_kernels: module.kernels().count() - unit.kernels.len(),
            has_unlinked_pointer_calls: module.kind == ModuleKind::Relocatable
                && unit.kernels.iter().any(|&id| unit.compiler_view().calls_pointers(id)),
        };
        if module.kind == ModuleKind::Undecoded && !unit.kernels.is_empty() {
            survey.not_analysed =
                Some(NotAnalysed::undecoded(unit.origins[0].clone(), module.arch, unit.kernels.len()));
        }
        bounded.sort_by_key(|&(bytes, id)| (std::cmp::Reverse(bytes), id));
        let deepest = bounded.iter().take(DEEPEST_KERNELS).filter(|(bytes, _)| *bytes > 0);
        survey.deepest = deepest.map(|&(_, id)| Kernel::new(unit, id)).collect();
        Surveyor::new(Describer { unit, settings }).survey(&mut survey);
        survey
    }
}

/// What a kernel shows.
#[derive(Clone, Copy)]
enum Sign {
    Cause(usize),
    FalseAlarm(Misled, Option<ResolvedCall>),
    Overflow,
}

struct Surveyor<'s> {
    words: Describer<'s>,
    /// By the index of the cause.
    causes: FxHashMap<usize, (Topic, KernelCause)>,
    /// Each sign, with its kernel's id and index in the survey.
    signs: BTreeMap<Topic, Vec<(Sign, FunctionId, usize)>>,
}

impl<'s> Surveyor<'s> {
    fn new(words: Describer<'s>) -> Self {
        Self { words, causes: FxHashMap::default(), signs: BTreeMap::new() }
    }

    fn survey(mut self, survey: &mut Survey) {
        let Describer { unit, settings } = self.words;
        let is_false_alarm = |&id: &FunctionId| {
            unit.module[id].compiler_stack == CompilerStack::Unknown
                && unit.analysis.bound(id).is_some()
                && unit.analysis.causes_of(id).is_empty()
        };
        let alarmed: Vec<_> = unit.kernels.iter().copied().filter(is_false_alarm).collect();
        let closing_calls = if alarmed.is_empty() { Vec::new() } else { unit.compiler_view().closing_calls(&alarmed) };

        for &id in &unit.kernels {
            let causes = unit.analysis.causes_of(id);
            let gave_up = unit.module[id].compiler_stack == CompilerStack::Unknown;
            let needs_limit = || unit.analysis.need(id).min_bytes > unit.reserved_at_launch(id);
            if !(settings.all || gave_up || !causes.is_empty() || needs_limit()) {
                continue;
            }
            let mut kernel = Kernel::new(unit, id);
            let mut signs = Vec::new();
            for index in causes {
                let (topic, cause) = self.cause(index);
                kernel.causes.push(cause);
                signs.push((topic, Sign::Cause(index)));
            }
            if let Ok(position) = alarmed.binary_search(&id) {
                let closing = closing_calls[position];
                let misled = false_alarm::diagnose(self.words, id, closing);
                let culprit = closing.map(|hop| self.words.pattern(hop.caller)).unwrap_or_default();
                signs.push((Topic::FalseAlarm(misled, culprit), Sign::FalseAlarm(misled, closing)));
            }
            if kernel.overflows(settings) {
                signs.push((Topic::Overflow(signs.first().map(|(topic, _)| Box::new(topic.clone()))), Sign::Overflow));
            }
            for (topic, sign) in signs {
                self.signs.entry(topic).or_default().push((sign, id, survey.kernels.len()));
            }
            survey.kernels.push(kernel);
        }
        for (topic, signs) in std::mem::take(&mut self.signs) {
            survey.sightings.extend(self.sighting(&signs, &survey.kernels).map(|sighting| (topic, sighting)));
        }
    }

    fn cause(&mut self, index: usize) -> (Topic, KernelCause) {
        let unit = self.words.unit;
        let described = self.causes.entry(index).or_insert_with(|| {
            let cause = &unit.analysis.causes[index];
            let functions = kernel::symbols(unit, &cause.functions);
            let mut templates: Vec<_> = functions.iter().map(|symbol| names::qualified_name(symbol)).collect();
            templates.sort_unstable();
            templates.dedup();
            let stated = cause.unstated.is_empty();
            (
                Topic::Cause(cause.kind, templates),
                KernelCause { kind: cause.kind.into(), functions: functions.into(), stated },
            )
        });
        described.clone()
    }

    /// Words the finding for the worst of the kernels that show one topic.
    fn sighting(&self, signs: &[(Sign, FunctionId, usize)], kernels: &[Kernel]) -> Option<Sighting> {
        let Describer { unit, .. } = self.words;
        let weight = |sign: Sign, kernel: &Kernel| match sign {
            Sign::Cause(_) => kernel.need.at(TYPICAL_DEPTH),
            Sign::FalseAlarm(..) | Sign::Overflow => kernel.need.min_bytes,
        };
        let is_open = |sign| matches!(sign, Sign::Cause(index) if !unit.analysis.causes[index].unstated.is_empty());
        let worst = signs.iter().rev().max_by_key(|&&(sign, _, index)| (is_open(sign), weight(sign, &kernels[index])));
        let &(sign, id, index) = worst?;
        let kernel = &kernels[index];
        let mut finding = match sign {
            Sign::Cause(cause) => causes::finding(self.words, &unit.analysis.causes[cause], id, kernel),
            Sign::FalseAlarm(misled, closing) => false_alarm::finding(self.words, misled, closing, id, kernel),
            Sign::Overflow => overflow::finding(self.words, id, kernel),
        };
        let mut described = std::collections::BTreeSet::new();
        for &(sign, _, index) in signs {
            finding.kernels.push(index);
            match sign {
                Sign::Cause(cause) if described.insert(cause) => {
                    finding.functions.extend_from_slice(&self.causes[&cause].1.functions);
                }
                Sign::Overflow => finding.functions.push(kernels[index].symbol.clone()),
                Sign::Cause(_) | Sign::FalseAlarm(..) => {}
            }
        }
        finding.kernels.dedup();
        Some(Sighting { finding, weight: (weight(sign, kernel), kernel.arch) })
    }
}
