//! Works out what the values of one instance of a function may be, and carries out its stores, calls and returns.

use custack_model::Body;
use custack_model::body::{Access, Effect, Op, Passed, Space, StackArguments, Terminator, Value, Width};
use rustc_hash::FxHashSet;

use super::atom::{Atom, Base, Change, Set};
use super::instance::{InstanceId, Ports, Site};
use super::memory::{Store, Words};
use super::shape;
use super::solver::Solver;

/// One pass over an instance. Its methods give `None` where the whole analysis must be given up.
pub struct Run<'r, 'm> {
    pub solver: &'r mut Solver<'m>,
    pub instance: InstanceId,
    pub body: &'r Body,
    pub values: Vec<Words>,
    buffers: Vec<u32>,
    /// The words that are called as they are.
    called: FxHashSet<Value>,
}

impl<'r, 'm> Run<'r, 'm> {
    pub fn new(solver: &'r mut Solver<'m>, instance: InstanceId, body: &'r Body) -> Self {
        let mut buffers = Vec::new();
        if let Some(kernel) = solver.function_of(instance).filter(|_| !body.parameters.is_empty()) {
            let declared = solver.types.points_to_data.get(&*solver.module[kernel].symbol);
            let declared = declared.filter(|it| it.len() == body.parameters.len()).into_iter().flatten();
            buffers = shape::buffer_parameters(body);
            buffers.extend(body.parameters.iter().zip(declared).filter_map(|(&at, is_data)| is_data.then_some(at)));
        }
        let values = vec![Words::default(); body.nodes.len()];
        let called = body
            .calls
            .iter()
            .map(|call| &body[call.target].op)
            .filter(|op| matches!(op, Op::ZeroExtend(_)))
            .flat_map(Op::operands)
            .collect();
        Self { solver, instance, body, values, buffers, called }
    }

    pub fn run(mut self) -> Option<()> {
        let body = self.body;
        let phis: Vec<_> = body.values().filter(|(_, node)| matches!(node.op, Op::Phi(..))).collect();
        loop {
            self.solver.spend(body.nodes.len())?;
            for (value, _) in body.values() {
                self.values[value.index()] = self.evaluate(value)?;
            }
            let mut is_settled = true;
            for &(phi, _) in &phis {
                is_settled &= self.evaluate(phi)? == self.values[phi.index()];
            }
            if is_settled {
                break;
            }
        }
        for block in &body.blocks {
            for effect in &block.effects {
                self.carry_out(effect)?;
            }
            if let Terminator::Return(results) = &block.terminator {
                let results = self.ports(results);
                self.solver.give_back(self.instance, &results);
            }
        }
        Some(())
    }

    fn carry_out(&mut self, effect: &Effect) -> Option<()> {
        match *effect {
            Effect::Load(_) => {}
            Effect::Store(Access { space, address, bytes }, value) => {
                let address = self.address(address);
                self.solver.memory.store(address, Store { space, bytes, value: self.values[value.index()] });
                if bytes < 4 {
                    self.solver.memory.patch(self.instance, address);
                }
            }
            Effect::Call(id) => {
                let call = &self.body[id];
                let arguments = self.ports(&call.arguments);
                let dispatch = shape::dispatch(self.body, call).map(|(slot, object)| (slot, self.address(object)));
                let (site, target) = (Site { caller: self.instance, call: id }, self.address(call.target));
                self.solver.call(site, call.index, target, dispatch, &arguments)?;
            }
            Effect::Unknown(_) => return None,
        }
        Some(())
    }

    /// A 64-bit value comes after its low word, and says more of it.
    fn ports(&self, passed: &Passed) -> Ports {
        let mut ports = Ports::new();
        for (port, width, value) in passed.iter() {
            let [low, high] = self.values[value.index()];
            if width == Width::W64 {
                ports.extend([(port.0, low), (port.0 + 1, high)]);
            } else {
                ports.entry(port.0).or_insert(low);
            }
        }
        ports
    }

    pub fn low(&self, value: Value) -> Set {
        self.values[value.index()][0]
    }

    fn address(&mut self, value: Value) -> Set {
        self.solver.memory.address(self.values[value.index()])
    }

    fn of(&mut self, atom: Atom) -> Set {
        self.solver.memory.sets.of(atom)
    }

    pub fn union(&mut self, one: Set, other: Set) -> Set {
        self.solver.memory.sets.union(one, other)
    }

    pub fn apply(&mut self, set: Set, change: Change) -> Set {
        self.solver.memory.sets.apply(set, change)
    }

    pub fn join(&mut self, one: Words, other: Value) -> Words {
        [0, 1].map(|half| self.union(one[half], self.values[other.index()][half]))
    }

    /// Adds the places in the caller's frame to which pointers into the function's own may lead.
    fn with_stack_arguments(&mut self, set: Set) -> Set {
        let Some((StackArguments { port, offset }, frame)) =
            self.body.stack_arguments.zip(self.solver[self.instance].object)
        else {
            return set;
        };
        let callers = self.solver.argument(self.instance, port.0);
        self.solver.memory.sets.atoms(set).iter().fold(set, |all, &atom| {
            let change = match atom {
                Atom::Pointer(base, None) if base == Base::Object(frame) => Change::Index,
                Atom::Pointer(base, Some(at)) if base == Base::Object(frame) && at >= offset => {
                    Change::Displace(at - offset)
                }
                _ => return all,
            };
            let beyond = self.apply(callers, change);
            self.union(all, beyond)
        })
    }

    fn evaluate(&mut self, value: Value) -> Option<Words> {
        let node = &self.body[value];
        if node.width == Width::Bit {
            return Some([Set::INTEGER, Set::EMPTY]);
        }
        let [low, high] = match node.op {
            Op::Constant(number) => [number, number >> 32].map(|word| self.of(Atom::Number(word as u32))),
            Op::Address(ref symbol) => [self.solver.address(self.instance, symbol)?, Set::DATUM],
            Op::Argument(port) => [0, 1].map(|half| self.solver.argument(self.instance, port.0 + half)),
            Op::Result(call, port) => [0, 1].map(|half| self.solver.result(self.instance, call, port.0 + half)),
            Op::Parameter(offset) if self.buffers.contains(&offset) => {
                [self.of(Atom::Pointer(Base::Buffer, Some(0))), Set::DATUM]
            }
            Op::Parameter(_) => [Set::OUTSIDE; 2],
            Op::Phi(_, ref inputs) => inputs.iter().fold(self.values[value.index()], |all, &it| self.join(all, it)),
            Op::Load(Access { space, address, bytes }) => {
                let address = if space == Space::Shared { Set::ANYWHERE } else { self.address(address) };
                let [low, high] = self.solver.memory.load(self.instance, address, bytes);
                // Whole-program code reads only the low word of a function pointer.
                [
                    if bytes == 4 && !self.called.contains(&value) { self.apply(low, Change::ReadWord) } else { low },
                    high,
                ]
            }
            _ if let Some(address) = self.body.converted(value) => [self.low(address), Set::DATUM],
            Op::Binary(operator, one, other) => self.binary(value, operator, one, other),
            Op::Select(_, one, other) => self.join(self.values[one.index()], other),
            Op::Low(whole) => self.values[whole.index()],
            Op::High(whole) => [self.values[whole.index()][1]; 2],
            // An address that has lost its low word is no null pointer: an offset may restore it.
            Op::Pair(low, high)
                if self.body.constant(low) == Some(0)
                    && self.solver.memory.sets.any(self.low(high), |it| it == Atom::Datum) =>
            {
                [Set::INTEGER, self.low(high)]
            }
            Op::Pair(low, high) => [self.low(low), self.low(high)],
            Op::ZeroExtend(low) => [self.low(low), self.of(Atom::Number(0))],
            Op::SignExtend(low) => [self.low(low), Set::DATUM],
            Op::Unknown(ref inputs) => [self.mangled(inputs, Set::INTEGER); 2],
            Op::Compare(..) | Op::Undefined => Words::default(),
        };
        Some([self.with_stack_arguments(low), if node.width == Width::W64 { high } else { Set::EMPTY }])
    }
}
