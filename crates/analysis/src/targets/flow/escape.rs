//! What the host, and the code that it hands pointers to, can do to the objects.
//!
//! Memory that the host can write is never described: a load from it gives [`Base::Outside`]. A pointer that gets there
//! has escaped. The host can then hand it back, so a store through an outside pointer may reach its object.

use std::collections::{BTreeMap, BTreeSet};

use super::atom::{Atom, Base, ObjectId, Offset, Set};
use super::memory::{Kind, Memory, parity};

impl Memory {
    /// Notes that the host can read `value`, in a place where an object may lie if `may_be_object`.
    pub fn publish(&mut self, value: Set, may_be_low_word: bool, may_be_object: bool) {
        for &atom in self.sets.atoms(value).iter() {
            match (atom, self.as_vtable(atom)) {
                (_, Some((vtable, _))) => self.object(vtable).is_used_outside = true,
                (Atom::Pointer(Base::Outside | Base::Buffer, _), _) if !may_be_low_word => {}
                (Atom::Element, _) => self.revive(),
                (Atom::Integer | Atom::Special, _) if may_be_low_word && may_be_object => self.revive(),
                _ => {
                    self.copies_objects |= may_be_object && matches!(atom, Atom::Pointer(Base::Outside, _));
                    self.escape(atom);
                }
            }
        }
    }

    /// Notes that the pointers to known objects in `value` are lost sight of.
    pub fn decay(&mut self, value: Set) {
        for &atom in self.sets.atoms(value).iter().filter(|atom| matches!(atom, Atom::Pointer(Base::Object(_), _))) {
            self.has_changed |= self.decayed.insert(atom);
        }
    }

    pub fn revive(&mut self) {
        self.has_changed |= !std::mem::replace(&mut self.revives_pointers, true);
    }

    /// An integer beside a pointer comes from a word that holds either at different times.
    pub fn note_address(&mut self, address: Set) {
        let atoms = self.sets.atoms(address);
        let is_integer = |atom: &Atom| matches!(atom, Atom::Integer | Atom::Special);
        let is_vague = |atom: &Atom| is_integer(atom) || *atom == Atom::Pointer(Base::Outside, None);
        if atoms.iter().any(is_integer) && atoms.iter().all(is_vague) {
            self.has_changed |= !std::mem::replace(&mut self.forges_pointers, true);
        }
    }

    pub fn escape(&mut self, atom: Atom) {
        match atom {
            Atom::Pointer(Base::Object(id), _) if self.kind(id) == Kind::Vtable => {}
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

    /// Each word of an object, with its offset if that is known, and whether it can be the low word of a pointer.
    fn contents(&self, id: ObjectId) -> Vec<(Offset, Set, bool)> {
        let object = &self.objects[id.0 as usize];
        let words = object.words.iter().map(|(&at, &word)| (Some(at), word, parity(at) == 0));
        words.chain([(None, object.anywhere[0], true), (None, object.anywhere[1], false)]).collect()
    }

    /// Lets all escape that escaped objects hold, and has the stores through outside pointers reach them. Returns the
    /// work that took, and whether anything has changed since the last call.
    pub fn settle(&mut self) -> (usize, bool) {
        let mut all_stores = BTreeMap::<_, Set>::new();
        for (&(base, _, half), &value) in &self.outside_stores {
            self.sets.add(all_stores.entry((base, None, half)).or_default(), value);
        }
        let (mut work, mut next) = (0, 0);
        while let Some(atom) = self.sets.lost.pop() {
            self.revives_pointers |= matches!(atom, Atom::Integer | Atom::Element | Atom::Special);
            // The word that held it now reads as an outside one, so no object is known to have this vtable.
            if let Some((vtable, _)) = self.as_vtable(atom) {
                self.object(vtable).is_used_outside = true;
            }
            self.escape(atom);
        }
        let is_forged = self.forges_pointers;
        for id in (0..self.objects.len() as u32).filter(|_| is_forged).map(ObjectId) {
            self.escape(Atom::object(id, None));
        }
        for atom in if self.revives_pointers || is_forged { self.decayed.clone() } else { BTreeSet::new() } {
            let pointer = self.sets.of(atom);
            self.publish(pointer, true, false);
        }
        while let Some(&id) = self.escaped.get(next) {
            next += 1;
            let is_open = self.kind(id) == Kind::Open;
            for (_, word, may_be_low_word) in self.contents(id) {
                let atoms = self.sets.atoms(word);
                work += atoms.len();
                let stays = |&atom: &Atom| !is_open && self.as_vtable(atom).is_some();
                let leaving = self.sets.collect(atoms.iter().copied().filter(|atom| !stays(atom)).collect());
                self.publish(leaving, may_be_low_word, false);
            }
            if self.kind(id) == Kind::Heap {
                let first = self.word(id, 0);
                self.copies_objects |= self
                    .sets
                    .atoms(first)
                    .iter()
                    .any(|it| matches!(it, Atom::Element | Atom::Pointer(Base::Outside, _)));
            }
            let starts = if is_open { BTreeSet::new() } else { self.object(id).escaped_at.clone() };
            for start in starts {
                let has_vtable = start.is_some_and(|start| self.holds_only_vtables(id, start));
                let reaches = |base: &Base| *base == Base::Outside || !has_vtable;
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
        let mut others = atoms.iter().filter(|&&atom| atom != Atom::Number(0)).peekable();
        others.peek().is_some() && others.all(|&atom| self.as_vtable(atom).is_some())
    }

    /// The objects that an outside pointer may lead to and that only device code can write, each with a vtable that it
    /// may have. Any base of an escaped object counts.
    pub fn escaped_receivers(&self) -> Vec<(Atom, ObjectId, Offset)> {
        let mut receivers = Vec::new();
        for &id in self.escaped.iter().filter(|&&id| self.kind(id) != Kind::Open) {
            for (at, word, _) in self.contents(id) {
                let atoms = self.sets.atoms(word);
                let vtables = atoms.iter().filter_map(|&atom| self.as_vtable(atom));
                receivers.extend(vtables.map(|(vtable, point)| (Atom::object(id, at), vtable, point)));
            }
        }
        receivers
    }
}
