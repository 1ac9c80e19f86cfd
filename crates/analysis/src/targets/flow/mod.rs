//! Follows function pointers and objects through a whole program, to find where its calls through pointers can go.
//!
//! Each function is interpreted over [sets of alternatives](atom), once for each way that it is called, until nothing
//! grows. Registers follow the control flow, and [memory] holds all that is ever stored in it. Every kernel may run at
//! any time, with any arguments.
//!
//! Where code is missing or not understood, or the work passes a budget, there is no result, and calls keep the targets
//! that the code alone allows.

mod atom;
mod calls;
mod evaluate;
mod memory;
mod refine;
mod shape;
mod variables;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};

use atom::{Atom, Change, ObjectId, Set};
use calls::{Hub, Site};
use custack_model::body::{CallId, Global, Symbol};
use custack_model::{Frame, FunctionId, Module};
use evaluate::Run;
use memory::{Kind, Memory};
pub use refine::refine;
use rustc_hash::FxHashMap;
use variables::Variables;

use crate::graph::{CallGraph, Evidence, Node};

/// The port at which machine code passes its stack pointer, and those at which the driver's functions return.
const STACK_POINTER: u16 = 1;
const DRIVER_RESULT: [u16; 2] = [4, 5];

/// The words that a call or a return hands over, by port.
type Ports = BTreeMap<u16, Set>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct InstanceId(usize);

#[derive(Clone, Copy)]
enum Code {
    Function(FunctionId),
    Hub(Hub),
}

/// A function in one context.
struct Instance {
    code: Code,
    /// The instance that it was made for, unless many share it.
    parent: Option<InstanceId>,
    /// Its frame, or the block that it allocates.
    object: Option<ObjectId>,
    arguments: Ports,
    results: Ports,
    callers: BTreeSet<InstanceId>,
    callees: BTreeMap<CallId, BTreeSet<InstanceId>>,
    is_scheduled: bool,
}

/// Where a call through a pointer was found to go, in any instance.
#[derive(Default)]
struct Reached {
    traced: BTreeSet<FunctionId>,
    hubs: BTreeSet<InstanceId>,
}

struct Solver<'m> {
    module: &'m Module<'m>,
    /// The targets that the code alone allows.
    graph: &'m CallGraph,
    /// Its edges, by caller and then by call.
    edges: FxHashMap<FunctionId, Vec<Vec<(Node, Evidence)>>>,
    memory: Memory,
    variables: Variables<'m>,
    instances: Vec<Instance>,
    /// How many values each function's instances have in all, and the one that further calls share.
    instances_of: FxHashMap<FunctionId, (usize, Option<InstanceId>)>,
    /// By the call, the callee, and the object that it is called on.
    entered: FxHashMap<(Site, FunctionId, Option<Atom>), InstanceId>,
    hubs: FxHashMap<Hub, InstanceId>,
    /// By the caller and the index in its calls.
    reached: BTreeMap<(FunctionId, usize), Reached>,
    queue: VecDeque<InstanceId>,
    budget: usize,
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

impl<'m> Solver<'m> {
    fn solve(module: &'m Module, globals: &'m [Global], graph: &'m CallGraph, budget: usize) -> Option<Self> {
        let mut memory = Memory::new();
        let mut solver = Self {
            module,
            graph,
            edges: FxHashMap::default(),
            variables: Variables::new(module, globals, &mut memory)?,
            memory,
            instances: Vec::new(),
            instances_of: FxHashMap::default(),
            entered: FxHashMap::default(),
            hubs: FxHashMap::default(),
            reached: BTreeMap::new(),
            queue: VecDeque::new(),
            budget,
        };
        for kernel in module.kernels() {
            solver.add_instance(Code::Function(kernel), None);
        }
        loop {
            let had_work = !solver.queue.is_empty();
            solver.drain()?;
            let (work, has_changed) = solver.memory.settle();
            solver.spend(work)?;
            // What a hub may call depends on all that has escaped.
            for (index, hub) in solver.all_hubs() {
                solver.run_hub(index, hub)?;
            }
            if !had_work && !has_changed && solver.queue.is_empty() && solver.memory.stale.is_empty() {
                return Some(solver);
            }
        }
    }

    fn all_hubs(&self) -> Vec<(InstanceId, Hub)> {
        let mut hubs: Vec<_> = self.hubs.iter().map(|(&hub, &instance)| (instance, hub)).collect();
        hubs.sort_unstable_by_key(|&(instance, _)| instance);
        hubs
    }

    fn drain(&mut self) -> Option<()> {
        loop {
            while let Some(reader) = self.memory.stale.pop() {
                self.schedule(reader);
            }
            let Some(instance) = self.queue.pop_front() else { return Some(()) };
            self[instance].is_scheduled = false;
            match self[instance].code {
                Code::Function(function) if self.module[function].frame == Frame::Driver => {
                    self.run_driver(instance, function)
                }
                Code::Function(function) => Run::new(self, instance, &*self.module.body(function)?).run()?,
                Code::Hub(hub) => self.run_hub(instance, hub)?,
            }
        }
    }

    fn run_driver(&mut self, instance: InstanceId, function: FunctionId) {
        let results = match &*self.module[function].symbol {
            "malloc" => [self.own_object(instance, Kind::Heap), Set::INTEGER],
            "free" | "vprintf" | "__assertfail" => [Set::INTEGER; 2],
            _ => {
                for argument in self[instance].arguments.clone().into_values() {
                    let anywhere = self.memory.sets.apply(argument, Change::Scramble);
                    self.memory.publish(anywhere, true, false);
                }
                [Set::OUTSIDE; 2]
            }
        };
        self.give_back(instance, &DRIVER_RESULT.into_iter().zip(results).collect());
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(work)?;
        Some(())
    }

    fn schedule(&mut self, instance: InstanceId) {
        if !std::mem::replace(&mut self[instance].is_scheduled, true) {
            self.queue.push_back(instance);
        }
    }

    fn add_instance(&mut self, code: Code, parent: Option<InstanceId>) -> InstanceId {
        self.instances.push(Instance {
            code,
            parent,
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

    fn function_of(&self, instance: InstanceId) -> Option<FunctionId> {
        match self[instance].code {
            Code::Function(function) => Some(function),
            Code::Hub(_) => None,
        }
    }

    fn frame_bytes(&self, instance: InstanceId) -> u64 {
        self.function_of(instance).map_or(0, |function| self.module[function].frame.layout().fixed_bytes())
    }

    fn own_object(&mut self, instance: InstanceId, kind: Kind) -> Set {
        let object = *self.instances[instance.0].object.get_or_insert_with(|| self.memory.add(kind));
        self.memory.sets.of(Atom::object(object, Some(0)))
    }

    fn address(&mut self, instance: InstanceId, symbol: &Symbol) -> Option<Set> {
        let atom = match symbol {
            Symbol::Frame => return Some(self.own_object(instance, Kind::Frame)),
            Symbol::Function(function) => Atom::Function(*function),
            Symbol::Variable(symbol) => Atom::object(self.variables.object(symbol, &mut self.memory)?, Some(0)),
            Symbol::Parameters => Atom::OUTSIDE,
            // The addresses that a bank holds are then as good as the host's.
            Symbol::Bank(bank) => {
                if let Some(addresses) = self.variables.bank(*bank, &mut self.memory)? {
                    let whole = self.memory.sets.of(Atom::object(addresses, None));
                    self.memory.publish(whole, true, false);
                }
                Atom::OUTSIDE
            }
        };
        Some(self.memory.sets.of(atom))
    }

    fn argument(&self, instance: InstanceId, port: u16) -> Set {
        self[instance].arguments.get(&port).copied().unwrap_or_default()
    }

    fn result(&mut self, instance: InstanceId, call: CallId, port: u16) -> Set {
        let callees = self.instances[instance.0].callees.get(&call).into_iter().flatten();
        let results = callees.filter_map(|callee| self.instances[callee.0].results.get(&port));
        results.fold(Set::EMPTY, |all, &result| self.memory.sets.union(all, result))
    }

    fn give_back(&mut self, instance: InstanceId, results: &Ports) {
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
