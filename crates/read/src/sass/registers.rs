//! A set of registers.

use std::ops::Range;

use super::code::Code;
use super::instruction::{Operation, Register, Target};

/// Some of the general and uniform registers.
#[derive(Clone, Copy, Default)]
pub struct Registers([u64; 9]);

impl Registers {
    /// Those that the calling convention lets a callee change.
    pub fn of_convention() -> Self {
        let mut scratch = Self::default();
        (0..2 * Register::UNIFORM).filter(|&it| !Register(it).survives_call()).for_each(|it| scratch.insert(it));
        scratch
    }

    pub(super) fn contains(&self, Register(number): Register) -> bool {
        self.0[usize::from(number / 64)] >> (number % 64) & 1 == 1
    }

    fn insert(&mut self, number: u16) {
        self.0[usize::from(number / 64)] |= 1 << (number % 64);
    }

    /// Adds what the code in `range` writes, and returns its ways out to other code. `None` if an instruction is unknown.
    pub fn add_writes(&mut self, code: Code, range: Range<u32>) -> Option<Vec<(u32, Target)>> {
        let mut calls = Vec::new();
        for offset in code.offsets(range.clone()) {
            let instruction = code.instruction(offset);
            match instruction.operation {
                Operation::Unknown => return None,
                Operation::Call(Target::Offset(label)) | Operation::Branch(label) if range.contains(&label) => {}
                Operation::Branch(label) => calls.push((offset, Target::Offset(label))),
                Operation::Call(target) => calls.push((offset, target)),
                _ => {}
            }
            if let Some((first, count)) = instruction.result {
                (first.0..first.0 + count).for_each(|number| self.insert(number));
            }
        }
        Some(calls)
    }
}
