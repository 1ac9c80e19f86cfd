//! What a function's source states with the macros of `custack.h`.

use std::fmt;

use super::{Code, Function, Module};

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
    /// The virtual functions of its signature, in whatever class, are on the stack at most this many times in all.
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

impl Marker {
    /// The bytes that it states, if it is about an alloca.
    pub fn alloca_bytes(self) -> Option<u64> {
        if let Statement::MaxAlloca(bytes) = self.statement { Some(bytes.into()) } else { None }
    }
}

impl Module<'_> {
    /// The bytes that the markers of `function` let its own allocas take in one call, if they are shown to cover them.
    ///
    /// A marker's alloca may have been compiled out or become part of the frame, and an unmarked one inlined. So it is not
    /// enough to have as many markers as allocas. All of them count, since several allocas may have been merged into one.
    pub fn marked_alloca(&self, function: &Function) -> Option<u64> {
        let markers = || function.markers.iter().filter_map(|marker| Some((marker.line, marker.alloca_bytes()?)));
        let total = markers().map(|(_, bytes)| bytes).reduce(u64::saturating_add)?;
        let own_lines = function.listed_alloca_sites().and_then(|sites| {
            let map = self.source_maps.get(function.object)?;
            let own = sites.iter().filter(|&&site| map.inlined_functions(site).is_none_or(|it| it.is_empty()));
            own.map(|&site| Some(map.locate(site).first()?.line)).collect::<Option<Vec<_>>>()
        });
        let is_covered = match own_lines {
            Some(lines) => has_marker_each(lines, markers().map(|(line, _)| line.into()).collect()),
            None => {
                function.is_sole_alloca_its_own()
                    && markers().any(|(_, bytes)| bytes > function.frame.layout().fixed_bytes())
            }
        };
        is_covered.then_some(total)
    }
}

/// Whether each of the lines of `allocas` has one of `markers` to itself, on that line or the one before.
fn has_marker_each(mut allocas: Vec<u64>, mut markers: Vec<u64>) -> bool {
    allocas.sort_unstable();
    markers.sort_unstable();
    let mut markers = markers.into_iter();
    allocas.into_iter().all(|line| markers.find(|marker| marker + 1 >= line).is_some_and(|marker| marker <= line))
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
