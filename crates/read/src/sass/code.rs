//! A section of machine code, whatever its encoding.

use std::ops::Range;

use custack_model::Arch;

use super::filter::{self, Filter};
use super::instruction::{Instruction, Operation, Register};
use super::{maxwell, volta};

/// How far back the return address of a call is looked for. The compiler sets it up right before.
const LOOK_BACK: usize = 64;

/// The bytes of a code section, with the architecture that they are for.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    bytes: &'a [u8],
    sm: u16,
}

impl<'a> Code<'a> {
    /// `None` for an architecture that is not decoded, and for a section too long to have 32-bit offsets.
    pub fn new(bytes: &'a [u8], arch: Arch) -> Option<Self> {
        (arch.is_decoded() && bytes.len() < i32::MAX as usize).then_some(Self { bytes, sm: arch.sm })
    }

    /// Another section of the same cubin.
    pub fn with_bytes(self, bytes: &'a [u8]) -> Option<Self> {
        Self::new(bytes, Arch::new(self.sm))
    }

    fn has_control_words(self) -> bool {
        self.sm < 70
    }

    fn instruction_bytes(self) -> u32 {
        if self.has_control_words() { maxwell::INSTRUCTION_BYTES } else { volta::INSTRUCTION_BYTES }
    }

    /// Whether `range` holds whole instructions of this section.
    pub fn holds(self, range: &Range<u32>) -> bool {
        let aligned = [range.start, range.end].iter().all(|offset| offset.is_multiple_of(self.instruction_bytes()));
        aligned && range.start <= range.end && range.end as usize <= self.bytes.len()
    }

    /// The instruction that runs first on a jump to `offset`.
    pub fn landing(self, offset: u32) -> u32 {
        if self.has_control_words() && maxwell::is_control_word(offset) { offset + 8 } else { offset }
    }

    /// The offset of each instruction in `range`.
    pub fn offsets(self, range: Range<u32>) -> impl DoubleEndedIterator<Item = u32> {
        range.step_by(self.instruction_bytes() as usize).filter(move |&offset| self.landing(offset) == offset)
    }

    fn bytes_at<const N: usize>(self, offset: u32) -> [u8; N] {
        self.bytes.get(offset as usize..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    /// Decodes the instruction at `offset`.
    pub fn instruction(self, offset: u32) -> Instruction {
        if !self.has_control_words() {
            return volta::decode(self.bytes_at(offset), offset, self.sm);
        }
        let word = |offset| u64::from_le_bytes(self.bytes_at(offset));
        maxwell::decode(word(offset), offset, self.offsets(0..offset).rev().take(LOOK_BACK).map(word))
    }

    /// Whether the call at `offset` is given its return address where the standard convention has it, if in any register.
    pub fn has_standard_return(self, call: u32) -> bool {
        let before = self.offsets(0..call).rev().take(LOOK_BACK).map(|offset| self.instruction(offset));
        let mut setup = before.take_while(|it| !matches!(it.operation, Operation::Call(_)));
        self.has_control_words() || setup.any(|it| it.result.is_some_and(|(first, _)| first == Register::LINK))
    }

    /// The fields of the instruction at `offset`. `None` before sm_70.
    pub(super) fn encoded(self, offset: u32) -> Option<volta::Encoded> {
        (!self.has_control_words()).then(|| volta::Encoded::new(self.bytes_at(offset), offset, self.sm))
    }

    /// The offsets in `range` of the instructions that may call, write the stack pointer, or branch out of it.
    pub(super) fn notable(self, range: Range<u32>) -> Vec<u32> {
        self.select(range, Filter::Notable)
    }

    /// The offsets in `range` of the instructions that may branch.
    pub(super) fn branches(self, range: Range<u32>) -> Vec<u32> {
        self.select(range, Filter::Branch)
    }

    /// The offsets in `range` of the instructions that load from or store to local memory by name.
    pub(super) fn local_accesses(self, range: Range<u32>) -> Vec<u32> {
        self.select(range, Filter::LocalAccess)
    }

    /// The bytes that the local load or store at `offset` moves.
    pub(super) fn access_bytes(self, offset: u32) -> u32 {
        let size_field = if self.has_control_words() { maxwell::SIZE_FIELD } else { volta::SIZE_FIELD };
        [1, 1, 2, 2, 4, 8, 16, 16][usize::from(self.bytes_at::<1>(offset + size_field / 8)[0] >> (size_field % 8) & 7)]
    }

    /// Each 32-bit field in `range` that can hold an immediate of an instruction that computes a value.
    pub fn immediates(self, range: Range<u32>) -> impl Iterator<Item = u32> {
        self.offsets(range).flat_map(move |offset| {
            let word = u64::from_le_bytes(self.bytes_at(offset));
            if self.has_control_words() { maxwell::immediates(word) } else { volta::immediates(word) }
        })
    }

    fn select(self, range: Range<u32>, filter: Filter) -> Vec<u32> {
        let mut found = filter::select(self.bytes, range, self.sm, filter);
        found.retain(|&offset| self.landing(offset) == offset);
        found
    }

    /// Where constant bank 0 holds the stack pointer that a kernel starts with.
    pub(super) fn stack_top(self) -> u32 {
        match self.sm {
            ..70 => 0x20,
            70..100 => 0x28,
            100.. => 0x37c,
        }
    }

    /// Where constant bank 0 holds what is added to a stack address to make it a generic one.
    pub(super) fn local_window(self) -> u32 {
        match self.sm {
            ..70 => 0x4,
            70..100 => 0x20,
            100.. => 0x2f8,
        }
    }
}
