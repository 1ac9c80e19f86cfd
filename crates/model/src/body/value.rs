//! The values of a body.

use std::rc::Rc;

use super::{Binary, BlockId, CallId, Comparison, Width};
use crate::FunctionId;

/// A node's place in [`Body::nodes`](super::Body::nodes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

impl Value {
    pub(super) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    /// Its index in [`Body::nodes`](super::Body::nodes).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a value is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// How it comes about.
    pub op: Op,
    /// How many bits it has.
    pub width: Width,
}

impl Node {
    /// Its number, if it is a constant.
    pub fn constant(&self) -> Option<u64> {
        if let Op::Constant(number) = self.op { Some(number) } else { None }
    }
}

/// Whether `value` is a [`Symbol::Window`], or its low word.
pub(super) fn is_window(nodes: &[Node], value: Value) -> bool {
    match nodes[value.index()].op {
        Op::Low(whole) => is_window(nodes, whole),
        ref op => matches!(op, Op::Address(Symbol::Window(_))),
    }
}

/// The address that `value` is in another space, if it adds a window or takes one away.
pub(super) fn converted(nodes: &[Node], value: Value) -> Option<Value> {
    match nodes[value.index()].op {
        Op::Binary(Binary::Add | Binary::Sub, address, window) if is_window(nodes, window) => Some(address),
        _ => None,
    }
}

/// One 32-bit word that crosses a call: a register of machine code, or a word of a PTX function's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(pub u16);

/// How a value comes about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Zero-extended from its width. In whole-program machine code a function pointer is a bare number too: see
    /// [`Module::pointee`](crate::Module::pointee).
    Constant(u64),
    /// A 64-bit address.
    Address(Symbol),
    /// What the caller passed at this port, and at the next if it is 64 bits wide.
    Argument(Port),
    /// What the callee returned at this port, and at the next if it is 64 bits wide.
    Result(CallId, Port),
    /// The bytes at this offset in the running kernel's parameters.
    Parameter(u32),
    /// One input for each predecessor of the block.
    Phi(BlockId, Vec<Value>),
    /// Zero-extended. A load of [`Space::Constant`] is no effect of any block, since nothing can change what it reads.
    Load(Access),
    /// Both operands have the result's width, but the count of a shift has 32 bits. A constant is on the right if the
    /// order makes no difference, and none is subtracted.
    Binary(Binary, Value, Value),
    /// A bit. Both operands have one width.
    Compare(Comparison, Value, Value),
    /// The second value if the bit is set, and otherwise the third.
    Select(Value, Value, Value),
    /// The low word of a 64-bit value.
    Low(Value),
    /// The high word of a 64-bit value.
    High(Value),
    /// A 64-bit value from its low and its high word.
    Pair(Value, Value),
    /// From 32 bits to 64.
    ZeroExtend(Value),
    /// From 32 bits to 64.
    SignExtend(Value),
    /// Any number, which may have been computed from these. It may differ each time that its code runs.
    Unknown(Vec<Value>),
    /// What a register holds before anything is written to it.
    Undefined,
}

/// The operands by shared or by mutable reference, as `$op` is.
macro_rules! operands {
    ($op:expr) => {{
        let (few, many) = match $op {
            Op::Constant(_) | Op::Address(_) | Op::Argument(_) | Op::Result(..) | Op::Parameter(_) | Op::Undefined => {
                ([None, None, None], None)
            }
            Op::Load(Access { address: a, .. }) | Op::Low(a) | Op::High(a) | Op::ZeroExtend(a) | Op::SignExtend(a) => {
                ([Some(a), None, None], None)
            }
            Op::Binary(_, a, b) | Op::Compare(_, a, b) | Op::Pair(a, b) => ([Some(a), Some(b), None], None),
            Op::Select(a, b, c) => ([Some(a), Some(b), Some(c)], None),
            Op::Phi(_, inputs) | Op::Unknown(inputs) => ([None, None, None], Some(inputs)),
        };
        few.into_iter().flatten().chain(many.into_iter().flatten())
    }};
}

impl Op {
    /// The values that it reads.
    pub fn operands(&self) -> impl Iterator<Item = Value> {
        operands!(self).copied()
    }

    pub(super) fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        operands!(self)
    }
}

/// Something with an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A function.
    Function(FunctionId),
    /// A variable of the function's object, by its symbol.
    Variable(Rc<str>),
    /// The start of this call's own frame, in local memory.
    Frame,
    /// What is added to an address in this space to make it a generic one. Both lead to the same place.
    Window(Space),
    /// The running kernel's parameters, where they are indexed or their address is taken.
    Parameters,
    /// A constant bank, where the variable that is read in it can't be told.
    Bank(u8),
}

/// The memory that a load or store reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The device's.
    Global,
    /// The block's.
    Shared,
    /// The thread's stack.
    Local,
    /// What only the host can write.
    Constant,
    /// Any of these.
    Generic,
}

/// The bytes that a load or store reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Where they are.
    pub space: Space,
    /// 64 bits wide. A constant offset is added last.
    pub address: Value,
    /// 1, 2, 4 or 8. A wider access is split.
    pub bytes: u8,
}
