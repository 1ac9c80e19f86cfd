//! Sees quickly that a counter can run too far, so that its levels need not be worked out one by one.
//!
//! No proof rests on this: it only ends a search early.

use custack_model::body::Comparison;
use rustc_hash::FxHashMap;

use super::bdd::Bdd;
use super::search::Search;
use super::words::{Fate, Leaf, WordId, Words};

const MAX_STEPS: u64 = 500_000;

/// The copies of a word: at the end of a run of levels, and half way.
const END: u8 = 0;
const MIDDLE: u8 = 1;

impl Search<'_, '_> {
    /// Whether some counted function can go on calling itself to more than `depth` levels.
    pub fn surely_exceeds(&mut self, depth: u64) -> bool {
        let level = self.settled(MAX_STEPS, |search| {
            (0..search.question.counted.len()).map(|index| search.going_on(index, depth)).collect::<Vec<_>>()
        });
        level.is_some_and(|level| !self.is_out_of_reach(&level))
    }

    /// Relates the arguments of one level to those of the next, and squares that relation until it spans `depth`.
    fn going_on(&mut self, index: usize, depth: u64) -> Bdd {
        let (function, words) = (self.question.counted[index], &mut self.encoder.words);
        let mut arguments = words.support(self.levels.last().map_or(Bdd::FALSE, |level| level[index]));
        arguments.retain(|&id| words[id].owner.is_some());
        let mut arrival = vec![Bdd::FALSE; self.question.counted.len()];
        arrival[index] = arguments.iter().fold(Bdd::TRUE, |all, &id| {
            let (now, end) = (words[id].bits.clone(), copy(words, id, END));
            let same = words.diagrams.compare(Comparison::Eq, &now, &words[end].bits.clone());
            words.diagrams.and(all, same)
        });
        let mut relation = self.calling(function, &arrival, &mut FxHashMap::default());
        let words = &mut self.encoder.words;
        for _ in 0..=depth.max(1).ilog2() {
            let mut to_middle = |from: fn(&mut Words, WordId) -> WordId| {
                let fate = |&id: &WordId| {
                    let middle = copy(words, id, MIDDLE);
                    (from(words, id), Fate::Replace(words[middle].bits.clone()))
                };
                let fates = arguments.iter().map(fate).collect();
                words.rewrite(relation, fates)
            };
            let (first, second) = (to_middle(|words, id| copy(words, id, END)), to_middle(|_, id| id));
            let both = words.diagrams.and(first, second);
            relation = words.forget(both, |word| matches!(word.leaf, Leaf::Copy(_, MIDDLE)));
        }
        words.forget(relation, |word| matches!(word.leaf, Leaf::Copy(..)))
    }
}

fn copy(words: &mut Words, id: WordId, which: u8) -> WordId {
    words.word(None, Leaf::Copy(id, which), words[id].bits.len(), words[id].is_high)
}
