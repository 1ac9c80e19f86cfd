//! Which kernel of one build is which of another.

use std::collections::BTreeMap;

use custack_model::Arch;

use super::snapshot::{Id, Snapshot};

/// For each kernel of `new` that `old` has too, its identity in `old`.
///
/// A kernel whose key changed, as it does with a parameter's type, is known by its name if no other kernel that came
/// or went has that name.
pub fn counterparts<'a>(old: &'a Snapshot, new: &'a Snapshot) -> BTreeMap<&'a Id, &'a Id> {
    let (went, came) = (strangers(old, new), strangers(new, old));
    let kept = new.kernels.keys().filter(|id| old.kernels.contains_key(id)).map(|id| (id, id));
    let renamed = came.iter().filter_map(|(name, came)| match (&came[..], &went.get(name)?[..]) {
        ([new], [old]) => Some((*new, *old)),
        _ => None,
    });
    kept.chain(renamed).collect()
}

/// The kernels of `these` whose keys are not in `those`, by name.
fn strangers<'a>(these: &'a Snapshot, those: &Snapshot) -> BTreeMap<(&'a str, Option<Arch>), Vec<&'a Id>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (id, kernel) in these.kernels.iter().filter(|(id, _)| !those.kernels.contains_key(id)) {
        by_name.entry((kernel.name.as_str(), id.1)).or_default().push(id);
    }
    by_name
}
