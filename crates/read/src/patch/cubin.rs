//! Writes figures into one unpacked cubin.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edit, Error};
use crate::cubin::stack_fields;

/// The edits of each image, by where it starts in the file.
pub type EditsByOffset<'e> = BTreeMap<usize, Vec<&'e Edit>>;

/// The figure of a kernel whose stack "cannot be statically determined".
const UNKNOWN: u32 = u32::MAX;

/// Applies `edits` to every copy of their fields.
pub fn raise(cubin: &mut [u8], edits: &[&Edit]) -> Result<(), Error> {
    let mut wanted = FxHashMap::default();
    for edit in edits {
        let bytes = wanted.entry(edit.kernel.as_str()).or_insert(0);
        *bytes = edit.bytes.max(*bytes);
    }
    let fields = stack_fields(cubin)?;
    let present: FxHashSet<_> = fields.iter().map(|field| &*field.kernel).collect();
    if let Some(edit) = edits.iter().find(|edit| !present.contains(edit.kernel.as_str())) {
        return Err(Error::NoField(edit.kernel.clone()));
    }
    let writes = fields.iter().filter_map(|field| {
        let bytes = *wanted.get(&*field.kernel)?;
        (field.value == UNKNOWN || field.value < bytes).then_some((field.offset, bytes))
    });
    for (offset, bytes) in writes.collect::<Vec<_>>() {
        cubin[offset..][..size_of::<u32>()].copy_from_slice(&bytes.to_le_bytes());
    }
    Ok(())
}
