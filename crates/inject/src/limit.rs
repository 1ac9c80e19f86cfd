//! Which stack limit to measure under.

use crate::protocol::LimitRules;

/// The stacks may take one part in this many of the free memory.
const MEMORY_SHARE: u64 = 8;
/// A kernel's first launch takes time in proportion to the limit.
const MOST_ROOM: u64 = 64 * 1024;

/// How far the limit is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Headroom {
    /// To the user's figure.
    Chosen(u32),
    /// So that about this much lies beyond what the program is sure of alone.
    Spare(u32),
}

impl Headroom {
    /// What the free memory comfortably allows, in whole KiB.
    pub fn comfortable(free_bytes: u64, slots: u32) -> Self {
        let bytes = (free_bytes / MEMORY_SHARE / u64::from(slots.max(1))).min(MOST_ROOM);
        Self::Spare(bytes as u32 / 1024 * 1024)
    }

    /// The limit for a program that has `alone` bytes without custack. It is never less than that.
    pub fn limit(self, alone: u32, rules: LimitRules) -> u32 {
        let wanted = match self {
            Self::Chosen(bytes) => bytes,
            // Small frames all get one limit, since each change reallocates the stacks.
            Self::Spare(bytes) if alone <= bytes / 2 => bytes,
            Self::Spare(bytes) => alone.saturating_add(bytes),
        };
        rules.round(wanted.min(rules.max).max(alone))
    }

    /// What to try when the memory does not suffice.
    pub fn halved(self) -> Option<Self> {
        match self {
            Self::Chosen(bytes) | Self::Spare(bytes) if bytes < 16 => None,
            Self::Chosen(bytes) => Some(Self::Chosen(bytes / 2)),
            Self::Spare(bytes) => Some(Self::Spare(bytes / 2)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const H100_SLOTS: u32 = 132 * 2048;
    const RULES: LimitRules = LimitRules { default: 1024, max: 500_000, step: 16 };

    #[test]
    fn the_default_takes_an_eighth_of_the_free_memory_at_most() {
        assert_eq!(Headroom::comfortable(79 << 30, H100_SLOTS), Headroom::Spare(38 * 1024));
        assert_eq!(Headroom::comfortable(1 << 40, H100_SLOTS), Headroom::Spare(64 * 1024));
        assert_eq!(Headroom::comfortable(1 << 20, H100_SLOTS).limit(RULES.default, RULES), RULES.default);
    }

    #[test]
    fn the_limit_is_raised_and_never_lowered() {
        assert_eq!(Headroom::Spare(32768).limit(8000, RULES), 32768);
        assert_eq!(Headroom::Spare(32768).limit(65536, RULES), 98304);
        assert_eq!(Headroom::Spare(32768).limit(490_000, RULES), RULES.max);
        assert_eq!(Headroom::Chosen(4090).limit(1024, RULES), 4096);
        assert_eq!(Headroom::Chosen(4096).limit(8000, RULES), 8000);
    }

    #[test]
    fn halving_ends_at_what_the_program_has_alone() {
        let last = std::iter::successors(Some(Headroom::Chosen(RULES.max)), |room| room.halved()).last();
        assert_eq!(last.unwrap().limit(RULES.default, RULES), RULES.default);
    }
}
