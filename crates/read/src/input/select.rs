//! Chooses the entries of a fatbin that are worth unpacking.

use custack_model::Arch;

use super::fatbin::{Entry, EntryKind};

/// An entry that names no architecture may be for any.
fn is_wanted(wanted: &[Arch], arch: Arch) -> bool {
    wanted.is_empty() || arch.sm == 0 || wanted.iter().any(|wanted| wanted.covers(arch))
}

/// Every wanted cubin. Without one that custack decodes, also the newest PTX; and without that, the LTO-IR.
///
/// Where PTX is all that a fatbin has to run, it also counts for the later architectures that it can be assembled for.
pub fn choose<'a>(entries: &'a [Entry<'a>], wanted: &[Arch]) -> Vec<&'a Entry<'a>> {
    let is_decoded = |entry: &Entry| entry.kind == EntryKind::Cubin && entry.arch.is_decoded();
    let relies_on_ptx = !entries.iter().any(is_decoded);
    let stands_in = |entry: &Entry| {
        relies_on_ptx && entry.kind == EntryKind::Ptx && wanted.iter().any(|&gpu| entry.arch.assembles_for(gpu))
    };
    let candidates = || entries.iter().filter(|entry| is_wanted(wanted, entry.arch) || stands_in(entry));
    let decoded = candidates().any(is_decoded);
    let newest_ptx = candidates().filter(|entry| entry.kind == EntryKind::Ptx).map(|entry| entry.arch).max();
    let chosen = candidates().filter(|entry| match entry.kind {
        // An unknown kind need not be another form of the same kernels.
        EntryKind::Cubin | EntryKind::Unknown(_) => true,
        EntryKind::Ptx => !decoded && Some(entry.arch) == newest_ptx,
        EntryKind::LtoIr => !decoded && newest_ptx.is_none(),
    });
    chosen.collect()
}

/// A fatbin's PTX, from the oldest architecture to the newest.
pub struct PtxEntries<'a>(Vec<&'a Entry<'a>>);

impl<'a> PtxEntries<'a> {
    pub fn of(entries: &'a [Entry<'a>]) -> Self {
        let mut ptx: Vec<_> = entries.iter().filter(|entry| entry.kind == EntryKind::Ptx).collect();
        ptx.sort_by_key(|entry| entry.arch);
        Self(ptx)
    }

    /// The newest that a cubin for `arch` can have been compiled from, or else the oldest.
    pub fn nearest(&self, arch: Arch) -> Option<&'a Entry<'a>> {
        self.0.get(self.0.partition_point(|entry| entry.arch <= arch).saturating_sub(1)).copied()
    }
}
