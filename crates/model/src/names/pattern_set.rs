//! Matches a symbol against many patterns at once.

use std::sync::{Arc, Mutex, PoisonError};

use aho_corasick::AhoCorasick;
use rustc_hash::FxHashMap;

use super::fit::Fit;
use super::pattern::{Candidate, Pattern};

/// The time to build an automaton grows with the square of its words, so each takes only this many.
const WORDS_PER_AUTOMATON: usize = 4096;

/// The index of each pattern that matches a symbol, and how well it fits.
type Matches = Vec<(usize, Fit)>;

/// Patterns, indexed by a word that every symbol which they match must hold. A symbol is tried only against those whose
/// word it has, so thousands of patterns cost little more than one.
#[derive(Clone, Debug, Default)]
pub struct PatternSet {
    patterns: Vec<Pattern>,
    words: Vec<AhoCorasick>,
    /// The pattern of each word.
    indexed: Vec<usize>,
    /// The patterns that require no word, such as `*`.
    unindexed: Vec<usize>,
    /// The answers so far, since a library repeats each symbol for every architecture.
    answers: Arc<Mutex<FxHashMap<String, Matches>>>,
}

impl FromIterator<Pattern> for PatternSet {
    fn from_iter<I: IntoIterator<Item = Pattern>>(patterns: I) -> Self {
        let patterns: Vec<_> = patterns.into_iter().collect();
        let (indexed, unindexed): (Vec<_>, _) = (0..patterns.len()).partition(|&at| !patterns[at].keyword().is_empty());
        let automaton = |part: &[usize]| {
            AhoCorasick::new(part.iter().map(|&at| patterns[at].keyword())).expect("the words are below its limits")
        };
        let words = indexed.chunks(WORDS_PER_AUTOMATON).map(automaton).collect();
        Self { patterns, words, indexed, unindexed, answers: Arc::default() }
    }
}

impl PatternSet {
    /// The indices of the patterns that match `symbol`, in order.
    pub fn matching(&self, symbol: &str) -> Vec<usize> {
        self.fitting(symbol).into_iter().map(|(at, _)| at).collect()
    }

    /// As [`Self::matching`], each with its [`Pattern::fit`].
    pub fn fitting(&self, symbol: &str) -> Matches {
        let mut candidates = Vec::new();
        for (words, indexed) in self.words.iter().zip(self.indexed.chunks(WORDS_PER_AUTOMATON)) {
            candidates.extend(words.find_overlapping_iter(symbol).map(|word| indexed[word.pattern()]));
        }
        candidates.extend(&self.unindexed);
        if candidates.is_empty() {
            return Vec::new();
        }
        let answers = || self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = answers().get(symbol) {
            return known.clone();
        }
        candidates.sort_unstable();
        candidates.dedup();
        let candidate = Candidate::new(symbol);
        candidates.retain(|&at| self.patterns[at].matches_candidate(&candidate));
        let found: Matches = candidates.into_iter().map(|at| (at, self.patterns[at].fit_match(&candidate))).collect();
        answers().insert(symbol.into(), found.clone());
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_many_patterns_finds_its_own_symbol() {
        let count = 2 * WORDS_PER_AUTOMATON + 5;
        let set: PatternSet = (0..count).map(|index| format!("step{index:05}").parse().unwrap()).collect();
        for index in [0, WORDS_PER_AUTOMATON - 1, WORDS_PER_AUTOMATON, count - 1, 0] {
            assert_eq!(set.matching(&format!("_Z9step{index:05}i")), [index]);
        }
        assert!(set.matching("_Z10step00000xi").is_empty());
    }
}
