//! One piece of device code, and where it was found.

use std::io::BufRead;

use custack_model::{Arch, ImageLocation};

use super::Cause;
use super::fatbin::Entry;
use super::unpack::Unpacker;

/// One cubin, PTX module or log. Its bytes live only while it is visited.
pub struct Image<'a> {
    /// Where it was found.
    pub origin: ImageLocation,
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
