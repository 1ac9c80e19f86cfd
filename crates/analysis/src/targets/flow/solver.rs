//! What is known so far of all instances and of memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};

use custack_model::body::{CallId, Symbol};
use custack_model::{DeclaredTypes, FunctionId, Module};
use rustc_hash::FxHashMap;

use super::atom::{Atom, Set};
use super::instance::{Code, Hub, Instance, InstanceId, Ports, Site};
use super::memory::{Kind, Memory};
use super::variables::Variables;
use crate::graph::{CallGraph, Evidence, Node};

pub struct Solver<'m> {
    pub module: &'m Module<'m>,
    /// The targets that the code alone allows.
    pub graph: &'m CallGraph,
    /// Its edges, by caller and then by call.
    pub edges: FxHashMap<FunctionId, Vec<Vec<(Node, Evidence)>>>,
    pub types: &'m DeclaredTypes,
    pub memory: Memory,
    pub variables: Variables<'m>,
    pub instances: Vec<Instance>,
    /// How many values each function's instances have in all, and the one that further calls share.
    pub instances_of: FxHashMap<FunctionId, (usize, Option<InstanceId>)>,
    /// By the call, the callee, and the object that it is called on.
    pub entered: FxHashMap<(Site, FunctionId, Option<Atom>), InstanceId>,
    pub hubs: FxHashMap<Hub, InstanceId>,
    pub queue: VecDeque<InstanceId>,
    pub budget: usize,
}

impl Index<InstanceId> for Solver<'_> {
    type Output = Instance;

    fn index(&self, id: InstanceId) -> &Instance {
        &self.instances[id.0]
    }
}

impl IndexMut<InstanceId> for Solver<'_> {
    fn index_mut(&mut self, id: InstanceId) -> &mut Instance {
        &mut self.instances[id.0]
    }
}

impl Solver<'_> {
    pub fn spend(&mut self, work: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(work)?;
        Some(())
    }

    pub fn schedule(&mut self, instance: InstanceId) {
        if !std::mem::replace(&mut self[instance].is_scheduled, true) {
            self.queue.push_back(instance);
        }
    }

    pub fn add_instance(&mut self, code: Code, made_for: Option<Site>) -> InstanceId {
        self.instances.push(Instance {
            code,
            made_for,
            object: None,
            arguments: Ports::new(),
            results: Ports::new(),
            callers: BTreeSet::new(),
            callees: BTreeMap::new(),
            is_scheduled: false,
        });
        let id = InstanceId(self.instances.len() - 1);
        self.schedule(id);
        id
    }

    pub fn function_of(&self, instance: InstanceId) -> Option<FunctionId> {
        match self[instance].code {
            Code::Function(function) => Some(function),
            Code::Hub(_) => None,
        }
    }

    pub fn own_object(&mut self, instance: InstanceId, kind: Kind) -> Set {
        let object = *self.instances[instance.0].object.get_or_insert_with(|| self.memory.add(kind));
        self.memory.sets.of(Atom::object(object, Some(0)))
    }

    pub fn address(&mut self, instance: InstanceId, symbol: &Symbol) -> Option<Set> {
        let atom = match symbol {
            Symbol::Frame => return Some(self.own_object(instance, Kind::Frame)),
            Symbol::Function(function) => Atom::Function(*function),
            Symbol::Variable(symbol) => Atom::object(self.variables.object(symbol, &mut self.memory)?, Some(0)),
            Symbol::Window(_) => Atom::Number(0),
            Symbol::Parameters => Atom::OUTSIDE,
            // The addresses that a bank holds are then as good as the host's.
            Symbol::Bank(bank) => {
                if let Some(addresses) = self.variables.bank(*bank, &mut self.memory)? {
                    self.memory.escape(Atom::object(addresses, None));
                }
                Atom::OUTSIDE
            }
        };
        Some(self.memory.sets.of(atom))
    }

    pub fn argument(&self, instance: InstanceId, port: u16) -> Set {
        self[instance].arguments.get(&port).copied().unwrap_or_default()
    }

    pub fn result(&mut self, instance: InstanceId, call: CallId, port: u16) -> Set {
        let callees = self.instances[instance.0].callees.get(&call).into_iter().flatten();
        let results = callees.filter_map(|callee| self.instances[callee.0].results.get(&port));
        results.fold(Set::EMPTY, |all, &result| self.memory.sets.union(all, result))
    }

    pub fn give_back(&mut self, instance: InstanceId, results: &Ports) {
        let own = &mut self.instances[instance.0].results;
        let mut has_grown = false;
        for (&port, &value) in results {
            has_grown |= self.memory.sets.add(own.entry(port).or_default(), value);
        }
        if has_grown {
            self[instance].callers.clone().into_iter().for_each(|caller| self.schedule(caller));
        }
    }
}
