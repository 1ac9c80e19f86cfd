//! What the lifter remembers from one instruction to the next, besides the registers.

use std::collections::BTreeSet;

use custack_model::body::Value;
use rustc_hash::FxHashMap;

use crate::sass::Target;

/// What is remembered of the values of one function, besides what they are.
#[derive(Default)]
pub struct Notes {
    pub carries: Carries,
    pub divisions: Divisions,
    pub products: Products,
    /// The stack pointer on entry.
    pub entry_stack: Option<Value>,
    /// How far below that the frame starts, once it is reserved.
    pub frame_bytes: Option<u32>,
    /// Present when the registers that the code uses are being collected. Calls are then passed over.
    pub footprint: Option<Footprint>,
}

/// A word of a sum.
#[derive(Clone, Copy)]
pub struct Term {
    pub value: Value,
    pub is_negated: bool,
}

/// The terms and the result of the sum that each pair of carries came from.
#[derive(Default)]
pub struct Carries(pub FxHashMap<[Value; 2], ([Term; 3], Value)>);

/// A sum of two products of words.
#[derive(Clone, Copy)]
pub struct Middle {
    pub factors: [[Value; 2]; 2],
    pub sum: Value,
    pub carry: Value,
}

#[derive(Default)]
pub struct Products {
    /// The two words that each product is of.
    pub factors: FxHashMap<Value, [Value; 2]>,
    /// By the high word of the sum.
    pub middles: FxHashMap<Value, Middle>,
}

/// How far the sequence for a division has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Float,
    Reciprocal,
    Estimate,
    Refined,
}

#[derive(Default)]
pub struct Divisions {
    /// What each value is of a divisor, and that divisor.
    pub stages: FxHashMap<Value, (Stage, Value)>,
    /// The quotient or the remainder that each result of a whole sequence is.
    pub results: FxHashMap<Value, Value>,
}

/// The registers that some instructions use, apart from what their callees do.
#[derive(Default)]
pub struct Footprint {
    pub read: BTreeSet<u16>,
    pub written: BTreeSet<u16>,
    pub writes_everything: bool,
    pub calls: Vec<(u32, Target)>,
}
