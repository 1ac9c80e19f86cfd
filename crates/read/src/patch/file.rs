//! Replaces a file by its patched form, so that at every moment one of the two is there whole.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use super::flat::FlatPatch;
use super::wheel::WheelPatch;
use super::{Edit, Error};
use crate::input::Cause;
use crate::input::blob::Blob;
use crate::input::kind::Kind;

/// The changes to one file, for which room has been found. Nothing is written yet.
pub struct Patch<'e> {
    source: PathBuf,
    metadata: Metadata,
    changes: Changes<'e>,
}

enum Changes<'e> {
    Flat(FlatPatch<'e>),
    Wheel(WheelPatch<'e>),
}

/// A patched file that has no name yet, and is deleted if it is dropped.
pub struct Staged(AtomicWriteFile);

impl Staged {
    /// Puts it in the place of the old file.
    pub fn commit(self) -> Result<(), Error> {
        Ok(self.0.commit()?)
    }
}

impl<'e> Patch<'e> {
    /// Works out how `edits` change the file at `source`.
    pub fn plan(source: &Path, edits: &[&'e Edit]) -> Result<Self, Error> {
        let metadata = regular(fs::metadata(source)?)?;
        let old = Blob::map(&File::open(source)?)?;
        let changes = match Kind::of(&old) {
            _ if edits.is_empty() => Changes::Flat(FlatPatch::default()),
            Kind::Zip => Changes::Wheel(WheelPatch::plan(&old, edits)?),
            Kind::Archive if old.starts_with(object::archive::THIN_MAGIC.as_slice()) => return Err(Error::Container),
            Kind::Cubin | Kind::Fatbin | Kind::Host | Kind::Archive | Kind::Other => {
                Changes::Flat(FlatPatch::plan(&old, edits.iter().copied())?)
            }
            _ => return Err(Error::Container),
        };
        Ok(Self { source: source.into(), metadata, changes })
    }

    /// The file that is read.
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// Whether the file has other names, which keep the old contents.
    pub fn has_other_links(&self) -> bool {
        #[cfg(unix)]
        return std::os::unix::fs::MetadataExt::nlink(&self.metadata) > 1;
        #[cfg(not(unix))]
        false
    }

    /// Writes a new file and reads it back. It is to take the name `destination`, or that of its link's target.
    pub fn stage(&self, destination: &Path) -> Result<Staged, Error> {
        let destination = if destination.is_symlink() { destination.canonicalize()? } else { destination.into() };
        if let Ok(existing) = fs::metadata(&destination) {
            regular(existing)?;
        }
        let source = File::open(&self.source)?;
        self.check_unchanged()?;
        let old = Blob::map(&source)?;
        let mut new = AtomicWriteFile::options().read(true).open(destination)?;
        let mut out = BufWriter::new(new.as_file_mut());
        match &self.changes {
            Changes::Flat(patch) => patch.write(&old, &mut out)?,
            Changes::Wheel(patch) => patch.write(&old, &mut out)?,
        }
        out.flush()?;
        drop(out);
        match &self.changes {
            Changes::Flat(patch) => patch.verify(&old, &Blob::map(new.as_file())?)?,
            Changes::Wheel(patch) => patch.verify(&old, &Blob::map(new.as_file())?)?,
        }
        // After the writes, which clear the set-user-ID bit and file capabilities.
        copy_attributes(&source, new.as_file())?;
        self.check_unchanged()?;
        // A full disk may show only now.
        new.sync_all()?;
        Ok(Staged(new))
    }

    fn check_unchanged(&self) -> Result<(), Error> {
        let stamp = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        if stamp(&fs::metadata(&self.source)?) == stamp(&self.metadata) { Ok(()) } else { Err(Cause::Changed.into()) }
    }
}

fn regular(metadata: Metadata) -> io::Result<Metadata> {
    if metadata.is_file() { Ok(metadata) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Copies the mode, and as far as the user may set them the access lists, capabilities and labels.
#[cfg(unix)]
fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use xattr::FileExt;
    let (old, new) = (from.metadata()?, to.metadata()?);
    // Under another owner, the set-ID bits would grant other rights.
    let kept_bits = if (old.uid(), old.gid()) == (new.uid(), new.gid()) { 0o7777 } else { 0o777 };
    to.set_permissions(fs::Permissions::from_mode(old.mode() & kept_bits))?;
    for name in from.list_xattr().into_iter().flatten() {
        if let Ok(Some(value)) = from.get_xattr(&name) {
            let _ = to.set_xattr(&name, &value);
        }
    }
    Ok(())
}

#[cfg(not(unix))]
fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    to.set_permissions(from.metadata()?.permissions())
}
