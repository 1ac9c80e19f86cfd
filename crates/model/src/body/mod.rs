//! A function's integer arithmetic, memory accesses and calls, in SSA form, whichever code it was lifted from.
//!
//! Values are 1, 32 or 64 bits wide and wrap around. Equal expressions are one [`Value`]. A value that is computed from
//! others alone belongs to no block; loads, stores and calls are the [`Effect`]s of a block, in order.
//!
//! Machine code moves 64-bit numbers as two words. Wherever it uses them as one, the body has one 64-bit value, but
//! the halves can also travel apart. An address in the frame or in shared memory may travel as its low word alone.

mod builder;
mod demand;
mod finish;
mod global;
mod halves;
mod lifter;
mod on_demand;
mod operator;
mod print;
mod simplify;
mod ssa;
mod subscript;
mod value;

use std::collections::BTreeSet;
use std::ops::Index;

pub use builder::{Builder, Register};
pub use global::{Global, Initial};
pub use lifter::{Lifter, Lifters};
pub use operator::{Binary, Comparison, Width};
pub use ssa::build;
pub use value::{Access, Node, Op, Port, Space, Symbol, Value};

/// One function. [`Module::body`](crate::Module::body) gives it, and `Display` prints it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body {
    /// Indexed by [`Value`]. A value comes after its operands, unless it is a phi. Each is used by something.
    pub nodes: Vec<Node>,
    /// The blocks that can be reached, in reverse post-order. The entry is first, and has no predecessors.
    pub blocks: Vec<Block>,
    /// The calls in those blocks, indexed by [`CallId`].
    pub calls: Vec<CallSite>,
    /// For a kernel, the offset of each of its parameters, in the terms of [`Op::Parameter`].
    pub parameters: Vec<u32>,
    /// Present where some of the function's arguments may lie in its caller's frame.
    pub stack_arguments: Option<StackArguments>,
    /// The results of 32-bit arithmetic that are the low word of a 64-bit one.
    pub low_words: BTreeSet<Value>,
}

/// Machine code reaches these from its own frame, so an index into that may lead to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackArguments {
    /// Where the caller passes their address.
    pub port: Port,
    /// How far above the start of the function's own frame that is.
    pub offset: i32,
}

/// A block's place in [`Body::blocks`]. An edge to a block that is no later than its source closes a loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u32);

/// A call's place in [`Body::calls`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u32);

impl BlockId {
    /// Its index in [`Body::blocks`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl CallId {
    /// Its index in [`Body::calls`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Straight-line code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// In the order of the inputs of the block's phis. None is listed twice.
    pub predecessors: Vec<BlockId>,
    /// In the order that the terminator gives them a meaning. One may be listed twice.
    pub successors: Vec<BlockId>,
    /// The nearest other block that every path to this one passes. The entry names itself.
    pub dominator: BlockId,
    /// What it does, in order. A store or a call that the code guards with a predicate has a block of its own.
    pub effects: Vec<Effect>,
    /// How it ends.
    pub terminator: Terminator,
}

/// Something that happens at a point in time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The [`Op::Load`] that is this value reads memory here.
    Load(Value),
    /// Writes the low bytes of the value.
    Store(Access, Value),
    /// Makes a call.
    Call(CallId),
    /// Code that is not understood. It may read these values, and may write any memory.
    Unknown(Vec<Value>),
}

/// How a block ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Terminator {
    /// Goes to the only successor.
    Jump,
    /// Goes to the first successor if the bit is set, and otherwise to the second.
    Branch(Value),
    /// Goes to the successor with this index.
    Switch(Value),
    /// Returns these results.
    Return(Passed),
    /// Ends the thread.
    #[default]
    Exit,
}

/// One call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    /// As [`Call::address`](crate::Call::address) has it.
    pub address: u64,
    /// Its index in [`Function::calls`](crate::Function::calls), which leaves out some calls into the driver.
    pub index: Option<usize>,
    /// The block that makes it.
    pub block: BlockId,
    /// The 64-bit address that is called. It is a [`Symbol::Function`] in a direct call.
    pub target: Value,
    /// What the callee's [`Op::Argument`]s are. It may include words that the callee doesn't read.
    pub arguments: Passed,
}

/// The values that a call or a return hands over: each word, and each two words from an even port as one value too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Passed(Vec<(Port, Width, Value)>);

impl Passed {
    /// What the other side reads at `port` with this width. `None` is unknown.
    pub fn get(&self, port: Port, width: Width) -> Option<Value> {
        let found = self.0.binary_search_by_key(&(port, width), |&(port, width, _)| (port, width));
        found.ok().map(|index| self.0[index].2)
    }

    /// Everything, by port.
    pub fn iter(&self) -> impl Iterator<Item = (Port, Width, Value)> {
        self.0.iter().copied()
    }
}

impl Body {
    /// Every value with its node, operands first.
    pub fn values(&self) -> impl Iterator<Item = (Value, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (Value::new(index), node))
    }

    /// Every block with its id, in reverse post-order.
    pub fn blocks(&self) -> impl Iterator<Item = (BlockId, &Block)> {
        (0..).map(BlockId).zip(&self.blocks)
    }

    /// The address of the same place that `value` was converted from, if it adds a [`Symbol::Window`] or takes one away.
    pub fn converted(&self, value: Value) -> Option<Value> {
        value::converted(&self.nodes, value)
    }

    /// The number that `value` is, if it is a constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        self[value].constant()
    }
}

impl Index<Value> for Body {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl Index<BlockId> for Body {
    type Output = Block;

    fn index(&self, block: BlockId) -> &Block {
        &self.blocks[block.index()]
    }
}

impl Index<CallId> for Body {
    type Output = CallSite;

    fn index(&self, call: CallId) -> &CallSite {
        &self.calls[call.index()]
    }
}
