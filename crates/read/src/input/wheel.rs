//! Wheels, and any other zip file.

use std::io::{Cursor, Read};

use zip::ZipArchive;
use zip::result::ZipError;

use super::blob::View;
use super::error::Cause;
use super::place::Place;
use super::scan_result::Found;
use super::scanner::{Metered, Scanner, gather};

impl<T: Send> Scanner<'_, T> {
    pub fn wheel(&self, file: View, place: &Place) -> Result<Found<T>, Cause> {
        let mut zip = ZipArchive::new(Metered(Cursor::new(file.bytes), |bytes| file.blob.touch(bytes)))
            .map_err(|error| Cause::Truncated(format!("its list of members can't be read ({error})")))?;
        let directory = zip.metadata();
        let members = (0..zip.len()).map(|index| Ok((index, directory.entry(index)?)));
        let members: Vec<_> = members.collect::<Result<_, ZipError>>()?;
        let unpacked = members.iter().map(|(_, member)| member.size()).fold(0, u64::saturating_add);
        place.allowance.spend(unpacked)?;
        if zip.has_overlapping_files()? || zip.has_duplicate_names() {
            return Err(Cause::damaged("some of its members overlap or have the same name"));
        }
        let found = gather(&members, |(index, member)| {
            let mut inner = place.member(member.name_raw(), member.compressed_size(), file.bytes.len() as u64);
            // Inflating is most of the work.
            let inflating = inner.weight - inner.weight / 4;
            inner.weight /= 4;
            let mut zip = zip.clone();
            let found = zip.by_index(*index).map_err(Cause::from).and_then(|stream| {
                // The byte past the claimed size is asked for so that the checksum is checked.
                self.stream(&mut self.metered(stream.take(member.size() + 1), member.size(), inflating), &inner)
            });
            self.or_broken(found, &inner)
        });
        Ok(found.or(Cause::NoDeviceCode("a wheel or zip file")))
    }
}

impl From<ZipError> for Cause {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::InvalidArchive(_) => Self::damaged(error),
            _ => Self::Io(error.to_string()),
        }
    }
}
