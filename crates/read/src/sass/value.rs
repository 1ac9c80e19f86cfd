//! What is known of the low 32 bits of a register.

use std::ops::Deref;
use std::rc::Rc;

use super::stack_offset::StackOffset;

/// How many origins a value may have before it counts as unknown.
const MAX_ORIGINS: usize = 8;

/// One way that a value may have come about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AbstractValue {
    /// This number. In whole-program code a function pointer is one.
    Number(u32),
    /// The address of a symbol, plus an offset if that is known.
    Address(usize, Option<i32>),
    /// What was read from memory, plus an offset.
    Loaded(Place, i32),
}

/// Where a value was read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// From this symbol's data, at an offset if that is known.
    Symbol(usize, Option<i32>),
    /// From this many bytes past a pointer that was itself read from memory.
    Slot(i32),
    /// From somewhere in this constant bank.
    Bank(u8),
    Anywhere,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Stack(StackOffset),
    OneOf(Origins),
}

/// Sorted, and never empty. Nearly every value has one origin, which needs no allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origins {
    One(AbstractValue),
    Several(Rc<[AbstractValue]>),
}

impl Deref for Origins {
    type Target = [AbstractValue];

    fn deref(&self) -> &[AbstractValue] {
        match self {
            Self::One(origin) => std::slice::from_ref(origin),
            Self::Several(origins) => origins,
        }
    }
}

impl From<AbstractValue> for Value {
    fn from(origin: AbstractValue) -> Self {
        Self::OneOf(Origins::One(origin))
    }
}

impl Value {
    pub fn loaded(place: Place) -> Self {
        AbstractValue::Loaded(place, 0).into()
    }

    pub fn origins(&self) -> Option<&[AbstractValue]> {
        match self {
            Self::OneOf(origins) => Some(origins),
            Self::Unknown | Self::Stack(_) => None,
        }
    }

    fn number(&self) -> Option<u32> {
        match self.origins()? {
            [AbstractValue::Number(number)] => Some(*number),
            _ => None,
        }
    }

    /// Applies `change` to each origin. A value that has none, or loses one, is unknown.
    pub fn map(&self, change: impl Fn(AbstractValue) -> Option<AbstractValue>) -> Self {
        let changed = self.origins().and_then(|origins| match origins {
            &[only] => change(only).map(Self::from),
            _ => origins.iter().copied().map(change).collect::<Option<_>>().map(Self::one_of),
        });
        changed.unwrap_or(Self::Unknown)
    }

    /// Several offsets from one base merge, so that a pointer that walks through a loop settles at once.
    fn one_of(mut origins: Vec<AbstractValue>) -> Self {
        origins.sort_unstable();
        origins.dedup();
        let mut merged: Vec<AbstractValue> = Vec::with_capacity(origins.len());
        for origin in origins {
            match (merged.last_mut(), origin) {
                (Some(AbstractValue::Address(last, offset)), AbstractValue::Address(symbol, _)) if *last == symbol => {
                    *offset = None
                }
                (Some(AbstractValue::Loaded(last, _)), AbstractValue::Loaded(place, _)) if *last == place => {
                    return Self::Unknown;
                }
                _ => merged.push(origin),
            }
        }
        match merged[..] {
            [only] => only.into(),
            _ if merged.len() > MAX_ORIGINS => Self::Unknown,
            _ => Self::OneOf(Origins::Several(merged.into())),
        }
    }

    /// The value where either may arrive.
    pub fn join(&self, other: &Self) -> Self {
        match (self, other) {
            _ if self == other => self.clone(),
            (Self::Stack(one), Self::Stack(other)) => Self::Stack(one.deepest(*other)),
            (Self::OneOf(one), Self::OneOf(other)) => Self::one_of([&one[..], &other[..]].concat()),
            _ => Self::Unknown,
        }
    }

    pub fn plus_constant(&self, bytes: i32) -> Self {
        match self {
            _ if bytes == 0 => self.clone(),
            Self::Stack(depth) => Self::Stack(depth.plus(bytes.into())),
            _ => self.map(|origin| match origin {
                // A loop counter would otherwise take every value up to the limit.
                AbstractValue::Number(_) => Some(AbstractValue::Number(self.number()?.wrapping_add_signed(bytes))),
                AbstractValue::Address(symbol, offset) => {
                    Some(AbstractValue::Address(symbol, offset.map(|at| at.wrapping_add(bytes))))
                }
                AbstractValue::Loaded(place, offset) => Some(AbstractValue::Loaded(place, offset.wrapping_add(bytes))),
            }),
        }
    }

    /// Indexing stays within the variable or the stack that it starts from.
    fn plus_unknown(&self) -> Self {
        match self {
            Self::Stack(depth) => Self::Stack(depth.plus_unknown()),
            _ => self.map(|origin| match origin {
                AbstractValue::Address(symbol, _) => Some(AbstractValue::Address(symbol, None)),
                AbstractValue::Number(_) | AbstractValue::Loaded(..) => None,
            }),
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        match (self.number(), other.number()) {
            (_, Some(number)) => self.plus_constant(number as i32),
            (Some(number), _) => other.plus_constant(number as i32),
            _ => match (self.plus_unknown(), other.plus_unknown()) {
                (base, Self::Unknown) | (Self::Unknown, base) => base,
                _ => Self::Unknown,
            },
        }
    }

    pub fn or(self, other: Self) -> Self {
        match (self.number(), other.number()) {
            (_, Some(0)) => self,
            (Some(0), _) => other,
            _ => Self::Unknown,
        }
    }

    pub fn masked(&self, mask: u32) -> Self {
        match (self, alignment_of(mask)) {
            (Self::Stack(depth), Some(alignment)) => Self::Stack(depth.aligned(alignment.into())),
            _ => Self::Unknown,
        }
    }
}

/// The multiple that an AND with `mask` rounds down to, if that is what it does.
pub fn alignment_of(mask: u32) -> Option<u32> {
    Some(mask.wrapping_neg()).filter(|alignment| alignment.is_power_of_two())
}
