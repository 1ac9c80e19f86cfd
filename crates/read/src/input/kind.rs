//! Recognises a file by its first bytes.

use std::io::{self, Read};

use object::elf::{EM_CUDA, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{FileKind, LittleEndian as LE};

use super::error::Cause;
use super::text::{self, TextKind};
use super::{cache, fatbin};

/// How much of a file decides its kind. PTX may start with a long comment.
const HEAD_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Empty,
    Cubin,
    Fatbin,
    /// An ELF, PE or COFF file.
    Host,
    Archive,
    Zip,
    Tar,
    Compressed(Compression),
    /// A file of CuPy's kernel cache.
    CuPy,
    /// PTX for this `sm` number.
    Ptx(Option<u16>),
    Text,
    /// It starts with `#!`. An installer or a zipapp has a package after its text.
    Script,
    /// A packed format that is not opened, by name.
    Packed(&'static str),
    /// Any other binary, which may still embed device code.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

const SIGNATURES: &[(&[u8], Kind)] = &[
    (fatbin::SIGNATURE, Kind::Fatbin),
    (b"\x7fELF", Kind::Host),
    (b"!<arch>\n", Kind::Archive),
    (b"!<thin>\n", Kind::Archive),
    (b"PK\x03\x04", Kind::Zip),
    (b"PK\x05\x06", Kind::Zip),
    (b"\x1f\x8b\x08", Kind::Compressed(Compression::Gzip)),
    (b"\xfd7zXZ\0", Kind::Compressed(Compression::Xz)),
    (b"\x28\xb5\x2f\xfd", Kind::Compressed(Compression::Zstd)),
    (b"7z\xbc\xaf\x27\x1c", Kind::Packed("7z")),
    (b"\xed\xab\xee\xdb", Kind::Packed("RPM")),
    (b"\x04\x22\x4d\x18", Kind::Packed("LZ4")),
    (b"\x02\x21\x4c\x18", Kind::Packed("LZ4")),
    (b"\x1f\x9d\x90", Kind::Packed("compress")),
    (b"\x89LZO\0", Kind::Packed("lzop")),
    (b"xar!\0\x1c", Kind::Packed("xar")),
    (b"LZIP\x01", Kind::Packed("lzip")),
    (b"Rar!\x1a\x07", Kind::Packed("RAR")),
    (b"MSCF\0\0\0\0", Kind::Packed("cabinet")),
    (b"hsqs", Kind::Packed("SquashFS")),
];

pub fn read_head(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD_SIZE);
    stream.take(HEAD_SIZE as u64).read_to_end(&mut head)?;
    Ok(head)
}

impl Kind {
    pub fn of(bytes: &[u8]) -> Self {
        let head = &bytes[..bytes.len().min(HEAD_SIZE)];
        if head.is_empty() {
            Self::Empty
        } else if is_cubin(head) {
            Self::Cubin
        } else if let Some(&(_, kind)) = SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature)) {
            kind
        } else if head.get(257..262) == Some(b"ustar") && head.contains(&0) {
            Self::Tar
        } else if head.starts_with(b"BZh") && head.get(4..10) == Some(b"1AY&SY") {
            Self::Compressed(Compression::Bzip2)
        } else if matches!(head, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]) {
            // A frame that decoders skip, in which pzstd keeps the size of the next.
            Self::Compressed(Compression::Zstd)
        } else if is_lzma(head) {
            Self::Packed("LZMA")
        } else if head.starts_with(b"#!") {
            Self::Script
        } else if cache::is_cupy(head, is_bare_code) {
            Self::CuPy
        } else if is_windows_binary(head) {
            Self::Host
        } else {
            match text::kind(head) {
                Some(TextKind::Ptx(sm)) => Self::Ptx(sm),
                Some(TextKind::Other) => Self::Text,
                None => Self::Other,
            }
        }
    }
}

/// The format has no signature: its settings, a dictionary's size, its own size if known, and a zero.
fn is_lzma(head: &[u8]) -> bool {
    const USUAL_SETTINGS: u8 = 0x5d;
    let Some(&[settings, a, b, c, d, ref size @ .., 0]) = head.first_chunk::<14>() else { return false };
    let (dictionary, size) = (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(*size));
    let is_usual_dictionary = dictionary >= 1 << 12 && matches!(dictionary >> dictionary.trailing_zeros(), 1 | 3);
    is_usual_dictionary
        && if size == u64::MAX { settings < 225 } else { settings == USUAL_SETTINGS && (1..1 << 38).contains(&size) }
}

/// Whether it ends as a zip file with no comment does. Anything may come before one.
pub fn ends_in_zip(bytes: &[u8]) -> bool {
    bytes.last_chunk::<22>().is_some_and(|end| end.starts_with(b"PK\x05\x06") && end.ends_with(b"\0\0"))
}

fn is_bare_code(head: &[u8]) -> bool {
    is_cubin(head) || (head.starts_with(b"//") && crate::ptx::target(head).is_some())
}

fn is_windows_binary(head: &[u8]) -> bool {
    use FileKind::{Coff, CoffBig, Pe32, Pe64};
    match FileKind::parse(head) {
        // Two bytes are all the signature that an object has; its optional header, whose size is here, is empty.
        Ok(Coff) => head.get(16..18) == Some(&[0, 0]),
        kind => matches!(kind, Ok(CoffBig | Pe32 | Pe64)),
    }
}

pub fn is_cubin(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF") && bytes.get(18..20) == Some(&EM_CUDA.0.to_le_bytes())
}

/// What can be told of a cubin without reading it.
pub struct CubinOutline {
    pub sm: u16,
    pub size: usize,
}

impl CubinOutline {
    /// The outline of the cubin that starts `bytes`.
    pub fn of(bytes: &[u8]) -> Result<Self, Cause> {
        let truncated = || Cause::Truncated("the cubin ends past the last byte".into());
        if bytes.len() < size_of::<FileHeader64<LE>>() {
            return Err(truncated());
        }
        let header = FileHeader64::<LE>::parse(bytes).map_err(|_| Cause::damaged("it is not a 64-bit cubin"))?;
        let sections = header.section_headers(LE, bytes).map_err(|_| truncated())?;
        let tables = [
            (0, size_of_val(header) as u64),
            (header.e_shoff(LE), size_of_val(sections) as u64),
            (header.e_phoff(LE), u64::from(header.e_phnum(LE)) * u64::from(header.e_phentsize(LE))),
        ];
        // Some of NVIDIA's own section types, such as shared memory in relocatable code, take no room in the file.
        let stored = sections.iter().filter(|section| section.sh_type(LE) == object::elf::SHT_PROGBITS);
        let parts = stored.filter_map(|section| section.file_range(LE)).chain(tables);
        let size = parts.map(|(start, size)| start.saturating_add(size)).max().unwrap_or_default();
        let flags = header.e_flags(LE).0.to_le_bytes();
        let sm = if header.e_ident.abi_version >= 8 { flags[1] } else { flags[0] };
        if size > bytes.len() as u64 { Err(truncated()) } else { Ok(Self { sm: sm.into(), size: size as usize }) }
    }
}
