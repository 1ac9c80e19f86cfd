//! Shares each name between the images that hold it.

use std::sync::{Arc, Mutex, PoisonError};

use custack_analysis::Settings;
use custack_model::names;
use rustc_hash::FxHashMap;

use super::Name;

/// The names that have been met, on any thread.
pub struct NamePool {
    is_full: bool,
    known: Mutex<FxHashMap<Arc<str>, Arc<Name>>>,
}

impl NamePool {
    /// Its names are shown as `settings` ask.
    pub fn new(settings: &Settings) -> Self {
        Self { is_full: settings.full_names, known: Mutex::default() }
    }

    /// The one name of this symbol.
    pub fn get(&self, symbol: &str) -> Arc<Name> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = known.get(symbol) {
            return name.clone();
        }
        let symbol: Arc<str> = symbol.into();
        let name = Arc::new(Name::new(symbol.clone(), self.is_full));
        known.insert(symbol, name.clone());
        name
    }

    /// A clone goes by the symbol of the function that it is a copy of, as it does in ptxas's messages.
    pub fn function(&self, symbol: &str) -> Arc<Name> {
        self.get(if is_clone(symbol) { names::strip_clone_prefix(symbol) } else { symbol })
    }
}

pub(super) fn is_clone(symbol: &str) -> bool {
    symbol.starts_with('$')
}
