//! Tells which files a command has written, so that nothing else is judged or deleted.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io, iter};

/// The most symbolic links that Linux follows for one path.
const MAX_LINKS: usize = 40;

/// A file that a command may write, as it was before the command ran.
pub struct Output {
    /// Its name in the command.
    pub path: PathBuf,
    before: Option<Stamp>,
}

/// What changes when a file is written or replaced.
#[derive(PartialEq)]
struct Stamp {
    modified: Option<SystemTime>,
    size: u64,
    /// A cache may restore the time of modification, but not the inode's own.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            modified: metadata.modified().ok(),
            size: metadata.len(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

impl Output {
    /// Notes the state of `path`.
    pub fn watch(path: &Path) -> Self {
        Self { path: path.into(), before: Stamp::of(path) }
    }

    /// Whether it is a device, a pipe or an open descriptor, none of which can be read back.
    pub fn is_stream(&self) -> bool {
        let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
        let is_descriptor = |name: PathBuf| {
            let folder = name.parent().and_then(|folder| folder.canonicalize().ok());
            folder.is_some_and(|folder| folder.starts_with("/proc") || folder == Path::new("/dev/fd"))
        };
        let mut names = iter::successors(Some(self.path.clone()), follow).take(MAX_LINKS);
        self.path == Path::new("-") || (self.path.exists() && !self.path.is_file()) || names.any(is_descriptor)
    }

    /// Whether it is a regular file that has changed since it was watched.
    pub fn is_written(&self) -> bool {
        self.path.is_file() && !self.is_stream() && Stamp::of(&self.path) != self.before
    }

    /// Deletes the file, if it was written. A symbolic link to it stays.
    pub fn delete(&self) -> io::Result<bool> {
        let is_written = self.is_written();
        if is_written {
            fs::remove_file(self.path.canonicalize()?)?;
        }
        Ok(is_written)
    }
}
