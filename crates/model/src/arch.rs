//! GPU architectures, as in `sm_90a`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A GPU architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Arch {
    /// The compute capability without its dot: 90 for 9.0.
    pub sm: u16,
    /// `a` for code that runs on this architecture alone, `f` for its family.
    pub suffix: Option<char>,
}

impl Arch {
    /// The architecture without a suffix.
    pub const fn new(sm: u16) -> Self {
        Self { sm, suffix: None }
    }

    /// Whether a user who names this architecture means `other` too: `sm_90` covers `sm_90a`.
    pub fn covers(self, other: Self) -> bool {
        self.sm == other.sm && (self.suffix.is_none() || self.suffix == other.suffix)
    }

    /// Whether PTX for this architecture can be assembled for `gpu`.
    pub fn assembles_for(self, gpu: Self) -> bool {
        match self.suffix {
            None => self.sm <= gpu.sm,
            Some('f') => self.sm <= gpu.sm && self.sm / 10 == gpu.sm / 10,
            Some(_) => self.sm == gpu.sm,
        }
    }

    /// Whether a GPU of the architecture `gpu` runs machine code for this one.
    pub fn runs_on(self, gpu: Self) -> bool {
        self.sm == gpu.sm || (self.suffix != Some('a') && self.sm / 10 == gpu.sm / 10 && self.sm < gpu.sm)
    }

    /// Whether custack's decoder has been checked against this architecture's machine code.
    pub fn is_decoded(self) -> bool {
        matches!(self.sm, 50..=53 | 60..=62 | 70..=75 | 80..=90 | 100..=110 | 120..=121)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.sm)?;
        self.suffix.map_or(Ok(()), |suffix| write!(f, "{suffix}"))
    }
}

/// A text that names no architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseArchError(String);

impl fmt::Display for ParseArchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not an architecture, such as sm_90 or sm_100a", self.0.escape_debug())
    }
}

impl std::error::Error for ParseArchError {}

impl FromStr for Arch {
    type Err = ParseArchError;

    /// Takes `sm_90a`, `compute_90`, `sm90`, `90` and `9.0`.
    fn from_str(text: &str) -> Result<Self, ParseArchError> {
        let lower = text.to_ascii_lowercase();
        let bare = ["sm_", "sm", "compute_"].iter().find_map(|prefix| lower.strip_prefix(prefix)).unwrap_or(&lower);
        let digits = bare.strip_suffix(['a', 'f']).unwrap_or(bare);
        match digits.replacen('.', "", 1).parse() {
            Ok(sm @ 10..) => Ok(Self { sm, suffix: bare[digits.len()..].chars().next() }),
            _ => Err(ParseArchError(text.into())),
        }
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> Self {
        arch.to_string()
    }
}

impl TryFrom<String> for Arch {
    type Error = ParseArchError;

    fn try_from(text: String) -> Result<Self, ParseArchError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_canonical_name() {
        for (text, name) in [("sm_90a", "sm_90a"), ("compute_75", "sm_75"), ("12.0f", "sm_120f"), ("SM86", "sm_86")] {
            assert_eq!(text.parse::<Arch>().unwrap().to_string(), name);
        }
        for text in ["", "sm_", "hopper", "sm_9", "sm_90x"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_plain_name_covers_its_suffixed_forms_but_not_the_reverse() {
        let (plain, specific) = (Arch::new(90), "sm_90a".parse().unwrap());
        assert!(plain.covers(specific));
        assert!(!specific.covers(plain));
    }
}
