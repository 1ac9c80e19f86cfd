//! Decides which calls and allocas of the machine code a fact about the source covers.
//!
//! A compiled function also holds the calls and allocas of all that was inlined into it, and a fact about it says
//! nothing of those. Line information tells them apart. Without it, a fact covers no call, for the function's own
//! may have become a direct one. It covers a sole alloca, which may belong to any other function that has a fact.

use std::collections::{BTreeMap, BTreeSet};

use custack_model::names::Pattern;
use custack_model::{Alloca, ClaimKind, Function, Marker, Module, names};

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
}

impl<'m, 'a> Coverage<'m, 'a> {
    pub fn new(module: &'m Module<'a>, facts: &'m Lookup<'m>) -> Self {
        Self { module, facts }
    }

    pub fn inlined_functions(&self, function: &Function, address: u64) -> Option<Vec<String>> {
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

    /// The other facts of this kind that may be about a function which was inlined: any but those of kernels.
    fn rivals(&self, kind: ClaimKind, own: Option<FactId>) -> Vec<FactId> {
        let of_kind = self.facts.facts.iter().filter(|&(id, fact)| fact.claim.kind() == kind && Some(id) != own);
        let may_be_inlined = |subject: &Pattern| {
            let mut kernels = self.module.kernels();
            subject.is_glob() || !kernels.any(|kernel| subject.matches(&self.module[kernel].symbol))
        };
        of_kind.filter(|(_, it)| !it.subject.is_as_compiled() && may_be_inlined(&it.subject)).map(|it| it.0).collect()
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
            (Owner::Unknown, Some(own)) if subject.is_some_and(|subject| subject.is_universal()) => {
                [own].into_iter().chain(self.rivals(ClaimKind::Calls, Some(own))).collect()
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
        let marked = self.module.marked_alloca(function);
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
        let own_bytes = own.and_then(|own| self.bytes(own)).or_else(|| self.module.marked_alloca(function));
        if owners.contains(&Owner::Unknown) {
            return self.unattributed_alloca(function, sites, own, own_bytes);
        }
        // Each turn of a loop may be another call of an inlined function, and not every compiler frees what that took.
        if alloca.per_turn.is_some() && owners.iter().any(|owner| *owner != Owner::Itself) {
            own.inspect(|&own| self.facts.note_shortfall(own, &function.symbol, Shortfall::Unattributed(sites)));
            return None;
        }
        let mut total = if owners.contains(&Owner::Itself) { own_bytes } else { Some(0) };
        for (owner, &site) in owners.iter().zip(&function.alloca_sites) {
            if let Owner::Inlined(symbol) = owner {
                let fact = self.of_inlined(ClaimKind::Alloca, symbol, function, own);
                let marked = || {
                    let line = self.module.source_maps.get(function.object)?.locate(site).first()?.line;
                    Marker::alloca_on(self.markers().get(names::source_symbol(symbol))?, line)
                };
                let bytes = fact.and_then(|fact| self.bytes(fact)).or_else(marked);
                total = total.zip(bytes).map(|(total, bytes)| total.saturating_add(bytes));
            }
        }
        total
    }

    /// `own_bytes` come from the fact `own`, or else from a marker for each of the `sites`.
    fn unattributed_alloca(
        &self,
        function: &Function,
        sites: usize,
        own: Option<FactId>,
        own_bytes: Option<u64>,
    ) -> Option<u64> {
        let note = |shortfall| own.inspect(|&own| self.facts.note_shortfall(own, &function.symbol, shortfall));
        let is_universal = own.is_some_and(|own| self.facts.facts[own].subject.is_universal());
        // A function that allocates nothing can't own the alloca.
        let Some(bytes) = own_bytes
            .filter(|&bytes| bytes > 0 && (function.is_sole_alloca_its_own() || own.is_none() || is_universal))
        else {
            note(Shortfall::Unattributed(sites));
            return None;
        };
        let mut marked = self.markers();
        marked.remove(names::source_symbol(&function.symbol));
        let marked = marked.values().map(|markers| markers.iter().filter_map(|it| it.alloca_bytes()).sum());
        let stated = self.rivals(ClaimKind::Alloca, own).into_iter().filter_map(|fact| self.bytes(fact));
        let rival = stated.chain(marked).chain(is_universal.then_some(bytes)).max().unwrap_or(0);
        if rival > bytes {
            note(Shortfall::Contested);
        }
        Some(bytes.max(rival).saturating_add(rival.saturating_mul(sites as u64 - 1)))
    }

    /// The markers of each function of the source, whether or not it has code. Kernels are left out.
    fn markers(&self) -> BTreeMap<&str, Vec<Marker>> {
        let functions = self.module.functions.iter().filter(|function| !function.is_kernel);
        let placed =
            functions.flat_map(|it| it.markers.iter().map(|&marker| (names::source_symbol(&it.symbol), marker)));
        let strays = self.module.stray_markers.iter().map(|stray| (&*stray.function, stray.marker));
        let mut markers = BTreeMap::<_, Vec<_>>::new();
        for (symbol, marker) in placed.chain(strays).collect::<BTreeSet<(&str, Marker)>>() {
            markers.entry(symbol).or_default().push(marker);
        }
        markers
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
