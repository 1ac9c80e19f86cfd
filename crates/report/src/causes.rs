//! The causes of a function.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use custack_analysis::{CauseKind, CycleId};
use custack_model::ClaimKind;
use custack_model::names::{self, FrontEnd};
use rustc_hash::FxHashMap;

use crate::record::Cause;

/// A list of causes, which the functions that reach the same ones share. Each of their diagnostics asks about all of
/// them, so the answers are kept with the list.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Causes {
    all: Vec<Arc<Cause>>,
    /// Those that no fact bounds.
    pub(crate) open: Vec<Arc<Cause>>,
    /// Those that only a proof bounds.
    pub(crate) proved: Vec<Arc<Cause>>,
    open_cycles: FxHashMap<CycleId, Arc<Cause>>,
    front_end: OnceLock<Option<FrontEnd>>,
    /// Whether some open one is no cycle.
    pub lacks_more_than_depths: bool,
    /// Whether some open one lacks a fact that is no nesting.
    pub lacks_more_than_nestings: bool,
    /// Whether some open one is an alloca.
    pub has_open_alloca: bool,
}

impl Causes {
    pub(crate) fn new(all: Vec<Arc<Cause>>) -> Self {
        let open: Vec<_> = all.iter().filter(|cause| cause.is_open()).cloned().collect();
        let mut missing = open.iter().flat_map(|cause| &cause.remedies);
        Self {
            proved: all.iter().filter(|it| it.depth.proved().is_some_and(|proof| proof.is_needed)).cloned().collect(),
            open_cycles: open.iter().rev().filter_map(|cause| Some((cause.cycle?, cause.clone()))).collect(),
            front_end: OnceLock::new(),
            lacks_more_than_depths: open.iter().any(|cause| cause.cycle.is_none()),
            lacks_more_than_nestings: missing.any(|(kind, _)| *kind != ClaimKind::Nesting),
            has_open_alloca: open.iter().any(|cause| cause.kind == CauseKind::Alloca),
            open,
            all,
        }
    }

    /// The first open cause on this cycle.
    pub fn open_in(&self, cycle: CycleId) -> Option<&Cause> {
        self.open_cycles.get(&cycle).map(Arc::as_ref)
    }

    /// What made their functions, if a name tells that it was not CUDA C++.
    pub(crate) fn front_end(&self) -> Option<FrontEnd> {
        let mut named = self.iter().flat_map(|cause| &cause.functions).map(|name| names::front_end(name.symbol()));
        *self.front_end.get_or_init(|| named.find(|named| *named != FrontEnd::Cuda))
    }
}

impl Deref for Causes {
    type Target = [Arc<Cause>];

    fn deref(&self) -> &[Arc<Cause>] {
        &self.all
    }
}
