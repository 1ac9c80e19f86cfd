//! Relates the arguments of one level to those of the next.
//!
//! The function is run backwards once, to a copy of its arguments that stands for any value. A further level then costs
//! one operation on diagrams, however much arithmetic lies between two calls.

use custack_model::body::Comparison;
use rustc_hash::FxHashMap;

use super::bdd::Bdd;
use super::search::Search;
use super::words::{Fate, Leaf, Moment, WordId, Words};

/// What it may cost to see that a counter runs too far.
const STEPS_FOR_SQUARING: u64 = 500_000;
/// A relation may cost as much as this many levels. Some are huge where the levels are not, as that of a long shift.
const LEVELS_FOR_RELATION: u64 = 16;

/// How a counted function calls itself.
#[derive(Clone)]
pub struct Transition {
    arguments: Vec<WordId>,
    /// Holds wherever the arguments can lead to a call with their copies at [`Moment::End`].
    relation: Bdd,
}

impl Transition {
    /// The arguments that can lead to a call with arguments in `set`, which may depend on no other word of a function.
    pub fn before(&self, words: &mut Words, set: Bdd) -> Bdd {
        let at_end = self.rename(words, set, None, Moment::End);
        words.join(self.relation, at_end, Moment::End)
    }

    /// Relates levels that are twice as far apart.
    fn square(&mut self, words: &mut Words) {
        let first = self.rename(words, self.relation, Some(Moment::End), Moment::Middle);
        let second = self.rename(words, self.relation, None, Moment::Middle);
        self.relation = words.join(first, second, Moment::Middle);
    }

    fn rename(&self, words: &mut Words, set: Bdd, from: Option<Moment>, to: Moment) -> Bdd {
        let fate = |&id: &WordId| {
            let (from, to) = (from.map_or(id, |from| copy(words, id, from)), copy(words, id, to));
            (from, Fate::Replace(words[to].bits.clone()))
        };
        let fates = self.arguments.iter().map(fate).collect();
        words.rewrite(set, fates)
    }
}

impl Search<'_, '_> {
    /// A transition that gives the further levels of a sole counted function, if it is cheap and loses nothing.
    pub fn shortcut(&mut self, steps_for_level: u64) -> Option<Transition> {
        let [.., before, last] = &self.levels[..] else { return None };
        // What a loop loses when it is cut short depends on where it is to lead.
        let (&[before], &[last], false) = (&before[..], &last[..], self.encoder.has_widened) else { return None };
        let limit = self.encoder.words.diagrams.restrict(LEVELS_FOR_RELATION * steps_for_level);
        let had_costly_value = self.encoder.has_costly_value;
        let mut transition = self.transition(0);
        let relation = self.followed_only(transition.relation);
        let words = &mut self.encoder.words;
        transition.relation = words.diagrams.and(relation, self.levels[1][0]);
        let is_closed = arguments(words, transition.relation).iter().all(|id| transition.arguments.contains(id));
        let steps = words.diagrams.steps();
        let again = transition.before(words, before);
        let is_quicker = words.diagrams.steps() - steps < steps_for_level;
        let is_same = words.diagrams.and(again, before) == last;
        let has_widened = std::mem::take(&mut self.encoder.has_widened);
        self.encoder.has_costly_value = had_costly_value;
        (words.diagrams.restore(limit) && is_closed && is_quicker && is_same && !has_widened).then_some(transition)
    }

    /// Whether some counted function can go on calling itself to more than `depth` levels. No proof rests on this: it
    /// only spares a search the levels of a counter that runs too far.
    pub fn surely_exceeds(&mut self, depth: u64) -> bool {
        let going_on = |search: &mut Self, index| {
            let mut transition = search.shortcut.clone().unwrap_or_else(|| search.transition(index));
            let words = &mut search.encoder.words;
            (0..=depth.max(1).ilog2()).for_each(|_| transition.square(words));
            transition.before(words, Bdd::TRUE)
        };
        let level = self.settled(STEPS_FOR_SQUARING, |search| {
            (0..search.question.counted.len()).map(|index| going_on(search, index)).collect::<Vec<_>>()
        });
        level.is_some_and(|level| !self.is_out_of_reach(&level))
    }

    /// For the arguments that the last level depends on.
    fn transition(&mut self, index: usize) -> Transition {
        let (function, words) = (self.question.counted[index], &mut self.encoder.words);
        let arguments = arguments(words, self.levels.last().map_or(Bdd::FALSE, |level| level[index]));
        let mut arrival = vec![Bdd::FALSE; self.question.counted.len()];
        arrival[index] = arguments.iter().fold(Bdd::TRUE, |all, &id| {
            let (now, end) = (words[id].bits.clone(), copy(words, id, Moment::End));
            let same = words.diagrams.compare(Comparison::Eq, &now, &words[end].bits.clone());
            words.diagrams.and(all, same)
        });
        Transition { arguments, relation: self.calling(function, &arrival, &mut FxHashMap::default()) }
    }
}

/// The words of `set` that can differ from level to level.
fn arguments(words: &mut Words, set: Bdd) -> Vec<WordId> {
    words.support(set).into_iter().filter(|&id| words[id].owner.is_some()).collect()
}

fn copy(words: &mut Words, id: WordId, moment: Moment) -> WordId {
    words.word(None, Leaf::Copy(id, moment), words[id].bits.len(), words[id].is_high)
}
