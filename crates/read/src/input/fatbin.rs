//! The fatbin format: a header, then one entry for each cubin, PTX module or group of them.

use std::ops::Range;

use custack_model::Arch;

use super::error::Cause;

/// The magic number, version 1 and the header's size.
pub const SIGNATURE: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
const HEADER_SIZE: usize = 16;
const ENTRY_HEADER_SIZE: usize = 64;
const GROUP: u16 = 0x100;

const FLAG_ZLIB: u64 = 0x1000;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_OBFUSCATED: u64 = 0x1_0000;
const FLAG_ARCH_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY_SPECIFIC: u64 = 0x20_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryKind {
    Ptx,
    Cubin,
    LtoIr,
    TileIr,
    Unknown(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Stored,
    Lz4,
    Zstd,
    Unknown,
}

/// An entry's bytes as they lie in the file.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub bytes: &'a [u8],
    pub codec: Codec,
    pub unpacked_size: u64,
}

impl<'a> Payload<'a> {
    pub fn stored(bytes: &'a [u8]) -> Self {
        Self { bytes, codec: Codec::Stored, unpacked_size: bytes.len() as u64 }
    }
}

/// One image. Those of a concatenated group share one payload.
pub struct Entry<'a> {
    pub kind: EntryKind,
    pub arch: Arch,
    /// Where its header starts in the file.
    pub offset: usize,
    /// Where its header and padded payload lie in the file, or those of its group.
    pub record: Range<usize>,
    pub source: &'a [u8],
    pub payload: Payload<'a>,
    /// Its start and size within a group's unpacked payload.
    part: Option<(usize, usize)>,
}

impl Entry<'_> {
    /// This entry's image, given its unpacked payload.
    pub fn image<'b>(&self, unpacked: &'b [u8]) -> Result<&'b [u8], Cause> {
        let bytes = match self.part {
            Some((start, size)) => slice(unpacked, start, size).ok_or(Cause::damaged("it lies outside its group"))?,
            None => unpacked,
        };
        Ok(if self.kind == EntryKind::Ptx { &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())] } else { bytes })
    }

    pub fn is_in_group(&self) -> bool {
        self.part.is_some()
    }

    pub fn shares_payload(&self, other: &Self) -> bool {
        self.is_in_group() && std::ptr::eq(self.payload.bytes, other.payload.bytes)
    }
}

/// As much of a fatbin as could be read.
pub struct Fatbin<'a> {
    pub entries: Vec<Entry<'a>>,
    pub start: usize,
    /// Where it ends in the file, or where it stops making sense.
    pub end: usize,
    pub damage: Option<Cause>,
}

/// The size that the fatbin which starts `bytes` gives itself, if its header is all there.
pub fn claimed_size(bytes: &[u8]) -> Option<usize> {
    Some(size(u64::from_le_bytes(field(bytes.get(..HEADER_SIZE)?, 8))).saturating_add(HEADER_SIZE))
}

impl<'a> Fatbin<'a> {
    /// Stands for something at `offset` that should be device code, and is not.
    pub fn damaged(offset: usize, cause: Cause) -> Self {
        Self { entries: Vec::new(), start: offset, end: offset, damage: Some(cause) }
    }

    /// Reads the fatbin whose signature starts `range`. `on_entry` is called for each header that is read.
    pub fn parse(file: &'a [u8], range: Range<usize>, on_entry: impl FnMut()) -> Self {
        let mut fatbin =
            Self { entries: Vec::new(), start: range.start, end: range.start + SIGNATURE.len(), damage: None };
        fatbin.damage = fatbin.read_entries(&file[..range.end], on_entry).err();
        fatbin
    }

    fn read_entries(&mut self, file: &'a [u8], mut on_entry: impl FnMut()) -> Result<(), Cause> {
        let start = self.start;
        let truncated = || Cause::Truncated(format!("the fatbin at offset {start:#x} ends past the last byte"));
        let end = start.saturating_add(claimed_size(&file[start..]).ok_or_else(truncated)?);
        self.end = start + HEADER_SIZE;
        while self.end < end {
            on_entry();
            self.end += match self.read_entry(&file[self.end..end.min(file.len())]) {
                Some(length) => length,
                None if end > file.len() => return Err(truncated()),
                None => return Err(Cause::Damaged(format!("the fatbin entry at offset {:#x} is invalid", self.end))),
            };
        }
        Ok(())
    }

    /// Returns the entry's length.
    fn read_entry(&mut self, bytes: &'a [u8]) -> Option<usize> {
        let header = Header::new(bytes)?;
        let (header_size, padded_size) = header.payload_span();
        let padded = slice(bytes, header_size, padded_size)?;
        let header = Header::new(&bytes[..header_size])?;
        let payload = header.payload(padded)?;
        let record = self.end..self.end + header_size + padded_size;
        if header.kind_number() == GROUP {
            self.read_group(header, &record, payload)?;
        } else {
            self.entries.push(header.entry(self.end, &record, payload, None));
        }
        Some(header_size + padded_size)
    }

    fn read_group(&mut self, group: Header<'a>, record: &Range<usize>, payload: Payload<'a>) -> Option<()> {
        let table = group.word(20);
        let count = u32::from_le_bytes(field(slice(group.0, table, 8)?, 0));
        let (mut at, mut free) = (table + 8, 0);
        for _ in 0..count {
            let header = Header::new(group.0.get(at..)?)?;
            let (start, size) = header.payload_span();
            // Images that overlap would let a small file cost any amount of work.
            free = start.checked_add(size).filter(|_| start >= free)?;
            self.entries.push(header.entry(self.end + at, record, payload, Some((start, size))));
            at = at.checked_add(header.length_in_group()?)?;
        }
        Some(())
    }
}

/// At least the fixed part of an entry's header. The offsets in it count from its start.
#[derive(Clone, Copy)]
struct Header<'a>(&'a [u8]);

impl<'a> Header<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        (bytes.len() >= ENTRY_HEADER_SIZE).then_some(Self(bytes))
    }

    fn word(self, offset: usize) -> usize {
        u32::from_le_bytes(field(self.0, offset)) as usize
    }

    fn long(self, offset: usize) -> u64 {
        u64::from_le_bytes(field(self.0, offset))
    }

    fn kind_number(self) -> u16 {
        u16::from_le_bytes(field(self.0, 0))
    }

    fn has(self, flag: u64) -> bool {
        self.long(40) & flag != 0
    }

    /// The payload's start and padded size: within the entry, or for a group's image within the unpacked group.
    fn payload_span(self) -> (usize, usize) {
        (self.word(4), size(self.long(8)))
    }

    fn payload(self, padded: &'a [u8]) -> Option<Payload<'a>> {
        let packed_size = self.word(16);
        let codec = match () {
            _ if self.has(FLAG_OBFUSCATED | FLAG_ZLIB) => Codec::Unknown,
            _ if self.has(FLAG_ZSTD) => Codec::Zstd,
            _ if self.has(FLAG_LZ4) => Codec::Lz4,
            _ if packed_size != 0 => Codec::Unknown,
            _ => return Some(Payload::stored(padded)),
        };
        Some(Payload { bytes: padded.get(..packed_size)?, codec, unpacked_size: self.long(56) })
    }

    fn entry(
        self,
        offset: usize,
        record: &Range<usize>,
        payload: Payload<'a>,
        part: Option<(usize, usize)>,
    ) -> Entry<'a> {
        let kind = match self.kind_number() {
            1 => EntryKind::Ptx,
            2 => EntryKind::Cubin,
            8 => EntryKind::LtoIr,
            0x80 => EntryKind::TileIr,
            other => EntryKind::Unknown(other),
        };
        let suffixes = [(FLAG_ARCH_SPECIFIC, 'a'), (FLAG_FAMILY_SPECIFIC, 'f')];
        let suffix = suffixes.into_iter().find(|&(flag, _)| self.has(flag)).map(|(_, suffix)| suffix);
        let arch = Arch { sm: self.word(28).try_into().unwrap_or(u16::MAX), suffix };
        let source = slice(self.0, self.word(32), self.word(36)).unwrap_or_default().trim_ascii();
        Entry { kind, arch, offset, record: record.clone(), source, payload, part }
    }

    /// A header in a group's table ends after its last string.
    fn length_in_group(self) -> Option<usize> {
        let string_end = |at: usize| self.word(at).checked_add(self.word(at + 4))?.checked_add(1);
        let options_end = match self.word(20) {
            0 => 0,
            at => slice(self.0, at, 8).and_then(|_| string_end(at))?,
        };
        ENTRY_HEADER_SIZE.max(string_end(32)?).max(options_end).checked_next_multiple_of(8)
    }
}

fn slice(bytes: &[u8], start: usize, size: usize) -> Option<&[u8]> {
    bytes.get(start..)?.get(..size)
}

/// The caller has checked that `bytes` reaches that far.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}

fn size(bytes: u64) -> usize {
    bytes.try_into().unwrap_or(usize::MAX)
}
