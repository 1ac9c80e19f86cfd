//! What the user knows and the binary can't show.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use custack_model::SourceLine;
use custack_model::names::Pattern;

/// The user's statements about their program. Where several match one function, the last holds.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Each function that matches is on the stack at most so many times at once.
    pub depths: Vec<(Pattern, u64)>,
    /// Each call of a function that matches takes at most so many bytes with `alloca`.
    pub allocas: Vec<(Pattern, u64)>,
    /// A function that matches, and that custack can't read, needs at most so many bytes with its callees.
    pub frames: Vec<(Pattern, u64)>,
    /// The pointer calls of a function that matches go only to these.
    pub calls: Vec<(Pattern, Vec<Pattern>)>,
    /// A variable that matches keeps the function pointers that it is initialised with.
    pub const_tables: Vec<Pattern>,
    /// The lines of those that stand in a file.
    pub places: BTreeMap<FactId, SourceLine>,
}

/// One pattern of [`Facts`], by its list and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FactId {
    /// In [`Facts::depths`].
    Depth(usize),
    /// In [`Facts::allocas`].
    Alloca(usize),
    /// In [`Facts::frames`].
    Frame(usize),
    /// The caller in [`Facts::calls`].
    Caller(usize),
    /// One of that caller's targets.
    Target(usize, usize),
    /// In [`Facts::const_tables`].
    ConstTable(usize),
}

impl Facts {
    /// Every pattern.
    pub fn patterns(&self) -> impl Iterator<Item = (FactId, &Pattern)> {
        fn numbered<T>(list: &[(Pattern, T)], id: fn(usize) -> FactId) -> impl Iterator<Item = (FactId, &Pattern)> {
            list.iter().enumerate().map(move |(index, (pattern, _))| (id(index), pattern))
        }
        let targets = self.calls.iter().enumerate().flat_map(|(caller, (_, targets))| {
            targets.iter().enumerate().map(move |(index, target)| (FactId::Target(caller, index), target))
        });
        numbered(&self.depths, FactId::Depth)
            .chain(numbered(&self.allocas, FactId::Alloca))
            .chain(numbered(&self.frames, FactId::Frame))
            .chain(numbered(&self.calls, FactId::Caller))
            .chain(targets)
            .chain(self.const_tables.iter().enumerate().map(|(index, table)| (FactId::ConstTable(index), table)))
    }
}

/// Which facts found a use in a module, and the names that those which did not were tried on.
#[derive(Clone, Debug, Default)]
pub struct FactUse {
    /// The patterns that matched.
    pub matched: BTreeSet<FactId>,
    /// The symbols that some pattern failed on.
    pub candidates: BTreeSet<String>,
}

impl FactUse {
    /// Takes in another module's.
    pub fn merge(&mut self, other: Self) {
        self.matched.extend(other.matched);
        self.candidates.extend(other.candidates);
    }
}

/// Looks facts up, and remembers which were of use. Only functions that need a fact are ever matched.
pub(super) struct Lookup<'f> {
    pub facts: &'f Facts,
    usage: RefCell<FactUse>,
}

impl<'f> Lookup<'f> {
    pub fn new(facts: &'f Facts) -> Self {
        Self { facts, usage: RefCell::default() }
    }

    pub fn into_usage(self) -> FactUse {
        self.usage.into_inner()
    }

    pub fn matches(&self, id: FactId, pattern: &Pattern, symbol: &str) -> bool {
        let matches = pattern.matches(symbol);
        let mut usage = self.usage.borrow_mut();
        if matches {
            usage.matched.insert(id);
        } else if !usage.candidates.contains(custack_model::names::strip_clone_prefix(symbol)) {
            usage.candidates.insert(custack_model::names::strip_clone_prefix(symbol).to_owned());
        }
        matches
    }

    /// The index of the last of `patterns` that matches. All are tried, so that each counts as used.
    fn last(
        &self,
        patterns: impl Iterator<Item = &'f Pattern>,
        id: fn(usize) -> FactId,
        symbol: &str,
    ) -> Option<usize> {
        patterns.enumerate().filter(|&(index, pattern)| self.matches(id(index), pattern, symbol)).map(|m| m.0).max()
    }

    fn number(&self, list: &'f [(Pattern, u64)], id: fn(usize) -> FactId, symbol: &str) -> Option<u64> {
        self.last(list.iter().map(|(pattern, _)| pattern), id, symbol).map(|index| list[index].1)
    }

    pub fn depth(&self, symbol: &str) -> Option<u64> {
        self.number(&self.facts.depths, FactId::Depth, symbol).map(|depth| depth.max(1))
    }

    pub fn alloca(&self, symbol: &str) -> Option<u64> {
        self.number(&self.facts.allocas, FactId::Alloca, symbol)
    }

    pub fn frame(&self, symbol: &str) -> Option<u64> {
        self.number(&self.facts.frames, FactId::Frame, symbol)
    }

    /// The index in [`Facts::calls`] of this caller's targets.
    pub fn calls(&self, symbol: &str) -> Option<usize> {
        self.last(self.facts.calls.iter().map(|(caller, _)| caller), FactId::Caller, symbol)
    }

    pub fn is_const_table(&self, symbol: &str) -> bool {
        self.last(self.facts.const_tables.iter(), FactId::ConstTable, symbol).is_some()
    }
}
