//! Where a piece of device code was found, and how it was made.

use std::fmt;
use std::sync::Arc;

use crate::names::{FrontEnd, printable};

/// The name of a member or of a source file is cut after this many bytes.
const MAX_NAME_BYTES: usize = 4096;

/// Where an image was found. It displays as `path`, or `path(member)`, with control characters escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageLocation {
    /// The file's path as it was given; for a file in a folder, the folder's path as given and the rest.
    pub input: Arc<str>,
    /// The member of the archive or wheel. A member of a member is `lib/a.a(b.o)`.
    pub member: Option<Arc<str>>,
    /// Where the member of an `ar` archive starts, in the file or in the wheel's member. It tells namesakes apart.
    pub member_start: u64,
    /// Where the fatbin entry or embedded cubin starts, within the member or else the file.
    pub offset: Option<u64>,
    /// The source file that the fatbin names, as it does with `-G` or `-lineinfo`.
    pub source: Option<Arc<str>>,
    /// Whether it lies outside the sections that nvcc uses, where cuobjdump does not look.
    pub stray: bool,
    /// Whether the user named the file itself, and not a folder, archive or wheel that holds it.
    pub named: bool,
}

impl ImageLocation {
    /// The name of its member or file, which is what is left of it when the checkout moves.
    pub fn file_name(&self) -> &str {
        crate::source::file_name(self.member.as_ref().unwrap_or(&self.input))
    }

    /// Whether both lie in the same file, or in the same member of one.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.input == other.input && self.member == other.member
    }

    /// A whole file.
    pub fn file(path: &str, named: bool) -> Self {
        Self { input: path.into(), named, ..Self::default() }
    }

    /// A member of this archive or wheel.
    pub fn with_member(&self, name: &[u8]) -> Self {
        let name = name_from(name);
        let member = match &self.member {
            Some(outer) => format!("{outer}({name})").into(),
            None => name,
        };
        Self { member: Some(member), member_start: 0, named: false, ..self.clone() }
    }

    /// An image at an offset in this file or member.
    pub fn at(&self, offset: usize, source: &[u8], stray: bool) -> Self {
        let source = (!source.is_empty()).then(|| name_from(source));
        Self { offset: Some(offset as u64), source, stray, ..self.clone() }
    }
}

/// What is known of a module from outside its code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// Whether the input holds it only as PTX, which the driver compiles when the program runs.
    pub is_jit: bool,
    /// The front end, where the file or the PTX tells. Otherwise only the symbols do.
    pub front_end: Option<FrontEnd>,
    /// How its kernels are launched, where the front end records that.
    pub launch: Option<Launch>,
}

/// The launch that a kernel was compiled for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    /// The threads of a block.
    pub block_size: u32,
    /// The dynamic shared memory of a block.
    pub dynamic_shared_bytes: u64,
    /// What tells it from other builds of the same kernel, such as `4 warps, 3 stages, 7HQXL2`.
    pub variant: String,
}

fn name_from(bytes: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME_BYTES)]).into()
}

impl fmt::Display for ImageLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.input))?;
        self.member.iter().try_for_each(|member| write!(f, "({})", printable(member)))
    }
}
