//! What a part of an input gave, and the verdict on the whole input.

use std::collections::BTreeSet;

use custack_model::Arch;
use rustc_hash::FxHashSet;

use super::folder::Listing;
use super::{Cause, Error, ImageLocation, Scanned};

/// Results that follow each other.
pub struct Run<T> {
    pub results: Vec<T>,
    /// For relocatable code, the identifiers of its modules.
    pub modules: Vec<Box<[u8]>>,
}

pub struct Found<T> {
    pub runs: Vec<Run<T>>,
    /// The identifiers of the modules that a device link took in.
    pub linked_modules: Vec<Box<[u8]>>,
    /// Whether any image was sound.
    pub usable: bool,
    pub damage: Vec<Error>,
    /// The architectures that the filter left out.
    pub unwanted: BTreeSet<Arch>,
    /// Why a file gave nothing, in case the user named it.
    pub barren: Option<Cause>,
    /// Packed files that were not opened.
    pub packed: Vec<ImageLocation>,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        let (runs, linked_modules, damage, unwanted, packed) = Default::default();
        Self { runs, linked_modules, usable: false, damage, unwanted, barren: None, packed }
    }
}

impl<T> Found<T> {
    pub fn of(result: T) -> Self {
        Self { runs: vec![Run { results: vec![result], modules: Vec::new() }], usable: true, ..Self::default() }
    }

    pub fn barren(cause: Cause) -> Self {
        Self::default().or(cause)
    }

    /// Sets what is said if there turns out to be nothing.
    pub fn or(self, cause: Cause) -> Self {
        Self { barren: Some(cause), ..self }
    }

    /// Marks all results as the relocatable code of `modules`.
    pub fn relocatable(mut self, modules: Vec<Box<[u8]>>) -> Self {
        self.runs = vec![Run { results: self.runs.into_iter().flat_map(|run| run.results).collect(), modules }];
        self
    }

    pub fn merge(mut self, next: Self) -> Self {
        for run in next.runs {
            match self.runs.last_mut() {
                Some(last) if last.modules.is_empty() && run.modules.is_empty() => last.results.extend(run.results),
                _ => self.runs.push(run),
            }
        }
        self.linked_modules.extend(next.linked_modules);
        self.usable |= next.usable;
        self.damage.extend(next.damage);
        self.unwanted.extend(next.unwanted);
        self.barren = self.barren.or(next.barren);
        self.packed.extend(next.packed);
        self
    }

    /// Adds this, which is all that `listing` gave, to `scanned`: as results, or else as errors.
    pub fn conclude(mut self, listing: &Listing, wanted: &[Arch], scanned: &mut Scanned<T>) {
        scanned.notes.extend(listing.notes.iter().cloned());
        scanned.notes.extend(self.packed.first().map(|first| match self.packed.len() - 1 {
            0 => format!("{first}: not opened: unpack it if it holds device code"),
            more => format!("{first} and {more} more packed files: not opened: unpack those that hold device code"),
        }));
        if self.usable {
            scanned.notes.extend(self.drop_linked_originals().map(|note| format!("{}: {note}", listing.origin)));
            scanned.results.extend(self.runs.into_iter().flat_map(|run| run.results));
        } else if !self.damage.is_empty() {
            scanned.errors.extend(self.damage);
        } else if !listing.repeats || !scanned.has_outcome() {
            let cause = match self.barren {
                _ if !self.unwanted.is_empty() => Cause::NoSuchArch { wanted: wanted.into(), present: self.unwanted },
                Some(cause) if !listing.is_folder => cause,
                _ => Cause::NoDeviceCode("a folder"),
            };
            scanned.errors.push(Error { file: listing.origin.to_string(), cause });
        }
    }

    /// An object's calls into other objects are resolved only in the linked code, which also repeats its kernels.
    fn drop_linked_originals(&mut self) -> Option<String> {
        let linked: FxHashSet<_> = self.linked_modules.iter().collect();
        let before = self.runs.len();
        self.runs.retain(|run| run.modules.is_empty() || !run.modules.iter().all(|module| linked.contains(module)));
        match before - self.runs.len() {
            0 => None,
            1 => Some("1 relocatable object was left out, since its code is there linked".into()),
            count => Some(format!("{count} relocatable objects were left out, since their code is there linked")),
        }
    }
}

impl<T> Scanned<T> {
    fn has_outcome(&self) -> bool {
        !self.results.is_empty() || !self.errors.is_empty()
    }
}
