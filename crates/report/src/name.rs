//! Symbols that records share, and that are demangled only when they are shown.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use custack_model::names;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::ser::SerializeMap;

/// A symbol. A library repeats it for each architecture, so it is stored and demangled once.
#[derive(Debug)]
pub struct Name {
    symbol: Arc<str>,
    is_full: bool,
    shown: OnceLock<String>,
    qualified: OnceLock<String>,
}

impl Name {
    /// As the input has it.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// For people. It may hold control characters.
    pub fn shown(&self) -> &str {
        self.shown.get_or_init(|| if self.is_full { names::full(&self.symbol) } else { names::short(&self.symbol) })
    }

    /// Without template arguments and parameters. As a pattern, it matches every instance and overload.
    pub fn qualified(&self) -> &str {
        self.qualified.get_or_init(|| names::qualified_name(&self.symbol))
    }

    /// For files that are stored, which must not follow `--full-names`.
    pub(crate) fn short(&self) -> String {
        if self.is_full { names::short(&self.symbol) } else { self.shown().into() }
    }
}

/// The name to show, with its control characters escaped.
impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&names::printable(self.shown()))
    }
}

impl Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("symbol", self.symbol())?;
        map.serialize_entry("name", self.shown())?;
        map.end()
    }
}

/// Sorts names by their symbols, and drops the repeats.
pub fn sort_and_dedup(names: &mut Vec<Arc<Name>>) {
    names.sort_unstable_by(|one, other| one.symbol().cmp(other.symbol()));
    names.dedup_by(|one, other| one.symbol() == other.symbol());
}

/// The one name that a set of functions goes by in a baseline or a fingerprint: the first in the alphabet.
pub fn culprit(functions: &[Arc<Name>]) -> &str {
    functions.iter().map(|name| name.qualified()).min().unwrap_or_default()
}

/// The names that have been met, on any thread.
pub struct NamePool {
    is_full: bool,
    known: Mutex<FxHashMap<Arc<str>, Arc<Name>>>,
}

impl NamePool {
    pub fn new(is_full: bool) -> Self {
        Self { is_full, known: Mutex::default() }
    }

    pub fn get(&self, symbol: &str) -> Arc<Name> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = known.get(symbol) {
            return name.clone();
        }
        let symbol: Arc<str> = symbol.into();
        let name =
            Name { symbol: symbol.clone(), is_full: self.is_full, shown: OnceLock::new(), qualified: OnceLock::new() };
        known.entry(symbol).or_insert(Arc::new(name)).clone()
    }

    /// A clone goes by the symbol of the function that it is a copy of, as it does in ptxas's messages.
    pub fn function(&self, symbol: &str) -> Arc<Name> {
        self.get(if names::is_clone(symbol) { names::strip_clone_prefix(symbol) } else { symbol })
    }
}
