//! Builds the call graph: decides where each call through a pointer can go.

use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;

use super::facts::{FactId, Lookup};
use super::graph::{CallGraph, Evidence, Link, Node, node};
use crate::model::{Callee, FunctionId, Module, PointerCall, PointerSource, Scope};

/// How much of the evidence is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Narrowing {
    /// All of it, and the user's facts.
    Full,
    /// Only prototypes, as the compiler does.
    AsCompiler,
}

/// A set of functions that many calls can share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group<'m> {
    AddressTaken,
    /// What a variable or a struct can hold. C++ gives no way to put a virtual function there.
    OutsideVtables,
    Slot(i64),
    Initialiser(&'m str),
}

pub(super) fn call_graph(module: &Module, facts: &Lookup, narrowing: Narrowing) -> CallGraph {
    let functions = module.functions.len();
    let mut edges = DiGraph::with_capacity(functions, functions);
    for _ in 0..functions {
        edges.add_node(());
    }
    let graph = CallGraph { edges, functions, dead_ends: Vec::new() };
    let mut builder = Builder { module, facts, graph, groups: groups(module), sets: Default::default() };
    let mut stated_sets = FxHashMap::default();
    for (caller, function) in module.iter() {
        let needs_targets = narrowing == Narrowing::Full && function.calls.iter().any(|c| c.callee.direct().is_none());
        let statement = if needs_targets { facts.calls(&function.symbol) } else { None };
        for (index, call) in function.calls.iter().enumerate() {
            let scope = if let Callee::Pointer(pointer) = &call.callee { pointer.scope } else { Scope::Module };
            let mut stated = || {
                let statement = statement?;
                *stated_sets.entry((statement, scope)).or_insert_with(|| builder.stated_set(statement, scope))
            };
            let targets = match (&call.callee, call.callee.direct().is_none().then(&mut stated).flatten()) {
                (Callee::Direct(callee), _) => vec![(node(*callee), Evidence::Direct)],
                (_, Some(set)) => vec![(set, Evidence::Stated)],
                (Callee::Pointer(pointer), None) => builder.narrow(pointer, narrowing),
                (Callee::Lost, None) => Vec::new(),
            };
            if targets.is_empty() {
                builder.graph.dead_ends.push((caller, index));
            }
            for (target, evidence) in targets {
                builder.graph.edges.add_edge(node(caller), target, Some(Link { call: index, evidence }));
            }
        }
    }
    builder.graph
}

type Groups<'m> = FxHashMap<(Scope, Group<'m>), Vec<FunctionId>>;

fn groups<'m>(module: &'m Module) -> Groups<'m> {
    let mut groups = Groups::default();
    let mut add = |scope, group, function| groups.entry((scope, group)).or_default().push(function);
    for (id, function) in module.iter() {
        if let Some(taken) = &function.address_taken {
            add(taken.scope, Group::AddressTaken, id);
            if !taken.only_in_vtables {
                add(taken.scope, Group::OutsideVtables, id);
            }
        }
    }
    for table in &module.tables {
        for entry in &table.entries {
            add(table.scope, entry.slot.map_or(Group::Initialiser(&table.symbol), Group::Slot), entry.function);
        }
    }
    groups
}

struct Builder<'m, 'a> {
    module: &'m Module<'a>,
    facts: &'m Lookup<'m>,
    graph: CallGraph,
    groups: Groups<'m>,
    /// `None` for a set that is empty.
    sets: FxHashMap<(Scope, Group<'m>, Option<&'m str>), Option<Node>>,
}

impl<'m> Builder<'m, '_> {
    fn members(&self, scope: Scope, group: Group<'m>) -> impl Iterator<Item = FunctionId> {
        let scopes = [Some(scope), (scope != Scope::Module).then_some(Scope::Module)];
        scopes.into_iter().flatten().filter_map(move |scope| self.groups.get(&(scope, group))).flatten().copied()
    }

    fn add_set(&mut self, mut members: Vec<FunctionId>) -> Node {
        members.sort_unstable();
        members.dedup();
        let set = self.graph.edges.add_node(());
        for member in members {
            self.graph.edges.add_edge(set, node(member), None);
        }
        set
    }

    fn set(&mut self, scope: Scope, group: Group<'m>, prototype: Option<&'m str>) -> Option<Node> {
        if let Some(&known) = self.sets.get(&(scope, group, prototype)) {
            return known;
        }
        let fits = |member: &FunctionId| {
            let own = self.module[*member].address_taken.as_ref().and_then(|taken| taken.prototype.as_deref());
            own.zip(prototype).is_none_or(|(own, called)| own == called)
        };
        let members: Vec<_> = self.members(scope, group).filter(fits).collect();
        let set = (!members.is_empty()).then(|| self.add_set(members));
        self.sets.insert((scope, group, prototype), set);
        set
    }

    fn narrow(&mut self, call: &'m PointerCall, narrowing: Narrowing) -> Vec<(Node, Evidence)> {
        let mut targets = Vec::new();
        let mut groups = Vec::new();
        let sources = if narrowing == Narrowing::Full { &call.sources[..] } else { &[PointerSource::Unknown] };
        for (index, source) in sources.iter().enumerate() {
            match source {
                PointerSource::Function(function) => targets.push((node(*function), Evidence::Constant)),
                PointerSource::Unknown => groups.push((Group::AddressTaken, Evidence::AddressTaken)),
                PointerSource::Slot(slot) => {
                    groups.push((Group::Slot(*slot), Evidence::Slot(*slot)));
                    groups.push((Group::OutsideVtables, Evidence::AddressTaken));
                }
                PointerSource::Variable(name)
                    if self.members(call.scope, Group::Initialiser(name)).next().is_none() =>
                {
                    groups.push((Group::OutsideVtables, Evidence::AddressTaken));
                }
                PointerSource::Variable(name) => {
                    groups.push((Group::Initialiser(name), Evidence::Initialiser(index)));
                    if !self.facts.is_const_table(name) {
                        groups.push((Group::OutsideVtables, Evidence::Rewritten(index)));
                    }
                }
            }
        }
        let prototypes = call.prototypes.iter().map(|prototype| Some(&**prototype));
        for prototype in prototypes.chain(call.prototypes.is_empty().then_some(None)) {
            let sets = groups.iter().filter_map(|&(group, why)| Some((self.set(call.scope, group, prototype)?, why)));
            targets.extend(sets);
        }
        targets
    }

    /// The targets that the user states. If one of them names nothing here, the statement is not used: a slip of the
    /// pen must not hide a target.
    fn stated_set(&mut self, statement: usize, scope: Scope) -> Option<Node> {
        let candidates: Vec<_> = match scope {
            Scope::Module => self.module.iter().filter(|(_, function)| !function.is_kernel).map(|(id, _)| id).collect(),
            Scope::Kernel(_) => self.members(scope, Group::AddressTaken).collect(),
        };
        let matching = |(index, pattern)| {
            let id = FactId::Target(statement, index);
            let named =
                candidates.iter().filter(|&&target| self.facts.matches(id, pattern, &self.module[target].symbol));
            named.copied().collect()
        };
        let found: Vec<Vec<_>> = self.facts.facts.calls[statement].1.iter().enumerate().map(matching).collect();
        found.iter().all(|named| !named.is_empty()).then(|| self.add_set(found.concat()))
    }
}
