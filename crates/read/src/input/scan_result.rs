//! What a scan gives, and how the results of its parts add up.

use std::collections::BTreeMap;

use custack_model::{Arch, ImageLocation};
use rustc_hash::FxHashMap;

use super::error::{Cause, Error};
use super::fingerprint::{Fingerprint, Originals};
use super::folder::Listing;
use super::host::{LLVM_MODULE, Modules};

/// What a scan gives.
#[derive(Debug)]
pub struct Scanned<T> {
    /// What the visitor returned, in the order of the inputs and of the images in them.
    pub results: Vec<T>,
    /// Why named inputs could not be used, and the wanted architectures that no code serves.
    pub errors: Vec<Error>,
    /// What was left out with nothing lost, such as a link loop. Each names its file.
    pub notes: Vec<String>,
    /// How many files of folders showed no device code.
    pub skipped_files: usize,
    /// What became of each image.
    pub account: Account,
    /// The device links whose objects are in the same input.
    pub device_links: Vec<DeviceLink>,
}

impl<T> Default for Scanned<T> {
    fn default() -> Self {
        Self {
            results: Vec::new(),
            errors: Vec::new(),
            notes: Vec::new(),
            skipped_files: 0,
            account: Account::default(),
            device_links: Vec::new(),
        }
    }
}

/// What became of the images of an input. Each is counted once, and logs are not counted.
///
/// The scan counts those that it does not visit, and its caller the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// Those that were analysed.
    pub analysed: usize,
    /// Those that are the same code as one that was, such as PTX beside its cubin or an object beside its link.
    pub same_code: usize,
    /// Those that no wanted GPU would run, by architecture.
    pub left_out: BTreeMap<Arch, usize>,
    /// Those that can't be read or decoded. Inputs that could not be used at all are errors, and not counted here.
    pub not_analysed: usize,
}

impl Account {
    /// Counts an image that no wanted GPU would run.
    pub fn leave_out(&mut self, arch: Arch) {
        *self.left_out.entry(arch).or_default() += 1;
    }

    /// Adds the images of `other`.
    pub fn add(&mut self, other: &Self) {
        self.analysed += other.analysed;
        self.same_code += other.same_code;
        self.not_analysed += other.not_analysed;
        for (&arch, count) in &other.left_out {
            *self.left_out.entry(arch).or_default() += count;
        }
    }
}

/// A file with linked code, and the objects that it claims to be made from. They may have been compiled again since.
#[derive(Debug)]
pub struct DeviceLink {
    /// The program, library or object with the linked code.
    pub file: ImageLocation,
    /// The files that hold the modules which it lists.
    pub objects: Vec<ImageLocation>,
    /// Whether it lists them at all. LLVM's links don't, so `objects` are all that it could have taken in.
    pub lists_objects: bool,
}

/// A host file that takes part in a device link.
pub struct LinkedFile {
    pub origin: ImageLocation,
    pub modules: Modules,
    pub is_device_linked: bool,
}

/// What a part of an input gave.
pub struct Found<T> {
    pub results: Vec<(T, Option<Fingerprint>)>,
    pub account: Account,
    pub skipped_files: usize,
    pub linked_files: Vec<LinkedFile>,
    /// Whether any image was sound.
    pub usable: bool,
    pub damage: Vec<Error>,
    /// Why a file gave nothing, in case the user named it.
    pub empty_reason: Option<Cause>,
    /// The files and members with code, none of which a wanted GPU runs.
    pub unwanted_files: Vec<Error>,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        Self {
            results: Vec::new(),
            account: Account::default(),
            skipped_files: 0,
            linked_files: Vec::new(),
            usable: false,
            damage: Vec::new(),
            empty_reason: None,
            unwanted_files: Vec::new(),
        }
    }
}

impl<T> Found<T> {
    pub fn of(result: T, fingerprint: Option<Fingerprint>) -> Self {
        Self { results: vec![(result, fingerprint)], usable: true, ..Self::default() }
    }

    pub fn empty(cause: Cause) -> Self {
        Self::default().or(cause)
    }

    pub fn left_out(arch: Arch) -> Self {
        let mut found = Self::default();
        found.account.leave_out(arch);
        found
    }

    /// Sets what is said if there turns out to be nothing.
    pub fn or(self, cause: Cause) -> Self {
        Self { empty_reason: Some(cause), ..self }
    }

    /// Records that the file at `origin`, which gave all of this, has no code for the `wanted` GPUs, if that is so.
    pub fn of_file(mut self, origin: &ImageLocation, wanted: &[Arch]) -> Self {
        if self.results.is_empty() && !self.account.left_out.is_empty() {
            self.unwanted_files = vec![Error { file: origin.to_string(), cause: self.no_such_arch(wanted) }];
        }
        self
    }

    fn no_such_arch(&self, wanted: &[Arch]) -> Cause {
        Cause::NoSuchArch { wanted: wanted.into(), present: self.account.left_out.keys().copied().collect() }
    }

    /// Whether there was no image at all, wanted or not.
    pub fn is_blank(&self) -> bool {
        self.results.is_empty() && self.account == Account::default()
    }

    pub fn merge(mut self, next: Self) -> Self {
        self.results.extend(next.results);
        self.account.add(&next.account);
        self.skipped_files += next.skipped_files;
        self.linked_files.extend(next.linked_files);
        self.usable |= next.usable;
        self.damage.extend(next.damage);
        self.empty_reason = self.empty_reason.or(next.empty_reason);
        self.unwanted_files.extend(next.unwanted_files);
        self
    }

    /// Adds this, which is all that `listing` gave, to `scanned`: as results, or else as errors.
    pub fn conclude(self, listing: &Listing, wanted: &[Arch], scanned: &mut Scanned<T>) {
        scanned.notes.extend(listing.notes.iter().cloned());
        scanned.account.add(&self.account);
        scanned.skipped_files += self.skipped_files;
        let has_outcome = !scanned.results.is_empty() || !scanned.errors.is_empty();
        if self.usable {
            scanned.notes.extend(self.unwanted_files.first().map(|first| match self.unwanted_files.len() - 1 {
                0 => format!("left out: {first}"),
                more => format!("left out, with {more} more files: {first}"),
            }));
            scanned.device_links.extend(device_links(&self.linked_files));
            let mut originals = Originals::default();
            for (result, fingerprint) in self.results {
                if fingerprint.is_some_and(|fingerprint| originals.is_copy(fingerprint)) {
                    scanned.account.same_code += 1;
                } else {
                    scanned.results.push(result);
                }
            }
        } else if !self.damage.is_empty() {
            scanned.errors.extend(self.damage);
        } else if !self.account.left_out.is_empty() {
            scanned.errors.push(Error { file: listing.origin.to_string(), cause: self.no_such_arch(wanted) });
        } else if !listing.repeats || !has_outcome {
            let cause = self.empty_reason.filter(|_| !listing.is_folder).unwrap_or(Cause::NoDeviceCode("a folder"));
            scanned.errors.push(Error { file: listing.origin.to_string(), cause });
        }
    }
}

fn device_links(files: &[LinkedFile]) -> Vec<DeviceLink> {
    let mut holders: FxHashMap<&[u8], Vec<&ImageLocation>> = FxHashMap::default();
    for file in files.iter().filter(|file| !file.is_device_linked) {
        for module in &file.modules.compiled {
            holders.entry(module).or_default().push(&file.origin);
        }
    }
    let link = |file: &LinkedFile| {
        let objects = file.modules.linked.iter().filter_map(|module| holders.get(&**module)).flatten();
        let lists_objects = file.modules.linked.iter().all(|module| **module != *LLVM_MODULE);
        DeviceLink {
            lists_objects,
            file: file.origin.clone(),
            objects: objects.map(|&origin| origin.clone()).collect(),
        }
    };
    files.iter().map(link).filter(|link| !link.objects.is_empty()).collect()
}
