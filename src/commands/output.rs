//! Writes a file so that it appears whole or not at all.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use custack_model::names::printable;
use tempfile::NamedTempFile;

use super::error::{Error, Result};

/// A file that is known to be writable, and is not written yet.
pub struct PendingFile {
    path: PathBuf,
    /// None for a device, a pipe or a link, which must not be replaced.
    draft: Option<NamedTempFile>,
}

impl PendingFile {
    pub fn new(path: &Path) -> Result<Self> {
        let draft = match path.metadata() {
            Ok(existing) if existing.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(existing) if !existing.is_file() || path.is_symlink() => Ok(None),
            _ => draft_beside(path).map(Some),
        };
        Ok(Self { draft: draft.map_err(|error| cannot_write(path, &error))?, path: path.into() })
    }

    pub fn finish(self, bytes: &[u8]) -> Result<()> {
        let written = match self.draft {
            Some(mut draft) => draft.write_all(bytes).and_then(|()| Ok(draft.persist(&self.path).map(drop)?)),
            None => std::fs::write(&self.path, bytes),
        };
        written.map_err(|error| cannot_write(&self.path, &error))
    }
}

/// It is created as any file is, so the umask decides who may read it.
fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new(""));
    tempfile::Builder::new().prefix(".custack").make_in(folder, |draft| std::fs::File::create_new(draft))
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::Message(format!("cannot write {}: {error}", printable(&path.to_string_lossy())))
}
