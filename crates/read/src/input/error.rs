//! Why a file can't be used.

use std::collections::BTreeSet;
use std::io;

use custack_model::Arch;

use super::limits;

/// A file that can't be used, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct Error {
    /// The file's path, with the member if one is at fault. It is safe to print.
    pub file: String,
    /// What is wrong with it.
    pub cause: Cause,
}

/// What is wrong with a file or an image.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// Nothing has that name.
    #[error("no such file or folder")]
    Missing,
    /// The system's reason.
    #[error("cannot be read: {0}")]
    Io(String),
    /// It has no bytes.
    #[error("is empty")]
    Empty,
    /// What ends too early.
    #[error("is truncated or still being written: {0}")]
    Truncated(String),
    /// Its size or time changed under the scan.
    #[error("changed while it was read: it is probably still being written")]
    Changed,
    /// What makes no sense in it.
    #[error("is damaged: {0}")]
    Damaged(String),
    /// It would unpack to more than a stated limit.
    #[error("claims to unpack to {claimed} bytes, which is over the limit of {} GiB", limit >> 30)]
    TooLarge {
        /// The size that it states.
        claimed: u64,
        /// The limit that applies to it.
        limit: u64,
    },
    /// Archives within archives, past [`limits::NESTING`].
    #[error("is nested in more than {} archives, which is the limit", limits::NESTING)]
    TooDeep,
    /// The name of a packed format that custack does not open.
    #[error("is a {0} file, which custack does not open: unpack it first")]
    Packed(&'static str),
    /// No kind of file that custack knows.
    #[error("is not a cubin, fatbin, object, executable, library, package, PTX file or build log")]
    WrongKind,
    /// What kind of container it is.
    #[error("is {0} with no CUDA device code")]
    NoDeviceCode(&'static str),
    /// The architecture filter left nothing.
    #[error("has no device code for {}; it has {}", list(wanted), list(present))]
    NoSuchArch {
        /// What the user asked for.
        wanted: Vec<Arch>,
        /// What the input holds.
        present: BTreeSet<Arch>,
    },
}

fn list<'a>(archs: impl IntoIterator<Item = &'a Arch>) -> String {
    archs.into_iter().map(Arch::to_string).collect::<Vec<_>>().join(", ")
}

impl Cause {
    pub(super) fn damaged(what: impl ToString) -> Self {
        Self::Damaged(what.to_string())
    }

    /// Refuses a claimed size over `limit`.
    pub(super) fn check_size(claimed: u64, limit: u64) -> Result<(), Self> {
        if claimed > limit { Err(Self::TooLarge { claimed, limit }) } else { Ok(()) }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        if let Some(cause) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return cause.clone();
        }
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated(error.to_string()),
            io::ErrorKind::NotFound => Self::Missing,
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => Self::damaged(error),
            _ => Self::Io(error.to_string()),
        }
    }
}
