//! The words of a program's state, and the variables that stand for their bits.

use custack_model::FunctionId;
use custack_model::body::{CallId, Port, Value};
use rustc_hash::FxHashMap;

use super::arithmetic::Bits;
use super::bdd::{Bdd, Change, Diagrams, Variable};
use super::code::Base;

/// A proof that needs more words has spent its budget. This also limits how deep a diagram can be.
const MAX_WORDS: usize = 256;

/// Which word of a function it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    Argument(Port),
    Result(CallId, Port),
    /// The low or the high word of a phi or a load.
    Defined(Value, usize),
    /// The same of a value that is not worked out.
    Free(Value, usize),
    /// A comparison that has no bearing on anything that is followed. One bit.
    Ignored(Value),
    /// The word of a frame at this offset.
    Slot(Base, i32),
    /// Whether this argument points into a frame, where no other thread can write. One bit.
    PointsToFrame(Port),
    /// A word of the kernel's parameters, which belongs to no function.
    Parameter(u32),
    /// Stands in for this bit where it chooses between two numbers.
    Choice(Bdd),
    /// Stands in for this bit where it is added to a number.
    Carry(Bdd),
    /// A further copy of a word, with which to relate two moments.
    Copy(WordId, Moment),
}

/// Where in a run of levels a copy of a word is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Moment {
    End,
    Middle,
}

impl Leaf {
    /// The argument through which it enters its function, if it comes from the caller.
    pub fn port(self) -> Option<Port> {
        match self {
            Self::Argument(port) | Self::Slot(Base::Argument(port), _) | Self::PointsToFrame(port) => Some(port),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WordId(u32);

#[derive(Clone)]
pub struct Word {
    pub owner: Option<FunctionId>,
    pub leaf: Leaf,
    /// Whether it is ordered as the upper half of a 64-bit number.
    pub is_high: bool,
    pub bits: Bits,
}

/// What becomes of a word.
pub enum Fate {
    Keep,
    Replace(Bits),
    Forget,
}

/// Variables are ordered by the significance of their bit, and only then by their word. Sums and comparisons of
/// different words then have diagrams that grow no faster than their width. Truth values come first.
pub struct Words {
    pub diagrams: Diagrams,
    words: Vec<Word>,
    ids: FxHashMap<(Option<FunctionId>, Leaf), WordId>,
    copies: usize,
}

impl std::ops::Index<WordId> for Words {
    type Output = Word;

    fn index(&self, id: WordId) -> &Word {
        &self.words[id.0 as usize]
    }
}

/// The word of a variable, and its bit in that word.
fn word_and_bit(variable: Variable) -> (WordId, usize) {
    (WordId(variable & 0xffff), (95 - (variable >> 16) as usize) % 32)
}

impl Words {
    pub fn new(budget: u64) -> Self {
        Self { diagrams: Diagrams::new(budget), words: Vec::new(), ids: FxHashMap::default(), copies: 0 }
    }

    /// How many there are, without copies.
    pub fn count(&self) -> usize {
        self.words.len() - self.copies
    }

    pub fn find(&self, owner: Option<FunctionId>, leaf: Leaf) -> Option<WordId> {
        self.ids.get(&(owner, leaf)).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Word> {
        self.words.iter()
    }

    /// The word for a leaf. Its first use decides its place in the order.
    pub fn word(&mut self, owner: Option<FunctionId>, leaf: Leaf, width: usize, is_high: bool) -> WordId {
        if let Some(id) = self.find(owner, leaf) {
            return id;
        }
        if self.words.len() >= MAX_WORDS {
            self.diagrams.spend(u32::MAX as usize);
        }
        let id = WordId(self.words.len() as u32);
        let significance = if width == 1 && !matches!(leaf, Leaf::Carry(_)) { 64 } else { 32 * u32::from(is_high) };
        let lowest = 95 - significance;
        let bits = (0..width as u32).map(|bit| self.diagrams.variable((lowest - bit) << 16 | id.0 & 0xffff)).collect();
        self.words.push(Word { owner, leaf, is_high, bits });
        self.ids.insert((owner, leaf), id);
        self.copies += usize::from(matches!(leaf, Leaf::Copy(..)));
        id
    }

    pub fn bits(&mut self, owner: Option<FunctionId>, leaf: Leaf, width: usize, is_high: bool) -> Bits {
        let id = self.word(owner, leaf, width, is_high);
        self[id].bits.clone()
    }

    /// The words that `set` depends on, in order.
    pub fn support(&mut self, set: Bdd) -> Vec<WordId> {
        let mut is_used = vec![false; self.words.len()];
        self.diagrams.support(set, |it| is_used[word_and_bit(it).0.0 as usize] = true);
        (0..).zip(is_used).filter(|(_, is_used)| *is_used).map(|(id, _)| WordId(id)).collect()
    }

    /// Changes these words all at once.
    pub fn rewrite(&mut self, set: Bdd, fates: Vec<(WordId, Fate)>) -> Bdd {
        if fates.iter().all(|(_, fate)| matches!(fate, Fate::Keep)) {
            return set;
        }
        let mut by_word = vec![&Fate::Keep; self.words.len()];
        fates.iter().for_each(|(id, fate)| by_word[id.0 as usize] = fate);
        self.diagrams.rewrite(set, &|variable| {
            let (id, bit) = word_and_bit(variable);
            match by_word[id.0 as usize] {
                Fate::Keep => Change::Keep,
                Fate::Replace(bits) => bits.get(bit).map_or(Change::Forget, |&bit| Change::Replace(bit)),
                Fate::Forget => Change::Forget,
            }
        })
    }

    /// The states that are in both sets for some value of the words that are this copy of another.
    pub fn join(&mut self, a: Bdd, b: Bdd, moment: Moment) -> Bdd {
        let words = &self.words;
        let is_hidden =
            |variable| matches!(words[word_and_bit(variable).0.0 as usize].leaf, Leaf::Copy(_, it) if it == moment);
        self.diagrams.join(a, b, moment as u8, &is_hidden)
    }

    /// The states that are in `set` for some value of these words.
    pub fn forget(&mut self, set: Bdd, which: impl Fn(&Word) -> bool) -> Bdd {
        if set.is_constant() || !self.words.iter().any(&which) {
            return set;
        }
        let forgotten = self.support(set).into_iter().filter(|&id| which(&self[id])).map(|id| (id, Fate::Forget));
        let fates = forgotten.collect();
        self.rewrite(set, fates)
    }
}
