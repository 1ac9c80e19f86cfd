//! The kernels of a diagnostic.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use custack_model::Arch;
use rustc_hash::FxHashSet;

use crate::diagnostic::BaselineStatus;
use crate::name::Name;
use crate::record::{FunctionRecord, RecordId};

/// A list of kernels. The diagnostics that concern the same ones share it, and what is worked out from it, so that
/// many kernels with many causes in common cost no more than their sum.
#[derive(Clone, Debug, Default)]
pub struct Kernels(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    ids: Vec<RecordId>,
    spread: OnceLock<Spread>,
    failing: OnceLock<Arc<[(RecordId, BaselineStatus)]>>,
}

/// What some kernels are called and built for.
#[derive(Debug)]
pub struct Spread {
    /// One for each symbol, in the order of the kernels.
    pub names: Vec<Arc<Name>>,
    /// Their architectures.
    pub archs: BTreeSet<Arch>,
}

impl Kernels {
    /// `records` are those of the report.
    pub fn spread(&self, records: &[FunctionRecord]) -> &Spread {
        self.0.spread.get_or_init(|| {
            let (kernels, mut seen) = (|| self.iter().map(|id| &records[id.0]), FxHashSet::default());
            Spread {
                names: kernels().filter(|it| seen.insert(it.name.symbol())).map(|it| it.name.clone()).collect(),
                archs: kernels().filter_map(|kernel| kernel.arch).collect(),
            }
        })
    }

    /// Each of them, as it fails where there is no baseline.
    pub(crate) fn all_failing(&self) -> Arc<[(RecordId, BaselineStatus)]> {
        self.0.failing.get_or_init(|| self.iter().map(|&id| (id, BaselineStatus::NoBaseline)).collect()).clone()
    }
}

impl Deref for Kernels {
    type Target = [RecordId];

    fn deref(&self) -> &[RecordId] {
        &self.0.ids
    }
}

impl<'k> IntoIterator for &'k Kernels {
    type Item = &'k RecordId;
    type IntoIter = std::slice::Iter<'k, RecordId>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl FromIterator<RecordId> for Kernels {
    fn from_iter<I: IntoIterator<Item = RecordId>>(ids: I) -> Self {
        Self(Arc::new(Shared { ids: ids.into_iter().collect(), ..Shared::default() }))
    }
}
