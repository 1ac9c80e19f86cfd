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

impl Module<'_> {
    /// The bytes that the markers of `function` let its own allocas take in one call, if they are shown to cover them.
    ///
    /// A marker's alloca may have been compiled out or become part of the frame, and an unmarked one inlined. So it is not
    /// enough to have as many markers as allocas.
    pub fn marked_alloca(&self, function: &Function) -> Option<u64> {
        let layout = function.frame.layout();
        let sites = layout.alloca?.sites.max(1) as usize;
        let size = |marker: &Marker| match marker.statement {
            Statement::MaxAlloca(bytes) => Some((u64::from(marker.line), u64::from(bytes))),
            _ => None,
        };
        let markers: Vec<_> = function.markers.iter().filter_map(size).collect();
        markers.first()?;
        let map = self.source_maps.get(function.object).filter(|_| function.alloca_sites.len() == sites);
        let site = |index: usize| {
            let Some((map, &address)) = map.zip(function.alloca_sites.get(index)) else { return (None, None) };
            (map.inlined_functions(address).map(|it| it.is_empty()), map.locate(address).first().map(|it| it.line))
        };
        let own: Vec<_> = (0..sites).map(site).filter(|&(is_own, _)| is_own != Some(false)).collect();
        let is_beside = |marker: u64, site: Option<u64>| site.is_some_and(|site| site.abs_diff(marker) <= 1);
        let is_shown = |&(is_own, line): &(Option<bool>, _)| {
            sites == 1 || is_own.is_some() || markers.iter().any(|marker| is_beside(marker.0, line))
        };
        // ptxas can move an alloca of a constant size into a caller's frame.
        let frames = self.functions.iter().filter(|_| own.iter().any(|site| site.1.is_some()));
        let room = frames.map(|it| it.frame.layout().fixed_bytes()).fold(layout.fixed_bytes(), u64::max);
        let counts = |&&(line, bytes): &&(u64, u64)| bytes > room || own.iter().any(|site| is_beside(line, site.1));
        (own.iter().all(is_shown) && markers.iter().filter(counts).count() >= own.len())
            .then(|| markers.iter().map(|marker| marker.1).sum())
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
