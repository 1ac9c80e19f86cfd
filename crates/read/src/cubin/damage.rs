//! Finds code that can't be what the compiler wrote. Lost instructions would otherwise read as no calls and no frame.

use custack_model::{Frame, FrameLayout, Module};

use super::Error;
use super::section::{CodeSection, Extent};
use crate::sass::Operation;

/// Checks a section whose functions have been read.
pub fn check(section: &CodeSection, module: &Module) -> Result<(), Error> {
    let bytes = section.cubin.elf.section(section.index).map_or(Ok(&[][..]), |it| section.cubin.elf.data(it))?;
    // A kernel that is alone and refers to nothing has no call to lose, and most code is of that kind.
    let is_leaf_kernel = matches!(&section.functions[..], [only] if module[only.id].is_kernel)
        && !section.cubin.elf.has_relocations(section.index);
    // No instruction is all zeros, and before sm_70 no pair of them.
    if !has_end(section, bytes.len() as u32) || (!is_leaf_kernel && bytes.as_chunks().0.contains(&[0; 16])) {
        return Err(Error::NotCode(section.index));
    }
    check_frame(section, module)
}

/// Whether the last instruction before the padding keeps a thread from running off the end.
fn has_end(section: &CodeSection, end: u32) -> bool {
    let mut backwards = section.code.offsets(0..end).rev().map(|offset| section.code.instruction(offset));
    let last = backwards.find(|it| it.operation != Operation::Other || it.result.is_some());
    last.is_some_and(|last| matches!(last.operation, Operation::Branch(_) | Operation::Leave))
}

/// The frame recorded for a section's first function may count its clones and the room for realigning, and no more. It
/// may be less, since it leaves out allocas of a constant size.
fn check_frame(section: &CodeSection, module: &Module) -> Result<(), Error> {
    let Some(recorded) = module[section.functions[0].id].resources.frame_bytes else { return Ok(()) };
    let most = |extent: &Extent| match module[extent.id].frame {
        Frame::Known(layout @ FrameLayout { alloca: None, .. }) => Some(layout.fixed_bytes() + 2 * layout.alignment),
        _ => None,
    };
    let Some(read) = section.functions.iter().map(most).sum::<Option<u64>>() else { return Ok(()) };
    if recorded > read {
        return Err(Error::Frame { section: section.index, recorded, read });
    }
    Ok(())
}
