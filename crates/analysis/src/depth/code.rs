//! What the prover needs to know of functions besides their bodies: where calls go, and what can write memory.

use std::cell::RefCell;
use std::rc::Rc;

use custack_model::body::{Access, Binary, CallId, Effect, Op, Port, Space, Symbol, Value};
use custack_model::{Body, FunctionId, Module};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::CallGraph;

/// A function that calls more than this many, directly or not, is taken to write anywhere.
const MAX_CALLEES_READ: usize = 64;
/// An offset that is made of more values than this may lead anywhere.
const MAX_INDEX_VALUES: usize = 256;

/// A lifted function, with the targets of each of its calls. A call into the driver has none.
pub struct Lifted {
    pub id: FunctionId,
    pub body: Rc<Body>,
    pub targets: Vec<Vec<FunctionId>>,
}

/// What an address is an offset from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Frame,
    Argument(Port),
}

pub struct Code<'p, 'a> {
    pub module: &'p Module<'a>,
    pub graph: &'p CallGraph,
    lifted: RefCell<FxHashMap<FunctionId, Option<Rc<Lifted>>>>,
    writers: RefCell<FxHashMap<FunctionId, bool>>,
}

impl<'p, 'a> Code<'p, 'a> {
    pub fn new(module: &'p Module<'a>, graph: &'p CallGraph) -> Self {
        Self { module, graph, lifted: RefCell::default(), writers: RefCell::default() }
    }

    /// `None` unless the body has every call that the graph has.
    pub fn lifted(&self, id: FunctionId) -> Option<Rc<Lifted>> {
        let lift = || {
            let body = self.module.body(id)?;
            let mut by_index = vec![Vec::new(); self.module[id].calls.len()];
            self.graph.hops(id).iter().for_each(|hop| by_index[hop.call].push(hop.callee));
            let sites: FxHashSet<_> = body.calls.iter().filter_map(|call| call.index).collect();
            let targets = body.calls.iter().map(|call| call.index.map(|index| by_index[index].clone()));
            let targets = targets.map(Option::unwrap_or_default).collect();
            (sites.len() == by_index.len()).then(|| Rc::new(Lifted { id, body, targets }))
        };
        self.lifted.borrow_mut().entry(id).or_insert_with(lift).clone()
    }

    /// Whether a call may change the frame of its caller, or of a function further up.
    pub fn writes_frames(&self, caller: &Lifted, call: CallId) -> bool {
        let targets = &caller.targets[call.index()];
        let writes = |&id| *self.writers.borrow_mut().entry(id).or_insert_with(|| self.keeps_to_itself(id).is_none());
        targets.is_empty() || targets.iter().any(writes)
    }

    /// The argument that `value` loads back, if the function spills it first thing and nothing can overwrite it.
    ///
    /// The search would find that too, but only after much work on a copy that it can't tell from any other number.
    pub fn reloaded_argument(&self, function: &Lifted, value: Value) -> Option<Value> {
        let body = &function.body;
        let Op::Load(load @ Access { space: Space::Local, bytes: 4 | 8, .. }) = body[value].op else { return None };
        let (Base::Frame, offset) = function.locate(load.address)? else { return None };
        let always_run = if body.blocks[0].successors.len() == 1 { 2 } else { 1 };
        let mut spilled = None;
        for (index, block) in body.blocks.iter().enumerate() {
            for effect in &block.effects {
                match *effect {
                    Effect::Store(store, stored) if function.can_reach_frame(store) => {
                        let (base, start) = function.locate(store.address)?;
                        let overlaps =
                            start < offset + i32::from(load.bytes) && offset < start + i32::from(store.bytes);
                        if base == Base::Frame && overlaps {
                            let is_spill = (start, store.bytes) == (offset, load.bytes) && index < always_run;
                            (is_spill && spilled.replace(stored).is_none()).then_some(())?;
                        }
                    }
                    Effect::Load(loaded) if loaded == value && spilled.is_none() => return None,
                    Effect::Call(call) if self.writes_frames(function, call) => return None,
                    Effect::Unknown(_) => return None,
                    _ => {}
                }
            }
        }
        spilled.filter(|&stored| matches!(body[stored].op, Op::Argument(_)))
    }

    fn keeps_to_itself(&self, function: FunctionId) -> Option<()> {
        let (mut seen, mut pending) = (FxHashSet::from_iter([function]), vec![function]);
        while let Some(function) = pending.pop() {
            let lifted = self.lifted(function).filter(|_| seen.len() <= MAX_CALLEES_READ)?;
            let is_harmless = |effect: &Effect| match effect {
                Effect::Load(_) => true,
                Effect::Store(access, _) => !lifted.can_reach_frame(*access) || lifted.is_in_frame(access.address),
                Effect::Call(call) => !lifted.targets[call.index()].is_empty(),
                Effect::Unknown(_) => false,
            };
            lifted.body.blocks.iter().flat_map(|block| &block.effects).all(is_harmless).then_some(())?;
            pending.extend(lifted.targets.iter().flatten().filter(|&&callee| seen.insert(callee)));
        }
        Some(())
    }
}

impl Lifted {
    /// The base of an address, whole or as its low word, and the constant that is added to it.
    pub fn locate(&self, mut address: Value) -> Option<(Base, i32)> {
        let mut offset = 0_i32;
        loop {
            address = match self.body[address].op {
                Op::Address(Symbol::Frame) => {
                    let beyond = self.body.stack_arguments.filter(|it| offset >= it.offset);
                    return Some(
                        beyond.map_or((Base::Frame, offset), |it| (Base::Argument(it.port), offset - it.offset)),
                    );
                }
                Op::Argument(port) => return Some((Base::Argument(port), offset)),
                Op::Low(inner) | Op::ZeroExtend(inner) => inner,
                _ if let Some(inner) = self.body.converted(address) => inner,
                Op::Binary(Binary::Add, inner, added) => {
                    let added = self.body[added].width.signed(self.body.constant(added)?);
                    offset = offset.checked_add(added.try_into().ok()?).filter(|sum| sum.unsigned_abs() < 1 << 24)?;
                    inner
                }
                _ => return None,
            };
        }
    }

    /// Whether an address is always the function's own frame plus some offset.
    pub fn is_in_frame(&self, address: Value) -> bool {
        match self.body.stack_arguments {
            Some(_) => matches!(self.locate(address), Some((Base::Frame, _))),
            None => self.starts_at(|symbol| *symbol == Symbol::Frame, address, &mut Vec::new(), &mut 64),
        }
    }

    pub fn can_reach_frame(&self, access: Access) -> bool {
        let is_variable = |symbol: &Symbol| matches!(symbol, Symbol::Variable(_));
        match access.space {
            Space::Generic => !self.starts_at(is_variable, access.address, &mut Vec::new(), &mut 64),
            space => space == Space::Local,
        }
    }

    /// An offset that is worked out from an address may be the distance to another object, however it is scaled.
    fn is_index(&self, offset: Value) -> bool {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![offset]);
        while let Some(value) = pending.pop() {
            match &self.body[value].op {
                Op::Address(_) => return false,
                Op::Load(_) => {}
                _ if seen.len() > MAX_INDEX_VALUES => return false,
                op => pending.extend(op.operands().filter(|&operand| seen.insert(operand))),
            }
        }
        self.body.is_subscript(offset)
    }

    fn starts_at(&self, wanted: fn(&Symbol) -> bool, address: Value, phis: &mut Vec<Value>, steps: &mut u32) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        match self.body[address].op {
            Op::Address(ref symbol) => wanted(symbol),
            Op::Low(inner) | Op::ZeroExtend(inner) => self.starts_at(wanted, inner, phis, steps),
            _ if let Some(inner) = self.body.converted(address) => self.starts_at(wanted, inner, phis, steps),
            Op::Binary(Binary::Add, a, b) => [(a, b), (b, a)]
                .into_iter()
                .any(|(base, offset)| self.starts_at(wanted, base, phis, steps) && self.is_index(offset)),
            Op::Select(_, a, b) => [a, b].iter().all(|&it| self.starts_at(wanted, it, phis, steps)),
            // A pointer that a loop moves stays where it started.
            Op::Phi(..) if phis.contains(&address) => true,
            Op::Phi(_, ref inputs) => {
                phis.push(address);
                let leads = inputs.iter().all(|&input| self.starts_at(wanted, input, phis, steps));
                phis.pop();
                leads
            }
            _ => false,
        }
    }
}
