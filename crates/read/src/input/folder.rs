//! Turns the user's paths into a list of files, each of which is there once.

use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use custack_model::ImageLocation;
use rustc_hash::FxHashSet;

use super::error::Cause;

/// One path that the user gave.
#[derive(Default)]
pub struct Listing {
    pub origin: ImageLocation,
    pub is_folder: bool,
    /// Whether it, or something in it, has been listed under an earlier path.
    pub repeats: bool,
    pub files: Vec<Listed>,
    pub notes: Vec<String>,
}

pub struct Listed {
    /// None for standard input.
    pub path: Option<PathBuf>,
    pub origin: ImageLocation,
    pub size: u64,
    pub trouble: Option<Cause>,
}

pub fn list(inputs: &[PathBuf]) -> Vec<Listing> {
    let mut seen = Seen::default();
    inputs.iter().map(|path| Listing::of(path, &mut seen)).collect()
}

impl Listing {
    pub fn new(name: &str) -> Self {
        Self { origin: ImageLocation::file(name, true), ..Self::default() }
    }

    fn of(path: &Path, seen: &mut Seen) -> Self {
        let mut listing = Self::new(&path.to_string_lossy());
        if path == Path::new("-") {
            listing.repeats = std::mem::replace(&mut seen.standard_input, true);
            let listed = Listed { path: None, origin: listing.origin.clone(), size: 0, trouble: None };
            listing.files.extend((!listing.repeats).then_some(listed));
            return listing;
        }
        match fs::metadata(path) {
            Ok(metadata) if !seen.insert(path, &metadata) => listing.repeats = true,
            Ok(metadata) if metadata.is_dir() => listing.walk(path, seen),
            metadata => listing.add(path.into(), metadata.map(|metadata| metadata.len())),
        }
        listing
    }

    fn add(&mut self, path: PathBuf, size: io::Result<u64>) {
        let origin = ImageLocation::file(&path.to_string_lossy(), !self.is_folder);
        let (size, trouble) = size.map_or_else(|error| (0, Some(error.into())), |size| (size, None));
        self.files.push(Listed { path: Some(path), origin, size, trouble });
    }

    fn note(&mut self, path: &Path, what: &str) {
        self.notes.push(format!("{}: {what}", ImageLocation::file(&path.to_string_lossy(), false)));
    }

    /// Links are followed last, so that a file goes by its own name where it has one in the folder.
    fn walk(&mut self, root: &Path, seen: &mut Seen) {
        self.is_folder = true;
        let mut pending = VecDeque::new();
        self.enter(root, &mut pending);
        while let Some(path) = pending.pop_front() {
            match fs::metadata(&path) {
                Ok(metadata) if !seen.insert(&path, &metadata) => {
                    self.repeats = true;
                    if metadata.is_dir() && is_loop(&path) {
                        self.note(&path, "not followed: the link loops back to a folder that holds it");
                    }
                }
                Ok(metadata) if metadata.is_dir() => self.enter(&path, &mut pending),
                Ok(metadata) if metadata.is_file() => self.add(path, Ok(metadata.len())),
                // Reading a pipe or a device that nobody named could wait for ever.
                Ok(_) => {}
                Err(error) if path.is_symlink() && error.kind() != io::ErrorKind::PermissionDenied => {
                    self.note(&path, "not followed: the link leads nowhere, or round in a loop");
                }
                Err(error) => self.add(path, Err(error)),
            }
        }
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
    }

    fn enter(&mut self, folder: &Path, pending: &mut VecDeque<PathBuf>) {
        let mut entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => entries,
            Err(error) => return self.add(folder.into(), Err(error)),
        };
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        let (links, others): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        pending.extend(links.iter().map(|entry| entry.path()));
        for entry in others.iter().rev() {
            pending.push_front(entry.path());
        }
    }
}

fn is_loop(link: &Path) -> bool {
    let real = |path: &Path| fs::canonicalize(path).ok();
    real(link).zip(link.parent().and_then(real)).is_some_and(|(target, parent)| parent.starts_with(target))
}

/// The files and folders that have been listed, under any name.
#[derive(Default)]
struct Seen {
    #[cfg(unix)]
    files: FxHashSet<(u64, u64)>,
    #[cfg(not(unix))]
    files: FxHashSet<PathBuf>,
    standard_input: bool,
}

impl Seen {
    #[cfg(unix)]
    fn insert(&mut self, _: &Path, metadata: &Metadata) -> bool {
        use std::os::unix::fs::MetadataExt;
        self.files.insert((metadata.dev(), metadata.ino()))
    }

    #[cfg(not(unix))]
    fn insert(&mut self, path: &Path, _: &Metadata) -> bool {
        self.files.insert(fs::canonicalize(path).unwrap_or_else(|_| path.into()))
    }
}
