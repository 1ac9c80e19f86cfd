//! Decides which calls and allocas of the machine code a fact about the source covers.
//!
//! A compiled function also holds the calls and allocas of all that was inlined into it, and a fact about it says
//! nothing of those. Only a `-G` build proves whose each is. An optimiser merges the calls of two functions, gives the
//! result any line, and may leave no trace of one of them. So in optimised code a fact covers no call, and it covers
//! one alloca: where each alloca has a statement of its own, none is left over for a function that has no statement.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use custack_model::names::{self, Pattern};
use custack_model::{Alloca, ClaimKind, Function, Module};

use super::facts::{FactId, Lookup, Shortfall};

/// The function of the source in which an instruction was written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Itself,
    Inlined(String),
}

impl Owner {
    fn of(inlined_functions: Vec<String>) -> Self {
        inlined_functions.into_iter().next().map_or(Self::Itself, Self::Inlined)
    }
}

/// What is stated of the allocas that are written in a function.
#[derive(Clone, Copy)]
struct Stated<'f> {
    function: &'f Function<'f>,
    /// Without one, the bytes are those of its markers.
    fact: Option<FactId>,
    bytes: Option<u64>,
}

pub(super) struct Coverage<'m, 'a> {
    module: &'m Module<'a>,
    facts: &'m Lookup<'m>,
    /// What the alloca markers of each function of the source add up to, whether or not it has code.
    marked_bytes: OnceCell<BTreeMap<&'m str, u64>>,
}

impl<'m, 'a> Coverage<'m, 'a> {
    pub fn new(module: &'m Module<'a>, facts: &'m Lookup<'m>) -> Self {
        Self { module, facts, marked_bytes: OnceCell::new() }
    }

    fn of_kind(&self, kind: ClaimKind) -> impl Iterator<Item = FactId> {
        self.facts.facts.iter().filter(move |(_, fact)| fact.claim.kind() == kind).map(|(id, _)| id)
    }

    fn subject(&self, fact: FactId) -> &Pattern {
        &self.facts.facts[fact].subject
    }

    fn bytes(&self, fact: FactId) -> Option<u64> {
        self.facts.facts[fact].claim.number()
    }

    fn note(&self, own: Option<FactId>, function: &Function, shortfall: Shortfall) {
        own.into_iter().for_each(|own| self.facts.note_shortfall(own, &function.symbol, shortfall.clone()));
    }

    /// The fact about a function that was inlined into `host`.
    fn of_inlined(&self, kind: ClaimKind, symbol: &str, host: &Function, own: Option<FactId>) -> Option<FactId> {
        let fact = self.facts.find(kind, symbol, false);
        if fact.is_none() {
            self.note(own, host, Shortfall::Inlined(symbol.into()));
        }
        fact
    }

    /// For each call of `function`, the fact that lists its targets. Empty where none has one.
    pub fn calls(&self, function: &Function) -> Vec<Option<FactId>> {
        let sites = function.calls.iter().filter(|call| call.callee.direct().is_none()).count();
        if sites == 0 || self.of_kind(ClaimKind::Calls).next().is_none() {
            return Vec::new();
        }
        let own = self.facts.find(ClaimKind::Calls, &function.symbol, false);
        // `*` is about whatever was inlined too, unless another fact takes its place for that.
        let covers_all = own.map(|own| self.subject(own)).is_some_and(|subject| {
            subject.is_as_compiled() || (subject.is_universal() && self.of_kind(ClaimKind::Calls).nth(1).is_none())
        });
        let covering = |address| match self.module.proved_inlining(function, address).map(Owner::of) {
            Some(Owner::Itself) => own,
            Some(Owner::Inlined(symbol)) => self.of_inlined(ClaimKind::Calls, &symbol, function, own),
            None => {
                self.note(own, function, Shortfall::Unattributed(sites));
                self.note_inlined(ClaimKind::Calls, function, [address]);
                None
            }
        };
        let covering = |address| if covers_all { own } else { covering(address) };
        function.calls.iter().map(|call| call.callee.direct().is_none().then(|| covering(call.address))?).collect()
    }

    /// The bytes that the allocas of one call of `function` take, each rounded up, if facts and markers cover them all.
    pub fn alloca(&self, function: &Function, alloca: Alloca) -> Option<u64> {
        let marked = self.module.marked_alloca(function);
        let fact = self.facts.find(ClaimKind::Alloca, &function.symbol, marked.is_some());
        let own = Stated { function, fact, bytes: fact.and_then(|fact| self.bytes(fact)).or(marked) };
        if fact.is_some_and(|fact| self.subject(fact).is_as_compiled()) {
            return own.bytes;
        }
        let stated = self.stated_alloca(own, alloca);
        if stated.is_none() {
            self.note(fact, function, Shortfall::Unattributed(alloca.sites.max(1) as usize));
        } else if alloca.per_turn.is_some() {
            self.note(fact, function, Shortfall::Unrounded);
            return stated.map(|bytes| bytes.saturating_mul(Alloca::GRAIN));
        }
        stated
    }

    fn stated_alloca(&self, own: Stated, alloca: Alloca) -> Option<u64> {
        let (module, function) = (self.module, own.function);
        let owners = |inlining: fn(&Module<'a>, &Function, u64) -> Option<Vec<String>>| {
            let sites = function.listed_alloca_sites()?.iter();
            sites.map(|&site| inlining(module, function, site).map(Owner::of)).collect::<Option<Vec<_>>>()
        };
        if let Some(owners) = owners(Module::proved_inlining) {
            return self.sum(own, &owners, alloca, |_| true);
        }
        if own.fact.is_some_and(|fact| self.subject(fact).is_universal()) {
            let largest = self.of_kind(ClaimKind::Alloca).filter_map(|fact| self.bytes(fact));
            let largest = largest.chain(self.marked_bytes().values().copied()).max()?;
            return alloca.per_turn.is_none().then(|| largest.saturating_mul(alloca.sites.max(1).into()));
        }
        match owners(Module::likely_inlining) {
            Some(owners) => self.counted(own, &owners, alloca),
            None => self.unattributed(own, alloca),
        }
    }

    /// What is stated of `owners`. The function's own statement counts once, and an inlined one's for each copy.
    fn sum(&self, own: Stated, owners: &[Owner], alloca: Alloca, is_usable: impl Fn(FactId) -> bool) -> Option<u64> {
        let mut total = own.bytes.or((!owners.contains(&Owner::Itself)).then_some(0));
        for owner in owners {
            let Owner::Inlined(symbol) = owner else { continue };
            let fact = self.of_inlined(ClaimKind::Alloca, symbol, own.function, own.fact);
            // Each turn of a loop may be another call of an inlined function, and not every compiler frees what that took.
            let bytes = fact.filter(|&fact| alloca.per_turn.is_none() && is_usable(fact)).and_then(|it| self.bytes(it));
            self.note(fact.filter(|_| bytes.is_none()), own.function, Shortfall::Unattributed(owners.len()));
            total = total.zip(bytes).map(|(total, bytes)| total.saturating_add(bytes));
        }
        total
    }

    /// The total in optimised code, where a line may have been inherited from the alloca before. So no two allocas may
    /// rest on one fact, and none on a glob or a zero, which need not be about any alloca.
    fn counted(&self, own: Stated, owners: &[Owner], alloca: Alloca) -> Option<u64> {
        // The function's markers have been counted against its allocas already.
        let by_fact: Vec<_> = owners.iter().filter(|&owner| own.fact.is_some() || *owner != Owner::Itself).collect();
        let is_distinct = BTreeSet::from_iter(&by_fact).len() == by_fact.len();
        let is_usable = |fact| is_distinct && !self.subject(fact).is_glob() && self.bytes(fact) > Some(0);
        let is_sole = owners.len() == 1 && own.bytes > Some(0);
        let covers_own = !owners.contains(&Owner::Itself) || is_sole || own.fact.is_none_or(is_usable);
        self.sum(own, owners, alloca, is_usable).filter(|_| covers_own)
    }

    /// The total where no inlining is recorded. Any other function that has a statement may own an alloca instead.
    fn unattributed(&self, own: Stated, alloca: Alloca) -> Option<u64> {
        let function = own.function;
        let bytes =
            own.bytes.filter(|&bytes| bytes > 0 && (own.fact.is_none() || function.is_sole_alloca_its_own()))?;
        let may_be_inlined = |subject: &Pattern| {
            let mut kernels = self.module.kernels();
            !subject.is_as_compiled()
                && (subject.is_glob() || !kernels.any(|kernel| subject.matches(&self.module[kernel].symbol)))
        };
        let facts =
            self.of_kind(ClaimKind::Alloca).filter(|&it| Some(it) != own.fact && may_be_inlined(self.subject(it)));
        let marked = self.marked_bytes().iter().filter(|(symbol, _)| **symbol != names::original_symbol(function));
        let rival = facts.filter_map(|fact| self.bytes(fact)).chain(marked.map(|(_, &bytes)| bytes)).max().unwrap_or(0);
        if rival > bytes {
            self.note(own.fact, function, Shortfall::Contested);
        }
        Some(bytes.max(rival).saturating_add(rival.saturating_mul(alloca.sites.saturating_sub(1).into())))
    }

    /// Kernels are left out, since nothing inlines them.
    fn marked_bytes(&self) -> &BTreeMap<&'m str, u64> {
        self.marked_bytes.get_or_init(|| {
            let functions = self.module.functions.iter().filter(|function| !function.is_kernel);
            let placed = functions.flat_map(|it| it.markers.iter().map(|&marker| (names::original_symbol(it), marker)));
            let strays = self.module.stray_markers.iter().map(|stray| (&*stray.function, stray.marker));
            let mut totals = BTreeMap::new();
            for (symbol, marker) in placed.chain(strays).collect::<BTreeSet<_>>() {
                *totals.entry(symbol).or_default() += marker.alloca_bytes().unwrap_or(0);
            }
            totals
        })
    }

    /// Notes the facts of this kind about the functions that were inlined into `function` at these addresses.
    pub fn note_inlined(&self, kind: ClaimKind, function: &Function, addresses: impl IntoIterator<Item = u64>) {
        if self.of_kind(kind).next().is_none() {
            return;
        }
        let inlined = addresses.into_iter().filter_map(|address| self.module.likely_inlining(function, address));
        for symbol in inlined.flatten().collect::<BTreeSet<_>>() {
            self.facts.matching(kind, &symbol).for_each(|fact| self.facts.note_inlined(fact, &function.symbol));
        }
    }
}
