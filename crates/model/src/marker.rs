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
    /// The virtual functions of its signature in its cycle are on the stack at most this many times in all.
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
    /// The bytes that `markers` let an alloca on `line` take. Its marker stands on that line or the one before.
    pub fn alloca_on(markers: &[Self], line: u64) -> Option<u64> {
        let beside = markers.iter().filter(|marker| matches!(line.checked_sub(marker.line.into()), Some(0 | 1)));
        beside.filter_map(|marker| marker.alloca_bytes()).reduce(u64::saturating_add)
    }

    /// The bytes that it states, if it is about an alloca.
    pub fn alloca_bytes(self) -> Option<u64> {
        if let Statement::MaxAlloca(bytes) = self.statement { Some(bytes.into()) } else { None }
    }
}

impl Module<'_> {
    /// The bytes that the markers of `function` let its own allocas take in one call, if they are shown to cover them.
    ///
    /// A marker's alloca may have been compiled out or become part of the frame, and an unmarked one inlined. So it is not
    /// enough to have as many markers as allocas.
    pub fn marked_alloca(&self, function: &Function) -> Option<u64> {
        let layout = function.frame.layout();
        let sites = layout.alloca?.sites.max(1) as usize;
        let sizes = || function.markers.iter().filter_map(|marker| marker.alloca_bytes());
        let total = sizes().reduce(u64::saturating_add)?;
        let map = self.source_maps.get(function.object).filter(|_| function.alloca_sites.len() == sites);
        let own_lines = map.and_then(|map| {
            let is_own = |&&site: &&u64| map.inlined_functions(site).is_none_or(|it| it.is_empty());
            let own = function.alloca_sites.iter().filter(is_own);
            own.map(|&site| Some(map.locate(site).first()?.line)).collect::<Option<Vec<_>>>()
        });
        match own_lines {
            Some(lines) => lines.into_iter().map(|line| Marker::alloca_on(&function.markers, line)).sum(),
            None => {
                let is_variable = sizes().any(|bytes| bytes > layout.fixed_bytes());
                (function.is_sole_alloca_its_own() && is_variable).then_some(total)
            }
        }
    }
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
