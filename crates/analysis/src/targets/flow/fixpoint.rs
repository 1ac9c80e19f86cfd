//! Runs the instances until nothing grows.

use std::collections::VecDeque;

use custack_model::body::{Global, Op, Port, Space, Width};
use custack_model::{DeclaredTypes, Frame, FunctionId, Module};
use rustc_hash::FxHashMap;

use super::atom::{Change, Set};
use super::evaluate::Run;
use super::instance::{Code, Hub, InstanceId, Site};
use super::memory::{Kind, Memory, Store};
use super::solver::Solver;
use super::variables::Variables;
use crate::graph::CallGraph;

/// The ports at which the driver's functions take their first argument, and return.
const DRIVER_PORTS: [u16; 2] = [4, 5];

impl<'m> Solver<'m> {
    /// `None` where code is missing or not understood, or the `budget` of steps runs out.
    pub fn solve(
        module: &'m Module,
        globals: &'m [Global],
        types: &'m DeclaredTypes,
        graph: &'m CallGraph,
        budget: usize,
    ) -> Option<Self> {
        let mut memory = Memory::new();
        let mut solver = Self {
            module,
            graph,
            types,
            edges: FxHashMap::default(),
            variables: Variables::new(module, globals, types, &mut memory)?,
            memory,
            instances: Vec::new(),
            instances_of: FxHashMap::default(),
            entered: FxHashMap::default(),
            hubs: FxHashMap::default(),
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

    pub fn all_hubs(&self) -> Vec<(InstanceId, Hub)> {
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

    fn allocate(&mut self, instance: InstanceId) -> Set {
        let block = self.own_object(instance, Kind::Heap);
        if let Some(object) = self[instance].object {
            let bytes = self.constant_argument(instance, Port(DRIVER_PORTS[0]));
            self.memory.object(object).bytes = bytes.and_then(|bytes| bytes.try_into().ok());
        }
        block
    }

    /// The 64-bit constant that the code of an instance's one caller passes, or passes on. A set of numbers would not do:
    /// it leaves out those that were computed into an array.
    fn constant_argument(&self, instance: InstanceId, port: Port) -> Option<u64> {
        let Site { caller, call } = self[instance].made_for?;
        let body = self.module.body(self.function_of(caller)?)?;
        match body[body[call].arguments.get(port, Width::W64)?].op {
            Op::Constant(number) => Some(number),
            Op::Argument(port) => self.constant_argument(caller, port),
            _ => None,
        }
    }

    fn run_driver(&mut self, instance: InstanceId, function: FunctionId) {
        let results = match &*self.module[function].symbol {
            "malloc" | "__cuda_syscall_aligned_malloc" => [self.allocate(instance), Set::DATUM],
            "free" | "vprintf" | "__assertfail" => [Set::INTEGER; 2],
            _ => {
                for argument in self[instance].arguments.clone().into_values() {
                    let anywhere = self.memory.sets.apply(argument, Change::Index);
                    self.memory.publish(anywhere, false);
                }
                // It may give results through those.
                self.memory.store(Set::ANYWHERE, Store { space: Space::Generic, bytes: 8, value: [Set::OUTSIDE; 2] });
                [Set::OUTSIDE; 2]
            }
        };
        self.give_back(instance, &DRIVER_PORTS.into_iter().zip(results).collect());
    }
}
