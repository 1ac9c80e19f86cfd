//! Puts a search's sets into terms that a programmer knows. No bound rests on this.

use custack_model::body::{Comparison, Op, Port, Space, Value};
use custack_model::{DepthDriver, Progress, Proof};
use rustc_hash::FxHashSet;

use super::bdd::{Bdd, Diagrams};
use super::code::{Base, Lifted};
use super::search::{Level, Search};
use super::words::{Leaf, WordId};

/// What an explanation may cost, whatever the search has left.
const MAX_STEPS: u64 = 1_000_000;

impl Search<'_, '_> {
    pub fn proof(&mut self, depth: u64) -> Proof {
        self.encoder.words.diagrams.allow(MAX_STEPS);
        // Where no kernel can enter the cycle at all, there may be no second level to look at.
        let Some(levels) = self.levels.get(..=depth as usize).map(<[_]>::to_vec) else { return Proof::default() };
        let numbers = self.numbers(&levels);
        let proof = match &numbers[..] {
            [a, b] if a.len() == b.len() && self.is_range([a, b], &levels) => {
                Some(Proof { progress: Progress::Narrows, ..Proof::default() })
            }
            _ => numbers.iter().find_map(|number| self.shown_by(number, &levels)),
        };
        proof.filter(|_| self.encoder.words.diagrams.has_budget()).unwrap_or_default()
    }

    /// The arguments of the first counted function that matter, each as its one or two words.
    fn numbers(&mut self, levels: &[Level]) -> Vec<Vec<WordId>> {
        let words = &mut self.encoder.words;
        let mut used: Vec<_> = levels.iter().take(4).flat_map(|level| words.support(level[0])).collect();
        used.sort_unstable();
        used.dedup();
        let number = |&low: &WordId| {
            let next = match words[low].leaf {
                Leaf::Argument(Port(port)) => Leaf::Argument(Port(port.wrapping_add(1))),
                Leaf::Slot(base, offset) => Leaf::Slot(base, offset + 4),
                _ => return None,
            };
            let high = words.find(words[low].owner, next).filter(|&high| words[high].is_high);
            (!words[low].is_high).then(|| [low].into_iter().chain(high).collect())
        };
        used.iter().filter_map(number).collect()
    }

    /// The proof, if this argument alone is enough for it.
    fn shown_by(&mut self, number: &[WordId], levels: &[Level]) -> Option<Proof> {
        let words = &mut self.encoder.words;
        let leaves: Vec<_> = number.iter().map(|&id| words[id].leaf).collect();
        let bits: Vec<_> = number.iter().flat_map(|&id| words[id].bits.clone()).collect();
        let mut alone = |level: &Level| {
            // A slot is read only through a pointer to a frame.
            let frames = words.iter().filter(|it| matches!(it.leaf, Leaf::PointsToFrame(_))).map(|it| it.bits[0]);
            let set = frames.collect::<Vec<_>>().into_iter().fold(level[0], |set, bit| words.diagrams.and(set, bit));
            words.forget(set, |word| !leaves.contains(&word.leaf))
        };
        let sets: Vec<_> = levels[1..].iter().map(&mut alone).collect();
        let mut beyond = levels.last()?.clone();
        beyond[0] = *sets.last()?;
        if !self.is_out_of_reach(&beyond) {
            return None;
        }
        let diagrams = &self.encoder.words.diagrams;
        let ends = |is_signed, is_least| {
            let ends: Vec<_> =
                sets.iter().map_while(|&set| extreme(diagrams, set, &bits, is_signed, is_least)).collect();
            let is_bounded = ends.first() != extreme(diagrams, Bdd::TRUE, &bits, is_signed, is_least).as_ref();
            (is_bounded && ends.len() > 2 && ends.windows(2).all(|pair| pair[0] != pair[1])).then_some(ends)
        };
        let falling = |is_signed| {
            let starts: Vec<_> = ends(is_signed, true)?.iter().map(|least| least - 1).collect();
            let until = starts[0];
            let progress =
                divisor(&starts).map_or(Progress::Falls(until), |divisor| Progress::Divides { divisor, until });
            Some(Proof { progress, largest_starts: if levels[0].len() == 1 { starts } else { Vec::new() } })
        };
        let rising =
            |is_signed| Some(Proof { progress: Progress::Rises(ends(is_signed, false)?[0] + 1), ..Proof::default() });
        falling(true)
            .or_else(|| rising(true).filter(|_| ends(false, true).is_none()))
            .or_else(|| falling(false))
            .or_else(|| rising(false))
    }

    /// Whether the recursion stops where two arguments meet.
    fn is_range(&mut self, numbers: [&[WordId]; 2], levels: &[Level]) -> bool {
        let words = &mut self.encoder.words;
        let [a, b] = numbers.map(|it| it.iter().flat_map(|&id| words[id].bits.clone()).collect::<Vec<_>>());
        let meet = words.diagrams.compare(Comparison::Eq, &a, &b);
        levels.len() > 3 && words.diagrams.and(meet, levels[1][0]) == Bdd::FALSE
    }

    pub fn driver(&mut self) -> Option<DepthDriver> {
        self.encoder.words.diagrams.allow(MAX_STEPS);
        self.deciding_parameter().or_else(|| self.tests_memory().then_some(DepthDriver::Memory))
    }

    /// A parameter that decides whether a kernel reaches the last level, once it reaches the one before.
    fn deciding_parameter(&mut self) -> Option<DepthDriver> {
        let [_, _, .., before, last] = &self.levels.clone()[..] else { return None };
        let (before, last) = (self.reaching(before)?, self.reaching(last)?);
        let words = &mut self.encoder.words;
        self.approach.roots.iter().zip(before.into_iter().zip(last)).find_map(|(&kernel, (before, last))| {
            let lifted = self.encoder.code.lifted(kernel)?;
            let difference = words.diagrams.xor(before, last);
            let offset = words.support(difference).into_iter().find_map(|id| match words[id].leaf {
                Leaf::Parameter(offset) => Some(offset),
                _ => None,
            });
            let position = lifted.body.parameters.iter().rposition(|&start| Some(start) <= offset)?;
            Some(DepthDriver::Parameter { kernel, position })
        })
    }

    /// Whether a load decides a recursive call, or gives an argument that does.
    fn tests_memory(&self) -> bool {
        let loaded = self.encoder.words.iter().filter_map(|word| match word.leaf {
            Leaf::Defined(value, _) => Some((word.owner?, value)),
            _ => None,
        });
        let mut values = self.encoder.guards.iter().copied().chain(loaded);
        values
            .any(|(function, value)| self.encoder.code.lifted(function).is_some_and(|it| comes_from_memory(&it, value)))
    }
}

/// What the starts grow by from level to level, if that is a factor.
fn divisor(starts: &[i128]) -> Option<u64> {
    let [.., a, b, c] = starts[..starts.len().min(8)] else { return None };
    let factor = (2 * (c - b) + (b - a)) / (2 * (b - a));
    let is_close = ((c - b) - factor * (b - a)).abs() * 8 <= c - b;
    (factor > 1 && is_close).then(|| factor.try_into().ok())?
}

/// The least or the greatest number in a set that depends on its bits alone.
fn extreme(diagrams: &Diagrams, mut set: Bdd, bits: &[Bdd], is_signed: bool, is_least: bool) -> Option<i128> {
    let mut number = 0;
    for (index, &bit) in bits.iter().enumerate().rev() {
        let weight = if is_signed && index + 1 == bits.len() { -(1_i128 << index) } else { 1 << index };
        let mut is_set = (weight < 0) == is_least;
        let decision = diagrams.decision(set);
        if decision.variable == diagrams.decision(bit).variable {
            is_set = if is_set { decision.if_set != Bdd::FALSE } else { decision.if_clear == Bdd::FALSE };
            set = if is_set { decision.if_set } else { decision.if_clear };
        }
        number += weight * i128::from(is_set);
    }
    (set == Bdd::TRUE).then_some(number)
}

fn comes_from_memory(function: &Lifted, value: Value) -> bool {
    let (mut seen, mut pending) = (FxHashSet::default(), vec![value]);
    while let Some(value) = pending.pop() {
        match &function.body[value].op {
            Op::Load(access) if function.is_in_frame(access.address) => {}
            Op::Load(access)
                if access.space == Space::Local
                    && matches!(function.locate(access.address), Some((Base::Argument(_), _))) => {}
            Op::Load(_) => return true,
            op => pending.extend(op.operands().filter(|&operand| seen.insert(operand))),
        }
    }
    false
}
