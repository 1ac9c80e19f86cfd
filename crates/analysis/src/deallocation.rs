//! Corrects the depths of deleting destructors.
//!
//! The destructor that `delete` calls stays on the stack during `operator delete`, after that of the source has
//! returned. Where the operator recurses, each of its levels may add one, and the destructor's own depth says too little.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use custack_model::{ClaimKind, Function, FunctionId, Module, names};
use rustc_hash::FxHashMap;

use super::coverage::Coverage;
use super::facts::{Lookup, Shortfall};
use super::nesting::Limit;

const KINDS: [ClaimKind; 2] = [ClaimKind::Depth, ClaimKind::Nesting];

pub(super) struct Deallocation<'m, 'a> {
    module: &'m Module<'a>,
    facts: &'m Lookup<'m>,
    /// The variants of each destructor that don't delete, by [`names::source_function`].
    plain: OnceCell<FxHashMap<String, Vec<FunctionId>>>,
}

fn is_deleting(function: &Function) -> bool {
    names::source_symbol(&function.symbol).ends_with("D0Ev")
}

fn is_operator(symbol: &str) -> bool {
    names::own_name(symbol).starts_with("operator delete")
}

impl<'m, 'a> Deallocation<'m, 'a> {
    pub fn new(module: &'m Module<'a>, facts: &'m Lookup<'m>) -> Self {
        Self { module, facts, plain: OnceCell::new() }
    }

    /// Adds the levels of the operators to the `limits` of the destructors among the `members` of a cycle.
    pub fn add_levels(&self, members: &[Option<FunctionId>], limits: &mut [Limit]) {
        let functions = || members.iter().enumerate().filter_map(|(index, id)| Some((index, &self.module[(*id)?])));
        let destructors: Vec<_> = functions().filter(|(_, function)| is_deleting(function)).collect();
        if destructors.is_empty() {
            return;
        }
        let operators = functions().filter(|(_, function)| is_operator(&function.symbol));
        let mut levels: Vec<_> = operators.map(|(index, _)| limits[index].most()).collect();
        let (cycle, mut stated) = (members.iter().flatten().copied().collect(), BTreeSet::new());
        for &(index, destructor) in &destructors {
            let own = KINDS.into_iter().flat_map(|kind| self.facts.matching(kind, &destructor.symbol));
            let own: Vec<_> = own.collect();
            if limits[index].most().is_none() || own.iter().any(|&it| self.facts.facts[it].subject.is_as_compiled()) {
                continue;
            }
            for operator in self.inlined_operators(destructor, &cycle) {
                let fact = KINDS.into_iter().find_map(|kind| self.facts.find(kind, &operator, false));
                stated.extend(fact);
                if fact.is_none() {
                    limits[index] = Limit::default();
                    let shortfall = Shortfall::Inlined(operator);
                    own.iter().for_each(|&own| self.facts.note_shortfall(own, &destructor.symbol, shortfall.clone()));
                }
            }
        }
        levels.extend(stated.into_iter().map(|fact| self.facts.facts[fact].claim.number()));
        let add = |one: Option<u64>, other: Option<u64>| Some(one?.saturating_add(other?));
        if let Some(levels) = levels.into_iter().reduce(add) {
            for (index, _) in destructors {
                limits[index] = Limit { depth: add(limits[index].most(), levels), group: None };
            }
        }
        // A group goes by the index of a member, which may have left it.
        let mut ids = FxHashMap::default();
        for (index, group) in limits.iter_mut().enumerate().filter_map(|(index, it)| Some((index, it.group.as_mut()?)))
        {
            group.id = *ids.entry(group.id).or_insert(index);
        }
    }

    /// The addresses of the calls that may lead into `cycle`, other than by an operator with code of its own.
    fn open_calls(&self, function: &Function, cycle: &BTreeSet<FunctionId>) -> Vec<u64> {
        let is_open = |callee: FunctionId| cycle.contains(&callee) && !is_operator(&self.module[callee].symbol);
        function.calls.iter().filter(|call| call.callee.direct().is_none_or(is_open)).map(|it| it.address).collect()
    }

    /// The symbols of the operators that were inlined into `destructor` with a call that may lead into `cycle`.
    fn inlined_operators(&self, destructor: &Function, cycle: &BTreeSet<FunctionId>) -> Vec<String> {
        let (calls, coverage) = (self.open_calls(destructor, cycle), Coverage::new(self.module, self.facts));
        let inlined: Option<Vec<_>> = calls.iter().map(|&at| coverage.inlined_functions(destructor, at)).collect();
        match inlined {
            Some(inlined) => inlined.into_iter().filter_map(|it| it.into_iter().rfind(|it| is_operator(it))).collect(),
            None if calls.len() <= self.calls_of_body(destructor, cycle) => Vec::new(),
            // It has no symbol, so facts are tried on the one that the class would give it.
            None => vec![names::source_symbol(&destructor.symbol).replace("D0Ev", "dlEPv")],
        }
    }

    /// How many of the open calls of `destructor` are those of the destructor of the source. A vtable also holds that
    /// without the operator.
    fn calls_of_body(&self, destructor: &Function, cycle: &BTreeSet<FunctionId>) -> usize {
        let name = names::source_function(&destructor.symbol);
        let variants = self.plain().get(&name).map_or(&[][..], Vec::as_slice);
        let callees =
            |function: &'_ Function| Vec::from_iter(function.calls.iter().filter_map(|it| it.callee.direct()));
        let is_whole_body = |callee: &FunctionId| {
            variants.contains(callee) && !callees(&self.module[*callee]).iter().any(|it| variants.contains(it))
        };
        if let Some(body) = callees(destructor).into_iter().find(is_whole_body) {
            return usize::from(cycle.contains(&body));
        }
        // A thunk only passes the call on.
        let is_target = |&callee: &FunctionId| {
            let callee = &self.module[callee];
            callee.symbol != destructor.symbol && names::source_function(&callee.symbol) == name
        };
        let passed_on = usize::from(callees(destructor).iter().any(is_target));
        variants.iter().map(|&it| self.open_calls(&self.module[it], cycle).len()).fold(passed_on, usize::max)
    }

    fn plain(&self) -> &FxHashMap<String, Vec<FunctionId>> {
        self.plain.get_or_init(|| {
            let mut plain = FxHashMap::<_, Vec<_>>::default();
            for (id, function) in self.module.iter() {
                if ["D1Ev", "D2Ev"].iter().any(|end| names::source_symbol(&function.symbol).ends_with(end)) {
                    plain.entry(names::source_function(&function.symbol)).or_default().push(id);
                }
            }
            plain
        })
    }
}
