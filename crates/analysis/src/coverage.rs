//! Decides which calls and allocas of the machine code a fact about the source covers.
//!
//! A compiled function also holds the calls and allocas of all that was inlined into it, and a fact about it says
//! nothing of those. Line information tells them apart. Without it, only a function's sole call or alloca is taken as
//! its own.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use custack_model::{Alloca, ClaimKind, Function, Module, Statement, Unplaced, names};

use super::facts::{FactId, Lookup, Shortfall};

/// The function of the source in which an instruction was written.
#[derive(Clone, PartialEq, Eq)]
enum Owner {
    Itself,
    Inlined(String),
    Unknown,
}

pub(super) struct Coverage<'m, 'a> {
    module: &'m Module<'a>,
    facts: &'m Lookup<'m>,
    orphans: OnceCell<Vec<FactId>>,
}

impl<'m, 'a> Coverage<'m, 'a> {
    pub fn new(module: &'m Module<'a>, facts: &'m Lookup<'m>) -> Self {
        Self { module, facts, orphans: OnceCell::new() }
    }

    fn inlined_functions(&self, function: &Function, address: u64) -> Option<Vec<String>> {
        self.module.source_maps.get(function.object)?.inlined_functions(address)
    }

    fn owner(&self, function: &Function, address: u64) -> Owner {
        match self.inlined_functions(function, address).as_deref() {
            None => Owner::Unknown,
            Some([]) => Owner::Itself,
            Some([innermost, ..]) => Owner::Inlined(innermost.clone()),
        }
    }

    fn has_any(&self, kind: ClaimKind) -> bool {
        self.facts.facts.iter().any(|(_, fact)| fact.claim.kind() == kind)
    }

    /// The facts of this kind whose subject has no code in the module. It may have been inlined anywhere.
    fn orphans(&self, kind: ClaimKind) -> impl Iterator<Item = FactId> {
        let orphans = self.orphans.get_or_init(|| {
            let mut placed = BTreeSet::new();
            for function in &self.module.functions {
                placed.extend(self.facts.matching(ClaimKind::Alloca, &function.symbol));
                placed.extend(self.facts.matching(ClaimKind::Calls, &function.symbol));
            }
            let of_source = self.facts.facts.iter().filter(|(_, fact)| !fact.subject.is_as_compiled());
            of_source.map(|(id, _)| id).filter(|id| !placed.contains(id)).collect()
        });
        orphans.iter().copied().filter(move |&id| self.facts.facts[id].claim.kind() == kind)
    }

    /// The fact about a function that was inlined into `host`.
    fn of_inlined(&self, kind: ClaimKind, symbol: &str, host: &Function, own: Option<FactId>) -> Option<FactId> {
        let fact = self.facts.find(kind, symbol, false);
        if let (None, Some(own)) = (fact, own) {
            self.facts.note_shortfall(own, &host.symbol, Shortfall::Inlined(symbol.into()));
        }
        fact
    }

    /// For each call of `function`, the facts that together list its targets. The first is the one that covers it.
    pub fn calls(&self, function: &Function) -> Vec<Vec<FactId>> {
        let sites = function.calls.iter().filter(|call| call.callee.direct().is_none()).count();
        if sites == 0 || !self.has_any(ClaimKind::Calls) {
            return Vec::new();
        }
        let own = self.facts.find(ClaimKind::Calls, &function.symbol, false);
        let subject = own.map(|own| &self.facts.facts[own].subject);
        let covering = |address| match (self.owner(function, address), own) {
            (_, Some(own)) if subject.is_some_and(|subject| subject.is_as_compiled()) => vec![own],
            (Owner::Itself, _) | (Owner::Unknown, None) => Vec::from_iter(own),
            (Owner::Inlined(symbol), _) => Vec::from_iter(self.of_inlined(ClaimKind::Calls, &symbol, function, own)),
            (Owner::Unknown, Some(own)) if sites == 1 || subject.is_some_and(|subject| subject.is_universal()) => {
                [own].into_iter().chain(self.orphans(ClaimKind::Calls)).collect()
            }
            (Owner::Unknown, Some(own)) => {
                self.facts.note_shortfall(own, &function.symbol, Shortfall::Unattributed(sites));
                Vec::new()
            }
        };
        let calls = function.calls.iter();
        calls.map(|call| if call.callee.direct().is_none() { covering(call.address) } else { Vec::new() }).collect()
    }

    /// The bytes that the allocas of one call of `function` take, each rounded up, if facts and markers cover them all.
    pub fn alloca(&self, function: &Function, alloca: Alloca) -> Option<u64> {
        let marked = function.marked_alloca();
        let own = self.facts.find(ClaimKind::Alloca, &function.symbol, marked.is_some());
        if let Some(own) = own.filter(|&own| self.facts.facts[own].subject.is_as_compiled()) {
            return self.bytes(own);
        }
        let stated = self.stated_alloca(function, alloca, own)?;
        if alloca.per_turn.is_none() {
            return Some(stated);
        }
        if let Some(own) = own {
            self.facts.note_shortfall(own, &function.symbol, Shortfall::Unrounded);
        }
        Some(stated.saturating_mul(Alloca::GRAIN))
    }

    fn bytes(&self, fact: FactId) -> Option<u64> {
        self.facts.facts[fact].claim.number()
    }

    fn stated_alloca(&self, function: &Function, alloca: Alloca, own: Option<FactId>) -> Option<u64> {
        let sites = alloca.sites.max(1) as usize;
        let owners = match &function.alloca_sites[..] {
            listed if listed.len() == sites => listed.iter().map(|&site| self.owner(function, site)).collect(),
            _ => vec![Owner::Unknown; sites],
        };
        let own_bytes = own.and_then(|own| self.bytes(own)).or(function.marked_alloca());
        if owners.contains(&Owner::Unknown) {
            // A function that allocates nothing can't own the alloca.
            let bytes = own_bytes.filter(|&bytes| bytes > 0).map(|bytes| bytes.max(self.largest_orphan()));
            return match own {
                None => bytes,
                Some(own) if sites > 1 && !self.facts.facts[own].subject.is_universal() || bytes.is_none() => {
                    self.facts.note_shortfall(own, &function.symbol, Shortfall::Unattributed(sites));
                    None
                }
                Some(_) => bytes.map(|bytes| bytes.saturating_mul(sites as u64)),
            };
        }
        let mut total = if owners.contains(&Owner::Itself) { own_bytes } else { Some(0) };
        for owner in &owners {
            if let Owner::Inlined(symbol) = owner {
                let fact = self.of_inlined(ClaimKind::Alloca, symbol, function, own);
                let bytes = fact.and_then(|fact| self.bytes(fact)).or_else(|| self.marked_elsewhere(Some(symbol)));
                total = total.zip(bytes).map(|(total, bytes)| total.saturating_add(bytes));
            }
        }
        // A function may carry a marker for each alloca that it took in.
        let has_spare_markers = own.is_none() && owners.contains(&Owner::Itself);
        total.or(function.marked_alloca().filter(|_| has_spare_markers))
    }

    /// The most that is stated of a function which may have been inlined.
    fn largest_orphan(&self) -> u64 {
        let stated = self.has_any(ClaimKind::Alloca).then(|| self.orphans(ClaimKind::Alloca));
        let stated = stated.into_iter().flatten().filter_map(|fact| self.bytes(fact));
        stated.chain(self.marked_elsewhere(None)).max().unwrap_or(0)
    }

    /// What the markers of a function with no code of its own state, or with `None` those of all such functions.
    fn marked_elsewhere(&self, symbol: Option<&str>) -> Option<u64> {
        let strays = self.module.stray_markers.iter().filter(|stray| stray.reason == Unplaced::NoCode);
        let named = strays.filter(|stray| symbol.is_none_or(|symbol| names::source_symbol(symbol) == stray.function));
        let sizes = named.filter_map(|stray| match stray.marker.statement {
            Statement::MaxAlloca(bytes) => Some(u64::from(bytes)),
            _ => None,
        });
        sizes.reduce(u64::saturating_add)
    }

    /// Notes the depths that are stated for functions which were inlined into `function`, a member of a cycle.
    pub fn note_inlined_depths(&self, function: &Function) {
        if !self.has_any(ClaimKind::Depth) {
            return;
        }
        let inlined = function.calls.iter().filter_map(|call| self.inlined_functions(function, call.address));
        for symbol in inlined.flatten().collect::<BTreeSet<_>>() {
            for fact in self.facts.matching(ClaimKind::Depth, &symbol) {
                self.facts.note_inlined(fact, &function.symbol);
            }
        }
    }
}
