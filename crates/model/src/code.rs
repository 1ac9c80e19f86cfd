//! The codes of findings, which output, `custack.toml` and markers share.

use serde::{Deserialize, Serialize};

/// The kind of a finding.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    /// A cycle of direct calls.
    Recursion,
    /// A cycle that closes only through a pointer or a virtual call.
    IndirectRecursion,
    /// The stack pointer moves by an amount known only at run time.
    Alloca,
    /// A call whose target is not in the input.
    UnresolvedCall,
    /// The compiler gave up, yet there is a bound.
    FalseAlarm,
    /// A kernel can need more than the driver will reserve.
    StackOverflow,
    /// A log holds the compiler's warning, and no code in the input explains it.
    CompilerWarning,
    /// A log holds an error of ptxas or nvlink for too much memory or too many registers.
    ResourceLimit,
    /// Code that custack can't read.
    NotAnalysed,
    /// A kernel breaks a budget of `custack.toml`.
    Budget,
    /// A fact, an exception, a budget or a marker matches nothing.
    Unused,
}

impl Code {
    /// Whether allowing this code accepts a finding of `other`.
    pub fn covers(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Recursion, Self::IndirectRecursion)
    }
}
