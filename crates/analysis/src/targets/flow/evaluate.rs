//! Works out what the values of one instance of a function may be, and carries out its stores, calls and returns.

use custack_model::Body;
use custack_model::body::{Access, Binary, Effect, Op, Passed, Space, Terminator, Value, Width};
use rustc_hash::FxHashSet;

use super::atom::{Atom, Base, Change, Set};
use super::instance::{InstanceId, Ports, Site};
use super::memory::{Store, Words};
use super::shape;
use super::solver::Solver;

/// The port at which machine code passes its stack pointer.
const STACK_POINTER: u16 = 1;

/// One pass over an instance. Its methods give `None` where the whole analysis must be given up.
pub struct Run<'r, 'm> {
    solver: &'r mut Solver<'m>,
    instance: InstanceId,
    body: &'r Body,
    values: Vec<Words>,
    buffers: Vec<u32>,
    element_loads: FxHashSet<Value>,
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
        Self { solver, instance, body, values, buffers, element_loads: shape::element_loads(body) }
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
                let (value, is_copy) = (self.values[value.index()], shape::is_copy(self.body, value, 0));
                self.solver.memory.store(self.low(address), Store { space, bytes, value, is_copy });
            }
            Effect::Call(id) => {
                let call = &self.body[id];
                let arguments = self.ports(&call.arguments);
                let dispatch = shape::dispatch(self.body, call).map(|(dispatch, object)| (dispatch, self.low(object)));
                let site = Site { caller: self.instance, call: id };
                self.solver.call(site, call.index, self.low(call.target), dispatch, &arguments)?;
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

    fn low(&self, value: Value) -> Set {
        self.values[value.index()][0]
    }

    fn of(&mut self, atom: Atom) -> Set {
        self.solver.memory.sets.of(atom)
    }

    fn union(&mut self, one: Set, other: Set) -> Set {
        self.solver.memory.sets.union(one, other)
    }

    fn apply(&mut self, set: Set, change: Change) -> Set {
        self.solver.memory.sets.apply(set, change)
    }

    fn join(&mut self, one: Words, other: Value) -> Words {
        [0, 1].map(|half| self.union(one[half], self.values[other.index()][half]))
    }

    fn evaluate(&mut self, value: Value) -> Option<Words> {
        let node = &self.body[value];
        if node.width == Width::Bit {
            return Some([Set::INTEGER, Set::EMPTY]);
        }
        let [low, high] = match node.op {
            Op::Constant(number) => [number, number >> 32].map(|word| self.of(Atom::Number(word as u32))),
            Op::Address(ref symbol) => [self.solver.address(self.instance, symbol)?, Set::INTEGER],
            Op::Argument(port) => [0, 1].map(|half| self.solver.argument(self.instance, port.0 + half)),
            Op::Result(call, port) => [0, 1].map(|half| self.solver.result(self.instance, call, port.0 + half)),
            Op::Parameter(offset) if self.buffers.contains(&offset) => {
                [self.of(Atom::Pointer(Base::Buffer, Some(0))), Set::INTEGER]
            }
            Op::Parameter(_) => [Set::OUTSIDE; 2],
            Op::Phi(_, ref inputs) => inputs.iter().fold(self.values[value.index()], |all, &it| self.join(all, it)),
            Op::Load(Access { space: Space::Shared, .. }) => [Set::OUTSIDE; 2],
            Op::Load(access) => {
                let words = self.solver.memory.load(self.instance, self.low(access.address), access.bytes);
                if self.element_loads.contains(&value) {
                    self.solver.memory.decay(words[0]);
                    [self.of(Atom::Element); 2]
                } else {
                    [words[0], if access.bytes == 8 { words[1] } else { Set::EMPTY }]
                }
            }
            Op::Binary(operator, one, other) => self.binary(operator, one, other),
            Op::Select(_, one, other) => self.join(self.values[one.index()], other),
            Op::Low(whole) => self.values[whole.index()],
            Op::High(whole) => [self.values[whole.index()][1]; 2],
            Op::Pair(low, high) => [self.low(low), self.low(high)],
            Op::ZeroExtend(low) => [self.low(low), self.of(Atom::Number(0))],
            Op::SignExtend(low) => [self.low(low), Set::INTEGER],
            Op::Unknown(ref inputs) if inputs.is_empty() && node.width == Width::W32 => [self.of(Atom::Special); 2],
            Op::Unknown(ref inputs) => [self.mix(inputs, &[0, 1], Change::Shuffle); 2],
            Op::Compare(..) | Op::Undefined => Words::default(),
        };
        if node.width != Width::W64 {
            return Some([low, Set::EMPTY]);
        }
        // As a pointer, and not a mere number, an address in shared memory survives whatever is added to it.
        let shared =
            if self.holds(high, Atom::Special) { self.of(Atom::Pointer(Base::Outside, None)) } else { Set::EMPTY };
        Some([self.union(low, shared), high])
    }

    fn holds(&self, set: Set, atom: Atom) -> bool {
        self.solver.memory.sets.atoms(set).contains(&atom)
    }

    /// What may be computed from these halves of some values. Constants and bits carry no pointer.
    fn mix(&mut self, inputs: &[Value], halves: &[usize], change: Change) -> Set {
        let body = self.body;
        let variables = inputs.iter().filter(|&&it| body.constant(it).is_none() && body[it].width != Width::Bit);
        let mut mixed = None;
        for (input, &half) in variables.flat_map(|input| halves.iter().map(move |half| (input, half))) {
            let part = self.apply(self.values[input.index()][half], change);
            mixed = Some(self.union(mixed.unwrap_or_default(), part));
        }
        mixed.unwrap_or(Set::INTEGER)
    }

    fn binary(&mut self, operator: Binary, one: Value, other: Value) -> Words {
        let high = self.mix(&[one, other], &[1], Change::Scramble);
        match (operator, self.body.constant(other)) {
            (Binary::Add, Some(bytes)) => [self.displaced(one, bytes as i32), high],
            (Binary::Or, Some(bits @ ..8)) => [self.apply(self.low(one), Change::SetBits(bits as i32)), high],
            (Binary::Add | Binary::Sub, _) => {
                let (sum, joined) = (self.sum(one, other), self.joined_element([one, other]));
                [self.union(sum, joined), high]
            }
            (Binary::And | Binary::Or | Binary::Xor, _) => [self.mix(&[one, other], &[0], Change::Scramble), high],
            (Binary::Mul | Binary::Shl, _) => {
                [self.mix(&[one, other], &[0], Change::Scale), self.mix(&[one, other], &[0, 1], Change::Scramble)]
            }
            _ => {
                // Its digits may index a table, and what is read there keeps nothing of the pointer.
                self.solver.memory.decay(self.low(one));
                [self.mix(&[one, other], &[0, 1], Change::Scramble); 2]
            }
        }
    }

    /// Beyond a frame lie the arguments in the caller's.
    fn displaced(&mut self, base: Value, bytes: i32) -> Set {
        let own = self.apply(self.low(base), Change::Displace(bytes));
        let beyond = i64::from(bytes) - self.solver.frame_bytes(self.instance) as i64;
        if beyond < 0 || !shape::is_frame(self.body, shape::without_index(self.body, base)) {
            return own;
        }
        let change = if shape::is_frame(self.body, base) { Change::Displace(beyond as i32) } else { Change::Scramble };
        let callers = self.apply(self.solver.argument(self.instance, STACK_POINTER), change);
        self.union(own, callers)
    }

    /// An element that is added as 64 bits, and is not scaled, may be the low half of the pointer.
    fn joined_element(&mut self, terms: [Value; 2]) -> Set {
        let is_half = |&term: &Value| self.body[term].width == Width::W64 && self.holds(self.low(term), Atom::Element);
        if terms.iter().any(is_half) { self.of(Atom::Element) } else { Set::EMPTY }
    }

    /// A pointer plus anything points into the same object. Only two numbers make a number.
    fn sum(&mut self, one: Value, other: Value) -> Set {
        let is_wide = self.body[one].width == Width::W64;
        for (base, index) in [(one, other), (other, one)] {
            if is_wide && shape::is_index(self.body, index) && !shape::is_index(self.body, base) {
                let change = if shape::is_narrow(self.body, index) { Change::Index } else { Change::WideIndex };
                let (base, index) = (self.apply(self.low(base), change), self.apply(self.low(index), Change::Scale));
                let carried = self.apply(index, Change::KeepPointers);
                return self.union(base, carried);
            }
        }
        let pointers = self.mix(&[one, other], &[0], Change::KeepPointers);
        let has_numbers = [one, other].map(|term| self.apply(self.low(term), Change::DropPointers) != Set::EMPTY);
        self.union(pointers, if has_numbers == [true; 2] { Set::INTEGER } else { Set::EMPTY })
    }
}
