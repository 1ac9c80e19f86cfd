//! An address on the stack, as its distance below the stack pointer that the function was entered with.

use custack_model::{Alloca, FrameLayout};

/// The moves that lead to an address. Where it is not exact, the address is no deeper than this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackOffset {
    reserved: i64,
    alignment: i64,
    after_alignment: i64,
    /// Present once an unknown amount has been added: the fixed bytes since.
    after_unknown: Option<i64>,
    is_exact: bool,
}

/// A word of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// What was reserved before the rounding that `depth` counts from, and its alignment. They are 0 and 1 without one.
    base: (i64, i64),
    depth: i64,
}

impl Slot {
    /// Whether `other` may be another name for this word. A program can round the address of any of its variables.
    pub fn may_alias(self, other: Self) -> bool {
        let least = |slot: Self| slot.base.0.saturating_add(slot.depth);
        let is_within = |one: Self, other: Self| least(one).saturating_sub(least(other)) < other.base.1;
        self.base != other.base && is_within(self, other) && is_within(other, self)
    }
}

impl StackOffset {
    pub const ENTRY: Self = Self { reserved: 0, alignment: 1, after_alignment: 0, after_unknown: None, is_exact: true };

    pub fn inexact(self) -> Self {
        Self { is_exact: false, ..self }
    }

    pub fn is_dynamic(self) -> bool {
        self.after_unknown.is_some()
    }

    /// Whether the last of its moves is by an unknown amount.
    pub fn ends_in_unknown(self) -> bool {
        self.after_unknown == Some(0)
    }

    /// The address `bytes` higher.
    pub fn plus(mut self, bytes: i64) -> Self {
        let last_move = match &mut self.after_unknown {
            Some(after_unknown) => after_unknown,
            None if self.alignment > 1 => &mut self.after_alignment,
            None => &mut self.reserved,
        };
        *last_move = last_move.saturating_sub(bytes);
        self
    }

    pub fn plus_unknown(self) -> Self {
        Self { after_unknown: self.after_unknown.or(Some(0)), is_exact: false, ..self }
    }

    /// The address rounded down to a multiple of `alignment`, a power of two.
    pub fn aligned(self, alignment: i64) -> Self {
        if self.is_dynamic() {
            // The frame's `Alloca` accounts for this rounding.
            return self;
        }
        if self.alignment == 1 {
            return Self { alignment, ..self };
        }
        let known = alignment.min(self.alignment);
        let rounded = self.after_alignment.saturating_add(known - 1) & -known;
        let is_exact = self.is_exact && known == alignment;
        Self { after_alignment: rounded.saturating_add(alignment - known), is_exact, ..self }
    }

    /// A depth that neither exceeds. Every move is monotonic, so the larger of each will do.
    pub fn deepest(self, other: Self) -> Self {
        Self {
            reserved: self.reserved.max(other.reserved),
            alignment: self.alignment.max(other.alignment),
            after_alignment: self.after_alignment.max(other.after_alignment),
            after_unknown: match (self.after_unknown, other.after_unknown) {
                (None, None) => None,
                (one, other) => Some(one.unwrap_or(0).max(other.unwrap_or(0))),
            },
            is_exact: self == other && self.is_exact,
        }
    }

    /// As [`Self::deepest`] around a loop, where any growth can repeat and so counts as an unknown amount.
    pub fn widened(self, other: Self) -> Self {
        let deepest = self.deepest(other);
        if deepest.inexact() == self.inexact() { deepest } else { self.plus_unknown() }
    }

    /// The word that holds this address.
    pub fn slot(self) -> Option<Slot> {
        let (before, depth) = match self.alignment {
            1 => (0, self.reserved),
            _ => (self.reserved, self.after_alignment),
        };
        self.is_exact.then_some(Slot { base: (before, self.alignment), depth: depth.saturating_add(3) & -4 })
    }

    /// The frame of a function whose stack pointer goes no deeper than this.
    pub fn layout(self, alloca: Alloca) -> FrameLayout {
        let bytes = |signed: i64| signed.max(0) as u64;
        FrameLayout {
            reserved: bytes(self.reserved),
            alignment: if self.alignment > 1 { bytes(self.alignment) } else { 0 },
            after_alignment: bytes(self.after_alignment),
            alloca: self
                .after_unknown
                .map(|after| Alloca { extra: alloca.extra.saturating_add(bytes(after)), ..alloca }),
        }
    }
}
