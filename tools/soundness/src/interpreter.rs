//! Runs bodies on numbers.

use std::collections::HashMap;

use custack_model::body::{Access, Effect, Op, Passed, Port, Symbol, Terminator, Value, Width};
use custack_model::{Body, FunctionId, Module};

const PARAMETERS: u64 = 0x10_0000_0000;
const FUNCTIONS: u64 = 0x20_0000_0000;
/// Below 2^32, since a body doesn't tell a frame's local address from its generic one.
const STACK: u64 = 0x1000_0000;
const FRAME_BYTES: u64 = 0x1_0000;
const MAX_BLOCKS: usize = 100_000;

/// A number, or `None` where the body doesn't say.
type Number = Option<u64>;
type Words = HashMap<(Port, Width), Number>;

/// One thread, with its memory.
pub struct Interpreter<'m> {
    module: &'m Module<'m>,
    /// The address of each variable, and of each bank.
    locate: &'m dyn Fn(&Symbol) -> Number,
    /// A byte that is missing is unknown.
    memory: HashMap<u64, u8>,
    depth: u64,
}

struct Activation<'b> {
    body: &'b Body,
    arguments: Words,
    results: HashMap<usize, Words>,
    /// What each phi and load last gave.
    held: HashMap<Value, Number>,
    /// The other values, since one of those last changed.
    computed: HashMap<Value, Number>,
}

impl<'m> Interpreter<'m> {
    /// `locate` gives the address of each variable, and of each bank.
    pub fn new(module: &'m Module<'m>, locate: &'m dyn Fn(&Symbol) -> Number) -> Self {
        Self { module, locate, memory: HashMap::new(), depth: 0 }
    }

    /// Stores a number, or with `None` makes the bytes unknown.
    pub fn write(&mut self, address: u64, bytes: u8, number: Number) {
        for index in 0..u64::from(bytes) {
            match number {
                Some(number) => self.memory.insert(address + index, (number >> (8 * index)) as u8),
                None => self.memory.remove(&(address + index)),
            };
        }
    }

    /// `None` if any of the bytes is unknown.
    pub fn read(&self, address: u64, bytes: u8) -> Number {
        (0..u64::from(bytes))
            .rev()
            .try_fold(0, |number, index| Some(number << 8 | u64::from(*self.memory.get(&(address + index))?)))
    }

    /// Runs a kernel whose parameters are each of 64 bits or fewer. `None` if its path depends on something unknown.
    pub fn launch(&mut self, kernel: FunctionId, parameters: &[u64]) -> Option<()> {
        for (&offset, &number) in self.module.body(kernel)?.parameters.iter().zip(parameters) {
            self.write(PARAMETERS + u64::from(offset), 8, Some(number));
        }
        self.call(kernel, Words::new()).map(drop)
    }

    fn call(&mut self, function: FunctionId, arguments: Words) -> Option<Words> {
        let body = &*self.module.body(function)?;
        let mut frame =
            Activation { body, arguments, results: HashMap::new(), held: HashMap::new(), computed: HashMap::new() };
        let mut block = body.blocks().next()?.0;
        for _ in 0..MAX_BLOCKS {
            for effect in &body[block].effects {
                self.perform(&mut frame, effect)?;
            }
            let way = match &body[block].terminator {
                Terminator::Jump => 0,
                Terminator::Branch(bit) => 1 - self.evaluate(&mut frame, *bit)?,
                Terminator::Switch(index) => self.evaluate(&mut frame, *index)?,
                Terminator::Return(results) => return Some(self.words(&mut frame, results)),
                Terminator::Exit => return Some(Words::new()),
            };
            let next = body[block].successors[way as usize];
            let edge = body[next].predecessors.iter().position(|&from| from == block).unwrap();
            let phis = body.values().filter_map(|(phi, node)| match &node.op {
                Op::Phi(owner, inputs) if *owner == next => Some((phi, self.evaluate(&mut frame, inputs[edge]))),
                _ => None,
            });
            let phis: Vec<_> = if body[next].predecessors.len() > 1 { phis.collect() } else { Vec::new() };
            frame.held.extend(phis);
            frame.computed.clear();
            block = next;
        }
        panic!("{} does not end", self.module[function].symbol)
    }

    fn perform(&mut self, frame: &mut Activation, effect: &Effect) -> Option<()> {
        match effect {
            Effect::Load(value) => {
                let Op::Load(access) = frame.body[*value].op else { panic!("{value:?} is no load") };
                let number = self.load(frame, access);
                frame.held.insert(*value, number);
            }
            Effect::Store(access, value) => {
                let (address, number) = (self.evaluate(frame, access.address)?, self.evaluate(frame, *value));
                self.write(address, access.bytes, number);
            }
            Effect::Call(id) => {
                let call = &frame.body[*id];
                let callee = FunctionId::new(self.evaluate(frame, call.target)?.checked_sub(FUNCTIONS)? as usize);
                let arguments = self.words(frame, &call.arguments);
                self.depth += 1;
                // The compiler's routines for division branch on floats, but store nothing.
                let is_routine = self.module[callee].symbol.contains("__cuda_sm20_");
                let results = if is_routine { Words::new() } else { self.call(callee, arguments)? };
                self.depth -= 1;
                frame.results.insert(id.index(), results);
            }
            Effect::Unknown(_) => return None,
        }
        Some(())
    }

    fn words(&self, frame: &mut Activation, passed: &Passed) -> Words {
        passed.iter().map(|(port, width, value)| ((port, width), self.evaluate(frame, value))).collect()
    }

    fn load(&self, frame: &mut Activation, access: Access) -> Number {
        self.read(self.evaluate(frame, access.address)?, access.bytes)
    }

    fn evaluate(&self, frame: &mut Activation, value: Value) -> Number {
        if let Some(&known) = frame.held.get(&value).or(frame.computed.get(&value)) {
            return known;
        }
        let number = self.compute(frame, value).map(|number| number & frame.body[value].width.mask());
        frame.computed.insert(value, number);
        number
    }

    fn compute(&self, frame: &mut Activation, value: Value) -> Number {
        let (body, width) = (frame.body, frame.body[value].width);
        let mut of = |operand: Value| self.evaluate(frame, operand);
        match body[value].op {
            Op::Constant(number) => Some(number),
            Op::Address(Symbol::Frame) => Some(STACK + self.depth * FRAME_BYTES),
            Op::Address(Symbol::Window(_)) => Some(0),
            Op::Address(Symbol::Parameters) => Some(PARAMETERS),
            Op::Address(Symbol::Function(id)) => Some(FUNCTIONS + id.index() as u64),
            Op::Address(ref symbol) => (self.locate)(symbol),
            Op::Argument(port) => *frame.arguments.get(&(port, width))?,
            Op::Result(call, port) => *frame.results[&call.index()].get(&(port, width))?,
            Op::Parameter(offset) => self.read(PARAMETERS + u64::from(offset), width.bits() as u8 / 8),
            Op::Load(access) => self.load(frame, access),
            Op::Binary(operator, a, b) => operator.apply(width, of(a)?, of(b)?),
            Op::Compare(test, a, b) => Some(test.holds(body[a].width, of(a)?, of(b)?).into()),
            Op::Select(bit, one, other) => {
                let chosen = if of(bit)? == 1 { one } else { other };
                of(chosen)
            }
            Op::Low(whole) | Op::ZeroExtend(whole) => of(whole),
            Op::High(whole) => Some(of(whole)? >> 32),
            Op::Pair(low, high) => Some(of(high)? << 32 | of(low)?),
            Op::SignExtend(word) => Some(Width::W32.signed(of(word)?) as u64),
            // Code may compute with a register whose bits it then drops.
            Op::Undefined => Some(0xdead_beef_dead_beef),
            Op::Unknown(_) => None,
            Op::Phi(..) => panic!("{value:?} is used before its block"),
        }
    }
}
