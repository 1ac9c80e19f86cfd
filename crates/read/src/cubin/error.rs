//! Why a cubin can't be read.

/// Why a cubin can't be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Its headers or tables are cut short or out of bounds.
    #[error("it is a damaged cubin: {0}")]
    Elf(#[from] object::Error),
    /// A function's symbol points outside the code.
    #[error("it is a damaged cubin: a function lies outside the code of section {0}")]
    Function(usize),
    /// It has code, and no symbols to say what that is.
    #[error("it is a damaged cubin: no function symbol covers the code of section {0}")]
    Unnamed(usize),
    /// A header is wrong, so the bytes that it points to are not what it says.
    #[error("it is a damaged cubin: section {0} is misplaced, or overlaps another")]
    Misplaced(usize),
    /// Its bytes were overwritten, or are not those of the code.
    #[error("it is a damaged cubin: section {0} is not all machine code")]
    NotCode(usize),
    /// Its table of sections is wrong.
    #[error("it is a damaged cubin: it has no symbol table")]
    NoSymbols,
    /// The code or its record is wrong.
    #[error(
        "it is a damaged cubin: section {section} is recorded with a frame of {recorded} bytes, and its code reserves {read}"
    )]
    Frame {
        /// The code's section.
        section: usize,
        /// The compiler's figure.
        recorded: u64,
        /// The most that the instructions reserve.
        read: u64,
    },
    /// CUDA 9 dropped these.
    #[error("it is a 32-bit cubin")]
    ThirtyTwoBit,
}
