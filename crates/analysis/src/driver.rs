//! How much stack the driver gives a kernel.

/// The stack limit that a program starts with, in bytes for each thread.
pub const DEFAULT_LIMIT: u64 = 1024;
/// The largest limit that the driver was seen to accept.
pub const MAX_LIMIT: u64 = 523_712;

/// The driver rounds a limit up to a multiple of 16.
pub fn round_limit(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(16).unwrap_or(u64::MAX)
}
