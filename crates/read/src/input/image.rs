//! One piece of device code, and where it was found.

use std::borrow::Cow;
use std::io::BufRead;

use custack_model::{Arch, ImageLocation, Provenance};

use super::error::Cause;
use super::fatbin::{Codec, Entry, Payload};
use super::unpack::unpack;

/// One cubin, PTX module or log. Its bytes live only while it is visited.
pub struct Image<'a> {
    /// Where it was found.
    pub origin: ImageLocation,
    /// What its fatbin says it is for. None outside a fatbin.
    pub arch: Option<Arch>,
    /// Its place among the other forms of the same code.
    pub selection: Selection,
    /// The code itself.
    pub content: Content<'a>,
}

/// Why an image was chosen from its fatbin or file.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The wanted GPUs that would run it.
    pub gpus: Vec<Arch>,
    /// Whether it is wanted for its own architecture too, as when the user chooses none.
    pub for_own_arch: bool,
    /// Where its fatbin starts. The entries of one fatbin are forms of one module.
    pub fatbin_offset: Option<usize>,
    /// Whether its fatbin was compiled for a device link.
    pub is_relocatable: bool,
    /// Whether its file also holds that link, for other architectures.
    pub is_beside_link: bool,
    /// Whether its file holds all that it is linked with.
    pub is_in_program: bool,
}

/// What an image holds.
pub enum Content<'a> {
    /// Machine code.
    Cubin(Bundle<'a>),
    /// PTX that the driver would compile.
    Ptx(Ptx<'a>),
    /// Any other text. UTF-16 has become UTF-8, and a byte order mark is gone; other bytes are as they were.
    Log(&'a mut dyn BufRead),
    /// Something that may be device code, but can't be read.
    Unreadable(Unreadable),
}

/// Machine code, the PTX that it was made from, and its front end.
#[derive(Clone)]
pub struct Bundle<'a> {
    /// The ELF file, perhaps with padding after it.
    pub cubin: &'a [u8],
    /// The PTX that it was assembled from, if that is at hand.
    pub ptx: Option<SourcePtx<'a>>,
    /// Who made it.
    pub provenance: Provenance,
    /// What `cubin` was unpacked from, unless other images were too.
    pub packed: Option<Payload<'a>>,
}

impl<'a> Bundle<'a> {
    /// Machine code that came alone.
    pub fn new(cubin: &'a [u8]) -> Self {
        Self { cubin, ptx: None, provenance: Provenance::default(), packed: None }
    }

    /// A copy of the machine code that outlives the visit.
    pub fn keep(&self) -> KeptCubin {
        let Payload { bytes, codec, unpacked_size } = self.packed.unwrap_or(Payload::stored(self.cubin));
        KeptCubin { bytes: bytes.into(), codec, unpacked_size }
    }
}

/// Machine code that waits for later. It stays packed, since a library can hold hundreds of megabytes of it.
pub struct KeptCubin {
    bytes: Box<[u8]>,
    codec: Codec,
    unpacked_size: u64,
}

impl KeptCubin {
    /// The ELF file.
    pub fn read(&self) -> Result<Cow<'_, [u8]>, Cause> {
        unpack(&Payload { bytes: &self.bytes, codec: self.codec, unpacked_size: self.unpacked_size })
    }
}

/// A module of PTX.
pub struct Ptx<'a> {
    /// It has no final NUL.
    pub text: &'a [u8],
    /// Machine code that lies beside it and is read too. Only a comparison can tell whether it is the same code.
    pub cubin_beside: Option<Cow<'a, [u8]>>,
    /// Whether it is a string in a program or a shared library.
    pub is_in_program: bool,
    /// Who made it.
    pub provenance: Provenance,
}

impl<'a> Ptx<'a> {
    /// PTX that came alone.
    pub fn new(text: &'a [u8]) -> Self {
        let provenance = Provenance { is_jit: true, ..Provenance::default() };
        Self { text, cubin_beside: None, is_in_program: false, provenance }
    }
}

/// The PTX of a bundle. It is unpacked only on request.
#[derive(Clone, Copy)]
pub struct SourcePtx<'a>(Stored<'a>);

#[derive(Clone, Copy)]
enum Stored<'a> {
    InFatbin(&'a Entry<'a>),
    /// Either of these, which may differ in more than their target.
    Either(&'a Entry<'a>, &'a Entry<'a>),
    Text(&'a [u8]),
}

impl<'a> SourcePtx<'a> {
    pub(super) fn in_fatbin(entry: &'a Entry<'a>) -> Self {
        Self(Stored::InFatbin(entry))
    }

    pub(super) fn either(one: &'a Entry<'a>, other: &'a Entry<'a>) -> Self {
        Self(Stored::Either(one, other))
    }

    /// PTX that is in memory.
    pub fn text(text: &'a [u8]) -> Self {
        Self(Stored::Text(text))
    }

    /// Unpacks the text.
    pub fn read(self) -> Result<Cow<'a, [u8]>, Cause> {
        match self.0 {
            Stored::InFatbin(entry) => unpacked(entry),
            Stored::Either(one, other) => {
                let (one, other) = (unpacked(one)?, unpacked(other)?);
                let is_same = code_lines(&one).eq(code_lines(&other));
                is_same.then_some(one).ok_or(Cause::damaged("it may have been made from either of two PTX texts"))
            }
            Stored::Text(text) => Ok(text.into()),
        }
    }
}

fn code_lines(ptx: &[u8]) -> impl Iterator<Item = &[u8]> {
    ptx.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b".target") && !line.iter().all(|&byte| byte == 0))
}

pub(super) fn unpacked<'a>(entry: &Entry<'a>) -> Result<Cow<'a, [u8]>, Cause> {
    Ok(match unpack(&entry.payload)? {
        Cow::Borrowed(stored) => entry.image(stored)?.into(),
        Cow::Owned(mut all) => {
            let image = entry.image(&all)?;
            let (start, size) = (image.as_ptr().addr() - all.as_ptr().addr(), image.len());
            all.truncate(start + size);
            all.drain(..start);
            all.into()
        }
    })
}

/// Why an image can't be read, as a sentence that starts with "it".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// NVIDIA obfuscates it.
    #[error("it is LTO-IR, which has no machine code until it is linked")]
    LtoIr,
    /// What `nvcc -optix-ir` or `-ltoir` writes.
    #[error("it is OptiX-IR or LTO-IR, which has no machine code until it is loaded or linked")]
    NvvmIr,
    /// A tile kernel with no cubin beside it.
    #[error("it is Tile IR, which has no machine code until it is loaded")]
    TileIr,
    /// An object that was compiled with `-flto`, or for GCC's offloading.
    #[error("it keeps its device code in the host compiler's LTO form; give custack the linked program")]
    HostLto,
    /// Device code that LLVM has yet to compile.
    #[error("it is LLVM bitcode, which has no machine code until it is linked or loaded")]
    Bitcode,
    /// The part of a GCC kernel's stack that GCC manages itself.
    #[error("it keeps OpenMP's locals on GCC's soft stack, which no limit governs; only its native stack was analysed")]
    SoftStack,
    /// HIP, or any other code for AMD's GPUs.
    #[error("it is code for AMD GPUs (HIP), and custack reads only CUDA")]
    Amd,
    /// The kind of a fatbin entry that custack does not know.
    #[error("it is a fatbin entry of an unknown kind ({0:#x})")]
    UnknownKind(u16),
    /// The image, or the file around it, is damaged, over a limit, packed or closed to us.
    #[error("it {0}")]
    Broken(Cause),
    /// The cubin reader refused it.
    #[error(transparent)]
    Cubin(#[from] crate::cubin::Error),
    /// The PTX reader's complaint.
    #[error("{0}")]
    Ptx(String),
    /// A text in which no compiler speaks.
    #[error("{}", crate::log::NO_MESSAGES)]
    NoMessages,
}
