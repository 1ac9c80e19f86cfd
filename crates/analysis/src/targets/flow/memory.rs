//! What each object may hold, at any time.

use std::collections::{BTreeMap, BTreeSet};

use custack_model::body::Space;

use super::atom::{Atom, Base, Change, ObjectId, Offset, Set, Sets};
use super::instance::InstanceId;

const WORD: i32 = 4;

/// The low and the high word of a value.
pub type Words = [Set; 2];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// Only device code can write a frame, or a block of the device's heap.
    #[default]
    Frame,
    Heap,
    /// A variable that the host can't name. It can write it once its address escapes.
    Private,
    /// A variable that the host can write.
    Open,
    Vtable,
}

#[derive(Default)]
pub struct Object {
    pub kind: Kind,
    /// Whether it is too small to hold an object with a vtable and a field.
    pub is_scalar: bool,
    /// For a block of the heap: the most bytes that it has, if that is known.
    pub bytes: Option<u32>,
    /// For a vtable: whether an object in outside memory may point to it.
    pub is_used_outside: bool,
    pub words: BTreeMap<i32, Set>,
    /// What was stored at an offset that is not known, in the even and in the odd words.
    pub anywhere: Words,
    /// What a load at such an offset gives, until the next store.
    everything: Option<Words>,
    /// The offsets of the pointers to it that have escaped.
    pub escaped_at: BTreeSet<Offset>,
    readers: BTreeSet<InstanceId>,
}

/// One store instruction.
#[derive(Clone, Copy)]
pub struct Store {
    pub space: Space,
    pub bytes: u8,
    pub value: Words,
}

pub struct Memory {
    pub sets: Sets,
    pub objects: Vec<Object>,
    /// The instances that have read something which has grown since.
    pub stale: Vec<InstanceId>,
    /// The words of vtables that the program keeps in memory, and pointers into the middle of vtables.
    pub kept_from_vtables: BTreeSet<Atom>,
    /// Whether bytes of an unknown object may have been copied to where the host can point, its vtable pointer among them.
    pub copies_objects: bool,
    /// The kinds of outside pointer that have escaped with an offset, and so may point anywhere in an escaped object.
    pub displaced: BTreeSet<Base>,
    pub escaped: Vec<ObjectId>,
    /// Whether an address is nothing but an integer. It may have been rebuilt from any pointer, through floats or
    /// comparisons, so every object escapes.
    pub forges_pointers: bool,
    /// The stores through outside pointers, by their offset from the pointer and the parity of the word.
    pub outside_stores: BTreeMap<(Base, Offset, usize), Set>,
    pub has_changed: bool,
}

fn parity(offset: i32) -> usize {
    ((offset / WORD) & 1) as usize
}

impl Memory {
    pub fn new() -> Self {
        Self {
            sets: Sets::new(),
            objects: Vec::new(),
            stale: Vec::new(),
            kept_from_vtables: BTreeSet::new(),
            copies_objects: false,
            displaced: BTreeSet::new(),
            escaped: Vec::new(),
            forges_pointers: false,
            outside_stores: BTreeMap::new(),
            has_changed: false,
        }
    }

    pub fn add(&mut self, kind: Kind) -> ObjectId {
        self.objects.push(Object { kind, ..Object::default() });
        let id = ObjectId(self.objects.len() as u32 - 1);
        if kind == Kind::Open {
            self.escape(Atom::object(id, None));
        }
        id
    }

    pub fn object(&mut self, id: ObjectId) -> &mut Object {
        &mut self.objects[id.0 as usize]
    }

    pub fn kind(&self, id: ObjectId) -> Kind {
        self.objects[id.0 as usize].kind
    }

    /// The vtable that `atom` points into, and where.
    pub fn as_vtable(&self, atom: Atom) -> Option<(ObjectId, Offset)> {
        match atom {
            Atom::Pointer(Base::Object(id), at) if self.kind(id) == Kind::Vtable => Some((id, at)),
            _ => None,
        }
    }

    /// Where a 64-bit value may lead. Its low word may be a mere number while the high word comes from outside, as in
    /// shared memory, or was computed.
    pub fn address(&mut self, [low, high]: Words) -> Set {
        let is_outside = self.sets.any(high, |atom| atom.is_outside() || atom == Atom::Integer)
            && self.sets.any(low, |atom| matches!(atom, Atom::Small | Atom::Integer | Atom::Datum));
        self.sets.union(low, if is_outside { Set::ANYWHERE } else { Set::EMPTY })
    }

    /// What `reader` may get from a load of `bytes` at `address`.
    pub fn load(&mut self, reader: InstanceId, address: Set, bytes: u8) -> Words {
        self.note_address(address);
        let mut loaded = [Set::EMPTY; 2];
        for &atom in self.sets.atoms(address).iter() {
            let words = self.load_at(reader, atom, bytes);
            loaded = [0, 1].map(|half| self.sets.union(loaded[half], words[half]));
        }
        loaded
    }

    pub fn load_at(&mut self, reader: InstanceId, address: Atom, bytes: u8) -> Words {
        let words = match address {
            _ if address.is_no_address() => [Set::EMPTY; 2],
            Atom::Pointer(Base::Object(id), at) if self.kind(id) == Kind::Vtable => {
                [self.sets.of(Atom::Method(id, at)), Set::DATUM]
            }
            Atom::Pointer(Base::Object(id), at) => {
                self.object(id).readers.insert(reader);
                match at {
                    Some(at) => [at, at.wrapping_add(WORD)].map(|at| self.word(id, at & -WORD)),
                    None if bytes == 8 => self.everything(id),
                    None => {
                        let [even, odd] = self.everything(id);
                        let either = self.sets.union(even, odd);
                        [self.sets.apply(either, Change::ReadElement); 2]
                    }
                }
            }
            _ if bytes == 4 => [self.sets.of(Atom::Word); 2],
            _ => [Set::OUTSIDE; 2],
        };
        match bytes {
            8 => words,
            4 => [words[0], Set::EMPTY],
            _ => [self.sets.apply(words[0], Change::Mangle), Set::EMPTY],
        }
    }

    pub fn word(&mut self, id: ObjectId, at: i32) -> Set {
        let object = &self.objects[id.0 as usize];
        self.sets.union(object.words.get(&at).copied().unwrap_or_default(), object.anywhere[parity(at)])
    }

    fn everything(&mut self, id: ObjectId) -> Words {
        let object = &mut self.objects[id.0 as usize];
        *object.everything.get_or_insert_with(|| {
            let mut all = object.anywhere;
            for (&at, &word) in &object.words {
                self.sets.add(&mut all[parity(at)], word);
            }
            all
        })
    }

    /// Adds to a word of an object, or without an offset to each word of one parity.
    pub fn write(&mut self, id: ObjectId, at: Offset, half: usize, value: Set) {
        let object = &mut self.objects[id.0 as usize];
        let word = match at {
            Some(at) => object.words.entry(at & -WORD).or_default(),
            None => &mut object.anywhere[half],
        };
        if self.sets.add(word, value) {
            object.everything = None;
            self.stale.extend(std::mem::take(&mut object.readers));
            self.has_changed = true;
        }
    }

    pub fn store(&mut self, address: Set, store: Store) {
        if store.space == Space::Shared {
            return self.stored_words(store, false).into_iter().for_each(|word| self.publish(word, true));
        }
        self.note_address(address);
        for &atom in self.sets.atoms(address).iter().filter(|atom| !atom.is_no_address()) {
            match atom {
                Atom::Pointer(Base::Object(id), _) if self.kind(id) == Kind::Vtable => {}
                Atom::Pointer(base, at) => self.store_at(base, at, store),
                _ => self.store_at(Base::Outside, None, store),
            }
        }
    }

    /// A store of less than a word moves the pointer that it may hit. No program does that to a vtable's.
    pub fn patch(&mut self, writer: InstanceId, address: Set) {
        for &place in self.sets.atoms(address).iter() {
            let Atom::Pointer(Base::Object(id), at) = place else { continue };
            let [word, _] = self.load_at(writer, place, 8);
            let pointers = self.sets.apply(word, Change::KeepPointers);
            let mut moved = self.sets.atoms(pointers).to_vec();
            moved.retain(|&it| self.as_vtable(it).is_none());
            moved.extend(self.sets.any(word, |it| matches!(it, Atom::Number(0x100..))).then_some(Atom::Small));
            let moved = self.sets.collect(moved);
            self.write(id, at, 0, moved);
        }
    }

    /// The words that a store writes, to a field of a known object or else to what may be an array.
    fn stored_words(&mut self, Store { bytes, value: [low, high], .. }: Store, is_field: bool) -> Words {
        let low = match bytes {
            4 if is_field => return [low; 2],
            4 => return [self.sets.apply(low, Change::WriteElement); 2],
            ..4 if self.sets.any(low, |atom| atom != Atom::Number(0)) => self.sets.apply(low, Change::Mangle),
            _ => low,
        };
        // An integer of another width may be an address, or a byte of one.
        let is_integer = self.sets.any(low, |atom| matches!(atom, Atom::Integer | Atom::Word));
        let low = self.sets.union(low, if is_integer { Set::ANYWHERE } else { Set::EMPTY });
        [low, if bytes == 8 { high } else { low }]
    }

    fn store_at(&mut self, base: Base, at: Offset, store: Store) {
        let object = if let Base::Object(id) = base { Some(id) } else { None };
        let (kind, is_field) = (object.map(|id| self.kind(id)), object.is_some() && at.is_some());
        let words = self.stored_words(store, is_field);
        if store.bytes == 8 && kind != Some(Kind::Frame) {
            let atoms = self.sets.atoms(words[0]);
            let kept = atoms.iter().filter(|&&it| matches!(it, Atom::Method(..)) || self.as_vtable(it).is_some());
            self.kept_from_vtables.extend(kept.collect::<Vec<_>>());
        }
        // A narrow store to anything but a field may be to a word of either parity.
        for (half, value) in words.into_iter().enumerate().take(if is_field && store.bytes < 8 { 1 } else { 2 }) {
            let at = at.map(|at| at.wrapping_add(if store.bytes == 8 { WORD * half as i32 } else { 0 }));
            let Some(id) = object else {
                self.publish(value, base == Base::Outside);
                let stored = self.outside_stores.entry((base, at, half)).or_default();
                self.has_changed |= self.sets.add(stored, value);
                continue;
            };
            self.write(id, at, half, value);
            if kind == Some(Kind::Open) && !self.object(id).is_scalar {
                self.publish(value, true);
            }
        }
    }
}
