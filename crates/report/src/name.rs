//! Symbols that records share, and that are demangled only when they are shown.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use custack_model::names;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::ser::SerializeMap;

use crate::key::Key;

/// A symbol. A library repeats it for each architecture, so it is stored and demangled once.
#[derive(Debug)]
pub struct Name {
    symbol: Arc<str>,
    is_full: bool,
    full: OnceLock<String>,
    short: OnceLock<String>,
    stable_key: OnceLock<Key>,
    qualified: OnceLock<String>,
    functor: OnceLock<Option<String>>,
    /// For a kernel that may have namesakes in the report, those and its index among them.
    family: OnceLock<(Arc<Family>, usize)>,
}

/// Kernels that may print alike. They are named together, once one of them is shown.
#[derive(Debug)]
struct Family {
    symbols: Vec<Arc<str>>,
    names: OnceLock<Vec<String>>,
}

impl Name {
    /// As the input has it.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// For people. It may hold control characters.
    pub fn shown(&self) -> &str {
        let Some((family, index)) = self.family.get() else { return self.plain() };
        let names = || names::distinct_names(&family.symbols.iter().map(Arc::as_ref).collect::<Vec<_>>(), self.is_full);
        &family.names.get_or_init(names)[*index]
    }

    fn plain(&self) -> &str {
        if self.is_full { self.full.get_or_init(|| names::full(&self.symbol)) } else { self.short() }
    }

    /// Without template arguments and parameters. As a pattern, it matches every instance and overload.
    pub fn qualified(&self) -> &str {
        self.qualified.get_or_init(|| names::qualified_name(&self.symbol))
    }

    /// What the instances of one kernel of the user's share: the template, and in a framework the user's functor too.
    pub fn kernel_template(&self) -> (&str, Option<&str>) {
        let functor = || names::user_functor(&self.symbol).map(|functor| names::qualified_name(&functor));
        (self.qualified(), self.functor.get_or_init(functor).as_deref())
    }

    /// For files that are stored, which must follow neither `--full-names` nor the other kernels of the report.
    pub(crate) fn short(&self) -> &str {
        self.short.get_or_init(|| names::short(&self.symbol))
    }

    /// Its identity across builds.
    pub(crate) fn stable_key(&self) -> Key {
        self.stable_key.get_or_init(|| names::stable_key(&self.symbol).into()).clone()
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

/// Sees to it that no two of these kernels are shown by the same name.
pub(crate) fn tell_apart<'n>(kernels: impl Iterator<Item = &'n Arc<Name>>) {
    let distinct: FxHashMap<_, _> = kernels.map(|name| (Arc::as_ptr(name), name)).collect();
    let mut families = FxHashMap::<_, Vec<_>>::default();
    for name in distinct.into_values() {
        families.entry(names::family(&name.symbol)).or_default().push(name);
    }
    for members in families.into_values().filter(|members| members.len() > 1) {
        let symbols = members.iter().map(|name| name.symbol.clone()).collect();
        let family = Arc::new(Family { symbols, names: OnceLock::new() });
        for (index, name) in members.into_iter().enumerate() {
            name.family.get_or_init(|| (family.clone(), index));
        }
    }
}

/// The one name that a set of functions goes by in a baseline or a fingerprint: the first in the alphabet.
pub fn culprit(functions: &[Arc<Name>]) -> &str {
    functions.iter().map(|name| name.qualified()).min().unwrap_or_default()
}

/// The names that have been met, on any thread.
pub struct NamePool {
    is_full: bool,
    /// Symbols are spread over these by their length, so that threads seldom wait for each other.
    shards: [Mutex<FxHashMap<Arc<str>, Arc<Name>>>; 32],
}

impl NamePool {
    pub fn new(is_full: bool) -> Self {
        Self { is_full, shards: Default::default() }
    }

    pub fn get(&self, symbol: &str) -> Arc<Name> {
        let mut known = self.shards[symbol.len() % self.shards.len()].lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = known.get(symbol) {
            return name.clone();
        }
        let symbol: Arc<str> = symbol.into();
        let name = Name {
            symbol: symbol.clone(),
            is_full: self.is_full,
            full: OnceLock::new(),
            short: OnceLock::new(),
            stable_key: OnceLock::new(),
            qualified: OnceLock::new(),
            functor: OnceLock::new(),
            family: OnceLock::new(),
        };
        known.entry(symbol).or_insert(Arc::new(name)).clone()
    }

    /// A clone goes by the symbol of the function that it is a copy of, as it does in ptxas's messages.
    pub fn function(&self, symbol: &str) -> Arc<Name> {
        self.get(if names::is_clone(symbol) { names::strip_clone_prefix(symbol) } else { symbol })
    }
}
