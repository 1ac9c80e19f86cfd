//! What is known of a program although its call graph doesn't show it.

use std::sync::Arc;

use crate::names::Pattern;
use crate::{Proof, SourceLine};

/// A claim about some functions, and who makes it.
///
/// People name the subject by a pattern. What is found in a module, by a marker or a proof, has a
/// [`FunctionId`](crate::FunctionId) for its subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact<Subject = Pattern> {
    /// The functions that it is about; for [`Claim::ConstTable`], the variables.
    pub subject: Subject,
    /// What it says of each of them.
    pub claim: Claim,
    /// Who says so.
    pub source: FactSource,
}

/// What a fact says of its subject.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claim {
    /// It is on the stack at most this many times at once.
    Depth(u64),
    /// All of them together are on the stack at most this many times at once.
    Nesting(u64),
    /// One call of it takes at most this many bytes with `alloca`.
    Alloca(u64),
    /// custack can't read it, and it needs at most this many bytes with its callees.
    Frame(u64),
    /// Its indirect calls go only to these functions.
    Calls(Vec<Pattern>),
    /// The function pointers in the variable are never written.
    ConstTable,
}

/// Where a fact comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FactSource {
    /// The command line, or the program that calls the library.
    Flag,
    /// This line of `custack.toml`.
    Config(SourceLine),
    /// A macro of `custack.h` in the function.
    Marker,
    /// custack proved it from the code.
    Proof(Arc<Proof>),
    /// A peak that was measured on a GPU implies it.
    Measurement,
}

/// The kinds of [`Claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClaimKind {
    /// [`Claim::Depth`].
    Depth,
    /// [`Claim::Nesting`].
    Nesting,
    /// [`Claim::Alloca`].
    Alloca,
    /// [`Claim::Frame`].
    Frame,
    /// [`Claim::Calls`].
    Calls,
    /// [`Claim::ConstTable`].
    ConstTable,
}

impl Fact {
    /// A fact as the command line states it.
    pub fn stated(subject: Pattern, claim: Claim) -> Self {
        Self { subject, claim, source: FactSource::Flag }
    }
}

impl Claim {
    /// Which kind of claim it is.
    pub fn kind(&self) -> ClaimKind {
        match self {
            Self::Depth(_) => ClaimKind::Depth,
            Self::Nesting(_) => ClaimKind::Nesting,
            Self::Alloca(_) => ClaimKind::Alloca,
            Self::Frame(_) => ClaimKind::Frame,
            Self::Calls(_) => ClaimKind::Calls,
            Self::ConstTable => ClaimKind::ConstTable,
        }
    }

    /// The depth or the bytes that it states.
    pub fn number(&self) -> Option<u64> {
        match *self {
            Self::Depth(number) | Self::Nesting(number) | Self::Alloca(number) | Self::Frame(number) => Some(number),
            Self::Calls(_) | Self::ConstTable => None,
        }
    }

    /// Whether `other`, which is of the same kind, allows all that this one does.
    pub fn is_within(&self, other: &Self) -> bool {
        self.number() <= other.number() && self.targets().iter().all(|target| other.targets().contains(target))
    }

    /// The targets that it states.
    pub fn targets(&self) -> &[Pattern] {
        if let Self::Calls(targets) = self { targets } else { &[] }
    }
}

impl ClaimKind {
    /// The claim of this kind that states `number`, for the kinds that state one.
    pub fn with_number(self, number: u64) -> Option<Claim> {
        match self {
            Self::Depth => Some(Claim::Depth(number)),
            Self::Nesting => Some(Claim::Nesting(number)),
            Self::Alloca => Some(Claim::Alloca(number)),
            Self::Frame => Some(Claim::Frame(number)),
            Self::Calls | Self::ConstTable => None,
        }
    }

    /// The name of its flag, and of its table in `custack.toml`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Depth => "depth",
            Self::Nesting => "nesting",
            Self::Alloca => "alloca",
            Self::Frame => "frame",
            Self::Calls => "calls",
            Self::ConstTable => "const-table",
        }
    }
}
