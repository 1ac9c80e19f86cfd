//! Rebuilds a fatbin around its changed images, at the very same size.

use std::borrow::Cow;

use rayon::prelude::*;

use super::Error;
use super::cubin::{self, EditsByOffset};
use super::pack::{EFFORTS, pack};
use crate::input::fatbin::{Codec, Entry, Fatbin};
use crate::input::unpack::unpack;

/// Where an entry's header holds its payload's size with the padding, and without.
const PADDED_SIZE: std::ops::Range<usize> = 8..16;
const PACKED_SIZE: std::ops::Range<usize> = 16..20;
const ALIGNMENT: usize = 8;

/// A header and its payload, which is one image or a concatenated group.
struct Record<'a> {
    entries: &'a [Entry<'a>],
    header: &'a [u8],
    /// The payload's size with its padding, in the old fatbin.
    room: usize,
    /// The unpacked payload, if it has changed.
    edited: Option<Vec<u8>>,
    /// The smallest form of the payload so far. A changed one has none at first.
    packed: Option<Cow<'a, [u8]>>,
}

impl<'a> Record<'a> {
    fn all(file: &'a [u8], fatbin: &'a Fatbin<'a>, edits: &EditsByOffset) -> Result<Vec<Self>, Error> {
        fatbin.entries.chunk_by(|a, b| a.record == b.record).map(|entries| Self::new(file, entries, edits)).collect()
    }

    fn new(file: &'a [u8], entries: &'a [Entry<'a>], edits: &EditsByOffset) -> Result<Self, Error> {
        let Entry { record, payload, .. } = &entries[0];
        let start = payload.bytes.as_ptr().addr() - file.as_ptr().addr();
        let (header, room) = (&file[record.start..start], record.end - start);
        let mut this = Self { entries, header, room, edited: None, packed: Some(payload.bytes.into()) };
        if entries.iter().any(|entry| edits.contains_key(&entry.offset)) {
            let mut unpacked = this.unpacked()?.into_owned();
            for (entry, edits) in entries.iter().filter_map(|entry| Some((entry, edits.get(&entry.offset)?))) {
                let image = entry.image(&unpacked)?;
                let (start, size) = (image.as_ptr().addr() - unpacked.as_ptr().addr(), image.len());
                cubin::raise(&mut unpacked[start..][..size], edits)?;
            }
            this.packed = (payload.codec == Codec::Stored).then(|| unpacked.clone().into());
            this.edited = Some(unpacked);
        }
        Ok(this)
    }

    fn codec(&self) -> Codec {
        self.entries[0].payload.codec
    }

    fn unpacked(&self) -> Result<Cow<'_, [u8]>, Error> {
        Ok(match &self.edited {
            Some(edited) => edited.into(),
            None => unpack(&self.entries[0].payload)?,
        })
    }

    /// The room that the payload takes in its smallest form so far.
    fn need(&self) -> usize {
        let size = self.packed.as_ref().map_or(u32::MAX as usize, |packed| packed.len());
        // Whatever fits its old room keeps it, aligned or not.
        if size <= self.room {
            size.next_multiple_of(ALIGNMENT).min(self.room)
        } else {
            size.next_multiple_of(ALIGNMENT)
        }
    }

    fn squeeze(&mut self, effort: usize, goal: usize) -> Result<(), Error> {
        if matches!(self.codec(), Codec::Lz4 | Codec::Zstd)
            && let Some(packed) = pack(&self.unpacked()?, self.codec(), effort, goal)?
            && self.packed.as_ref().is_none_or(|best| packed.len() < best.len())
        {
            self.packed = Some(packed.into());
        }
        Ok(())
    }

    fn write(&self, room: usize, out: &mut Vec<u8>) {
        let (start, packed) = (out.len(), self.packed.as_deref().unwrap_or_default());
        out.extend(self.header);
        out[start..][PADDED_SIZE].copy_from_slice(&(room as u64).to_le_bytes());
        if self.codec() != Codec::Stored {
            out[start..][PACKED_SIZE].copy_from_slice(&(packed.len() as u32).to_le_bytes());
        }
        out.extend(packed);
        out.resize(start + self.header.len() + room, 0);
    }

    /// The header without the sizes, which alone may change.
    fn description(&self) -> [&[u8]; 2] {
        [&self.header[..PADDED_SIZE.start], &self.header[PACKED_SIZE.end..]]
    }
}

/// By how many bytes the records exceed the fatbin.
fn missing(records: &[Record]) -> usize {
    records.iter().map(Record::need).sum::<usize>().saturating_sub(records.iter().map(|record| record.room).sum())
}

/// Packs the changed images ever harder until all fit, and after them the others.
fn find_room(records: &mut [Record]) -> Result<(), Error> {
    for effort in 0..EFFORTS {
        let too_large = records.par_iter_mut().filter(|record| record.need() > record.room);
        too_large.try_for_each(|record| record.squeeze(effort, record.room))?;
        if missing(records) == 0 {
            return Ok(());
        }
    }
    let mut donors: Vec<_> = (0..records.len()).filter(|&at| records[at].need() <= records[at].room).collect();
    donors.sort_by_key(|&at| records[at].room);
    for effort in 0..EFFORTS {
        for &donor in &donors {
            let goal = records[donor].need().saturating_sub(missing(records));
            records[donor].squeeze(effort, goal)?;
            if missing(records) == 0 {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// The new bytes of `fatbin`, which lies in `file`.
pub fn rebuild(file: &[u8], fatbin: &Fatbin, edits: &EditsByOffset) -> Result<Vec<u8>, Error> {
    let mut records = Record::all(file, fatbin, edits)?;
    find_room(&mut records)?;
    if let missing @ 1.. = missing(&records) {
        return Err(Error::NoRoom { offset: fatbin.start, missing });
    }
    let mut owed: usize = records.iter().map(|record| record.need().saturating_sub(record.room)).sum();
    let (mut out, mut copied) = (Vec::with_capacity(fatbin.end - fatbin.start), fatbin.start);
    for record in &records {
        let old = record.entries[0].record.clone();
        let given = record.room.saturating_sub(record.need()).min(owed);
        owed -= given;
        if given > 0 || !matches!(record.packed, Some(Cow::Borrowed(_))) {
            out.extend(&file[copied..old.start]);
            record.write(record.need().max(record.room - given), &mut out);
            copied = old.end;
        }
    }
    out.extend(&file[copied..fatbin.end]);
    Ok(out)
}

/// Whether `new` holds the images of `fatbin`, with `edits` and with no other change.
pub fn verify(file: &[u8], fatbin: &Fatbin, edits: &EditsByOffset, new: &[u8]) -> Result<bool, Error> {
    let rebuilt = Fatbin::parse(new, 0..new.len(), || {});
    let (expected, found) = (Record::all(file, fatbin, edits)?, Record::all(new, &rebuilt, &EditsByOffset::new())?);
    let mut is_right = rebuilt.damage.is_none() && rebuilt.end == new.len() && expected.len() == found.len();
    for (expected, found) in expected.iter().zip(&found) {
        let is_untouched = expected.edited.is_none() && expected.packed == found.packed;
        is_right &= expected.description() == found.description();
        is_right &= is_untouched || expected.unpacked()? == found.unpacked()?;
    }
    Ok(is_right)
}
