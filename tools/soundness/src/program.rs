//! A random call graph, with the way in which each function is defined and each call is made.
//!
//! The graph is a chain from the kernel down, with calls back up it, calls that skip ahead, and a few functions to the
//! side. So most calls lie on the deepest path, where no deeper branch can hide one that the analysis misses.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::trial::Cause;
use crate::{one_in, pick};

pub struct Program {
    /// The kernel, the rest of the chain, and then the functions to the side.
    pub nodes: Vec<Node>,
    pub chain_length: usize,
    pub flags: Vec<String>,
}

pub struct Node {
    pub kind: Kind,
    pub signature: Signature,
    pub scratch_words: u32,
    pub alignment: u32,
    pub alloca: Option<Alloca>,
    /// In the chain, the first call is to the next function.
    pub calls: Vec<Call>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Kernel,
    Free,
    Method { lineage: Lineage, slot: usize },
    Destructor(Lineage),
    Constructor,
}

/// How a class derives from the base that callers see.
#[derive(Clone, Copy, PartialEq)]
pub enum Lineage {
    Single,
    SecondBase,
    VirtualBase,
    Diamond,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Signature {
    Int,
    Float,
    Void,
    ManyArguments,
    LargeArgument,
    LargeResult,
    Variadic,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Alloca {
    Plain,
    Twice,
    Conditional,
    OverAligned,
    InLoop,
    ConstantInLoop,
    Constant,
    ConstantConditional,
}

pub struct Call {
    pub target: usize,
    pub via: Via,
    /// Whether the call is the caller's last act, which lets the compiler turn it into a jump.
    pub tail: bool,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Via {
    Direct,
    DeviceTable,
    ReadOnlyTable,
    ConstantTable,
    LocalTable,
    SharedTable,
    FilledTable,
    RewrittenTable,
    KernelArgument,
    StructOfPointers,
    FilledStructOfPointers,
    Callback,
    Returned,
    Selected,
    CarriedRoundLoop,
    Integer,
    Lambda,
    Virtual,
    VirtualOnOwnType,
    VirtualOnLocal,
    VirtualOnHeir,
    VirtualWhileConstructing,
    MemberPointer,
    PlainMemberPointer,
    Delete,
    Array,
    NestedArray,
}

impl Program {
    pub fn random(rng: &mut Rng) -> Self {
        let chain_length = rng.usize(2..=6);
        let signatures = [Signature::random(rng), Signature::random(rng)];
        let method_share = pick(rng, &[0, 0, 3, 6, 9]);
        let nodes = (0..chain_length + pick(rng, &[0, 0, 1, 2]))
            .map(|index| {
                let kind = if index == 0 { Kind::Kernel } else { Kind::random(rng, method_share) };
                let signature = pick(rng, &signatures);
                Node::random(rng, kind, signature)
            })
            .collect();
        let flags = ["-lineinfo", "-maxrregcount=32", "--use_fast_math", "-Xptxas=-O1", "-Xptxas=-O0"];
        let flags = flags.get(rng.usize(..14)).map(|flag| flag.to_string()).into_iter().collect();
        let mut program = Self { nodes, chain_length, flags };
        program.add_calls(rng);
        program
    }

    fn add_calls(&mut self, rng: &mut Rng) {
        let chain = self.chain_length;
        let mut pairs: Vec<_> = (1..chain).map(|target| (target - 1, target)).collect();
        for _ in 0..pick(rng, &[0, 0, 1, 1, 1, 2, 2, 3]) {
            let caller = rng.usize(1..chain);
            pairs.push((caller, rng.usize(1..=caller)));
        }
        if chain > 2 && one_in(rng, 4) {
            let caller = rng.usize(..chain - 2);
            pairs.push((caller, rng.usize(caller + 2..chain)));
        }
        for side in chain..self.nodes.len() {
            pairs.push((rng.usize(..chain), side));
            pairs.extend(rng.bool().then_some((side, side)));
        }
        let direct_share = pick(rng, &[0, 2, 5, 7, 10]);
        for (caller, target) in pairs {
            let (from, to) = (&self.nodes[caller], &self.nodes[target]);
            let via = if rng.u32(..10) < direct_share { Via::Direct } else { Via::random(rng, to.kind) };
            let tail = from.kind == Kind::Free && to.kind == Kind::Free && from.signature == to.signature;
            self.nodes[caller].calls.push(Call { target, via, tail: tail && one_in(rng, 5) });
        }
    }

    /// The function's own name, or its class's. It is a part of the symbol, and of no other node's.
    pub fn label(&self, index: usize) -> String {
        match self.nodes[index].kind {
            Kind::Kernel => "probe".into(),
            Kind::Free => format!("node{index}"),
            _ => format!("Node{index}"),
        }
    }

    pub fn qualified_name(&self, index: usize) -> String {
        let label = self.label(index);
        match self.nodes[index].kind {
            Kind::Kernel | Kind::Free => label,
            Kind::Method { slot, .. } => format!("{label}::visit{slot}"),
            Kind::Destructor(_) => format!("{label}::~{label}"),
            Kind::Constructor => format!("{label}::{label}"),
        }
    }

    /// The calls of a function, each with an id that goes into the names of the tables and helpers that it uses.
    pub fn calls(&self, caller: usize) -> impl Iterator<Item = (String, &Call)> {
        (1..).zip(&self.nodes[caller].calls).map(move |(way, call)| (format!("{caller}_{way}"), call))
    }

    /// The functions that stand between `target` and its callers, and that a false cycle can run through.
    pub fn helpers_of(&self, target: usize) -> impl Iterator<Item = String> {
        let calls = (0..self.nodes.len()).flat_map(|caller| self.calls(caller));
        calls.filter(move |(_, call)| call.target == target).filter_map(|(id, call)| match call.via {
            Via::Callback => Some(format!("apply{id}")),
            Via::NestedArray => Some(format!("Shelf{id}::Shelf{id}")),
            _ => None,
        })
    }

    /// Where the calls through pointers of each function can go. A call that may be inlined is listed in both places.
    pub fn true_targets(&self) -> BTreeMap<String, Vec<String>> {
        let mut targets = BTreeMap::<_, Vec<_>>::new();
        for caller in 0..self.nodes.len() {
            for (id, call) in self.calls(caller) {
                let (own, callee) = (self.qualified_name(caller), self.qualified_name(call.target));
                let mut add =
                    |caller: &str, target: &str| targets.entry(caller.into()).or_default().push(target.into());
                match call.via {
                    Via::Direct => {}
                    Via::Callback => add(&format!("apply{id}"), &callee),
                    Via::Lambda => add(&own, &format!("{own}::{{lambda*")),
                    Via::PlainMemberPointer => add(&own, &format!("{}::plain", self.label(call.target))),
                    _ => add(&own, &callee),
                }
                match call.via {
                    Via::VirtualWhileConstructing => add(&format!("Early{id}::Early{id}"), &callee),
                    Via::NestedArray => add(&own, &format!("Shelf{id}::Shelf{id}")),
                    Via::CarriedRoundLoop => add(&own, &format!("spare{:?}0", self.nodes[call.target].signature)),
                    _ => {}
                }
            }
        }
        targets
    }

    pub fn certain_causes(&self) -> Vec<Cause> {
        let mut causes = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let dynamic = node.alloca.is_some_and(Alloca::is_dynamic);
            let kinds = [dynamic.then_some("alloca"), self.surely_recurses(index).then_some("recursion")];
            let cause = |kind: &str| Cause { kind: kind.into(), function: self.label(index) };
            causes.extend(kinds.into_iter().flatten().map(cause));
        }
        causes
    }

    fn surely_recurses(&self, start: usize) -> bool {
        let mut seen = vec![false; self.nodes.len()];
        let mut pending = vec![start];
        while let Some(caller) = pending.pop() {
            // With no array to read afterwards, `sum += itself()` can become a loop.
            let may_be_loop =
                |call: &Call| call.tail || (call.target == caller && self.nodes[caller].scratch_words < 2);
            for call in self.nodes[caller].calls.iter().filter(|call| !may_be_loop(call)) {
                if !std::mem::replace(&mut seen[call.target], true) {
                    pending.push(call.target);
                }
            }
        }
        seen[start]
    }
}

impl Node {
    fn random(rng: &mut Rng, kind: Kind, signature: Signature) -> Self {
        use Alloca::*;
        let signature = match (kind, signature) {
            (Kind::Free, _) => signature,
            // A thunk cannot forward `...`.
            (Kind::Method { .. }, Signature::Variadic) => Signature::Int,
            (Kind::Method { .. }, _) => signature,
            _ => Signature::Void,
        };
        let most_words = pick(rng, &[0, 6, 6, 40, 40, 40, 90, 400]);
        let allocas = [Plain, Twice, Conditional, OverAligned, InLoop, ConstantInLoop, Constant, ConstantConditional];
        Self {
            kind,
            signature,
            scratch_words: rng.u32(0..=most_words),
            alignment: if one_in(rng, 5) { 16 << rng.u32(..5) } else { 4 },
            alloca: one_in(rng, 7).then(|| pick(rng, &allocas)),
            calls: Vec::new(),
        }
    }
}

impl Kind {
    fn random(rng: &mut Rng, method_share: u32) -> Self {
        use Lineage::*;
        let lineage = pick(rng, &[Single, Single, SecondBase, SecondBase, VirtualBase, Diamond]);
        match rng.u32(..12) {
            roll if roll < method_share && one_in(rng, 5) => Self::Destructor(lineage),
            roll if roll < method_share => Self::Method { lineage, slot: rng.usize(..3) },
            11 => Self::Constructor,
            _ => Self::Free,
        }
    }
}

impl Signature {
    fn random(rng: &mut Rng) -> Self {
        use Signature::*;
        pick(rng, &[Int, Int, Int, Float, Void, ManyArguments, LargeArgument, LargeResult, Variadic])
    }
}

impl Alloca {
    /// The compiler makes an alloca of constant size a part of the frame, and shares it between the turns of a loop.
    pub fn is_dynamic(self) -> bool {
        !matches!(self, Self::Constant | Self::ConstantConditional | Self::ConstantInLoop)
    }

    /// The bytes that one call asks for, given the `amount` on its route.
    pub fn bytes(self, amount: u32) -> u32 {
        match self {
            Self::Plain | Self::Conditional | Self::OverAligned => amount * 4,
            Self::Twice => amount * 8,
            Self::InLoop => amount / 4 * 16 * 3,
            Self::ConstantInLoop => amount / 4 * 32,
            Self::Constant | Self::ConstantConditional => 200,
        }
    }
}

impl Via {
    fn random(rng: &mut Rng, target: Kind) -> Self {
        use Via::*;
        let choices: &[Self] = match target {
            Kind::Kernel => unreachable!("nothing calls the kernel"),
            Kind::Free => &[
                DeviceTable,
                ReadOnlyTable,
                ConstantTable,
                LocalTable,
                SharedTable,
                FilledTable,
                RewrittenTable,
                KernelArgument,
                StructOfPointers,
                FilledStructOfPointers,
                Callback,
                Returned,
                Selected,
                CarriedRoundLoop,
                Integer,
                Lambda,
            ],
            Kind::Method { .. } => &[
                Virtual,
                Virtual,
                Virtual,
                VirtualOnOwnType,
                VirtualOnLocal,
                VirtualOnHeir,
                VirtualWhileConstructing,
                MemberPointer,
                PlainMemberPointer,
            ],
            Kind::Destructor(_) => &[Virtual, Delete, Delete, Array],
            Kind::Constructor => &[Array, NestedArray],
        };
        pick(rng, choices)
    }
}
