//! One way in which one kernel or file fails, in the form that a baseline keeps.

use custack_model::{Arch, names};
use serde::{Deserialize, Serialize};

use crate::diff::{self, is_zero};
use crate::findings::{Code, Kernel, NotAnalysed};

/// The order of the fields is that in which a baseline is sorted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Offence {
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

/// What makes two offences the same one.
pub type Identity = (Code, String, diff::Id);

impl Offence {
    pub fn of_kernel(code: Code, subject: &str, kernel: &Kernel) -> Self {
        Self {
            code,
            subject: subject.into(),
            kernel: names::short(&kernel.symbol),
            arch: kernel.arch,
            amount: Some(kernel.need.min_bytes),
            bytes_per_level: diff::bytes_per_level(&kernel.need),
            allowed: None,
            key: names::stable_key(&kernel.symbol),
        }
    }

    /// Its amount counts the kernels, or an image as one where they can't be counted. All are of one file and architecture.
    pub fn of_images(images: &[NotAnalysed]) -> Self {
        Self {
            code: Code::NotAnalysed,
            subject: diff::file_name(&images[0].origin),
            kernel: String::new(),
            arch: images[0].arch,
            amount: Some(images.iter().map(|image| image.kernels.unwrap_or(1) as u64).sum()),
            bytes_per_level: 0,
            allowed: None,
            key: String::new(),
        }
    }

    pub fn identity(&self) -> Identity {
        (self.code, self.subject.clone(), (self.key.clone(), self.arch))
    }

    /// How far it is from what is allowed. An unknown amount is further than any.
    pub fn excess(&self) -> u64 {
        self.amount.map_or(u64::MAX, |amount| amount.abs_diff(self.allowed.unwrap_or(0)))
    }

    /// How this is worse than `known`, if it is.
    pub fn worsening(&self, known: &Self) -> Option<String> {
        let amount = |offence: &Self| offence.amount.map_or("unknown".into(), |amount| amount.to_string());
        if self.bytes_per_level > known.bytes_per_level {
            return Some(format!("{} → {} bytes a level", known.bytes_per_level, self.bytes_per_level));
        }
        (self.excess() > known.excess()).then(|| match known.allowed.zip(self.allowed) {
            Some((was, is)) if self.amount == known.amount => format!("{is} is allowed, where {was} was"),
            _ => format!("{} → {}", amount(known), amount(self)),
        })
    }

    /// Takes in the same offence in another image.
    pub fn absorb(&mut self, other: &Self) {
        if (other.excess(), other.amount) > (self.excess(), self.amount) {
            (self.amount, self.allowed) = (other.amount, other.allowed);
        }
        self.bytes_per_level = self.bytes_per_level.max(other.bytes_per_level);
    }
}
