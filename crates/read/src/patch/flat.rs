//! Patches a file in which each image has a place of its own: anything but a wheel.

use std::io::{self, Write};
use std::ops::Range;

use memchr::memmem;
use object::pe::IMAGE_DIRECTORY_ENTRY_SECURITY;
use object::read::pe::PeFile64;
use rayon::prelude::*;

use super::cubin::{self, EditsByOffset};
use super::{Edit, Error, fatbin};
use crate::input::blob::Blob;
use crate::input::fatbin::{Fatbin, SIGNATURE};
use crate::input::kind::{CubinOutline, is_cubin};

/// How a signed ELF file ends.
const APPENDED_SIGNATURE: &[u8] = b"~Module signature appended~\n";

/// A part of the file that is rewritten as a whole.
enum Part<'a> {
    Cubin(Range<usize>),
    Fatbin(Fatbin<'a>),
}

impl<'a> Part<'a> {
    /// The part that holds the image at `offset`. It starts no earlier than `floor`.
    fn at(file: &'a [u8], floor: usize, offset: usize) -> Result<Self, Error> {
        let image = file.get(offset..).ok_or(Error::Container)?;
        if is_cubin(image) {
            return Ok(Self::Cubin(offset..offset + CubinOutline::of(image)?.size));
        }
        let starts = memmem::rfind_iter(&file[floor..offset], SIGNATURE);
        let mut fatbins = starts.map(|start| Fatbin::parse(file, floor + start..file.len(), || {}));
        let holds_image = |fatbin: &Fatbin| fatbin.entries.iter().any(|entry| entry.offset == offset);
        let fatbin = fatbins.find(holds_image).ok_or(Error::Container)?;
        fatbin.damage.clone().map_or(Ok(Self::Fatbin(fatbin)), |cause| Err(cause.into()))
    }

    fn range(&self) -> Range<usize> {
        match self {
            Self::Cubin(range) => range.clone(),
            Self::Fatbin(fatbin) => fatbin.start..fatbin.end,
        }
    }

    /// Whether an image of this part starts at `offset`.
    fn holds(&self, offset: usize) -> bool {
        match self {
            Self::Cubin(range) => range.start == offset,
            Self::Fatbin(fatbin) => fatbin.entries.binary_search_by_key(&offset, |entry| entry.offset).is_ok(),
        }
    }

    fn rebuild(&self, file: &[u8], edits: &EditsByOffset) -> Result<Vec<u8>, Error> {
        match self {
            Self::Cubin(range) => {
                let mut bytes = file[range.clone()].to_vec();
                cubin::raise(&mut bytes, &edits[&range.start])?;
                Ok(bytes)
            }
            Self::Fatbin(fatbin) => fatbin::rebuild(file, fatbin, edits),
        }
    }

    fn verify(&self, file: &[u8], edits: &EditsByOffset, new: &[u8]) -> Result<bool, Error> {
        match self {
            Self::Cubin(_) => Ok(self.rebuild(file, edits)? == new),
            Self::Fatbin(fatbin) => fatbin::verify(file, fatbin, edits, new),
        }
    }
}

fn parts<'a>(file: &'a [u8], edits: &EditsByOffset) -> Result<Vec<Part<'a>>, Error> {
    let mut parts: Vec<Part> = Vec::new();
    for &offset in edits.keys() {
        let floor = parts.last().map_or(0, |part| part.range().end);
        if offset >= floor {
            parts.push(Part::at(file, floor, offset)?);
        } else if !parts.last().is_some_and(|part| part.holds(offset)) {
            return Err(Error::Container);
        }
    }
    Ok(parts)
}

fn is_signed(file: &[u8]) -> bool {
    PeFile64::parse(file).is_ok_and(|pe| pe.data_directory(IMAGE_DIRECTORY_ENTRY_SECURITY).is_some())
        || file.ends_with(APPENDED_SIGNATURE)
}

/// The changes to one file.
#[derive(Default)]
pub struct FlatPatch<'e> {
    edits: EditsByOffset<'e>,
    /// The new bytes of each part, after where it starts.
    replacements: Vec<(usize, Vec<u8>)>,
}

impl<'e> FlatPatch<'e> {
    pub fn plan(file: &[u8], edits: impl IntoIterator<Item = &'e Edit>) -> Result<Self, Error> {
        if is_signed(file) {
            return Err(Error::Signed);
        }
        let mut by_offset = EditsByOffset::new();
        for edit in edits {
            let offset = edit.image.member_start.saturating_add(edit.image.offset.unwrap_or(0));
            by_offset.entry(offset.try_into().map_err(|_| Error::Container)?).or_default().push(edit);
        }
        let rebuild = |part: &Part| Ok((part.range().start, part.rebuild(file, &by_offset)?));
        let replacements = parts(file, &by_offset)?.par_iter().map(rebuild).collect::<Result<_, Error>>()?;
        Ok(Self { edits: by_offset, replacements })
    }

    /// Writes the new form of `file`.
    pub fn write(&self, file: &Blob, mut out: impl Write) -> io::Result<()> {
        let mut copied = 0;
        for (start, bytes) in &self.replacements {
            file.pieces(copied..*start).try_for_each(|piece| out.write_all(piece))?;
            out.write_all(bytes)?;
            copied = start + bytes.len();
        }
        file.pieces(copied..file.len()).try_for_each(|piece| out.write_all(piece))
    }

    /// Checks that `new` differs from `old` in the edited fields alone, without trusting the plan.
    pub fn verify(&self, old: &Blob, new: &Blob) -> Result<(), Error> {
        if old.len() != new.len() {
            return Err(Error::Verification);
        }
        let parts = parts(old, &self.edits)?;
        let ends = [0].into_iter().chain(parts.iter().map(|part| part.range().end));
        let starts = parts.iter().map(|part| part.range().start).chain([old.len()]);
        let gaps: Vec<_> = ends.zip(starts).collect();
        let is_right = gaps.par_iter().all(|&(start, end)| old.pieces(start..end).eq(new.pieces(start..end)))
            && parts.par_iter().all(|part| part.verify(old, &self.edits, &new[part.range()]).unwrap_or(false));
        if is_right { Ok(()) } else { Err(Error::Verification) }
    }
}

/// `file`, which is no wheel, with `edits`.
pub fn patched(file: &[u8], edits: &[Edit]) -> Result<Vec<u8>, Error> {
    let (patch, mut new) = (FlatPatch::plan(file, edits)?, Vec::with_capacity(file.len()));
    patch.write(&Blob::Borrowed(file), &mut new)?;
    patch.verify(&Blob::Borrowed(file), &Blob::Borrowed(&new))?;
    Ok(new)
}
