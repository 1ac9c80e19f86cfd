//! Static libraries: `.a`, thin `.a` and `.lib`. A `.deb` has the same format.

use std::fs;
use std::path::Path;

use object::archive::{Header, THIN_MAGIC};
use object::read::archive::{ArchiveFile, ArchiveMember};
use rustc_hash::FxHashSet;

use super::blob::{FAULT_SIZE, View};
use super::error::Cause;
use super::kind::{self, Kind};
use super::place::Place;
use super::scan_result::Found;
use super::scanner::{Scanner, gather};

impl<T: Send> Scanner<'_, T> {
    pub fn archive(&self, file: View, place: &Place) -> Result<Found<T>, Cause> {
        if let Some(members) = file.bytes.strip_prefix(&THIN_MAGIC) {
            let paths = thin_paths(members).ok_or(Cause::Truncated("its members can't be listed".into()))?;
            let found = gather(&paths, |path| {
                let inner = place.member(path, 1, paths.len() as u64);
                self.or_broken(self.thin_member(place.path, path, &inner), &inner)
            });
            return Ok(found.or(Cause::NoDeviceCode("an archive")));
        }
        let truncated = |error| Cause::Truncated(format!("its members can't be listed ({error})"));
        let archive = ArchiveFile::parse(file.bytes).map_err(truncated)?;
        let members = archive.members().inspect(|_| file.blob.touch(FAULT_SIZE));
        let members: Vec<_> = members.collect::<Result<_, _>>().map_err(truncated)?;
        if members.last().is_some_and(|last| last.data(file.bytes).is_err()) {
            return Err(Cause::Truncated("its last member ends past the last byte".into()));
        }
        let whole = members.iter().map(ArchiveMember::size).fold(0, u64::saturating_add);
        let found = gather(&members, |member| {
            let mut inner = place.member(member.name(), member.size(), whole);
            inner.origin.member_start = place.origin.member_start + member.file_range().0;
            file.blob.touch(FAULT_SIZE);
            let bytes = member.data(file.bytes).map_err(Cause::damaged);
            let found = bytes.and_then(|bytes| self.bytes(View { bytes, ..file }, &inner));
            self.or_broken(found, &inner)
        });
        Ok(found.or(Cause::NoDeviceCode("an archive")))
    }

    /// A thin archive holds only its members' paths, which count from its own folder.
    fn thin_member(&self, archive: Option<&Path>, name: &[u8], place: &Place) -> Result<Found<T>, Cause> {
        let not_found = || Cause::Io("the thin archive names it, but it is not there".into());
        let path = archive.and_then(Path::parent).ok_or_else(not_found)?.join(&*String::from_utf8_lossy(name));
        if !path.is_file() {
            return Err(not_found());
        }
        // The archive can name any file on the machine, so none is read as a log.
        match Kind::of(&kind::read_head(fs::File::open(&path)?)?) {
            Kind::Text | Kind::Script | Kind::Empty => Ok(Found::default()),
            _ => self.file(&path, &Place { path: Some(&path), ..place.clone() }),
        }
    }
}

/// The table of long names, which in a thin archive has the path of every member, or of the archive that holds it.
/// The `object` crate refuses members of the second kind.
fn thin_paths(mut members: &[u8]) -> Option<Vec<&[u8]>> {
    while !members.is_empty() {
        let (header, rest) = object::pod::from_bytes::<Header>(members).ok()?;
        let size: usize = str::from_utf8(&header.size).ok()?.trim().parse().ok()?;
        match header.name.trim_ascii() {
            b"//" => {
                let paths = rest.get(..size)?.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
                let mut seen = FxHashSet::default();
                return Some(
                    paths
                        .map(|path| path.strip_suffix(b"/").unwrap_or(path))
                        .filter(|path| seen.insert(*path))
                        .collect(),
                );
            }
            b"/" | b"/SYM64/" => members = rest.get(size.checked_next_multiple_of(2)?..)?,
            _ => return None,
        }
    }
    Some(Vec::new())
}
