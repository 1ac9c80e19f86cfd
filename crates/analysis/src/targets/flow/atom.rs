//! What a 32-bit word may hold, as a small set of alternatives.
//!
//! A pointer is followed by its low word, since machine code moves the two halves apart.

use std::rc::Rc;

use custack_model::FunctionId;
use rustc_hash::FxHashMap;

/// A set with more atoms than this is widened.
const MAX_ATOMS: usize = 48;
/// With more offsets than this from one base, a pointer is taken to be at any.
const MAX_OFFSETS: usize = 12;

/// No object lies below this address, in shared memory or any other.
pub const NULL_PAGE: u32 = 1024;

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
    /// Computed from numbers alone. Added to a pointer it is an index, and used as one it can be anything.
    Integer,
    /// A 32-bit element of an array, which may be half of a pointer that has decayed. Sums of those are integers.
    Element,
    /// An integer as the hardware gave it. As a high word, it makes a generic address in shared memory.
    Special,
    Function(FunctionId),
    /// A word that was read from this vtable.
    Method(ObjectId, Offset),
    Pointer(Base, Offset),
}

impl Atom {
    pub const OUTSIDE: Self = Self::Pointer(Base::Outside, Some(0));

    pub fn object(object: ObjectId, offset: Offset) -> Self {
        Self::Pointer(Base::Object(object), offset)
    }

    /// Whether it is a result of arithmetic, and no pointer to a known object went into that.
    fn is_computed(self) -> bool {
        matches!(self, Self::Integer | Self::Special | Self::Pointer(Base::Outside | Base::Buffer, None))
    }

    fn apply(self, change: Change) -> Option<Self> {
        Some(match (change, self) {
            (Change::Displace(bytes), Self::Pointer(base, at)) => {
                Self::Pointer(base, at.and_then(|at| at.checked_add(bytes)))
            }
            // The field of a null pointer
            (Change::Displace(bytes), Self::Number(0)) => Self::Number(bytes as u32),
            (Change::SetBits(bits), Self::Pointer(base @ Base::Object(_), at)) => {
                Self::Pointer(base, at.map(|at| at | bits))
            }
            (Change::DropComputed, _) => return (!self.is_computed()).then_some(self),
            (Change::Scramble | Change::Shuffle, Self::Element) => self,
            (Change::Shuffle, Self::Number(1..) | Self::Function(_) | Self::Method(..)) => Self::Element,
            (Change::KeepPointers, Self::Pointer(base, _)) => Self::Pointer(base, None),
            (Change::KeepPointers, _) | (Change::DropPointers, Self::Pointer(..)) => return None,
            (Change::Index, Self::Number(..NULL_PAGE)) => return None,
            (Change::WideIndex, Self::Number(..NULL_PAGE)) => Self::Pointer(Base::Outside, None),
            (Change::Scale, Self::Pointer(Base::Outside | Base::Buffer, _)) => Self::Integer,
            (_, Self::Pointer(base, _)) => Self::Pointer(base, None),
            _ => Self::Integer,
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
    /// Any other arithmetic. A pointer stays one into the same object.
    Scramble,
    /// An operation that is not modelled. It may also hand on the address of a function whole.
    Shuffle,
    /// As [`Self::Scramble`], but the result is an index, which no pointer of the host's is.
    Scale,
    /// As [`Self::Scramble`], for the pointers alone.
    KeepPointers,
    /// Adds an index. A null pointer drops out, since it can't be indexed.
    Index,
    /// Adds an index that may itself be the pointer, if the other term is a small number.
    WideIndex,
    /// As [`Self::Scramble`], for all but the pointers.
    DropPointers,
    /// Leaves the atoms that are not computed.
    DropComputed,
}

/// A set of atoms in [`Sets`]. Equal sets are one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Set(u32);

impl Set {
    pub const EMPTY: Self = Self(0);
    pub const INTEGER: Self = Self(1);
    pub const OUTSIDE: Self = Self(2);
    /// Stands for a set that grew too large. All that is added to it escapes.
    const SATURATED: Self = Self(3);
}

/// Interns sets, and remembers what was computed of them.
pub struct Sets {
    members: Vec<Rc<[Atom]>>,
    ids: FxHashMap<Rc<[Atom]>, Set>,
    unions: FxHashMap<(Set, Set), Set>,
    changes: FxHashMap<(Set, Change), Set>,
    /// The atoms that saturated sets have lost sight of.
    pub lost: Vec<Atom>,
}

impl Sets {
    pub fn new() -> Self {
        let fixed: [&[Atom]; 4] = [&[], &[Atom::Integer], &[Atom::OUTSIDE], &[Atom::OUTSIDE]];
        let members = Vec::from(fixed.map(Rc::from));
        let ids = members.iter().cloned().zip([Set::EMPTY, Set::INTEGER, Set::OUTSIDE]).collect();
        Self { members, ids, unions: FxHashMap::default(), changes: FxHashMap::default(), lost: Vec::new() }
    }

    pub fn atoms(&self, set: Set) -> Rc<[Atom]> {
        self.members[set.0 as usize].clone()
    }

    pub fn of(&mut self, atom: Atom) -> Set {
        self.ids.get(&[atom][..]).copied().unwrap_or_else(|| self.collect(vec![atom]))
    }

    pub fn collect(&mut self, mut atoms: Vec<Atom>) -> Set {
        atoms.sort_unstable();
        atoms.dedup();
        let numbers = atoms.partition_point(|atom| matches!(atom, Atom::Number(_) | Atom::Integer));
        if numbers > 1 && (atoms[numbers - 1] == Atom::Integer || atoms.len() > MAX_ATOMS) {
            atoms.splice(..numbers, [Atom::Integer]);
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
        let changed = self.collect(self.atoms(set).iter().filter_map(|atom| atom.apply(change)).collect());
        self.changes.insert((set, change), changed);
        changed
    }
}
