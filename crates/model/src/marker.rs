//! What a function's source states with the macros of `custack.h`.

use std::fmt;

use super::Code;

/// One use of a macro.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Marker {
    /// Its line in the source. The file is not recorded.
    pub line: u32,
    /// What it says.
    pub statement: Statement,
}

/// What a marker says of its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Statement {
    /// It is on the stack at most this many times at once.
    MaxDepth(u32),
    /// The functions of its name in its cycle are on the stack at most this many times in all.
    MaxNesting(u32),
    /// One of its allocas takes at most this many bytes in one call.
    MaxAlloca(u32),
    /// The finding with this code, such as `indirect-recursion`, is accepted.
    Allow(Code),
}

/// A marker that belongs to no function of its module.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StrayMarker {
    /// The symbol of the function that it was written in.
    pub function: String,
    /// The marker.
    pub marker: Marker,
    /// Why that function did not get it.
    pub reason: Unplaced,
}

/// Why a marker has no function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unplaced {
    /// The function has no code of its own here: it was inlined, or is not used.
    NoCode,
    /// Several linked objects have a private function of that name, and not all have the marker.
    Ambiguous,
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MaxDepth(depth) => write!(f, "CUSTACK_MAX_DEPTH({depth})"),
            Self::MaxNesting(total) => write!(f, "CUSTACK_MAX_NESTING({total})"),
            Self::MaxAlloca(bytes) => write!(f, "CUSTACK_MAX_ALLOCA({bytes})"),
            Self::Allow(code) => write!(f, "CUSTACK_ALLOW({code})"),
        }
    }
}
