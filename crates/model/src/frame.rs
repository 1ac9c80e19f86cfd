//! How a function moves the stack pointer.

/// What is known of a function's own use of the stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Frame {
    /// Its moves were read from its code.
    Known(FrameLayout),
    /// The instruction at this address sets the stack pointer in a way that custack does not understand.
    NotUnderstood(u64),
    /// It is defined outside the input.
    External,
    /// The driver supplies it, and runs it outside the thread's stack limit.
    Driver,
    /// Its code was not read.
    #[default]
    Unread,
}

impl Frame {
    /// The moves that are known to happen: none, where the code was not read or not understood.
    pub fn layout(self) -> FrameLayout {
        match self {
            Self::Known(moves) => moves,
            _ => FrameLayout::default(),
        }
    }
}

/// The moves that take a function to its deepest point, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameLayout {
    /// It first reserves this many bytes,
    pub reserved: u64,
    /// then rounds the stack pointer to a multiple of this (0 and 1 do nothing),
    pub alignment: u64,
    /// then reserves this many more,
    pub after_alignment: u64,
    /// and then an amount that is known only at run time.
    pub alloca: Option<Alloca>,
}

/// Stack that a function reserves by an amount known only at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Alloca {
    /// The first instruction that does so.
    pub address: u64,
    /// What the stack pointer is then rounded to.
    pub alignment: u64,
    /// Fixed bytes below it: arguments passed on the stack, and each rounding that `alignment` does not stand for.
    pub extra: u64,
    /// Present where its allocations pile up in a loop: what it reserves besides on each turn.
    pub per_turn: Option<u64>,
    /// How many places in the code do so. Some may belong to functions that were inlined.
    pub sites: u32,
}

impl Alloca {
    /// Each allocation takes a multiple of this.
    pub const GRAIN: u64 = 16;
}

impl FrameLayout {
    /// A frame of a fixed size.
    pub fn fixed(bytes: u64) -> Self {
        Self { reserved: bytes, ..Self::default() }
    }

    /// The fixed bytes, before any rounding.
    pub fn fixed_bytes(self) -> u64 {
        self.reserved.saturating_add(self.after_alignment)
    }

    /// The largest multiple that the stack pointer is rounded to.
    pub fn largest_alignment(self) -> u64 {
        self.alignment.max(self.alloca.map_or(1, |alloca| alloca.alignment)).max(1)
    }

    /// Moves that go at least as deep as both.
    pub fn covering(self, other: Self) -> Self {
        let both = self.alloca.zip(other.alloca).map(|(ours, theirs)| Alloca {
            address: ours.address,
            alignment: ours.alignment.max(theirs.alignment),
            extra: ours.extra.max(theirs.extra),
            per_turn: ours.per_turn.max(theirs.per_turn),
            sites: ours.sites.max(theirs.sites),
        });
        Self {
            reserved: self.reserved.max(other.reserved),
            alignment: self.alignment.max(other.alignment),
            after_alignment: self.after_alignment.max(other.after_alignment),
            alloca: both.or(self.alloca).or(other.alloca),
        }
    }

    /// How deep the stack gets when the function is entered at `depth` and its allocas, each rounded up to
    /// [`Alloca::GRAIN`], total `alloca_bytes`.
    pub fn stack_after(self, depth: u64, alloca_bytes: u64) -> u64 {
        let round = |depth: u64, multiple: u64| depth.checked_next_multiple_of(multiple.max(1)).unwrap_or(u64::MAX);
        let fixed = round(depth.saturating_add(self.reserved), self.alignment).saturating_add(self.after_alignment);
        let Some(alloca) = self.alloca else { return fixed };
        let turns = alloca_bytes.div_ceil(Alloca::GRAIN);
        let allocated = alloca_bytes.saturating_add(turns.saturating_mul(alloca.per_turn.unwrap_or(0)));
        round(fixed.saturating_add(allocated), alloca.alignment).saturating_add(alloca.extra)
    }
}
