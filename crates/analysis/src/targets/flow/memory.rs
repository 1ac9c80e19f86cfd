//! What each object may hold, at any time.

use std::collections::{BTreeMap, BTreeSet};

use custack_model::body::Space;

use super::atom::{Atom, Base, Change, NULL_PAGE, ObjectId, Offset, Set, Sets};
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
    /// Whether the value was moved rather than computed.
    pub is_copy: bool,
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
    /// Pointers that may live on in what counts as an integer: they were read as elements.
    pub decayed: BTreeSet<Atom>,
    /// Whether an element or an integer is used as a pointer, or may be by the host. The decayed pointers then escape.
    pub revives_pointers: bool,
    /// Whether an address is nothing but an integer. It may have been rebuilt from any pointer, bit by bit,
    /// so every object escapes.
    pub forges_pointers: bool,
    /// The stores through outside pointers, by their offset from the pointer and the parity of the word.
    pub outside_stores: BTreeMap<(Base, Offset, usize), Set>,
    pub has_changed: bool,
}

pub fn parity(offset: i32) -> usize {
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
            decayed: BTreeSet::new(),
            revives_pointers: false,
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
            Atom::Number(..NULL_PAGE) | Atom::Function(_) | Atom::Method(..) => [Set::EMPTY; 2],
            Atom::Pointer(Base::Object(id), at) if self.kind(id) == Kind::Vtable => {
                [self.sets.of(Atom::Method(id, at)), Set::INTEGER]
            }
            Atom::Pointer(Base::Object(id), at) => {
                self.object(id).readers.insert(reader);
                match at {
                    Some(at) => [at, at.wrapping_add(WORD)].map(|at| self.word(id, at & -WORD)),
                    None if bytes == 8 => self.everything(id),
                    None => {
                        let [even, odd] = self.everything(id);
                        [self.sets.union(even, odd); 2]
                    }
                }
            }
            Atom::Pointer(..) => [Set::OUTSIDE; 2],
            Atom::Number(_) | Atom::Integer | Atom::Element | Atom::Special => {
                self.revive();
                [Set::OUTSIDE; 2]
            }
        };
        if bytes < 4 { words.map(|word| self.sets.apply(word, Change::Scramble)) } else { words }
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
            let value = self.stored_word(store, 0, false);
            self.publish(value, store.bytes != 4 || store.is_copy, true);
            return self.publish(if store.bytes == 8 { store.value[1] } else { Set::EMPTY }, false, false);
        }
        self.note_address(address);
        for &atom in self.sets.atoms(address).iter() {
            match atom {
                Atom::Number(..NULL_PAGE) | Atom::Function(_) | Atom::Method(..) => {}
                Atom::Pointer(Base::Object(id), _) if self.kind(id) == Kind::Vtable => {}
                Atom::Pointer(base, at) => self.store_at(base, at, store),
                Atom::Number(_) | Atom::Integer | Atom::Element | Atom::Special => {
                    self.revive();
                    self.store_at(Base::Outside, None, store);
                }
            }
        }
    }

    /// A 32-bit element of an array, or of outside memory, is part of a pointer only if it is a copy of one.
    fn stored_word(&mut self, store: Store, half: usize, is_field: bool) -> Set {
        let value = store.value[half];
        match store.bytes {
            ..4 if *self.sets.atoms(value) != [Atom::Number(0)] => self.sets.apply(value, Change::Scramble),
            4 if !is_field && !store.is_copy => self.sets.apply(value, Change::DropComputed),
            _ => value,
        }
    }

    fn store_at(&mut self, base: Base, at: Offset, store: Store) {
        for half in 0..2 {
            // A narrow store at an unknown offset, or through an outside pointer, may be to a word of either parity.
            let word = match (store.bytes, at) {
                (8, _) => half,
                (_, Some(_)) if half == 1 && matches!(base, Base::Object(_)) => continue,
                _ => 0,
            };
            let at = at.map(|at| at.wrapping_add(WORD * word as i32));
            let value = self.stored_word(store, word, at.is_some() && matches!(base, Base::Object(_)));
            let may_be_low_word = word == 0 && (store.bytes != 4 || store.is_copy);
            if store.bytes == 8 && word == 0 && !matches!(base, Base::Object(id) if self.kind(id) == Kind::Frame) {
                let atoms = self.sets.atoms(value);
                let kept = atoms.iter().filter(|&&it| matches!(it, Atom::Method(..)) || self.as_vtable(it).is_some());
                self.kept_from_vtables.extend(kept.collect::<Vec<_>>());
            }
            if let Base::Object(id) = base {
                self.write(id, at, half, value);
            } else {
                self.publish(value, may_be_low_word, base == Base::Outside);
                let stored = self.outside_stores.entry((base, at, half)).or_default();
                self.has_changed |= self.sets.add(stored, value);
            }
            if matches!(base, Base::Object(id) if self.kind(id) == Kind::Open && !self.objects[id.0 as usize].is_scalar)
            {
                self.publish(value, may_be_low_word, true);
            }
        }
    }
}
