//! Turns the values of a body into diagrams.
//!
//! Only comparisons that bear on the recursion are followed: those of the arguments that the strategy names, and those
//! of any word that is followed already. Any other may go either way.

use std::rc::Rc;

use custack_model::FunctionId;
use custack_model::body::{Binary, Comparison, Op, Port, Value, Width};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arithmetic::{Bits, as_number, constant, resize};
use super::bdd::{Bdd, Diagrams};
use super::code::{Base, Code, Lifted};
use super::strategy::{Strategy, port_bit};
use super::words::{Leaf, Word, Words};

/// A value whose operands nest deeper is left free.
const MAX_NESTING: usize = 96;

pub struct Encoder<'p, 'a> {
    pub code: &'p Code<'p, 'a>,
    pub words: Words,
    pub strategy: Strategy,
    /// The functions of the cycle.
    pub members: &'p [FunctionId],
    encoded: FxHashMap<(FunctionId, Value), Bits>,
    /// Unlike encodings, these never go out of date.
    computed: FxHashMap<(Binary, Bits, Bits), Bits>,
    /// Whether each value of a function is followed, as of a count of words.
    followed: FxHashMap<FunctionId, (usize, Rc<[bool]>)>,
    /// The [`sources`] of each member.
    sources: FxHashMap<FunctionId, Vec<u64>>,
    nesting: usize,
    /// The states for which encodings are right.
    pub assumed: Bdd,
    /// Whether a loop was cut short.
    pub has_widened: bool,
    /// Whether a value was left free for its cost.
    pub has_costly_value: bool,
    /// Whether a comparison of the cycle's arguments was not followed.
    has_ignored_argument: bool,
    /// The conditions in the cycle that decide whether it goes on.
    pub guards: FxHashSet<(FunctionId, Value)>,
}

/// The leaves of the low and the high word of a value, for when it is not computed from its operands.
fn leaves(function: &Lifted, value: Value) -> (Option<FunctionId>, [Leaf; 2]) {
    let ports = |port: Port| [port, Port(port.0.wrapping_add(1))];
    let leaves = match function.body[value].op {
        Op::Parameter(offset) => return (None, [offset, offset.wrapping_add(4)].map(Leaf::Parameter)),
        Op::Argument(port) => ports(port).map(Leaf::Argument),
        Op::Result(call, port) => ports(port).map(|port| Leaf::Result(call, port)),
        Op::Phi(..) | Op::Load(_) => [0, 1].map(|half| Leaf::Defined(value, half)),
        _ => [0, 1].map(|half| Leaf::Free(value, half)),
    };
    (Some(function.id), leaves)
}

fn is_leaf(op: &Op) -> bool {
    use Op::*;
    matches!(op, Address(_) | Argument(_) | Result(..) | Parameter(_) | Phi(..) | Load(_) | Unknown(_) | Undefined)
}

/// For each value, the arguments that it may come from, as a bit for each port. The frame may hold any of them.
fn sources(function: &Lifted, members: &[FunctionId]) -> Vec<u64> {
    let body = &function.body;
    let mut sources = vec![0_u64; body.nodes.len()];
    // Each further pass follows values round one more back edge.
    for _ in 0..4 {
        for (value, node) in body.values() {
            let of = |value: Value| sources[value.index()];
            sources[value.index()] = match node.op {
                Op::Argument(port) => port_bit(port) | port_bit(port).rotate_left((node.width == Width::W64).into()),
                Op::Result(call, _) if function.targets[call.index()].iter().any(|it| members.contains(it)) => 0,
                Op::Result(call, _) => body[call].arguments.iter().fold(0, |all, (.., value)| all | of(value)),
                Op::Load(access) => match function.locate(access.address) {
                    Some((Base::Frame, _)) => u64::MAX,
                    Some((Base::Argument(port), _)) => port_bit(port),
                    None => 0,
                },
                Op::Unknown(_) => 0,
                ref op => op.operands().fold(0, |all, operand| all | of(operand)),
            };
        }
    }
    sources
}

impl<'p, 'a> Encoder<'p, 'a> {
    pub fn new(code: &'p Code<'p, 'a>, members: &'p [FunctionId], strategy: Strategy, budget: u64) -> Self {
        Self {
            code,
            words: Words::new(budget),
            strategy,
            members,
            encoded: FxHashMap::default(),
            followed: FxHashMap::default(),
            sources: FxHashMap::default(),
            nesting: 0,
            assumed: Bdd::TRUE,
            has_widened: false,
            has_costly_value: false,
            has_ignored_argument: false,
            computed: FxHashMap::default(),
            guards: FxHashSet::default(),
        }
    }

    /// The result of one operation, unless it takes too many steps.
    fn within_budget<T>(&mut self, operation: impl FnOnce(&mut Diagrams) -> T) -> Option<T> {
        let limit = self.words.diagrams.restrict(self.strategy.steps_for_value);
        let result = operation(&mut self.words.diagrams);
        let is_meaningful = self.words.diagrams.restore(limit);
        self.has_costly_value |= !is_meaningful;
        is_meaningful.then_some(result)
    }

    pub fn forget_encodings(&mut self) {
        self.encoded.clear();
    }

    /// Whether following all arguments would have made any difference so far.
    pub fn has_left_out(&self) -> bool {
        self.has_ignored_argument || self.words.iter().any(|word| self.leaves_out(word))
    }

    pub fn leaves_out(&self, word: &Word) -> bool {
        word.owner.is_some_and(|owner| self.members.contains(&owner)) && self.strategy.leaves_out(word.leaf)
    }

    pub fn is_followed(&mut self, function: &Lifted, value: Value) -> bool {
        let is_followed = self.depends_on_followed(function, value);
        if !is_followed && let Some(sources) = self.sources.get(&function.id) {
            self.has_ignored_argument |= sources[value.index()] != 0;
        }
        is_followed
    }

    fn depends_on_followed(&mut self, function: &Lifted, value: Value) -> bool {
        let known = self.followed.get(&function.id);
        if let Some((_, followed)) = known.filter(|(count, _)| *count == self.words.count()) {
            return followed[value.index()];
        }
        let mut followed = match known {
            Some((_, followed)) => followed.to_vec(),
            None if self.members.contains(&function.id) => {
                let sources = self.sources.entry(function.id).or_insert_with(|| sources(function, self.members));
                sources.iter().map(|ports| ports & self.strategy.ports != 0).collect()
            }
            None => vec![false; function.body.nodes.len()],
        };
        self.words.diagrams.spend(followed.len() / 4);
        for (value, node) in function.body.values() {
            let (owner, leaves) = leaves(function, value);
            let own = &leaves[..node.width.bits().div_ceil(32) as usize];
            followed[value.index()] = followed[value.index()]
                || own.iter().any(|&leaf| self.words.find(owner, leaf).is_some())
                || !is_leaf(&node.op) && node.op.operands().any(|operand| followed[operand.index()]);
        }
        let answer = followed[value.index()];
        self.followed.insert(function.id, (self.words.count(), followed.into()));
        answer
    }

    /// The bits of a value. `is_high` says that a word will be used as the upper half of a number.
    pub fn encode(&mut self, function: &Lifted, value: Value, is_high: bool) -> Bits {
        if let Some(bits) = self.encoded.get(&(function.id, value)) {
            return bits.clone();
        }
        let is_free = self.words.find(Some(function.id), Leaf::Free(value, 0)).is_some();
        self.nesting += 1;
        let computed = (!is_free && self.nesting <= MAX_NESTING).then(|| self.compute(function, value, is_high));
        self.nesting -= 1;
        let bits = computed.flatten().unwrap_or_else(|| match function.body[value].width {
            Width::W64 => [self.half(function, value, 0, false), self.half(function, value, 1, true)].concat(),
            _ => self.half(function, value, 0, is_high),
        });
        if self.words.diagrams.has_budget() {
            self.encoded.insert((function.id, value), bits.clone());
        }
        bits
    }

    /// The low or the high word of a value.
    pub fn encode_half(&mut self, function: &Lifted, value: Value, half: usize, is_high: bool) -> Bits {
        if is_leaf(&function.body[value].op) {
            return self.half(function, value, half, is_high);
        }
        self.encode(function, value, is_high).into_iter().skip(32 * half).take(32).collect()
    }

    fn half(&mut self, function: &Lifted, value: Value, half: usize, is_high: bool) -> Bits {
        let value = self.code.reloaded_argument(function, value).unwrap_or(value);
        let (owner, leaves) = leaves(function, value);
        let width = function.body[value].width.bits().min(32) as usize;
        let bits = self.words.bits(owner, leaves[half], width, is_high && self.strategy.orders_halves);
        match function.body[value].op {
            Op::Load(access) if access.bytes < 4 => resize(&bits[..8 * usize::from(access.bytes)], width, false),
            _ => bits,
        }
    }

    fn compute(&mut self, function: &Lifted, value: Value, is_high: bool) -> Option<Bits> {
        let node = &function.body[value];
        let width = node.width.bits() as usize;
        let is_high = is_high && node.width == Width::W32;
        match node.op {
            Op::Constant(number) => Some(constant(number.into(), width)),
            Op::Low(whole) => Some(self.encode_half(function, whole, 0, is_high)),
            Op::High(whole) => Some(self.encode_half(function, whole, 1, is_high)),
            Op::Pair(low, high) => {
                Some([self.encode(function, low, false), self.encode(function, high, true)].concat())
            }
            Op::ZeroExtend(word) => Some(resize(&self.encode(function, word, false), width, false)),
            Op::SignExtend(word) => Some(resize(&self.encode(function, word, false), width, true)),
            Op::Compare(..) if !self.is_followed(function, value) => {
                Some(self.words.bits(Some(function.id), Leaf::Ignored(value), 1, true))
            }
            Op::Compare(test, a, b) => {
                let [a, b] = [a, b].map(|operand| self.encode(function, operand, false));
                self.within_budget(|diagrams| vec![diagrams.compare(test, &a, &b)])
            }
            Op::Select(bit, a, b) => {
                let [a, b, bit] = [a, b, bit].map(|operand| self.encode(function, operand, is_high));
                self.select(bit[0], &a, &b)
            }
            Op::Binary(operator, a, b) => {
                use Binary::*;
                let needs_constant = matches!(operator, Mul | MulHighU | MulHighS | DivU | DivS | RemU | RemS);
                (!needs_constant || function.body.constant(b).is_some()).then_some(())?;
                let is_count = matches!(operator, Shl | ShrU | ShrS);
                let (a, b) = (self.encode(function, a, is_high), self.encode(function, b, is_high && !is_count));
                self.binary(operator, a, b, is_high)
            }
            _ => None,
        }
    }

    fn select(&mut self, bit: Bdd, a: &[Bdd], b: &[Bdd]) -> Option<Bits> {
        let varies = a.len() > 1 && a.iter().chain(b).any(|bit| !bit.is_constant());
        let bit = if varies { self.choice(bit) } else { bit };
        self.within_budget(|diagrams| diagrams.select(bit, a, b))
    }

    fn binary(&mut self, operator: Binary, a: Bits, b: Bits, is_high: bool) -> Option<Bits> {
        use Binary::*;
        let key = match operator {
            MinU | MinS | MaxU | MaxS => {
                let test = if matches!(operator, MinS | MaxS) { Comparison::LtS } else { Comparison::LtU };
                let is_less = self.within_budget(|diagrams| diagrams.compare(test, &a, &b))?;
                return if matches!(operator, MinU | MinS) {
                    self.select(is_less, &a, &b)
                } else {
                    self.select(is_less, &b, &a)
                };
            }
            // A negative number is rounded up before it is shifted, and its sign gets a stand-in there.
            DivS if let Some(divisor) = as_number(&b, true).filter(|&it| it > 1 && it.count_ones() == 1) => {
                let rounding = resize(&vec![*a.last()?; divisor.ilog2() as usize], a.len(), false);
                let rounded = self.binary(Add, a, rounding, is_high)?;
                (ShrS, rounded, constant(divisor.ilog2().into(), 32))
            }
            Add | Sub => (operator, self.addend(a, is_high), self.addend(b, is_high)),
            _ => (operator, a, b),
        };
        if !self.computed.contains_key(&key) {
            let result = self.within_budget(|diagrams| diagrams.binary(key.0, &key.1, &key.2))??;
            self.computed.insert(key.clone(), result);
        }
        self.computed.get(&key).cloned()
    }
}
