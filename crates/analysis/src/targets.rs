//! Builds the call graph: decides where each call through a pointer can go.
//!
//! A call may reach every function whose address is taken in its scope, unless one of these rules it out:
//! - The pointer is a constant.
//! - The pointer is read from a variable, or at a fixed distance from a pointer that was itself read from memory. C++
//!   gives no way to put a virtual function there, except in that slot of a vtable.
//! - The function's machine prototype is not the call's, and nothing suggests a cast.
//! - A fact covers the call, and the pointer is no constant.
//! - In a linked program, the [`flow`] of pointers shows that the function's address can't get to the call.
//!
//! Before the device link, only a constant or a fact rules out the functions of the objects that are not in the input.

mod flow;

use std::collections::BTreeSet;

use custack_model::{Callee, FunctionId, IndirectCall, Module, PointerSource, Scope, names};
use petgraph::graph::DiGraph;
use rustc_hash::{FxHashMap, FxHashSet};

use super::coverage::Coverage;
use super::facts::{FactId, Lookup, Shortfall};
use super::graph::{CallEdge, CallGraph, Evidence, Node, node};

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
    /// Those of them that a call may reach which the source does not show, and no fact speaks of.
    Implicit,
    Slot(i64),
    /// All that a variable starts out holding.
    Initialiser(&'m str),
    /// What it holds at one offset, or with `None` at offsets that are not known.
    Field(&'m str, Option<u64>),
    /// The same as `Initialiser` for a variable that holds other words too, and empty for any other.
    Mixed(&'m str),
}

pub(super) fn call_graph(module: &Module, facts: &Lookup, narrowing: Narrowing) -> CallGraph {
    let functions = module.functions.len();
    let mut edges = DiGraph::with_capacity(functions, functions);
    for _ in 0..functions {
        edges.add_node(());
    }
    let graph = CallGraph { edges, functions, ..CallGraph::default() };
    let mut builder = Builder {
        module,
        facts,
        graph,
        groups: groups(module),
        called: called_prototypes(module),
        sets: FxHashMap::default(),
        stated_sets: FxHashMap::default(),
        overlaps: FxHashMap::default(),
    };
    let coverage = Coverage::new(module, facts);
    for (caller, function) in module.iter() {
        let covering = coverage.calls(function);
        for (index, call) in function.calls.iter().enumerate() {
            let shown = match &call.callee {
                Callee::Direct(callee) => vec![(node(*callee), Evidence::Direct)],
                Callee::Indirect(pointer) => builder.narrow(pointer, narrowing),
                Callee::Unresolved => Vec::new(),
            };
            let targets = match covering.get(index) {
                Some(&Some(fact)) => builder.apply_fact(fact, call.callee.pointer(), shown, &function.symbol),
                _ => shown,
            };
            if targets.is_empty() || (module.is_partial && builder.is_open(&call.callee, &targets)) {
                builder.graph.dead_ends.push((caller, index));
            }
            for (target, evidence) in targets {
                builder.graph.edges.add_edge(node(caller), target, Some(CallEdge { call: index, evidence }));
            }
        }
    }
    if narrowing == Narrowing::Full {
        flow::refine(module, &mut builder.graph);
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
                if names::is_called_implicitly(&function.symbol) {
                    add(taken.scope, Group::Implicit, id);
                }
            }
        }
    }
    for table in &module.tables {
        for entry in &table.entries {
            match entry.slot {
                Some(slot) => add(table.scope, Group::Slot(slot), entry.function),
                None => {
                    add(table.scope, Group::Initialiser(&table.symbol), entry.function);
                    add(table.scope, Group::Field(&table.symbol, entry.offset), entry.function);
                    if !table.is_full {
                        add(table.scope, Group::Mixed(&table.symbol), entry.function);
                    }
                }
            }
        }
    }
    groups
}

fn called_prototypes<'m>(module: &'m Module) -> FxHashSet<&'m str> {
    let calls = module.functions.iter().flat_map(|function| &function.calls);
    calls.filter_map(|call| call.callee.pointer()).flat_map(|call| &call.prototypes).map(AsRef::as_ref).collect()
}

struct Builder<'m, 'a> {
    module: &'m Module<'a>,
    facts: &'m Lookup<'m>,
    graph: CallGraph,
    groups: Groups<'m>,
    /// The prototypes of all pointer calls.
    called: FxHashSet<&'m str>,
    /// `None` for a set that is empty.
    sets: FxHashMap<(Scope, Group<'m>, Option<&'m str>), Option<Node>>,
    stated_sets: FxHashMap<(FactId, Scope), Option<Node>>,
    /// Whether a stated set and another target have a function in common.
    overlaps: FxHashMap<(Node, Node), bool>,
}

impl<'m> Builder<'m, '_> {
    fn members(&self, scope: Scope, group: Group<'m>) -> impl Iterator<Item = FunctionId> {
        let scopes = [Some(scope), (scope != Scope::Module).then_some(Scope::Module)];
        scopes.into_iter().flatten().filter_map(move |scope| self.groups.get(&(scope, group))).flatten().copied()
    }

    fn set(&mut self, scope: Scope, group: Group<'m>, prototype: Option<&'m str>) -> Option<Node> {
        if let Some(&known) = self.sets.get(&(scope, group, prototype)) {
            return known;
        }
        let fits = |member: &FunctionId| {
            let Some(taken) = &self.module[*member].address_taken else { return true };
            let (own, is_virtual) = (taken.prototype.as_deref(), taken.only_in_vtables);
            let may_be_cast = |own| match group {
                Group::Initialiser(_) | Group::Field(..) | Group::Mixed(_) => true,
                // There is no other use for the address of a function whose own type is never called.
                Group::AddressTaken | Group::OutsideVtables => !self.called.contains(own) && !is_virtual,
                Group::Slot(_) | Group::Implicit => false,
            };
            own.zip(prototype).is_none_or(|(own, called)| own == called || may_be_cast(own))
        };
        let members: BTreeSet<_> = self.members(scope, group).filter(fits).collect();
        let set = (!members.is_empty()).then(|| self.graph.add_set(members));
        self.sets.insert((scope, group, prototype), set);
        set
    }

    fn narrow(&mut self, call: &'m IndirectCall, narrowing: Narrowing) -> Vec<(Node, Evidence)> {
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
                PointerSource::Variable(name, offset) => {
                    let mut initial = match offset {
                        Some(_) => vec![Group::Field(name, *offset), Group::Field(name, None)],
                        None => vec![Group::Initialiser(name)],
                    };
                    initial.retain(|&group| self.members(call.scope, group).next().is_some());
                    groups.extend(initial.iter().map(|&group| (group, Evidence::Initialiser(index))));
                    if !self.reads_initial_pointer(call.scope, name, *offset) {
                        groups.push((Group::OutsideVtables, Evidence::AddressTaken));
                    } else if !self.facts.is_const_table(name) {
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

    /// Whether a load from this variable is sure to read a word that starts out as a function's address. Any other
    /// field may be written although the variable's function pointers are not, and may hold a cast one.
    fn reads_initial_pointer(&self, scope: Scope, name: &'m str, offset: Option<u64>) -> bool {
        let has = |group| self.members(scope, group).next().is_some();
        (offset.is_some() && has(Group::Field(name, offset)))
            || (has(Group::Initialiser(name)) && !has(Group::Mixed(name)))
    }

    /// Whether another object could give the call a target besides `targets`.
    fn is_open(&self, callee: &'m Callee, targets: &[(Node, Evidence)]) -> bool {
        let Some(call) = callee.pointer() else { return false };
        let is_closed = |(index, source): (usize, &'m PointerSource)| match source {
            PointerSource::Function(_) => true,
            PointerSource::Variable(name, offset) => {
                targets.iter().any(|&(_, why)| why == Evidence::Initialiser(index))
                    && self.reads_initial_pointer(call.scope, name, *offset)
                    && self.facts.is_const_table(name)
            }
            PointerSource::Slot(_) | PointerSource::Unknown => false,
        };
        targets.iter().any(|&(_, why)| why != Evidence::Stated) && !call.sources.iter().enumerate().all(is_closed)
    }

    /// The targets of a call that `fact` covers, where the code shows `shown`.
    fn apply_fact(
        &mut self,
        fact: FactId,
        call: Option<&'m IndirectCall>,
        shown: Vec<(Node, Evidence)>,
        caller: &str,
    ) -> Vec<(Node, Evidence)> {
        let scope = call.map_or(Scope::Module, |call| call.scope);
        let Some(stated) = self.stated_set(fact, scope) else { return shown };
        let is_meant = self.facts.facts[fact].subject.is_as_compiled()
            || shown.is_empty()
            || self.facts.targets(fact).is_empty()
            || shown.iter().any(|&(target, _)| self.overlap(stated, target));
        let mut targets = vec![(stated, Evidence::Stated)];
        targets.extend(self.implicit_set(call).map(|set| (set, Evidence::Stated)));
        // Position-independent code makes a direct call of the source through a register.
        let is_constant = shown.iter().all(|&(_, why)| why == Evidence::Constant);
        if !is_meant {
            self.facts.note_shortfall(fact, caller, Shortfall::OtherCall);
        }
        if !is_meant || is_constant {
            targets.extend(shown);
        }
        targets
    }

    /// What the compiler may call there on its own. It passes such a pointer as an argument, and keeps it in no variable.
    fn implicit_set(&mut self, call: Option<&IndirectCall>) -> Option<Node> {
        let is_passed = |source: &PointerSource| matches!(source, PointerSource::Unknown | PointerSource::Function(_));
        self.set(call.filter(|call| call.sources.iter().any(is_passed))?.scope, Group::Implicit, None)
    }

    fn overlap(&mut self, stated: Node, target: Node) -> bool {
        let graph = &self.graph;
        *self.overlaps.entry((stated, target)).or_insert_with(|| {
            let members: FxHashSet<_> = graph.successors(stated).collect();
            match graph.function(target) {
                Some(_) => members.contains(&target),
                None => graph.successors(target).any(|member| members.contains(&member)),
            }
        })
    }

    /// The targets that the user states. If one of them names nothing here, the statement is not used: a slip of the
    /// pen must not hide a target.
    fn stated_set(&mut self, statement: FactId, scope: Scope) -> Option<Node> {
        if let Some(&known) = self.stated_sets.get(&(statement, scope)) {
            return known;
        }
        let candidates: Vec<_> = match scope {
            Scope::Module => self.module.iter().filter(|(_, function)| !function.is_kernel).map(|(id, _)| id).collect(),
            Scope::Kernel(_) => self.members(scope, Group::AddressTaken).collect(),
        };
        let matching = |index| {
            let is_named = |target: &FunctionId| self.facts.is_target(statement, index, &self.module[*target].symbol);
            candidates.iter().copied().filter(is_named).collect()
        };
        let found: Vec<Vec<_>> = (0..self.facts.targets(statement).len()).map(matching).collect();
        let is_alias = |target: &FunctionId| {
            self.facts.targets(statement).iter().any(|name| self.facts.may_mean(name, &self.module[*target].symbol))
        };
        let members = found.iter().flatten().copied().chain(self.members(scope, Group::AddressTaken).filter(is_alias));
        let members = members.collect();
        let set = found.iter().all(|named| !named.is_empty()).then(|| self.graph.add_set(members));
        self.stated_sets.insert((statement, scope), set);
        set
    }
}
