//! Which registers a call can change.
//!
//! The compiler's own routines, and the clones in a kernel's section, keep to no calling convention. A virtual call
//! often loads its pointer before it works out its arguments with one of them, so their code is read.

use std::ops::Range;

use super::Cubin;
use crate::sass::{Code, Registers, Target};

/// Routines for division and the like call each other only so deep.
const MAX_NESTING: usize = 3;
/// A call of anything larger counts as changing every register, which keeps the cost of each call small.
const MAX_INSTRUCTIONS: usize = 4096;

/// Collects the registers that some code and its callees write.
pub struct Walk<'w, 'a> {
    cubin: &'w Cubin<'a>,
    written: Registers,
    instructions: usize,
}

impl<'w, 'a> Walk<'w, 'a> {
    pub fn new(cubin: &'w Cubin<'a>) -> Self {
        Self { cubin, written: Registers::default(), instructions: 0 }
    }

    /// What the code at `range` may write. `None` if that could be anything. `around` gives the function at an offset.
    pub fn of_range(mut self, place: Place<'a>, around: &dyn Fn(u32) -> Option<Range<u32>>) -> Option<Registers> {
        self.add(place, around, 0)?;
        Some(self.written)
    }

    /// The same for the function of a symbol, in any section.
    pub fn of_symbol(mut self, like: Code<'a>, symbol: usize) -> Option<Registers> {
        self.add_symbol(like, symbol, 0)?;
        Some(self.written)
    }

    fn add_symbol(&mut self, like: Code<'a>, symbol: usize, nesting: usize) -> Option<()> {
        let elf = &self.cubin.elf;
        let section = elf.section(elf.symbol(symbol)?.section).filter(|section| section.is_code())?;
        let bytes = elf.data(section).ok()?;
        let (code, range) = (like.with_bytes(bytes)?, 0..bytes.len() as u32);
        self.add(Place { code, section: section.index, range }, &|_| None, nesting)
    }

    fn add(&mut self, place: Place<'a>, around: &dyn Fn(u32) -> Option<Range<u32>>, nesting: usize) -> Option<()> {
        self.instructions += place.code.offsets(place.range.clone()).take(MAX_INSTRUCTIONS + 1).count();
        if nesting > MAX_NESTING || self.instructions > MAX_INSTRUCTIONS {
            return None;
        }
        for (offset, target) in self.written.add_writes(place.code, place.range.clone())? {
            match target {
                Target::Offset(label) => self.add(Place { range: around(label)?, ..place }, around, nesting + 1)?,
                Target::Relocated => {
                    let relocations = self.cubin.elf.relocations(place.section);
                    let callee = relocations.iter().find(|relocation| relocation.offset == u64::from(offset))?;
                    self.add_symbol(place.code, callee.symbol, nesting + 1)?;
                }
                Target::Pointer { .. } => return None,
            }
        }
        Some(())
    }
}

/// Some code of a section.
pub struct Place<'a> {
    pub code: Code<'a>,
    pub section: usize,
    pub range: Range<u32>,
}
