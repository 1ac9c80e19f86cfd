//! What a 32-bit word may hold, as a small set of alternatives.
//!
//! A pointer is followed by its low word, since machine code moves the two halves apart. An address that is taken
//! apart, or used in any way but as a pointer, escapes: what comes of it is an outside value, which may lead to it.

use std::rc::Rc;

use custack_model::FunctionId;
use rustc_hash::FxHashMap;

/// A set with more atoms than this is widened.
const MAX_ATOMS: usize = 48;
/// With more offsets than this from one base, a pointer is taken to be at any.
const MAX_OFFSETS: usize = 12;

/// No object lies below this address, in shared memory or any other.
const NULL_PAGE: u32 = 1024;
/// In whole-program code, a function pointer is an offset in a table of these, or in the code.
const POINTER_BYTES: u32 = 8;

/// Whether a constant of the code may be a function pointer.
pub fn may_be_function(constant: i32) -> bool {
    constant > 0 && constant % POINTER_BYTES as i32 == 0
}

/// A frame, a block of the heap, or a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub u32);

/// Bytes from a base. `None` is any number of them.
pub type Offset = Option<i32>;

/// What a pointer points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Base {
    Object(ObjectId),
    /// Any value that the host can choose: a number, a function, its own memory, or a pointer that has escaped to it.
    Outside,
    /// The same, but known not to be the start of an object that has a vtable.
    Buffer,
}

/// One alternative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    /// In whole-program code, a function pointer is one.
    Number(u32),
    /// A null pointer, a small number or a datum, plus an offset. It is no object's address, but may be a function's.
    Small,
    /// A result of 32-bit arithmetic, or what the hardware gave. Used as a pointer, it can be anything.
    Integer,
    /// Stands beside an [`Atom::Integer`] that 64-bit arithmetic gave. A packed pointer is stored word by word, so in an
    /// array this one is no mere datum.
    LowWord,
    /// A number that is no low word of an address: a high word, or an [`Atom::Integer`] that was stored in an array. The
    /// ends of an array are not known, so without this each store to one would spoil all the pointers beside it. Read as
    /// 32 bits, or called by optimised code, it is an integer again.
    Datum,
    /// What a 32-bit load from outside memory gives. It may be half of any outside pointer, at any offset.
    Word,
    Function(FunctionId),
    /// A word that was read from this vtable.
    Method(ObjectId, Offset),
    Pointer(Base, Offset),
}

impl Atom {
    pub const OUTSIDE: Self = Self::Pointer(Base::Outside, Some(0));
    /// Any function, and any place in outside memory or in an object that has escaped.
    pub const ANYWHERE: Self = Self::Pointer(Base::Outside, None);

    pub fn object(object: ObjectId, offset: Offset) -> Self {
        Self::Pointer(Base::Object(object), offset)
    }

    /// Whether it may have been read from outside memory.
    pub fn is_outside(self) -> bool {
        matches!(self, Self::Word | Self::Pointer(Base::Outside, _))
    }

    /// Whether no load or store can go through it.
    pub fn is_no_address(self) -> bool {
        matches!(
            self,
            Self::Number(..NULL_PAGE)
                | Self::Small
                | Self::Datum
                | Self::LowWord
                | Self::Function(_)
                | Self::Method(..)
        )
    }

    /// Whether it is a number that can't hold a function's address, in whichever of its bytes.
    fn is_plain(self) -> bool {
        match self {
            Self::Number(number) => number < POINTER_BYTES,
            _ => matches!(self, Self::Integer | Self::Datum),
        }
    }

    fn apply(self, change: Change) -> Option<Self> {
        let is_object = matches!(self, Self::Pointer(Base::Object(_), _));
        Some(match (change, self) {
            (Change::Displace(bytes), Self::Pointer(base, at)) => {
                Self::Pointer(base, at.and_then(|at| at.checked_add(bytes)))
            }
            (Change::SetBits(bits), Self::Pointer(base @ Base::Object(_), at)) => {
                Self::Pointer(base, at.map(|at| at | bits))
            }
            (Change::Index | Change::KeepPointers, Self::Pointer(base, _)) => Self::Pointer(base, None),
            (Change::KeepObjects | Change::Mangle, Self::Pointer(base, _)) if is_object => Self::Pointer(base, None),
            (Change::KeepPointers | Change::KeepObjects, _) => return None,
            (Change::Displace(_) | Change::Index, Self::Number(..NULL_PAGE) | Self::Small) => Self::Small,
            (Change::Displace(_), Self::Datum) => Self::Small,
            (Change::SetBits(_) | Change::Index | Change::Narrow, Self::Datum) => self,
            (Change::Narrow, _) if is_object => self,
            (Change::Narrow, _) => Self::Integer,
            (Change::ReadElement, _) if is_object => Self::OUTSIDE,
            (Change::WriteElement, Self::Integer) => Self::Datum,
            (Change::WriteElement, Self::LowWord) => Self::ANYWHERE,
            (Change::Mangle, Self::LowWord) => Self::Integer,
            (_, Self::LowWord) => self,
            (Change::ReadWord, Self::Datum) => Self::Integer,
            (Change::ReadElement | Change::WriteElement | Change::ReadWord, _) => self,
            (_, _) if self.is_plain() => Self::Integer,
            _ => Self::ANYWHERE,
        })
    }
}

/// What an operation does to each atom of an operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Change {
    /// Adds a constant.
    Displace(i32),
    /// Sets bits that the alignment of every object leaves clear, which is how compilers add them.
    SetBits(i32),
    /// Adds a number, or aligns. A pointer stays one into the same object.
    Index,
    /// As [`Self::Index`], for the pointers alone.
    KeepPointers,
    /// As [`Self::Mangle`], for the pointers to known objects alone.
    KeepObjects,
    /// Anything else. A pointer escapes. It is also kept, in case it comes to serve as the distance to its object.
    Mangle,
    /// Makes it an operand of 32-bit arithmetic, in which only known objects, such as frames, have addresses.
    Narrow,
    /// Reads it from an array of up to 32-bit elements. A pointer escapes, since it more likely lies beside the array.
    ReadElement,
    /// Writes it to an array of 32-bit elements.
    WriteElement,
    /// Reads it as 32 bits, other than to call it.
    ReadWord,
}

/// A set of atoms in [`Sets`]. Equal sets are one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Set(u32);

impl Set {
    pub const EMPTY: Self = Self(0);
    pub const INTEGER: Self = Self(1);
    pub const DATUM: Self = Self(2);
    pub const OUTSIDE: Self = Self(3);
    pub const ANYWHERE: Self = Self(4);
    /// Stands for a set that grew too large. All that is added to it escapes.
    const SATURATED: Self = Self(5);
}

/// Interns sets, and remembers what was computed of them.
pub struct Sets {
    members: Vec<Rc<[Atom]>>,
    ids: FxHashMap<Rc<[Atom]>, Set>,
    unions: FxHashMap<(Set, Set), Set>,
    changes: FxHashMap<(Set, Change), Set>,
    /// The atoms that are no longer followed, and have yet to escape.
    pub lost: Vec<Atom>,
}

impl Sets {
    pub fn new() -> Self {
        let fixed: [&[Atom]; 6] =
            [&[], &[Atom::Integer], &[Atom::Datum], &[Atom::OUTSIDE], &[Atom::ANYWHERE], &[Atom::OUTSIDE]];
        let members = Vec::from(fixed.map(Rc::from));
        let ids = members.iter().cloned().zip((0..Set::SATURATED.0).map(Set)).collect();
        Self { members, ids, unions: FxHashMap::default(), changes: FxHashMap::default(), lost: Vec::new() }
    }

    pub fn atoms(&self, set: Set) -> Rc<[Atom]> {
        self.members[set.0 as usize].clone()
    }

    pub fn any(&self, set: Set, test: impl Fn(Atom) -> bool) -> bool {
        self.members[set.0 as usize].iter().any(|&atom| test(atom))
    }

    pub fn of(&mut self, atom: Atom) -> Set {
        self.ids.get(&[atom][..]).copied().unwrap_or_else(|| self.collect(vec![atom]))
    }

    pub fn collect(&mut self, mut atoms: Vec<Atom>) -> Set {
        atoms.sort_unstable();
        atoms.dedup();
        if atoms.contains(&Atom::Integer) {
            atoms.retain(|atom| !matches!(atom, Atom::Number(..POINTER_BYTES)));
        }
        let same_base =
            |one: &Atom, next: &Atom| matches!((one, next), (Atom::Pointer(a, _), Atom::Pointer(b, _)) if a == b);
        let mut kept = Vec::with_capacity(atoms.len());
        for run in atoms.chunk_by(same_base) {
            match run[0] {
                Atom::Pointer(base, at) if at.is_none() || run.len() > MAX_OFFSETS => {
                    kept.push(Atom::Pointer(base, None))
                }
                _ => kept.extend(run),
            }
        }
        if kept.len() > MAX_ATOMS {
            self.lost.extend(kept);
            return Set::SATURATED;
        }
        if let Some(&known) = self.ids.get(&kept[..]) {
            return known;
        }
        let (atoms, set) = (Rc::<[Atom]>::from(kept), Set(self.members.len() as u32));
        self.members.push(atoms.clone());
        self.ids.insert(atoms, set);
        set
    }

    pub fn union(&mut self, one: Set, other: Set) -> Set {
        let (one, other) = (one.min(other), one.max(other));
        if one == other || one == Set::EMPTY {
            return other;
        }
        if let Some(&known) = self.unions.get(&(one, other)) {
            return known;
        }
        let atoms = [self.atoms(one), self.atoms(other)].concat();
        let both = if [one, other].contains(&Set::SATURATED) {
            self.lost.extend(atoms);
            Set::SATURATED
        } else {
            self.collect(atoms)
        };
        self.unions.insert((one, other), both);
        both
    }

    /// Adds `more` to `set`, and says whether it grew.
    pub fn add(&mut self, set: &mut Set, more: Set) -> bool {
        let both = self.union(*set, more);
        std::mem::replace(set, both) != both
    }

    pub fn apply(&mut self, set: Set, change: Change) -> Set {
        if set == Set::EMPTY || change == Change::Displace(0) {
            return set;
        }
        if let Some(&known) = self.changes.get(&(set, change)) {
            return known;
        }
        let atoms = self.atoms(set);
        let mut changed: Vec<_> = atoms.iter().filter_map(|atom| atom.apply(change)).collect();
        for &atom in atoms.iter().filter(|atom| matches!(atom, Atom::Pointer(Base::Object(_), _))) {
            self.lost
                .extend(matches!(change, Change::Mangle | Change::KeepObjects | Change::ReadElement).then_some(atom));
            changed.extend((change == Change::Mangle).then_some(Atom::ANYWHERE));
        }
        let changed = self.collect(changed);
        self.changes.insert((set, change), changed);
        changed
    }
}
