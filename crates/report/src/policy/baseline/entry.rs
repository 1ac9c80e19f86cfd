//! What a build was like when it was last accepted, and the ways in which it failed.

use std::collections::BTreeMap;

use custack_model::{Arch, Code};
use serde::{Deserialize, Serialize};

use crate::account::NotAnalysed;
use crate::diagnostic::BaselineStatus;
use crate::diff::{self, Snapshot, is_zero};
use crate::record::FunctionRecord;

/// A build's figures, and its failures.
#[derive(Debug, Default, PartialEq)]
pub struct Baseline {
    /// For `diff`, and to know a kernel whose key has changed.
    pub snapshot: Snapshot,
    pub(super) entries: BTreeMap<Identity, BaselineEntry>,
}

impl Baseline {
    pub(crate) fn of(snapshot: Snapshot) -> Self {
        Self { snapshot, entries: BTreeMap::new() }
    }

    pub(crate) fn record(&mut self, entry: BaselineEntry) {
        self.entries.entry(entry.identity()).and_modify(|known| known.absorb(&entry)).or_insert(entry);
    }
}

/// One way in which one kernel or file fails. The order of the fields is that in which a baseline is sorted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BaselineEntry {
    pub code: Code,
    /// The function at fault, the figure of a budget, or the file that was not analysed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// The kernel's short name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kernel: String,
    pub arch: Option<Arch>,
    /// The figure at issue; for a cause, the least stack. `None` is unknown.
    pub amount: Option<u64>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub bytes_per_level: u64,
    /// What the amount may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed: Option<u64>,
    /// The kernel's stable key.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
}

/// What makes two entries the same one.
pub type Identity = (Code, String, diff::Id);

impl BaselineEntry {
    /// Its figures leave out the depths that are proved, so that an entry holds from before a proof to after.
    pub fn of_kernel(code: Code, subject: &str, kernel: &FunctionRecord) -> Self {
        Self {
            code,
            subject: subject.into(),
            kernel: kernel.name.short().into(),
            arch: kernel.arch,
            amount: Some(kernel.unproved_usage().min_bytes),
            bytes_per_level: kernel.unproved_usage().bytes_per_level(),
            allowed: None,
            key: kernel.name.stable_key().to_string(),
        }
    }

    /// Its amount counts the kernels, or an image as one where they can't be counted. All are of one file and architecture.
    pub fn of_images(images: &[&NotAnalysed]) -> Self {
        Self {
            code: Code::NotAnalysed,
            subject: images[0].location.file_name().into(),
            kernel: String::new(),
            arch: images[0].arch,
            amount: Some(images.iter().map(|image| image.kernels.unwrap_or(1) as u64).sum()),
            bytes_per_level: 0,
            allowed: None,
            key: String::new(),
        }
    }

    pub fn identity(&self) -> Identity {
        (self.code, self.subject.clone(), (self.key.as_str().into(), self.arch))
    }

    /// How far it is from what is allowed. An unknown amount is further than any.
    pub fn excess(&self) -> u64 {
        self.amount.map_or(u64::MAX, |amount| amount.abs_diff(self.allowed.unwrap_or(0)))
    }

    pub fn compared_with(&self, known: &Self) -> BaselineStatus {
        match known.allowed.zip(self.allowed) {
            _ if self.bytes_per_level > known.bytes_per_level => {
                BaselineStatus::LevelGrew(known.bytes_per_level, self.bytes_per_level)
            }
            _ if self.excess() <= known.excess() => BaselineStatus::Known,
            Some((was, is)) if self.amount == known.amount => BaselineStatus::AllowanceShrank(was, is),
            _ => BaselineStatus::AmountGrew(known.amount, self.amount),
        }
    }

    /// Takes in the same entry in another image.
    pub fn absorb(&mut self, other: &Self) {
        if (other.excess(), other.amount) > (self.excess(), self.amount) {
            (self.amount, self.allowed) = (other.amount, other.allowed);
        }
        self.bytes_per_level = self.bytes_per_level.max(other.bytes_per_level);
    }
}
