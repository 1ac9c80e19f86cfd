//! What the speculative scan has found, for the ordinary scan to take over.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::fatbin::Fatbin;
use super::host::Role;
use super::scan_result::Found;

/// The results of sound fatbins, by their place in the file.
pub struct Early<T>(Mutex<FxHashMap<Range<usize>, Found<T>>>);

impl<T> Default for Early<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Early<T> {
    pub fn insert(&self, range: Range<usize>, found: Found<T>) {
        self.results().insert(range, found);
    }

    fn results(&self) -> MutexGuard<'_, FxHashMap<Range<usize>, Found<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self, fatbin: &Fatbin, role: Role) -> Option<Found<T>> {
        self.results().remove(&(fatbin.start..fatbin.end)).filter(|_| role == Role::Linked && fatbin.damage.is_none())
    }
}
