//! The nodes of binary decision diagrams, each stored once, and recent results of operations on them.

use std::ops::Not;

/// The size that the tables start with. Most proofs are small, and a page that is touched costs as much as many steps.
const FIRST_SLOTS: usize = 1 << 11;
/// The table of recent results stops growing at this size.
const MAX_RECENT: usize = 1 << 18;

/// A boolean function, or the set of inputs for which it holds. Equal functions are equal values.
///
/// The lowest bit negates the node that the others name, so a function and its negation share their nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bdd(u32);

impl Bdd {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);

    pub fn is_constant(self) -> bool {
        self <= Self::TRUE
    }

    pub fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn negated_if(self, condition: bool) -> Self {
        Self(self.0 ^ u32::from(condition))
    }

    /// Below [`Decisions::function_count`].
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// No diagram. It tells apart the operations in a key.
    pub fn tag(tag: u8) -> Self {
        Self(u32::MAX - u32::from(tag))
    }
}

impl Not for Bdd {
    type Output = Self;

    fn not(self) -> Self {
        self.negated_if(true)
    }
}

impl From<bool> for Bdd {
    fn from(holds: bool) -> Self {
        Self(holds.into())
    }
}

/// An input bit. Smaller ones are tested first.
pub type Variable = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Decision {
    pub variable: Variable,
    pub if_clear: Bdd,
    pub if_set: Bdd,
}

impl Decision {
    fn negated_if(self, condition: bool) -> Self {
        Self { if_clear: self.if_clear.negated_if(condition), if_set: self.if_set.negated_if(condition), ..self }
    }

    fn hash(self) -> usize {
        hash([Bdd(self.variable), self.if_clear, self.if_set])
    }
}

/// The operands of an operation. The first is never [`Bdd::FALSE`], which marks an empty slot.
pub type Key = [Bdd; 3];

fn hash([a, b, c]: Key) -> usize {
    let mixed = (u64::from(b.0) << 32 | u64::from(c.0)) ^ u64::from(a.0).wrapping_mul(0xf135_7aea_2e62_a9c5);
    ((mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
}

/// The lengths of both tables are powers of two.
pub struct Decisions {
    /// The first is the constant. No `if_clear` is negated.
    nodes: Vec<Decision>,
    /// The index of each other node, at or after its hash, and 0 in between. These four bytes a slot keep a proof in
    /// the processor's cache where a general hash table would not.
    unique: Vec<u32>,
    /// A result replaces any other with the same hash.
    recent: Vec<(Key, Bdd)>,
}

impl Decisions {
    pub fn new() -> Self {
        let constant = Decision { variable: Variable::MAX, if_clear: Bdd::FALSE, if_set: Bdd::FALSE };
        let recent = vec![([Bdd::FALSE; 3], Bdd::FALSE); FIRST_SLOTS / 2];
        Self { nodes: vec![constant], unique: vec![0; FIRST_SLOTS], recent }
    }

    pub fn function_count(&self) -> usize {
        2 * self.nodes.len()
    }

    /// The first test of a diagram. A constant leads to itself.
    pub fn get(&self, bdd: Bdd) -> Decision {
        self.nodes[bdd.index() / 2].negated_if(bdd.is_negated())
    }

    /// The variable must come before all those of the two branches.
    pub fn intern(&mut self, decision: Decision) -> Bdd {
        if decision.if_clear == decision.if_set {
            return decision.if_set;
        }
        let is_negated = decision.if_clear.is_negated();
        let node = decision.negated_if(is_negated);
        let slot = self.probe(node.hash(), |index| self.nodes[index] == node);
        if self.unique[slot] == 0 {
            self.unique[slot] = self.nodes.len() as u32;
            self.nodes.push(node);
        }
        let bdd = Bdd(2 * self.unique[slot]).negated_if(is_negated);
        if 2 * self.nodes.len() > self.unique.len() {
            self.grow();
        }
        bdd
    }

    /// The slot of the node that `is_wanted`, or else the empty one where it belongs.
    fn probe(&self, hash: usize, is_wanted: impl Fn(usize) -> bool) -> usize {
        let mask = self.unique.len() - 1;
        let mut slot = hash & mask;
        while self.unique[slot] != 0 && !is_wanted(self.unique[slot] as usize) {
            slot = (slot + 1) & mask;
        }
        slot
    }

    #[cold]
    fn grow(&mut self) {
        self.unique = vec![0; self.unique.len() * if self.unique.len() < MAX_RECENT { 4 } else { 2 }];
        for index in 1..self.nodes.len() {
            let slot = self.probe(self.nodes[index].hash(), |_| false);
            self.unique[slot] = index as u32;
        }
        // One more bit of the hash now counts, so each result must be in both halves.
        while self.recent.len() < MAX_RECENT.min(self.unique.len() / 8) {
            self.recent.extend_from_within(..);
        }
    }

    pub fn recall(&self, key: Key) -> Option<Bdd> {
        let (known, result) = self.recent[hash(key) & (self.recent.len() - 1)];
        (known == key).then_some(result)
    }

    pub fn remember(&mut self, key: Key, result: Bdd) {
        let slot = hash(key) & (self.recent.len() - 1);
        self.recent[slot] = (key, result);
    }
}
