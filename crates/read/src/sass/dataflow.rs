//! Follows values along a function's control flow, to find its frame and where its called pointers come from.

use std::collections::BTreeSet;
use std::ops::Range;

use custack_model::{Frame, FrameLayout};
use rustc_hash::FxHashMap;

use super::SectionContext;
use super::cfg::Flow;
use super::code::Code;
use super::instruction::{Access, Instruction, Operand, Operation, Register, Space, Target};
use super::stack_offset::StackOffset;
use super::state::{State, Tracked};
use super::value::{AbstractValue, Place, Value};
use super::watch::FrameBuilder;

/// What the trace of one function found. Addresses are offsets in its section.
pub struct Trace {
    pub frame: Frame,
    pub alloca_sites: Vec<u32>,
    /// The value of the pointer at each call through one.
    pub pointers: FxHashMap<u32, Value>,
}

pub fn trace(code: Code, range: Range<u32>, is_kernel: bool, context: &impl SectionContext) -> Trace {
    let flow = Flow::new(code, range, context);
    let follow = |tracked| follow(&flow, &Tracer { code, is_kernel, context, tracked });
    if !flow.instructions.iter().any(|(_, it)| matches!(it.operation, Operation::Call(Target::Pointer { .. }))) {
        // A frame that is fixed with every other value unknown is the same when they are known.
        let quick = follow(Tracked::StackAddresses);
        if matches!(quick.frame, Frame::Known(FrameLayout { alloca: None, .. })) {
            return quick;
        }
    }
    follow(Tracked::Everything)
}

/// The pointer of the call at `call`, if the instructions from `start` show it to be read from a variable. No jump may
/// land after `start` and up to the call.
pub fn table_read(code: Code, start: u32, call: u32, context: &impl SectionContext) -> Option<Value> {
    let tracer = Tracer { code, is_kernel: false, context, tracked: Tracked::Everything };
    let mut state = State::new(Value::Unknown, Tracked::Everything);
    for offset in code.offsets(start..call) {
        tracer.step(&mut state, offset, code.instruction(offset));
    }
    let Operation::Call(Target::Pointer { pointer, .. }) = code.instruction(call).operation else { return None };
    let value = tracer.read(&state, pointer);
    value.origins()?.iter().all(|origin| matches!(origin, AbstractValue::Loaded(Place::Symbol(..), 0))).then_some(value)
}

fn follow(flow: &Flow, tracer: &Tracer<impl SectionContext>) -> Trace {
    let mut stack = FrameBuilder::default();
    let mut pointers = FxHashMap::default();
    for ((block, mut state), in_loop) in flow.blocks.iter().zip(tracer.fixpoint(flow)).zip(flow.may_loop()) {
        for &(offset, instruction) in &flow.instructions[block.instructions.clone()] {
            if let Operation::Call(Target::Pointer { pointer, .. }) = instruction.operation
                && flow.is_complete
            {
                pointers.insert(offset, tracer.read(&state, pointer));
            }
            let before = state.get(Register::STACK_POINTER);
            tracer.step(&mut state, offset, instruction);
            stack.observe(offset, instruction, in_loop, [&before, &state.get(Register::STACK_POINTER)]);
        }
    }
    Trace { frame: stack.frame(), alloca_sites: stack.alloca_sites(), pointers }
}

struct Tracer<'a, S> {
    code: Code<'a>,
    is_kernel: bool,
    context: &'a S,
    tracked: Tracked,
}

impl<S: SectionContext> Tracer<'_, S> {
    /// The state on entry to each block, once no path changes any.
    fn fixpoint(&self, flow: &Flow) -> Vec<State> {
        let mut states: Vec<Option<State>> = vec![None; flow.blocks.len()];
        let mut deepest = StackOffset::ENTRY;
        let mut is_live = vec![false; states.len()];
        // Code that no known path reaches is traced as well, as if entered with the whole frame in place.
        for root in 0..states.len() {
            if states[root].is_some() {
                continue;
            }
            let entry = if root == 0 { deepest } else { deepest.inexact() };
            states[root] = Some(State::new(Value::Stack(entry), self.tracked));
            let mut pending = BTreeSet::from([root]);
            while let Some(block) = pending.pop_first() {
                let Some(mut state) = states[block].clone() else { continue };
                for &(offset, instruction) in &flow.instructions[flow.blocks[block].instructions.clone()] {
                    self.step(&mut state, offset, instruction);
                }
                if let Value::Stack(depth) = state.get(Register::STACK_POINTER) {
                    deepest = deepest.deepest(depth);
                }
                is_live[block] = root == 0;
                // Dead code must not blur what is known of live code.
                for &next in flow.blocks[block].successors.iter().filter(|&&next| root == 0 || !is_live[next]) {
                    let changed = match &mut states[next] {
                        Some(known) => known.merge(&state, next <= block),
                        unreached => unreached.replace(state.clone()).is_none(),
                    };
                    if changed {
                        pending.insert(next);
                    }
                }
            }
        }
        states.into_iter().flatten().collect()
    }

    fn read(&self, state: &State, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => state.get(register),
            Operand::Immediate(number) => AbstractValue::Number(number).into(),
            Operand::Constant { bank, offset } => self.constant(bank, offset),
            Operand::Unknown => Value::Unknown,
        }
    }

    fn constant(&self, bank: u8, offset: u32) -> Value {
        match bank {
            0 if offset == self.code.stack_top() && self.is_kernel => Value::Stack(StackOffset::ENTRY),
            // Taking it as 0 makes a generic address of the stack equal to the local one.
            0 if offset == self.code.local_window() => AbstractValue::Number(0).into(),
            _ => self.context.constant(bank, offset).into(),
        }
    }

    fn address(&self, state: &State, access: Access) -> Value {
        self.read(state, access.base).plus(&self.read(state, access.index)).plus_constant(access.offset)
    }

    /// The value of the `word`th register that a load fills.
    fn load(&self, state: &State, access: Access, word: u16) -> Value {
        if access.words == 0 {
            return Value::Unknown;
        }
        let address = self.address(state, access).plus_constant(i32::from(word) * 4);
        match (access.space, &address) {
            (Space::Constant(bank), _) => self.load_constant(state, bank, access, &address),
            // Spills are reloaded with local loads, so this reads one of the program's own variables.
            (Space::Generic, &Value::Stack(depth)) if depth.slot().is_none() => Value::loaded(Place::Anywhere),
            (Space::Local | Space::Generic, &Value::Stack(depth)) => state.load(depth),
            (Space::Local, _) => Value::Unknown,
            (_, Value::OneOf(_)) => address.map(|origin| {
                let place = match origin {
                    AbstractValue::Address(symbol, offset) => Place::Symbol(symbol, offset),
                    AbstractValue::Loaded(_, offset) => Place::Slot(offset),
                    AbstractValue::Number(_) => Place::Anywhere,
                };
                Some(AbstractValue::Loaded(place, 0))
            }),
            _ => Value::loaded(Place::Anywhere),
        }
    }

    fn load_constant(&self, state: &State, bank: u8, access: Access, address: &Value) -> Value {
        if let Some(&[AbstractValue::Number(offset)]) = address.origins() {
            return self.constant(bank, offset);
        }
        if self.context.is_function_table(bank, access.offset) {
            // The look-up turns a function pointer into a code offset. Either stands for the same function.
            return self.read(state, access.base).map(|origin| match origin {
                AbstractValue::Number(index) => {
                    Some(self.context.constant(bank, index.wrapping_add_signed(access.offset)))
                }
                _ => Some(origin),
            });
        }
        let read = address.map(|origin| match origin {
            AbstractValue::Address(symbol, offset) => Some(AbstractValue::Loaded(Place::Symbol(symbol, offset), 0)),
            _ => None,
        });
        if read == Value::Unknown { Value::loaded(Place::Bank(bank)) } else { read }
    }

    fn forget_slots(&self, state: &mut State) {
        state.forget_slots(|origin| match origin {
            AbstractValue::Address(symbol, Some(0)) => self.context.is_constructor_or_destructor(symbol),
            _ => false,
        });
    }

    fn store(&self, state: &mut State, access: Access, stored: Operand, conditional: bool) {
        let address = self.address(state, access);
        let depth = match &address {
            Value::Stack(depth) if depth.slot().is_some() => *depth,
            Value::OneOf(origins)
                if origins.iter().all(|origin| matches!(origin, AbstractValue::Address(_, Some(_)))) =>
            {
                return;
            }
            _ => return self.forget_slots(state),
        };
        for word in 0..access.words.max(1) {
            let depth = depth.plus(i64::from(word) * 4);
            let value = match stored {
                _ if access.words == 0 => Value::Unknown,
                Operand::Register(first) => state.get(Register(first.0 + word)),
                _ => self.read(state, stored),
            };
            if let Some(slot) = depth.slot() {
                state.store(slot, if conditional { value.join(&state.load(depth)) } else { value });
            }
        }
    }

    /// The value of the `word`th register that the instruction writes.
    fn evaluate(&self, state: &State, offset: u32, operation: Operation, word: u16) -> Value {
        match (operation, self.context.relocation(offset)) {
            (Operation::Load(access), None) => self.load(state, access, word),
            _ if word > 0 => Value::Unknown,
            (Operation::Sum(terms), None) => {
                let [a, b, c] = terms.map(|term| self.read(state, term));
                a.plus(&b).plus(&c)
            }
            (Operation::And(operand, mask), None) => self.read(state, operand).masked(mask),
            (Operation::Or(one, other), None) => self.read(state, one).or(self.read(state, other)),
            (Operation::Select(one, other), None) => self.read(state, one).join(&self.read(state, other)),
            (Operation::Sum(terms), Some((symbol, addend))) => {
                let has = |test: fn(&Operand) -> bool| terms.iter().any(test);
                match (has(|term| matches!(term, Operand::Constant { .. })), terms == [Operand::ZERO; 3]) {
                    (true, _) => Value::Unknown,
                    (_, is_move) => AbstractValue::Address(symbol, is_move.then_some(addend)).into(),
                }
            }
            (Operation::Load(_), Some((symbol, _))) => Value::loaded(Place::Symbol(symbol, None)),
            _ => Value::Unknown,
        }
    }

    fn step(&self, state: &mut State, offset: u32, instruction: Instruction) {
        match instruction.operation {
            Operation::Store(access, stored) => self.store(state, access, stored, instruction.conditional),
            Operation::Call(target) => {
                // Finding the registers that survive means reading the callee, and only pointers need it.
                let is_wanted = self.tracked == Tracked::Everything;
                let changed = is_wanted.then(|| self.context.changed_by_call(offset, target)).flatten();
                state.forget_registers(|register| changed.is_some_and(|changed| !changed.contains(register)));
                self.forget_slots(state);
            }
            Operation::Unknown => {
                state.forget_registers(|_| false);
                self.forget_slots(state);
            }
            _ => {}
        }
        let Some((first, count)) = instruction.result else { return };
        // All words are worked out before any is written, since a load may overwrite its own address.
        let evaluate = |word| self.evaluate(state, offset, instruction.operation, word);
        let (value, others) = (evaluate(0), (1..count).map(evaluate).collect::<Vec<_>>());
        for (register, value) in (first.0..).map(Register).zip([value].into_iter().chain(others)) {
            if instruction.operation == Operation::Other && register != first {
                // Of such an instruction we know only the widest result that it may have.
                state.forget_register(register);
                continue;
            }
            state.set(register, if instruction.conditional { value.join(&state.get(register)) } else { value });
        }
    }
}
