//! What the host, and the code that it hands pointers to, can do to the objects.
//!
//! Memory that the host can write is never described: a load from it gives [`Base::Outside`]. A pointer that gets there
//! has escaped. The host can then hand it back, so a store through an outside pointer may reach its object.

use std::collections::{BTreeMap, BTreeSet};

use super::atom::{Atom, Base, ObjectId, Offset, Set};
use super::memory::{Kind, Memory};

impl Memory {
    /// Notes that the host can read `value`, in a place where an object may lie if `may_be_object`.
    pub fn publish(&mut self, value: Set, may_be_object: bool) {
        for &atom in self.sets.atoms(value).iter() {
            self.copies_objects |= may_be_object && atom.is_outside();
            self.escape(atom);
        }
    }

    /// An integer beside a pointer comes from a word that holds either at different times.
    pub fn note_address(&mut self, address: Set) {
        let is_pointer = |atom| matches!(atom, Atom::Pointer(..) | Atom::Word);
        if self.sets.any(address, |atom| atom == Atom::Integer) && !self.sets.any(address, is_pointer) {
            self.has_changed |= !std::mem::replace(&mut self.forges_pointers, true);
        }
    }

    pub fn escape(&mut self, atom: Atom) {
        match atom {
            Atom::Pointer(Base::Object(id), _) if self.kind(id) == Kind::Vtable => {
                self.has_changed |= !std::mem::replace(&mut self.object(id).is_used_outside, true);
            }
            Atom::Pointer(Base::Object(id), at) => {
                let object = &mut self.objects[id.0 as usize];
                self.escaped.extend(object.escaped_at.is_empty().then_some(id));
                self.has_changed |= object.escaped_at.insert(at);
                if matches!(object.kind, Kind::Private | Kind::Open) {
                    object.kind = Kind::Open;
                    (0..2).for_each(|half| self.write(id, None, half, Set::OUTSIDE));
                }
            }
            Atom::Pointer(base, at) if at != Some(0) => self.has_changed |= self.displaced.insert(base),
            _ => {}
        }
    }

    /// Each word of an object, with its offset if that is known.
    fn contents(&self, id: ObjectId) -> Vec<(Offset, Set)> {
        let object = &self.objects[id.0 as usize];
        let words = object.words.iter().map(|(&at, &word)| (Some(at), word));
        words.chain(object.anywhere.map(|word| (None, word))).collect()
    }

    /// Lets all escape that escaped objects hold, and has the stores through outside pointers reach them. Returns the
    /// work that took, and whether anything has changed since the last call.
    pub fn settle(&mut self) -> (usize, bool) {
        let mut all_stores = BTreeMap::<_, Set>::new();
        for (&(base, _, half), &value) in &self.outside_stores {
            self.sets.add(all_stores.entry((base, None, half)).or_default(), value);
        }
        // A kernel that constructs an object in what looks like a buffer shows that objects may lie in those.
        let mut in_buffers = all_stores.range((Base::Buffer, None, 0)..);
        let buffers_hold_objects =
            in_buffers.any(|(_, &value)| self.sets.any(value, |it| self.as_vtable(it).is_some()));
        let (mut work, mut next) = (0, 0);
        while let Some(atom) = self.sets.lost.pop() {
            self.escape(atom);
        }
        for id in (0..if self.forges_pointers { self.objects.len() as u32 } else { 0 }).map(ObjectId) {
            self.escape(Atom::object(id, None));
        }
        while let Some(&id) = self.escaped.get(next) {
            next += 1;
            let is_open = self.kind(id) == Kind::Open;
            for (_, word) in self.contents(id) {
                for &atom in self.sets.atoms(word).iter() {
                    work += 1;
                    if is_open || self.as_vtable(atom).is_none() {
                        self.escape(atom);
                    }
                }
            }
            if self.kind(id) == Kind::Heap {
                let first = self.word(id, 0);
                self.copies_objects |= self.sets.any(first, Atom::is_outside);
            }
            let starts = if is_open { BTreeSet::new() } else { self.object(id).escaped_at.clone() };
            for start in starts {
                let has_vtable = start.is_some_and(|start| self.holds_only_vtables(id, start));
                let reaches = |base: &Base| *base == Base::Outside || !has_vtable || buffers_hold_objects;
                let start = start.filter(|_| !self.displaced.iter().any(reaches));
                for base in [Base::Outside, Base::Buffer].into_iter().filter(reaches) {
                    // A store at a fixed distance that would leave the block is to another one.
                    let end = start
                        .zip(self.object(id).bytes)
                        .and_then(|(start, bytes)| i32::try_from(i64::from(bytes) - i64::from(start)).ok());
                    let stores = if start.is_some() { &self.outside_stores } else { &all_stores };
                    let stores = stores.range((base, None, 0)..=(base, end.or(Some(i32::MAX)), 1));
                    for ((_, at, half), value) in stores.map(|(&place, &value)| (place, value)).collect::<Vec<_>>() {
                        work += 1;
                        self.write(id, start.zip(at).map(|(start, at)| start.wrapping_add(at)), half, value);
                    }
                }
            }
        }
        (work, std::mem::take(&mut self.has_changed) || !self.sets.lost.is_empty())
    }

    fn holds_only_vtables(&mut self, id: ObjectId, at: i32) -> bool {
        let word = self.word(id, at);
        let atoms = self.sets.atoms(word);
        let mut others = atoms.iter().filter(|&&atom| !matches!(atom, Atom::Number(0) | Atom::Datum)).peekable();
        others.peek().is_some() && others.all(|&atom| self.as_vtable(atom).is_some())
    }

    /// The objects that an outside pointer may lead to and that only device code can write, each with a vtable that it
    /// may have. Any base of an escaped object counts.
    pub fn escaped_receivers(&self) -> Vec<(Atom, ObjectId, Offset)> {
        let mut receivers = Vec::new();
        for &id in self.escaped.iter().filter(|&&id| self.kind(id) != Kind::Open) {
            for (at, word) in self.contents(id) {
                let atoms = self.sets.atoms(word);
                let vtables = atoms.iter().filter_map(|&atom| self.as_vtable(atom));
                receivers.extend(vtables.map(|(vtable, point)| (Atom::object(id, at), vtable, point)));
            }
        }
        receivers
    }
}
