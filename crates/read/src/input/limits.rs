//! How much custack unpacks before it refuses an input. Each is far above anything seen in a shipped library.

/// The unpacked size of one image, or of one concatenated group of them.
pub const IMAGE_BYTES: u64 = 4 << 30;

/// The unpacked size of all that a wheel or package holds, and the size of a binary that comes through a pipe.
pub const UNPACKED_BYTES: u64 = 64 << 30;

/// How many archives and compressions may lie around a file.
pub const NESTING: u8 = 8;
