//! One piece of device code, and where it was found.

use std::fmt;
use std::io::BufRead;
use std::sync::Arc;

use super::fatbin::Entry;
use super::unpack::Unpacker;
use super::{Cause, limits};
use crate::model::Arch;
use crate::names::printable;

/// One cubin, PTX module or log. Its bytes live only while it is visited.
pub struct Image<'a> {
    /// Where it was found.
    pub origin: Origin,
    /// What its fatbin says it is for. None outside a fatbin.
    pub arch: Option<Arch>,
    /// The code itself.
    pub content: Content<'a>,
}

/// What an image holds.
pub enum Content<'a> {
    /// Machine code.
    Cubin {
        /// The ELF file, perhaps with padding after it.
        bytes: &'a [u8],
        /// The PTX of the same fatbin that is nearest in architecture.
        ptx: Option<CompanionPtx<'a>>,
    },
    /// A PTX file, or the PTX of a fatbin that has no machine code that custack decodes. It has no final NUL.
    Ptx(&'a [u8]),
    /// Any other text. UTF-16 has become UTF-8, and a byte order mark is gone; other bytes are as they were.
    Log(&'a mut dyn BufRead),
    /// Something that may be device code, but can't be read.
    Unreadable(Unreadable),
}

/// Why an image can't be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// NVIDIA obfuscates it.
    #[error("it is LTO-IR, which has no machine code until it is linked")]
    LtoIr,
    /// The kind of a fatbin entry that custack does not know.
    #[error("it is a fatbin entry of an unknown kind ({0:#x})")]
    UnknownKind(u16),
    /// The image, or the file around it, is damaged, over a limit or closed to us.
    #[error("it {0}")]
    Broken(Cause),
}

/// PTX that came with a cubin. It is unpacked only on request.
#[derive(Clone, Copy)]
pub struct CompanionPtx<'a>(pub(super) &'a Entry<'a>);

impl CompanionPtx<'_> {
    /// The virtual architecture. The cubin was not compiled from this very PTX if the two differ.
    pub fn arch(&self) -> Arch {
        self.0.arch
    }

    /// Unpacks the text.
    pub fn read(&self) -> Result<Vec<u8>, Cause> {
        Ok(self.0.image(Unpacker::default().unpack(&self.0.payload)?)?.to_vec())
    }
}

/// Where an image was found. It displays as `path`, or `path(member)`, with control characters escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    /// The file's path as it was given; for a file in a folder, the folder's path as given and the rest.
    pub input: Arc<str>,
    /// The member of the archive or wheel. A member of a member is `lib/a.a(b.o)`.
    pub member: Option<Arc<str>>,
    /// Where the fatbin entry or embedded cubin starts, within the member or else the file.
    pub offset: Option<u64>,
    /// The source file that the fatbin names, as it does with `-G` or `-lineinfo`.
    pub source: Option<Arc<str>>,
    /// Whether it lies outside the sections that nvcc uses, where cuobjdump does not look.
    pub stray: bool,
    /// Whether the user named the file itself, and not a folder, archive or wheel that holds it.
    pub named: bool,
}

impl Origin {
    pub(super) fn file(path: &str, named: bool) -> Self {
        Self { input: path.into(), named, ..Self::default() }
    }

    pub(super) fn with_member(&self, name: &[u8]) -> Self {
        let name = name_from(name);
        let member = match &self.member {
            Some(outer) => format!("{outer}({name})").into(),
            None => name,
        };
        Self { member: Some(member), named: false, ..self.clone() }
    }

    pub(super) fn at(&self, offset: usize, source: &[u8], stray: bool) -> Self {
        let source = (!source.is_empty()).then(|| name_from(source));
        Self { offset: Some(offset as u64), source, stray, ..self.clone() }
    }
}

fn name_from(bytes: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(limits::NAME_BYTES)]).into()
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.input))?;
        self.member.iter().try_for_each(|member| write!(f, "({})", printable(member)))
    }
}
