//! Matches a symbol against many patterns at once.

use std::sync::{Arc, Mutex, PoisonError};

use aho_corasick::AhoCorasick;
use rustc_hash::FxHashMap;

use super::pattern::{Candidate, Pattern};

/// Patterns, indexed by a word that every symbol which they match must hold. A symbol is tried only against those whose
/// word it has, so thousands of patterns cost little more than one.
#[derive(Clone, Debug, Default)]
pub struct PatternSet {
    patterns: Vec<Pattern>,
    words: Option<AhoCorasick>,
    /// The pattern of each word.
    indexed: Vec<usize>,
    /// The patterns that require no word, such as `*`.
    unindexed: Vec<usize>,
    /// The answers so far, since a library repeats each symbol for every architecture.
    answers: Arc<Mutex<FxHashMap<String, Vec<usize>>>>,
}

impl FromIterator<Pattern> for PatternSet {
    fn from_iter<I: IntoIterator<Item = Pattern>>(patterns: I) -> Self {
        let patterns: Vec<_> = patterns.into_iter().collect();
        let (indexed, unindexed): (Vec<_>, _) = (0..patterns.len()).partition(|&at| !patterns[at].keyword().is_empty());
        let words = (!indexed.is_empty()).then(|| {
            AhoCorasick::new(indexed.iter().map(|&at| patterns[at].keyword())).expect("the words are below its limits")
        });
        Self { patterns, words, indexed, unindexed, answers: Arc::default() }
    }
}

impl PatternSet {
    /// The indices of the patterns that match `symbol`, in order.
    pub fn matching(&self, symbol: &str) -> Vec<usize> {
        let found = self.words.iter().flat_map(|words| words.find_overlapping_iter(symbol));
        let mut candidates: Vec<_> = found.map(|word| self.indexed[word.pattern()]).collect();
        candidates.extend(&self.unindexed);
        if candidates.is_empty() {
            return candidates;
        }
        let answers = || self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = answers().get(symbol) {
            return known.clone();
        }
        candidates.sort_unstable();
        candidates.dedup();
        let candidate = Candidate::new(symbol);
        candidates.retain(|&at| self.patterns[at].matches_candidate(&candidate));
        answers().insert(symbol.into(), candidates.clone());
        candidates
    }
}
