//! How much stack a function needs, as a number and as formulas in the depths that are not stated.

use std::collections::BTreeMap;

/// Past these, formulas and their terms are folded together. That keeps the cost linear, and can only raise a figure.
const MAX_FORMULAS: usize = 8;
const MAX_TERMS: usize = 8;

/// The depth at which formulas are compared, to tell which of them matters.
const TYPICAL_DEPTH: u64 = 16;

/// A group of functions that can call each other. Several causes can share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CycleId(pub(super) usize);

impl CycleId {
    /// Stands for the cycles that were folded into one term.
    pub const OTHERS: Self = Self(usize::MAX);
}

/// The need along paths that go round some cycles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    /// The bytes at depth 1.
    pub bytes_at_depth_1: u64,
    /// The bytes that each further level of each cycle adds.
    pub per_level: BTreeMap<CycleId, u64>,
}

impl Formula {
    /// The bytes that a level of every cycle adds.
    pub fn slope(&self) -> u64 {
        self.per_level.values().fold(0, |sum, bytes| sum.saturating_add(*bytes))
    }

    /// The constant term, as in `base + slope × depth`.
    pub fn base(&self) -> i128 {
        i128::from(self.bytes_at_depth_1) - i128::from(self.slope())
    }

    /// The bytes when every cycle goes `depth` levels deep.
    pub fn at(&self, depth: u64) -> u64 {
        self.bytes_at_depth_1.saturating_add(self.slope().saturating_mul(depth.saturating_sub(1)))
    }

    fn join(&mut self, other: &Self) {
        self.bytes_at_depth_1 = self.bytes_at_depth_1.max(other.bytes_at_depth_1);
        for (&cycle, &bytes) in &other.per_level {
            let ours = self.per_level.entry(cycle).or_default();
            *ours = bytes.max(*ours);
        }
        self.fold_terms();
    }

    fn fold_terms(&mut self) {
        while self.per_level.len() > MAX_TERMS {
            let Some((_, bytes)) = self.per_level.pop_first() else { break };
            let others = self.per_level.entry(CycleId::OTHERS).or_default();
            *others = others.saturating_add(bytes);
        }
    }
}

/// The most that any path needs. An alloca or a callee of unstated size counts as nothing here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackUsage {
    /// The bytes when no cycle of unstated depth is gone round.
    pub min_bytes: u64,
    /// The bytes when some are. The need is the largest of these and the floor.
    pub formulas: Vec<Formula>,
}

impl StackUsage {
    /// The bytes when every cycle of unstated depth goes `depth` levels deep.
    pub fn at(&self, depth: u64) -> u64 {
        self.formulas.iter().map(|formula| formula.at(depth)).fold(self.min_bytes, u64::max)
    }

    /// The bytes at a typical depth, by which functions are ranked.
    pub fn typical_bytes(&self) -> u64 {
        self.at(TYPICAL_DEPTH)
    }

    /// The formula to show: the largest at a typical depth, of those that go round `cycle` if one is given.
    pub fn main_formula(&self, cycle: Option<CycleId>) -> Option<&Formula> {
        let formulas = self.formulas.iter().filter(|it| cycle.is_none_or(|cycle| it.per_level.contains_key(&cycle)));
        formulas.max_by_key(|formula| formula.at(TYPICAL_DEPTH))
    }

    /// The most that one more level of every cycle adds.
    pub fn bytes_per_level(&self) -> u64 {
        self.formulas.iter().map(Formula::slope).max().unwrap_or(0)
    }

    /// The most that one more level of `cycle` adds, if its depth is not stated.
    pub fn bytes_per_level_of(&self, cycle: CycleId) -> Option<u64> {
        self.formulas.iter().filter_map(|formula| formula.per_level.get(&cycle)).max().copied()
    }

    /// The greatest depth that `bytes` are enough for. `None` where levels take no stack.
    pub fn depth_covered_by(&self, bytes: u64) -> Option<u64> {
        if self.at(1) > bytes {
            return Some(0);
        }
        self.formulas
            .iter()
            .filter_map(|formula| Some((bytes - formula.bytes_at_depth_1).checked_div(formula.slope())? + 1))
            .min()
    }

    pub(super) fn join(&mut self, other: &Self) {
        self.min_bytes = self.min_bytes.max(other.min_bytes);
        for formula in &other.formulas {
            let same_cycles = self.formulas.iter().position(|ours| ours.per_level.keys().eq(formula.per_level.keys()));
            match same_cycles.or((self.formulas.len() == MAX_FORMULAS).then_some(MAX_FORMULAS - 1)) {
                Some(index) => self.formulas[index].join(formula),
                None => self.formulas.push(formula.clone()),
            }
        }
    }

    fn map(mut self, change: impl Fn(u64) -> u64) -> Self {
        self.min_bytes = change(self.min_bytes);
        for formula in &mut self.formulas {
            formula.bytes_at_depth_1 = change(formula.bytes_at_depth_1);
        }
        self
    }

    pub(super) fn plus(self, bytes: u64) -> Self {
        self.map(|need| need.saturating_add(bytes))
    }

    /// A figure that has saturated stays so.
    pub(super) fn minus(self, bytes: u64) -> Self {
        self.map(|need| if need == u64::MAX { need } else { need.saturating_sub(bytes) })
    }

    /// Takes this as the need at depth 1 of `cycle`, and adds its further levels. That leaves no floor.
    pub(super) fn recursing(mut self, cycle: CycleId, per_level: u64) -> Self {
        let only_this = Formula { bytes_at_depth_1: self.min_bytes, per_level: BTreeMap::new() };
        if !self.formulas.iter().any(|formula| formula.bytes_at_depth_1 >= self.min_bytes) {
            self.formulas.push(only_this);
        }
        for formula in &mut self.formulas {
            formula.per_level.insert(cycle, per_level);
            formula.fold_terms();
        }
        Self { min_bytes: 0, ..self }
    }
}
