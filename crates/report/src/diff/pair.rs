//! Which kernel of one build is which of another.

use std::collections::BTreeMap;

use custack_model::{Arch, names};
use rustc_hash::FxHashMap;

use super::snapshot::{Id, Snapshot};

/// For each kernel of `new` that `old` has too, its identity in `old`.
///
/// A kernel whose key changed, as it does with a parameter's type, is known by its name if no other kernel that came
/// or went has that name.
pub fn counterparts<'a>(old: &'a Snapshot, new: &'a Snapshot) -> FxHashMap<&'a Id, &'a Id> {
    let mut pairs: FxHashMap<_, _> =
        new.kernels.keys().filter(|id| old.kernels.contains_key(id)).map(|id| (id, id)).collect();
    let strangers = |these: &'a Snapshot, those| {
        if these.kernels.len() == pairs.len() { ByName::new() } else { strangers(these, those) }
    };
    let (went, came) = (strangers(old, new), strangers(new, old));
    let mut by_earlier_name = ByName::new();
    for (key, ids) in came {
        let name = if went.contains_key(&key) { key.0 } else { without_functor(&key.0) };
        by_earlier_name.entry((name, key.1)).or_default().extend(ids);
    }
    let renamed = by_earlier_name.iter().filter_map(|(name, came)| match (&came[..], &went.get(name)?[..]) {
        ([new], [old]) => Some((*new, *old)),
        _ => None,
    });
    pairs.extend(renamed);
    pairs
}

type ByName<'a> = BTreeMap<(String, Option<Arch>), Vec<&'a Id>>;

/// The kernels of `these` whose keys are not in `those`, by name. The first release spelled nested lambdas out.
fn strangers<'a>(these: &'a Snapshot, those: &Snapshot) -> ByName<'a> {
    let mut by_name = ByName::new();
    for (id, kernel) in these.kernels.iter().filter(|(id, _)| !those.kernels.contains_key(id)) {
        by_name.entry((names::without_lambda_calls(&kernel.name), id.1)).or_default().push(id);
    }
    by_name
}

/// `launch<…>` for `launch<… Functor …>`: the first release stored that name for the kernels of most frameworks.
fn without_functor(name: &str) -> String {
    name.split_once("<… ").map_or(name.into(), |(template, _)| format!("{template}<…>"))
}
