//! What a lifter writes a block with: registers, memory accesses and calls.

use std::collections::hash_map::Entry;
use std::ops::Index;

use rustc_hash::FxHashMap;

use super::{Access, Binary, BlockId, CallId, CallSite, Effect, Node, Op, Passed, Port, Space, Symbol, Value, Width};

/// How many words of the frame are remembered, so that the cost stays linear in a function that fills a large array.
const MAX_SLOTS: usize = 256;

/// Something that a lifter assigns to, numbered from 0. It must always be given values of one width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u32);

/// What the registers hold at one point, followed by the words of the frame. `None` is undefined, or not remembered.
pub(super) type State = Vec<Option<Value>>;

/// Makes values, simplifying them as it goes, and records the effects of the current block.
#[derive(Default)]
pub struct Builder {
    pub(super) nodes: Vec<Node>,
    pub(super) interned: FxHashMap<Node, Value>,
    /// The low and the high word of each 64-bit value.
    pub(super) halves: FxHashMap<Value, [Value; 2]>,
    /// The other way round.
    pub(super) wholes: FxHashMap<[Value; 2], Value>,
    /// The 64-bit phis that were made of two others, and have no inputs yet.
    pub(super) paired_phis: Vec<Value>,
    pub(super) calls: Vec<CallSite>,
    pub(super) block: BlockId,
    pub(super) effects: Vec<Effect>,
    pub(super) state: State,
    pub(super) registers: usize,
    /// The offset of each word of the frame that has a place in the state.
    pub(super) slots: Vec<u64>,
}

impl Index<Value> for Builder {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl Builder {
    /// An empty builder for another pass over the same function. It keeps the slots, and the room in its tables.
    pub(super) fn restarted(self) -> Self {
        let Self { mut nodes, mut interned, mut halves, mut wholes, registers, slots, .. } = self;
        nodes.clear();
        interned.clear();
        halves.clear();
        wholes.clear();
        Self { nodes, interned, halves, wholes, registers, slots, ..Self::default() }
    }

    /// Adds a value that equals no other.
    pub(super) fn fresh(&mut self, op: Op, width: Width) -> Value {
        let value = self.push(op, width);
        if width == Width::W64 {
            self.split(value);
        }
        value
    }

    pub(super) fn push(&mut self, op: Op, width: Width) -> Value {
        self.nodes.push(Node { op, width });
        Value::new(self.nodes.len() - 1)
    }

    /// The value with this node, which is added if it is new.
    pub(super) fn intern(&mut self, op: Op, width: Width) -> Value {
        let value = Value::new(self.nodes.len());
        match self.interned.entry(Node { op, width }) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(new) => self.nodes.push(new.insert_entry(value).key().clone()),
        }
        if width == Width::W64 {
            self.split(value);
        }
        value
    }

    /// The low bits of `number`.
    pub fn constant(&mut self, width: Width, number: u64) -> Value {
        self.intern(Op::Constant(number & width.mask()), width)
    }

    /// The address of a symbol.
    pub fn address(&mut self, symbol: Symbol) -> Value {
        self.intern(Op::Address(symbol), Width::W64)
    }

    /// The word that the caller passed at `port`. [`Self::pair`] joins two.
    pub fn argument(&mut self, port: Port) -> Value {
        self.intern(Op::Argument(port), Width::W32)
    }

    /// The word that a callee returned at `port`. [`Self::pair`] joins two.
    pub fn result(&mut self, call: CallId, port: Port) -> Value {
        self.intern(Op::Result(call, port), Width::W32)
    }

    /// A number that may have been computed from `operands`.
    pub fn unknown(&mut self, width: Width, operands: &[Value]) -> Value {
        self.fresh(Op::Unknown(operands.to_vec()), width)
    }

    /// Bits that nothing depends on.
    pub fn undefined(&mut self, width: Width) -> Value {
        self.intern(Op::Undefined, width)
    }

    /// What a register holds.
    pub fn get(&mut self, register: Register, width: Width) -> Value {
        self.read(self.state[register.0 as usize], width)
    }

    pub(super) fn read(&mut self, held: Option<Value>, width: Width) -> Value {
        match held {
            Some(value) if self[value].width == width => value,
            Some(other) => self.unknown(width, &[other]),
            None => self.undefined(width),
        }
    }

    /// Assigns to a register.
    pub fn set(&mut self, register: Register, value: Value) {
        self.state[register.0 as usize] = Some(value);
    }

    /// Splits a value into what is left of it, if anything, and the constant that is added last.
    pub fn base_and_offset(&self, value: Value) -> (Option<Value>, u64) {
        match self[value].op {
            Op::Constant(number) => (None, number),
            Op::Binary(Binary::Add, base, last) if self[last].constant().is_some() => {
                (Some(base), self[last].constant().unwrap_or(0))
            }
            _ => (Some(value), 0),
        }
    }

    fn offset_in(&self, symbol: Symbol, address: Value) -> Option<u64> {
        let (base, offset) = self.base_and_offset(address);
        (self[base?].op == Op::Address(symbol)).then_some(offset)
    }

    /// Reads 1, 2, 4 or 8 bytes at an address of 32 or 64 bits. A word that was just stored in the frame is reused.
    pub fn load(&mut self, space: Space, address: Value, bytes: u8) -> Value {
        let access = Access { space, address: self.widen_address(address), bytes };
        let width = if bytes == 8 { Width::W64 } else { Width::W32 };
        if space == Space::Constant {
            return self.load_constant(access, width);
        }
        if let Some(stored) = self.remembered(access) {
            return stored;
        }
        let value = self.fresh(Op::Load(access), width);
        self.effects.push(Effect::Load(value));
        value
    }

    fn load_constant(&mut self, access: Access, width: Width) -> Value {
        let offset = self.offset_in(Symbol::Parameters, access.address).and_then(|offset| u32::try_from(offset).ok());
        match offset {
            Some(offset) if offset % u32::from(access.bytes) != 0 => self.intern(Op::Load(access), width),
            Some(offset) if access.bytes >= 4 => self.intern(Op::Parameter(offset), width),
            Some(offset) => {
                let word = self.intern(Op::Parameter(offset & !3), width);
                self.bit_field(word, offset % 4 * 8, u32::from(access.bytes) * 8, false)
            }
            None => self.intern(Op::Load(access), width),
        }
    }

    fn remembered(&mut self, access: Access) -> Option<Value> {
        let offset = self.offset_in(Symbol::Frame, access.address)?;
        let word = |offset| *self.state.get(self.registers + self.slots.iter().position(|&slot| slot == offset)?)?;
        match access.bytes {
            4 => word(offset),
            8 => {
                let (low, high) = (word(offset)?, word(offset.wrapping_add(4))?);
                Some(self.pair(low, high))
            }
            _ => None,
        }
    }

    /// Writes the low 1, 2, 4 or 8 bytes of `value`, which is 64 bits wide for 8 and otherwise 32.
    pub fn store(&mut self, space: Space, address: Value, bytes: u8, value: Value) {
        let address = self.widen_address(address);
        self.effects.push(Effect::Store(Access { space, address, bytes }, value));
        match self.offset_in(Symbol::Frame, address) {
            Some(offset) if offset % u64::from(bytes) != 0 => self.forget_frame(),
            Some(offset) if bytes == 8 => {
                let [low, high] = self.halves(value);
                self.remember(offset, Some(low));
                self.remember(offset + 4, Some(high));
            }
            Some(offset) => self.remember(offset & !3, (bytes == 4).then_some(value)),
            None if matches!(space, Space::Global | Space::Shared) => {}
            None => self.forget_frame(),
        }
    }

    fn remember(&mut self, offset: u64, word: Option<Value>) {
        let slot = self.slots.iter().position(|&slot| slot == offset).unwrap_or(self.slots.len());
        if slot == MAX_SLOTS {
            return;
        }
        if slot == self.slots.len() {
            self.slots.push(offset);
        }
        self.state.resize(self.registers + self.slots.len(), None);
        self.state[self.registers + slot] = word;
    }

    fn forget_frame(&mut self) {
        self.state.truncate(self.registers);
    }

    /// Code that may read `operands` and write any memory.
    pub fn unknown_effect(&mut self, operands: Vec<Value>) {
        self.effects.push(Effect::Unknown(operands));
        self.forget_frame();
    }

    /// Calls the 64-bit `target` with these words. `address` is that of the [`Call`](crate::Call).
    pub fn call(&mut self, address: u64, target: Value, arguments: &[(Port, Value)]) -> CallId {
        let id = CallId(self.calls.len() as u32);
        let arguments = self.pass(arguments);
        self.calls.push(CallSite { address, index: None, block: self.block, target, arguments });
        self.effects.push(Effect::Call(id));
        self.forget_frame();
        id
    }

    /// Gathers 32-bit words, in the order of their ports, for a call or a return.
    pub fn pass(&mut self, words: &[(Port, Value)]) -> Passed {
        let mut passed = Vec::new();
        for (index, &(port, word)) in words.iter().enumerate() {
            passed.push((port, Width::W32, word));
            if let Some(&(_, high)) = words.get(index + 1).filter(|(next, _)| port.0 % 2 == 0 && next.0 == port.0 + 1) {
                passed.push((port, Width::W64, self.pair(word, high)));
            }
        }
        Passed(passed)
    }
}
