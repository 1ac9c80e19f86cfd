//! The inputs of a run, as paths or in memory.

use std::path::{Path, PathBuf};

use custack_read::input::{self, Scanned};

/// The inputs of a run.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Paths(&'a [PathBuf]),
    Memory { name: &'a str, bytes: &'a [u8] },
}

impl Source<'_> {
    pub fn scan<T: Send>(self, options: &input::Options, visit: impl Fn(input::Image) -> T + Sync) -> Scanned<T> {
        match self {
            Self::Paths(paths) => input::scan(paths, options, visit),
            Self::Memory { name, bytes } => input::scan_bytes(name, bytes, options, visit),
        }
    }

    /// A pipe gives its bytes only once.
    pub fn can_be_read_again(self) -> bool {
        match self {
            Self::Paths(paths) => paths.iter().all(|path| path != Path::new("-") && (path.is_file() || path.is_dir())),
            Self::Memory { .. } => true,
        }
    }
}
