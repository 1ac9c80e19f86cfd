//! Raises the stack that a binary records for its kernels, and changes nothing else.
//!
//! A fatbin keeps its place and size, so the object, archive or program around it needs no change and is not parsed.

mod cubin;
mod fatbin;
mod file;
mod flat;
mod pack;
mod reparse;
mod wheel;

use std::io;

use custack_model::ImageLocation;
use custack_model::names::printable;
pub use file::{Patch, Staged};
pub use flat::patched;

use crate::input::Cause;

/// A new figure for one kernel of one image.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The image.
    pub image: ImageLocation,
    /// The kernel's symbol.
    pub kernel: String,
    /// The figure. One that is already higher stays.
    pub bytes: u32,
}

/// Why a file can't be patched. It is then as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It can't be read, or the new one can't be written.
    #[error("cannot be rewritten: {0}")]
    Io(#[from] io::Error),
    /// It is damaged, or changed meanwhile.
    #[error(transparent)]
    Input(#[from] Cause),
    /// The image is no sound cubin.
    #[error("has an image that can't be rewritten: {0}")]
    Cubin(#[from] crate::cubin::Error),
    /// Any change would void its signature.
    #[error("is signed, and a change would void the signature: fix it before it is signed")]
    Signed,
    /// The image lies in a container that is only read.
    #[error("holds its code in a form that custack does not rewrite: unpack it, and fix what is inside")]
    Container,
    /// The cubin has no figure for this kernel.
    #[error("records no stack for `{}` that could be raised", printable(.0))]
    NoField(String),
    /// The changed images no longer fit their fatbin.
    #[error(
        "has no room: the fatbin at offset {offset:#x} would grow by {missing} bytes, however it is packed; \
         build it with --no-compress"
    )]
    NoRoom {
        /// Where the fatbin starts.
        offset: usize,
        /// By how much it is too small.
        missing: usize,
    },
    /// What was written is not what was meant.
    #[error("was left as it is, since its new form did not read back as it should")]
    Verification,
}
