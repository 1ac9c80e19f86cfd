//! Finds the fact that holds for a function, and records which facts were of use.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use custack_model::names::{self, Fit, Pattern, PatternSet};
use custack_model::{ClaimKind, Fact, Function, Module, StrayMarker, Table};

use super::deallocation::PlainDeletions;

/// The facts that the user states. Where several match one function, a name outranks a glob, and then the last holds.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    list: Vec<Fact>,
    subjects: PatternSet,
}

/// A fact's place in [`Facts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FactId(usize);

impl FromIterator<Fact> for Facts {
    fn from_iter<I: IntoIterator<Item = Fact>>(facts: I) -> Self {
        let list: Vec<_> = facts.into_iter().collect();
        Self { subjects: list.iter().map(|fact| fact.subject.clone()).collect(), list }
    }
}

impl Index<FactId> for Facts {
    type Output = Fact;

    fn index(&self, id: FactId) -> &Fact {
        &self.list[id.0]
    }
}

impl Facts {
    /// Every fact, in the order in which they were stated.
    pub fn iter(&self) -> impl Iterator<Item = (FactId, &Fact)> {
        self.list.iter().enumerate().map(|(index, fact)| (FactId(index), fact))
    }
}

/// What became of the facts in some code.
#[derive(Clone, Debug, Default)]
pub struct FactUse {
    /// The facts that hold for some function.
    pub applied: BTreeSet<FactId>,
    /// The facts that match a function for which another fact, or a marker, holds.
    pub overridden: BTreeSet<FactId>,
    /// The targets of [`Claim::Calls`](custack_model::Claim::Calls) that match a function, by their index.
    pub found_targets: BTreeSet<(FactId, usize)>,
    /// The facts whose subject was inlined, each with the symbol of a function that took it in.
    pub inlined_into: BTreeSet<(FactId, String)>,
    /// The facts that say too little about a function that they match, each with that function's symbol.
    pub shortfalls: BTreeSet<(FactId, String, Shortfall)>,
    /// The symbols that facts were tried on, from which to suggest a name for one that matches nothing.
    pub candidates: BTreeSet<String>,
}

/// Why a fact about the source says too little about the machine code. A subject that ends in
/// [`Pattern::AS_COMPILED`] mends each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    /// A call or an alloca belongs to the inlined function of this symbol.
    Inlined(String),
    /// The function has this many pointer calls or allocas, and nothing proves which are its own.
    Unattributed(usize),
    /// Nothing records whose an alloca is, so the facts of other functions count for it too.
    Contested,
    /// The function is the destructor that `delete` calls, and so also stands for `operator delete`.
    Deleting,
    /// A pointer call can reach none of the stated targets, so it is not the one that was meant.
    OtherCall,
    /// Allocations pile up in a loop, and each byte is charged as an allocation of its own.
    Unrounded,
}

impl FactUse {
    /// Takes in another module's.
    pub fn merge(&mut self, other: Self) {
        self.applied.extend(other.applied);
        self.overridden.extend(other.overridden);
        self.found_targets.extend(other.found_targets);
        self.inlined_into.extend(other.inlined_into);
        self.shortfalls.extend(other.shortfalls);
        self.candidates.extend(other.candidates);
    }

    fn tried(&mut self, symbol: &str) {
        let symbol = names::strip_clone_prefix(symbol);
        if !self.candidates.contains(symbol) {
            self.candidates.insert(symbol.to_owned());
        }
    }
}

/// Looks facts up, and remembers which were of use. Only functions that need a fact are ever matched.
pub(super) struct Lookup<'f> {
    pub facts: &'f Facts,
    usage: RefCell<FactUse>,
    functions: &'f [Function<'f>],
    tables: &'f [Table<'f>],
    stray_markers: &'f [StrayMarker],
    /// The largest number of a marker, by its kind and its function of the source.
    marked: OnceCell<BTreeMap<(ClaimKind, String), u64>>,
    /// For a NAME, the qualified names of the functions that it names as it is spelled.
    spelled: RefCell<BTreeMap<String, BTreeSet<String>>>,
    /// Whether one of the functions is exactly what a fact names.
    has_exact_subject: RefCell<BTreeMap<FactId, bool>>,
    deletions: OnceCell<PlainDeletions>,
}

impl<'f> Lookup<'f> {
    pub fn new(facts: &'f Facts) -> Self {
        Self {
            facts,
            usage: RefCell::default(),
            functions: &[],
            tables: &[],
            stray_markers: &[],
            marked: OnceCell::new(),
            spelled: RefCell::default(),
            has_exact_subject: RefCell::default(),
            deletions: OnceCell::new(),
        }
    }

    /// Keeps a fact that exactly names a function of `module` from the namesakes that it also matches.
    pub fn in_module(self, module: &'f Module) -> Self {
        Self { functions: &module.functions, tables: &module.tables, stray_markers: &module.stray_markers, ..self }
    }

    fn is_about(&self, fact: FactId, symbol: &str, fit: Fit) -> bool {
        let Fact { subject, claim, .. } = &self.facts[fact];
        // Whoever wrote a glob counted the functions of the source.
        let is_of_source =
            !subject.is_as_compiled() && !matches!(claim.kind(), ClaimKind::Frame | ClaimKind::ConstTable);
        fit.holds(symbol, self.functions, || self.has_exact_subject(fact))
            && !(is_of_source && subject.is_glob() && !subject.matches_source(symbol))
    }

    fn has_exact_subject(&self, fact: FactId) -> bool {
        let Fact { subject, claim, .. } = &self.facts[fact];
        let find = || match claim.kind() {
            ClaimKind::ConstTable => self.tables.iter().any(|table| subject.fit(&table.symbol) == Fit::Exact),
            _ => subject.is_exact_for_any(self.functions),
        };
        *self.has_exact_subject.borrow_mut().entry(fact).or_insert_with(find)
    }

    pub fn into_usage(self) -> FactUse {
        self.usage.into_inner()
    }

    /// The fact of this kind that holds for `symbol`.
    pub fn find(&self, kind: ClaimKind, symbol: &str) -> Option<FactId> {
        self.choose(self.matching(kind, symbol), symbol, |_| false)
    }

    /// The fact or the number of a marker, `marked`, that limits the depth or the nesting of `function`. No fact of
    /// `outranked` does.
    pub fn limit<T>(
        &self,
        kind: ClaimKind,
        function: &Function,
        marked: Option<T>,
        outranked: &BTreeSet<FactId>,
    ) -> (Option<FactId>, Option<T>) {
        let (symbol, may_outlast) = (&function.symbol, self.may_outlast_source(function));
        let matching =
            self.matching(kind, symbol).filter(|&id| !may_outlast || self.facts[id].subject.is_as_compiled());
        let is_barred = |id| outranked.contains(&id) || (marked.is_some() && self.facts[id].subject.is_glob());
        (self.choose(matching, symbol, is_barred), marked.filter(|_| !may_outlast))
    }

    /// The globs that allow `function` fewer levels than a fact or a marker which outranks them, or than the `total` that
    /// markers give its family. An implicit member passes as often as whatever it calls, which may have been inlined.
    pub fn outranked_globs(&self, function: &Function, total: Option<u64>) -> Vec<FactId> {
        const LIMITS: [ClaimKind; 2] = [ClaimKind::Depth, ClaimKind::Nesting];
        let symbol = &function.symbol;
        let is_outranked = |&glob: &FactId| {
            let Fact { subject, claim, .. } = &self.facts[glob];
            // A depth and a nesting are two limits, and only `*` is a default for both.
            let allows_more = |kind, number, is_glob: bool| {
                number > claim.number()
                    && (kind == claim.kind() || (subject.is_universal() && !is_glob && LIMITS.contains(&kind)))
            };
            let may_pass_on = |name: &str| names::may_be_implicit(symbol) && subject.matches(name);
            let by_fact = self.facts.iter().any(|(id, Fact { subject: name, claim: other, .. })| {
                self.rank(id) > self.rank(glob)
                    && allows_more(other.kind(), other.number(), name.is_glob())
                    && (self.may_mean(name, symbol) || may_pass_on(&name.to_string()))
            });
            let keys = marker_keys(symbol);
            let by_marker = self.marked().iter().any(|((kind, name), &number)| {
                allows_more(*kind, Some(number), false) && (keys.contains(name) || may_pass_on(name))
            });
            by_fact || by_marker || allows_more(ClaimKind::Nesting, total, false)
        };
        let matching = LIMITS.into_iter().flat_map(|kind| self.matching(kind, symbol));
        matching.filter(|&id| self.facts[id].subject.is_glob()).filter(is_outranked).collect()
    }

    /// Whether a fact that allows more than a marker's `number` may have been meant to replace it.
    pub fn replaces(&self, kind: ClaimKind, symbol: &str, number: u64) -> bool {
        self.facts.list.iter().any(|Fact { subject, claim, .. }| {
            claim.kind() == kind
                && claim.number() > Some(number)
                && !subject.is_glob()
                && self.may_mean(subject, symbol)
        })
    }

    /// Whether whoever wrote `name` may have meant `symbol`. A type can be spelled in many ways, so its lists rule out
    /// only the other instances and overloads of a function that they fit, and those of a glob none.
    pub fn may_mean(&self, name: &Pattern, symbol: &str) -> bool {
        let is_named = |symbol: &str| name.may_match(symbol) || name.may_be_alias(symbol);
        let family = |symbol: &str| names::qualified_name(&names::entered_function(symbol));
        let families =
            || self.functions.iter().filter(|it| is_named(&it.symbol)).map(|it| family(&it.symbol)).collect();
        let fits_sibling =
            || self.spelled.borrow_mut().entry(name.to_string()).or_insert_with(families).contains(&family(symbol));
        is_named(symbol) || (name.resembles(symbol) && (name.is_glob() || !fits_sibling()))
    }

    /// See [`PlainDeletions`].
    pub fn may_outlast_source(&self, function: &Function) -> bool {
        function.is_deleting_destructor()
            && self.deletions.get_or_init(|| PlainDeletions::new(self.functions)).excludes(function)
    }

    /// A marker names its function exactly, so it too outranks a glob.
    fn choose(
        &self,
        matching: impl Iterator<Item = FactId>,
        symbol: &str,
        is_barred: impl Fn(FactId) -> bool,
    ) -> Option<FactId> {
        if self.facts.list.is_empty() {
            return None;
        }
        let matching: Vec<_> = matching.collect();
        let best = matching.iter().copied().max_by_key(|&id| self.rank(id)).map(|last| {
            // A fact about the compiled function says more than one about its source, unless that contradicts it. So
            // does one about `bvh::walk` than one about `walk`.
            let says_more = |&id: &FactId| {
                let Fact { subject, claim, .. } = &self.facts[id];
                self.rank(id).0 == self.rank(last).0
                    && self.facts[last].claim.is_within(claim)
                    && (subject.is_as_compiled()
                        || (id != last && self.names_another(&self.facts[last].subject, subject, symbol)))
            };
            matching.iter().copied().filter(says_more).max().unwrap_or(last)
        });
        let best = best.filter(|&id| {
            let Fact { subject, claim, .. } = &self.facts[id];
            !(is_barred(id)
                || self.is_in_doubt(id, symbol)
                || subject.is_glob() && self.has_marker(claim.kind(), symbol))
        });

        let mut usage = self.usage.borrow_mut();
        usage.tried(symbol);
        usage.applied.extend(best);
        usage.overridden.extend(matching.into_iter().filter(|&id| Some(id) != best));
        best
    }

    /// Whether it is no glob, and then its place.
    fn rank(&self, fact: FactId) -> (bool, FactId) {
        (!self.facts[fact].subject.is_glob(), fact)
    }

    /// Whether another fact that allows more may have been meant to overrule `best` for `symbol`: one that was set aside
    /// for it, one that spells it otherwise, or one about the function that it only passes its calls on to.
    fn is_in_doubt(&self, best: FactId, symbol: &str) -> bool {
        let Fact { subject, claim, .. } = &self.facts[best];
        // `::walk` could mean the `walk` of an inline namespace `bvh`, but not if each has code and a fact of its own.
        let is_apart = |other: &Pattern| !other.may_match(symbol) && self.names_another(other, subject, symbol);
        self.facts.iter().any(|(id, other)| {
            other.claim.kind() == claim.kind()
                && self.rank(id) > self.rank(best)
                && !other.claim.is_within(claim)
                && self.may_mean(&other.subject, symbol)
                && !is_apart(&other.subject)
        })
    }

    /// Whether `name` may have been written for a namesake of `symbol` in another scope, which `rival` leaves out.
    fn names_another(&self, name: &Pattern, rival: &Pattern, symbol: &str) -> bool {
        let is_another = |other: &str| {
            name.fit(other) == Fit::Exact
                && !rival.matches(other)
                && names::qualified_name(other) != names::qualified_name(symbol)
        };
        !rival.is_glob() && self.functions.iter().any(|it| is_another(&it.symbol))
    }

    /// Whether the function of the source that `symbol` enters has a marker of this kind, even one that bounds nothing.
    fn has_marker(&self, kind: ClaimKind, symbol: &str) -> bool {
        !self.marked().is_empty() && marker_keys(symbol).into_iter().any(|key| self.marked().contains_key(&(kind, key)))
    }

    fn marked(&self) -> &BTreeMap<(ClaimKind, String), u64> {
        self.marked.get_or_init(|| {
            let placed =
                self.functions.iter().flat_map(|it| it.markers.iter().map(move |marker| (&*it.symbol, marker)));
            let mut largest = BTreeMap::new();
            for (symbol, marker) in placed.chain(self.stray_markers.iter().map(|it| (&*it.function, &it.marker))) {
                let Some((kind, number)) = marker.statement.claim() else { continue };
                let key = names::unnamed_family(symbol).unwrap_or_else(|| names::entered_function(symbol));
                let known = largest.entry((kind, key)).or_default();
                *known = number.max(*known);
            }
            largest
        })
    }

    /// The facts of this kind that match `symbol`, without counting them as used.
    pub fn matching(&self, kind: ClaimKind, symbol: &str) -> impl Iterator<Item = FactId> {
        let matching = (!self.facts.list.is_empty()).then(|| self.facts.subjects.fitting(symbol));
        let matching = matching.into_iter().flatten().map(|(at, fit)| (FactId(at), fit));
        matching
            .filter(move |&(id, fit)| self.facts[id].claim.kind() == kind && self.is_about(id, symbol, fit))
            .map(|it| it.0)
    }

    pub fn note_shortfall(&self, fact: FactId, symbol: &str, shortfall: Shortfall) {
        self.usage.borrow_mut().shortfalls.insert((fact, names::strip_clone_prefix(symbol).to_owned(), shortfall));
    }

    pub fn note_inlined(&self, fact: FactId, host: &str) {
        self.usage.borrow_mut().inlined_into.insert((fact, names::strip_clone_prefix(host).to_owned()));
    }

    pub fn frame(&self, symbol: &str) -> Option<u64> {
        self.facts[self.find(ClaimKind::Frame, symbol)?].claim.number()
    }

    pub fn targets(&self, calls: FactId) -> &'f [Pattern] {
        self.facts[calls].claim.targets()
    }

    /// Whether the target at `index` of a fact about calls names `symbol`.
    pub fn is_target(&self, calls: FactId, index: usize, symbol: &str) -> bool {
        let matches = self.targets(calls)[index].may_match(symbol);
        let mut usage = self.usage.borrow_mut();
        usage.tried(symbol);
        if matches {
            usage.found_targets.insert((calls, index));
        }
        matches
    }

    pub fn is_const_table(&self, symbol: &str) -> bool {
        self.find(ClaimKind::ConstTable, symbol).is_some()
    }
}

/// The keys of [`Lookup::marked`] that a marker in the function of `symbol` may have.
fn marker_keys(symbol: &str) -> [String; 2] {
    [names::entered_function(symbol), names::any_class_member(symbol)]
}
