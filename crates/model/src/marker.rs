//! What a function's source states with the macros of `custack.h`.

use std::collections::BTreeSet;
use std::fmt;

use super::{ClaimKind, Code, Function, Module, SourceLine, names};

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
    /// The function is in a class with no name of its own, which its symbol does not tell from others.
    UnnamedClass,
}

impl Statement {
    /// The kind and the number of the fact that says the same.
    pub fn claim(self) -> Option<(ClaimKind, u64)> {
        match self {
            Self::MaxDepth(depth) => Some((ClaimKind::Depth, depth.into())),
            Self::MaxNesting(total) => Some((ClaimKind::Nesting, total.into())),
            Self::MaxAlloca(bytes) => Some((ClaimKind::Alloca, bytes.into())),
            Self::Allow(_) => None,
        }
    }
}

impl Marker {
    /// The bytes that it states, if it is about an alloca.
    pub fn alloca_bytes(self) -> Option<u64> {
        if let Statement::MaxAlloca(bytes) = self.statement { Some(bytes.into()) } else { None }
    }
}

impl Module<'_> {
    /// The address of each alloca of `function`, if the code was not optimised and so shows whose each is.
    pub fn proved_alloca_sites<'f>(&self, function: &'f Function) -> Option<&'f [u64]> {
        let is_proved = |sites: &&[u64]| sites.iter().all(|&site| self.proved_inlining(function, site).is_some());
        function.listed_alloca_sites().filter(is_proved)
    }

    /// Whether an optimised function has one alloca, and nothing speaks against its being the one in its source. A
    /// template's is too often compiled out, and an inlined one left, so there inlining must be recorded.
    pub fn may_own_alloca(&self, function: &Function) -> bool {
        self.sole_alloca(function).is_some_and(|(_, is_recorded)| is_recorded || !names::is_instance(&function.symbol))
    }

    /// The address of the only alloca of `function`, unless it is marked as inlined, and whether it would be.
    fn sole_alloca(&self, function: &Function) -> Option<(u64, bool)> {
        let alloca = function.frame.layout().alloca.filter(|alloca| alloca.sites == 1)?;
        let site = function.alloca_sites.first().copied().unwrap_or(alloca.address);
        let inlined = self.likely_inlining(function, site);
        inlined.as_ref().is_none_or(Vec::is_empty).then_some((site, inlined.is_some()))
    }

    /// The bytes that the markers of `function` let its own allocas take in one call, if they are shown to cover them.
    ///
    /// A marker's alloca may have been compiled out or become part of the frame, and an unmarked one inlined. So it is not
    /// enough to have as many markers as allocas. All of them count, since several allocas may have been merged into one.
    pub fn marked_alloca(&self, function: &Function) -> Option<u64> {
        let markers = || function.markers.iter().filter_map(|marker| Some((marker.line, marker.alloca_bytes()?)));
        let total = markers().map(|(_, bytes)| bytes).reduce(u64::saturating_add)?;
        let place = |site| self.source_maps.get(function.object)?.locate(site).into_iter().next();
        // A marker records no file, so no line of another file is taken for its own.
        let is_at_home = |site: &SourceLine| place(function.address).is_none_or(|start| start.file == site.file);
        let line = |site| place(site).map(|site| if is_at_home(&site) { site.line } else { 0 });
        // An alloca on a marker's own line may stand before it, so only the next line counts.
        let mut marked_lines: BTreeSet<_> = markers().map(|(line, _)| u64::from(line) + 1).collect();
        let is_covered = if let Some(sites) = self.proved_alloca_sites(function) {
            sites
                .iter()
                .all(|&site| self.is_in_body(function, site) && line(site).is_some_and(|it| marked_lines.remove(&it)))
        } else if let Some(line) = line(self.sole_alloca(function)?.0) {
            marked_lines.contains(&line)
        } else {
            self.may_own_alloca(function) && markers().any(|(_, bytes)| bytes > function.frame.layout().fixed_bytes())
        };
        is_covered.then_some(total)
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
