//! What a build was like when it was last accepted.

mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use file::is_baseline;

use super::offence::{Identity, Offence};
use crate::diff::{self, Snapshot};

/// A build's figures, and the ways in which it failed.
#[derive(Debug, Default, PartialEq)]
pub struct Baseline {
    /// For `diff`, and to know a kernel whose key has changed.
    pub snapshot: Snapshot,
    pub(super) offences: BTreeMap<Identity, Offence>,
}

/// How an offence compares with the baseline.
#[derive(PartialEq)]
pub(super) enum Standing {
    New,
    Worse(String),
    Known,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "new",
            Self::Worse(how) => how,
            Self::Known => "known",
        })
    }
}

/// Sets a build's offences against a baseline, and collects them for the next one.
pub(super) struct Ledger<'l> {
    baseline: Option<&'l Baseline>,
    /// Each kernel's identity in the baseline.
    counterparts: BTreeMap<&'l diff::Id, &'l diff::Id>,
    recurring: BTreeSet<&'l Identity>,
    offences: BTreeMap<Identity, Offence>,
}

impl<'l> Ledger<'l> {
    pub fn new(baseline: Option<&'l Baseline>, build: &'l Snapshot) -> Self {
        let counterparts = baseline.map(|old| diff::counterparts(&old.snapshot, build)).unwrap_or_default();
        Self { baseline, counterparts, recurring: BTreeSet::new(), offences: BTreeMap::new() }
    }

    /// The offence is made only if there is a baseline, since its names are costly.
    pub fn enter(&mut self, offence: impl FnOnce() -> Offence) -> Standing {
        let Some(baseline) = self.baseline else { return Standing::New };
        let offence = offence();
        let mut identity = offence.identity();
        if let Some(&old) = self.counterparts.get(&identity.2) {
            identity.2 = old.clone();
        }
        let known = baseline.offences.get_key_value(&identity);
        self.recurring.extend(known.map(|(identity, _)| identity));
        let standing =
            known.map_or(Standing::New, |(_, known)| offence.worsening(known).map_or(Standing::Known, Standing::Worse));
        record(&mut self.offences, offence);
        standing
    }

    /// How many of the baseline's offences did not recur, and all that were entered.
    pub fn close(self) -> (usize, BTreeMap<Identity, Offence>) {
        (self.baseline.map_or(0, |old| old.offences.len()) - self.recurring.len(), self.offences)
    }
}

fn record(offences: &mut BTreeMap<Identity, Offence>, offence: Offence) {
    offences.entry(offence.identity()).and_modify(|known| known.absorb(&offence)).or_insert(offence);
}
