//! Decides which calls and allocas of the machine code a fact about the source covers.
//!
//! A compiled function also holds the calls and allocas of all that was inlined into it, and a fact about it says
//! nothing of those. Only a `-G` build proves whose each is. An optimiser merges the calls of two functions, gives the
//! result any line, and may leave no trace of one of them. So in optimised code a fact covers no call, and of
//! allocas only the sole one of the sole function that it is about. There, line information serves only to refuse.

use std::cell::{LazyCell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};

use custack_model::names::{self, Pattern};
use custack_model::{Alloca, ClaimKind, Function, Module};

use super::facts::{FactId, Lookup, Shortfall};

pub(super) struct Coverage<'m, 'a> {
    module: &'m Module<'a>,
    facts: &'m Lookup<'m>,
    largest_marked: OnceCell<u64>,
    largest_stated: OnceCell<u64>,
}

impl<'m, 'a> Coverage<'m, 'a> {
    pub fn new(module: &'m Module<'a>, facts: &'m Lookup<'m>) -> Self {
        Self { module, facts, largest_marked: OnceCell::new(), largest_stated: OnceCell::new() }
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

    /// Whether a fact about the source of `function` covers one of its `sites`. If not, notes why for `own`, and for the
    /// facts about what was inlined there.
    fn covers(&self, kind: ClaimKind, function: &Function, own: Option<FactId>, site: u64, sites: usize) -> bool {
        let is_own = self.module.is_in_body(function, site);
        if !is_own {
            let inlined = self.module.proved_inlining(function, site).and_then(|it| it.into_iter().next());
            self.note(own, function, inlined.map_or(Shortfall::Unattributed(sites), Shortfall::Inlined));
            self.note_inlined(kind, function, [site]);
        }
        is_own
    }

    /// For each call of `function`, the fact that lists its targets. Empty where none has one.
    pub fn calls(&self, function: &Function) -> Vec<Option<FactId>> {
        let pointer_calls = || function.calls.iter().filter(|call| call.callee.direct().is_none());
        let sites = pointer_calls().count();
        if sites == 0 || self.of_kind(ClaimKind::Calls).next().is_none() {
            return Vec::new();
        }
        let own = self.facts.find(ClaimKind::Calls, &function.symbol);
        // `*` is about whatever was inlined too, unless another fact takes its place for that.
        let covers_all = own.map(|own| self.subject(own)).is_some_and(|subject| {
            subject.is_as_compiled() || (subject.is_universal() && self.of_kind(ClaimKind::Calls).nth(1).is_none())
        });
        // A member initialiser takes the line that uses it, so only a sole call is surely the one that was meant.
        let is_inlined = |site| self.module.proved_inlining(function, site).is_some_and(|it| !it.is_empty());
        let is_meant = LazyCell::new(|| {
            let own_calls = pointer_calls().filter(|call| !is_inlined(call.address));
            own_calls.count() <= 1 && own.is_some_and(|own| self.is_only_about(own, function))
        });
        let covering = |site| {
            if covers_all {
                return own;
            }
            if !self.covers(ClaimKind::Calls, function, own, site, sites) {
                return None;
            }
            if !*is_meant {
                self.note(own, function, Shortfall::Unattributed(sites));
                return None;
            }
            own
        };
        function.calls.iter().map(|call| call.callee.direct().is_none().then(|| covering(call.address))?).collect()
    }

    /// The bytes that the allocas of one call of `function` take, each rounded up, if facts and markers cover them all.
    pub fn alloca(&self, function: &Function, alloca: Alloca) -> Option<u64> {
        let is_replaced = |bytes| self.facts.replaces(ClaimKind::Alloca, &function.symbol, bytes);
        let mut figures = function.markers.iter().filter_map(|marker| marker.alloca_bytes());
        let marked = self.module.marked_alloca(function).filter(|_| !figures.any(is_replaced));
        let fact = self.facts.find(ClaimKind::Alloca, &function.symbol);
        let own = fact.and_then(|fact| self.bytes(fact)).or(marked);
        if fact.is_some_and(|fact| self.subject(fact).is_as_compiled()) {
            return own;
        }
        let stated = match self.module.proved_alloca_sites(function) {
            Some(sites) => {
                let is_open = |&&site: &&u64| !self.covers(ClaimKind::Alloca, function, fact, site, sites.len());
                if sites.iter().filter(is_open).count() > 0 {
                    return None;
                }
                own
            }
            // No function takes more than the largest figure, and without a loop each alloca stands for one call. A
            // marker outranks `*` too, but speaks of one line and gives no total.
            None if fact.is_some_and(|fact| self.subject(fact).is_universal()) => {
                let is_counted = alloca.per_turn.is_none() && alloca.sites > 0 && self.largest_marked() == 0;
                let largest = self.of_kind(ClaimKind::Alloca).filter_map(|fact| self.bytes(fact)).max();
                largest.filter(|_| is_counted).map(|bytes| bytes.saturating_mul(alloca.sites.into()))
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

    /// A fact about several functions is true of those that never had an alloca or a call, and so tells nothing of any one.
    fn is_only_about(&self, fact: FactId, function: &Function) -> bool {
        let (subject, own) = (self.subject(fact), names::original_symbol(function));
        let is_copy = |other: &Function| match names::original_symbol(other) {
            // Private functions of several objects can share a symbol, and only a clone's has a `$`.
            symbol if symbol == own => {
                std::ptr::eq(other, function) || [other, function].iter().any(|it| it.symbol.contains('$'))
            }
            symbol => names::twin_symbols(own).any(|twin| twin == symbol),
        };
        let kind = self.facts.facts[fact].claim.kind();
        let is_subject = |other: &&Function| {
            subject.matches(&other.symbol) && self.facts.matching(kind, &other.symbol).any(|it| it == fact)
        };
        !subject.is_glob() && self.module.functions.iter().filter(is_subject).all(is_copy)
    }

    /// The most that the markers of any one function state. Kernels are left out, since nothing inlines those.
    fn largest_marked(&self) -> u64 {
        *self.largest_marked.get_or_init(|| {
            let functions = self.module.functions.iter().filter(|function| !function.is_kernel);
            let placed = functions.flat_map(|it| it.markers.iter().map(|&marker| (names::original_symbol(it), marker)));
            let strays = self.module.stray_markers.iter().map(|stray| (&*stray.function, stray.marker));
            let mut marked = BTreeMap::<_, u64>::new();
            for (symbol, marker) in placed.chain(strays).collect::<BTreeSet<_>>() {
                *marked.entry(symbol).or_default() += marker.alloca_bytes().unwrap_or(0);
            }
            marked.into_values().max().unwrap_or(0)
        })
    }

    /// The same with the facts.
    fn largest_stated(&self) -> u64 {
        *self.largest_stated.get_or_init(|| {
            let is_of_kernels = |subject: &Pattern| {
                let mut named = self.module.functions.iter().filter(|it| subject.matches(&it.symbol)).peekable();
                !subject.is_glob() && named.peek().is_some() && named.all(|function| function.is_kernel)
            };
            let facts = self.of_kind(ClaimKind::Alloca).filter(|&fact| !is_of_kernels(self.subject(fact)));
            facts.filter_map(|fact| self.bytes(fact)).fold(self.largest_marked(), u64::max)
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
