//! The names that a whole module declares.

use custack_model::FunctionId;
use rustc_hash::{FxHashMap, FxHashSet};

/// What the names of a module stand for, and where each function's header is.
pub struct PtxLifter<'a> {
    pub text: &'a [u8],
    pub functions: FxHashMap<&'a str, FunctionId>,
    pub variables: FxHashSet<&'a str>,
    pub headers: FxHashMap<FunctionId, usize>,
}
