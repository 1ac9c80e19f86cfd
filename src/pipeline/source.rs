//! The inputs of a run, as paths or in memory.

use std::path::{Path, PathBuf};

use custack_read::input::{self, Bundle, Content, Image, Scanned};

/// The inputs of a run.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Paths(&'a [PathBuf]),
    Memory { name: &'a str, bytes: &'a [u8] },
    Bundle { name: &'a str, bundle: &'a Bundle<'a> },
}

impl Source<'_> {
    pub fn scan<T: Send>(self, options: &input::Options, visit: impl Fn(Image) -> T + Sync) -> Scanned<T> {
        match self {
            Self::Paths(paths) => input::scan(paths, options, visit),
            Self::Memory { name, bytes } => input::scan_bytes(name, bytes, options, visit),
            Self::Bundle { name, bundle } => input::scan_bytes(name, bundle.cubin, options, |image| match image {
                Image { origin, arch, selection, content: Content::Cubin(_) } => {
                    visit(Image { origin, arch, selection, content: Content::Cubin(bundle.clone()) })
                }
                _ => visit(image),
            }),
        }
    }

    /// A pipe gives its bytes only once.
    pub fn can_be_read_again(self) -> bool {
        match self {
            Self::Paths(paths) => paths.iter().all(|path| path != Path::new("-") && (path.is_file() || path.is_dir())),
            Self::Memory { .. } | Self::Bundle { .. } => true,
        }
    }
}
