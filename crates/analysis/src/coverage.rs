//! Decides which calls and allocas of the machine code a fact about the source covers.
//!
//! A compiled function also holds the calls and allocas of all that was inlined into it, and a fact about it says
//! nothing of those. Only a `-G` build proves whose each is. An optimiser merges the calls of two functions, gives the
//! result any line, and may leave no trace of one of them. So in optimised code a fact covers no call, and of
//! allocas only the sole one of the sole function that it is about. There, line information serves only to refuse.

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

pub(super) struct Coverage<'m, 'a> {
    module: &'m Module<'a>,
    facts: &'m Lookup<'m>,
    /// The most that the facts and markers state for the allocas of any one function.
    largest_stated: OnceCell<u64>,
}

impl<'m, 'a> Coverage<'m, 'a> {
    pub fn new(module: &'m Module<'a>, facts: &'m Lookup<'m>) -> Self {
        Self { module, facts, largest_stated: OnceCell::new() }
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
        let fact = self.facts.find(kind, symbol);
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
        let own = self.facts.find(ClaimKind::Calls, &function.symbol);
        // `*` is about whatever was inlined too, unless another fact takes its place for that.
        let covers_all = own.map(|own| self.subject(own)).is_some_and(|subject| {
            subject.is_as_compiled() || (subject.is_universal() && self.of_kind(ClaimKind::Calls).nth(1).is_none())
        });
        let covering = |address| match self.module.proved_inlining(function, address).map(Owner::of) {
            Some(Owner::Itself) if self.module.is_in_body(function, address) => own,
            Some(Owner::Inlined(symbol)) => self.of_inlined(ClaimKind::Calls, &symbol, function, own),
            _ => {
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
        let fact = self.facts.find(ClaimKind::Alloca, &function.symbol);
        let own = fact.and_then(|fact| self.bytes(fact)).or(marked);
        if fact.is_some_and(|fact| self.subject(fact).is_as_compiled()) {
            return own;
        }
        let stated = match self.module.proved_alloca_inlining(function) {
            Some(sites) => {
                let owners = sites.into_iter().map(|(_, inlined)| Owner::of(inlined));
                self.proved_total(function, fact, own, &owners.collect::<Vec<_>>(), alloca)
            }
            // No function takes more than the largest figure, and without a loop each alloca stands for one call.
            None if fact.is_some_and(|fact| self.subject(fact).is_universal()) => {
                let is_counted = alloca.per_turn.is_none() && alloca.sites > 0;
                let of_facts = self.of_kind(ClaimKind::Alloca).filter_map(|fact| self.bytes(fact));
                is_counted.then(|| of_facts.fold(self.largest_stated(), u64::max).saturating_mul(alloca.sites.into()))
            }
            None => own.and_then(|bytes| self.assumed_total(function, fact, bytes)),
        };
        if stated.is_none() {
            self.note(fact, function, Shortfall::Unattributed(alloca.sites.max(1) as usize));
            self.note_inlined(ClaimKind::Alloca, function, function.alloca_sites.iter().copied());
        } else if alloca.per_turn.is_some() {
            self.note(fact, function, Shortfall::Unrounded);
            return stated.map(|bytes| bytes.saturating_mul(Alloca::GRAIN));
        }
        stated
    }

    /// The total where each alloca's owner is proved. The function's `own` bytes count once, and an inlined one's for
    /// each of its allocas.
    fn proved_total(
        &self,
        function: &Function,
        fact: Option<FactId>,
        own: Option<u64>,
        owners: &[Owner],
        alloca: Alloca,
    ) -> Option<u64> {
        let mut total = own.or((!owners.contains(&Owner::Itself)).then_some(0));
        for owner in owners {
            let Owner::Inlined(symbol) = owner else { continue };
            let inlined = self.of_inlined(ClaimKind::Alloca, symbol, function, fact);
            // Each turn of a loop may be another call of an inlined function, and not every compiler frees what that took.
            let bytes = inlined.filter(|_| alloca.per_turn.is_none()).and_then(|it| self.bytes(it));
            self.note(inlined.filter(|_| bytes.is_none()), function, Shortfall::Unattributed(owners.len()));
            total = total.zip(bytes).map(|(total, bytes)| total.saturating_add(bytes));
        }
        total
    }

    /// The total in optimised code, for a function whose `fact`, or else whose markers, state `bytes`. That it owns its
    /// sole alloca is assumed. In case another stated function does, the largest figure of any is charged.
    fn assumed_total(&self, function: &Function, fact: Option<FactId>, bytes: u64) -> Option<u64> {
        let is_meant = |fact| bytes > 0 && self.module.may_own_alloca(function) && self.is_only_about(fact, function);
        if !fact.is_none_or(is_meant) {
            return None;
        }
        if self.largest_stated() > bytes {
            self.note(fact, function, Shortfall::Contested);
        }
        Some(bytes.max(self.largest_stated()))
    }

    /// A fact about several functions is true of those that never had an alloca, and so tells nothing of any one.
    fn is_only_about(&self, fact: FactId, function: &Function) -> bool {
        let (subject, own) = (self.subject(fact), names::original_symbol(function));
        let is_copy = |other: &Function| match names::original_symbol(other) {
            // Private functions of several objects can share a symbol, and only a clone's has a `$`.
            symbol if symbol == own => {
                std::ptr::eq(other, function) || [other, function].iter().any(|it| it.symbol.contains('$'))
            }
            symbol => names::twin_symbols(own).any(|twin| twin == symbol),
        };
        let is_subject = |other: &&Function| {
            subject.matches(&other.symbol) && self.facts.matching(ClaimKind::Alloca, &other.symbol).any(|it| it == fact)
        };
        !subject.is_glob() && self.module.functions.iter().filter(is_subject).all(is_copy)
    }

    /// What is stated of kernels alone is left out, since nothing inlines those, though it may their namesakes.
    fn largest_stated(&self) -> u64 {
        *self.largest_stated.get_or_init(|| {
            let functions = self.module.functions.iter().filter(|function| !function.is_kernel);
            let placed = functions.flat_map(|it| it.markers.iter().map(|&marker| (names::original_symbol(it), marker)));
            let strays = self.module.stray_markers.iter().map(|stray| (&*stray.function, stray.marker));
            let mut marked = BTreeMap::<_, u64>::new();
            for (symbol, marker) in placed.chain(strays).collect::<BTreeSet<_>>() {
                *marked.entry(symbol).or_default() += marker.alloca_bytes().unwrap_or(0);
            }
            let is_of_kernels = |subject: &Pattern| {
                let mut named = self.module.functions.iter().filter(|it| subject.matches(&it.symbol)).peekable();
                !subject.is_glob() && named.peek().is_some() && named.all(|function| function.is_kernel)
            };
            let facts = self.of_kind(ClaimKind::Alloca).filter(|&fact| !is_of_kernels(self.subject(fact)));
            let facts = facts.filter_map(|fact| self.bytes(fact));
            facts.chain(marked.into_values()).max().unwrap_or(0)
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
