//! What a kernel would need if the user stated the depths and the allocas that are missing.
//!
//! The solver's formulas have no term for an alloca, and take a fact to hold only for the function that lacks it, while
//! a NAME matches its instances and overloads too. So the module is solved again with each missing fact stated as a huge
//! number. The quotient of the result is then the bytes for each step of that fact, and the remainder is the rest.

use std::collections::{BTreeMap, BTreeSet};

use custack_analysis::{AnalysedModule, Analysis, CycleId, Facts, Formula};
use custack_model::names::Pattern;
use custack_model::{Alloca, ClaimKind, Fact, FunctionId};

pub use super::need::{Line, Remedy, WhatIf};
use crate::record::{Cause, FunctionRecord};

/// More bytes than any stack that the driver allows.
const HUGE: u64 = 1 << 24;
/// Each costs a run of the solver, so a module with more gets no answer.
const MAX_UNKNOWNS: usize = 48;

/// Missing facts that are given one number: those of one cycle, or of one alloca.
pub type Unknown = BTreeSet<Remedy>;

impl FunctionRecord {
    /// What it would need if the missing facts were stated, where the report has that.
    pub fn what_if(&self) -> Option<&WhatIf> {
        self.call_graph.as_ref()?.what_if.as_deref()
    }
}

/// The facts that a cause lacks, with NAMEs that reach no further than they must. `walk` would match `bvh::walk` too, and a
/// fact about an alloca in the source counts for every alloca that may have been inlined from there.
pub fn remedies(cause: &Cause) -> Unknown {
    let exact = |(kind, name): &Remedy| match kind {
        ClaimKind::Depth => (*kind, format!("::{name}")),
        ClaimKind::Alloca => {
            (*kind, format!("::{}{}", name.trim_end_matches(Pattern::AS_COMPILED), Pattern::AS_COMPILED))
        }
        _ => (*kind, name.clone()),
    };
    cause.remedies.iter().map(exact).collect()
}

/// The unknowns of these groups of causes, each from one module. Cycles that share a NAME share its number, so they are one unknown.
pub fn unknowns<'c>(causes: impl IntoIterator<Item = impl IntoIterator<Item = &'c Cause>>) -> Vec<Unknown> {
    let mut distinct = BTreeSet::new();
    for of_one_module in causes {
        let mut cycles = BTreeMap::<_, Unknown>::new();
        for cause in of_one_module {
            match cause.cycle {
                Some(cycle) => cycles.entry(cycle).or_default().extend(remedies(cause)),
                None if cause.lacks(ClaimKind::Alloca) => _ = distinct.insert(remedies(cause)),
                None => {}
            }
        }
        distinct.extend(cycles.into_values().filter(|unknown| !unknown.is_empty()));
    }
    let mut merged: Vec<Unknown> = Vec::new();
    for mut unknown in distinct {
        let overlapping: Vec<_> = merged.extract_if(.., |other| !other.is_disjoint(&unknown)).collect();
        unknown.extend(overlapping.into_iter().flatten());
        merged.push(unknown);
    }
    merged.sort();
    merged
}

/// The runs of the solver for one module.
pub(crate) struct Trials {
    alloca_step: u64,
    /// The unknown of each cycle.
    cycles: BTreeMap<CycleId, Remedy>,
    /// Every alloca at its least, and no depth stated.
    open: Analysis,
    /// The same with every alloca huge, and with each alone.
    all_allocas: Analysis,
    each_alloca: Vec<(Remedy, Analysis)>,
    /// Every unknown at its least.
    least: Analysis,
    /// The same with one depth huge.
    each_depth: Vec<(Remedy, Analysis)>,
}

impl Trials {
    /// `causes` are those that the module's kernels reach.
    pub fn run(code: &AnalysedModule, stated: &Facts, causes: &[&Cause]) -> Option<Self> {
        let unknowns = unknowns([causes.iter().copied()]);
        if unknowns.is_empty() || unknowns.len() > MAX_UNKNOWNS || !code.module.kind.has_exact_frames() {
            return None;
        }
        let alignments = code.module.functions.iter().map(|function| function.frame.layout().largest_alignment());
        let alloca_step = alignments.fold(Alloca::GRAIN, u64::max);
        let solve = |has_depths: bool, is_huge: &dyn Fn(&Remedy) -> bool| {
            let fact = |remedy @ (kind, name): &Remedy| {
                let steps = if is_huge(remedy) { HUGE } else { 0 };
                let number = match kind {
                    ClaimKind::Alloca => steps.saturating_mul(alloca_step).saturating_add(Alloca::GRAIN),
                    _ => has_depths.then_some(1 + steps)?,
                };
                Some(Fact::stated(name.parse().ok()?, kind.with_number(number)?))
            };
            let facts = stated.iter().map(|(_, fact)| fact.clone()).chain(unknowns.iter().flatten().filter_map(fact));
            code.analysis.with_facts(&code.module, &facts.collect())
        };
        let each = |has_depths: bool| {
            let of_kind = unknowns.iter().filter_map(|unknown| Some((unknown.first()?, unknown)));
            let of_kind = of_kind.filter(|((kind, _), _)| (*kind != ClaimKind::Alloca) == has_depths);
            of_kind.map(|(first, unknown)| (first.clone(), solve(has_depths, &|it| unknown.contains(it)))).collect()
        };
        let of_cycle = |cause: &&Cause| {
            let unknown = unknowns.iter().find(|unknown| !unknown.is_disjoint(&remedies(cause)))?;
            Some((cause.cycle?, unknown.first()?.clone()))
        };
        Some(Self {
            alloca_step,
            cycles: causes.iter().filter_map(of_cycle).collect(),
            open: solve(false, &|_| false),
            all_allocas: solve(false, &|_| true),
            each_alloca: each(false),
            least: solve(true, &|_| false),
            each_depth: each(true),
        })
    }

    pub fn what_if(&self, kernel: FunctionId) -> WhatIf {
        let floor = |bytes| Line { bytes, ..Line::default() };
        let mut lines: Vec<_> = formulas(&self.open, kernel).iter().map(|formula| self.line(formula)).collect();
        lines.push(floor(self.least.need(kernel).min_bytes));
        self.add_allocas(kernel, &mut lines);
        for (depth, trial) in &self.each_depth {
            cover(&mut lines, depth, trial.need(kernel).min_bytes);
        }
        WhatIf { lines, alloca_step: self.alloca_step, is_bound: self.least.bound(kernel).is_some() }
    }

    /// The unknowns that a term of a formula goes by. Cycles that were folded into one term can be any of them.
    fn depths_of(&self, cycle: CycleId) -> Vec<Remedy> {
        let all = || self.each_depth.iter().map(|(depth, _)| depth.clone()).collect();
        self.cycles.get(&cycle).map_or_else(all, |depth| vec![depth.clone()])
    }

    fn line(&self, formula: &Formula) -> Line {
        let mut line = Line { bytes: formula.bytes_at_depth_1, ..Line::default() };
        for (&cycle, &bytes) in &formula.per_level {
            self.depths_of(cycle).into_iter().for_each(|depth| line.add(vec![depth], bytes));
        }
        line
    }

    /// Where no path holds two allocas, each has lines of its own. Otherwise they are all charged to every line.
    fn add_allocas(&self, kernel: FunctionId, lines: &mut Vec<Line>) {
        let holds_one = |formula: &Formula| formula.at(2) / HUGE < 2 * self.alloca_step;
        let are_apart = formulas(&self.all_allocas, kernel).iter().all(holds_one);
        for (alloca, trial) in &self.each_alloca {
            let through: Vec<_> = formulas(trial, kernel).into_iter().filter(|it| it.at(2) >= HUGE).collect();
            let mut charge = Line::default();
            for formula in through {
                let mut own = Line::default();
                own.add(vec![alloca.clone()], formula.bytes_at_depth_1 / HUGE);
                for (&cycle, bytes) in formula.per_level.iter().filter(|(_, bytes)| **bytes >= HUGE) {
                    self.depths_of(cycle)
                        .into_iter()
                        .for_each(|depth| own.add(vec![alloca.clone(), depth], bytes / HUGE));
                }
                if are_apart && own.terms.len() == 1 {
                    own.bytes = formula.bytes_at_depth_1 % HUGE;
                    own.terms.extend(self.line(&formula).terms);
                    lines.push(own);
                    continue;
                }
                for (factors, bytes) in own.terms {
                    charge.terms.entry(factors).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
                }
            }
            lines.iter_mut().for_each(|line| line.terms.extend(charge.terms.clone()));
        }
    }
}

impl Line {
    fn add(&mut self, factors: Vec<Remedy>, bytes: u64) {
        let term = self.terms.entry(factors).or_default();
        *term = term.saturating_add(bytes);
    }
}

/// A kernel's formulas, and its floor as one more.
fn formulas(analysis: &Analysis, kernel: FunctionId) -> Vec<Formula> {
    let mut need = analysis.need(kernel);
    need.formulas.push(Formula { bytes_at_depth_1: need.min_bytes, per_level: BTreeMap::new() });
    need.formulas
}

/// Raises the lines that go by `depth` until they cover what the solver `found` for a huge one.
fn cover(lines: &mut Vec<Line>, depth: &Remedy, found: u64) {
    let (factors, per_level, rest) = (vec![depth.clone()], found / HUGE, found % HUGE);
    let steepest = lines.iter().filter_map(|line| Some((*line.terms.get(&factors)?, line.bytes))).max();
    match steepest {
        _ if per_level == 0 => {}
        None => lines.push(Line { bytes: rest, terms: [(factors, per_level)].into() }),
        Some((known_per_level, known_rest)) => {
            for line in lines.iter_mut().filter(|line| line.terms.contains_key(&factors)) {
                line.bytes = line.bytes.saturating_add(rest.saturating_sub(known_rest));
                line.add(factors.clone(), per_level.saturating_sub(known_per_level));
            }
        }
    }
}
