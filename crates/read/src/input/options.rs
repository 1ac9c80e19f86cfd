//! What a scan looks for.

use custack_model::Arch;

/// What to look for, and whom to tell.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Only code that GPUs of these architectures would run is unpacked; empty means all.
    ///
    /// Logs, and the suffix of code outside a fatbin, are known only to their readers, which must filter again.
    pub archs: &'a [Arch],
    /// With no `archs`, a GPU whose code is wanted besides all code: the PTX that it would compile.
    pub also_for: Option<Arch>,
    /// Whether an image that several files of a folder hold gives one result, that of the first.
    pub merges_copies: bool,
    /// Called from any thread with the bytes of input that are done, and their total (0 for pipes).
    pub progress: Option<&'a (dyn Fn(u64, u64) + Sync)>,
}
