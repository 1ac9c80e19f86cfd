//! Finds the few instructions that are worth decoding. Every byte of every kernel passes through here, so it tests as
//! many instructions at once as the processor can.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::{maxwell, volta};

/// The widest vector, times the four that the longest instructions take up.
const MAX_BATCH_BYTES: usize = 4 * 64;

/// A kind of instruction. A filter may let others through too.
#[derive(Clone, Copy)]
pub enum Filter {
    /// It calls, writes the stack pointer, or branches out of the range.
    Notable,
    /// It branches, or names a label for a later branch.
    Branch,
    /// `LDL` or `STL`.
    LocalAccess,
}

/// Consecutive instructions, one in each lane.
#[derive(Clone, Copy)]
pub struct Batch<S: Simd> {
    /// Bits 0 to 31.
    pub low: S::u32s,
    /// Bits 32 to 63.
    pub high: S::u32s,
    /// How far into the range the next instruction is.
    next: S::u32s,
    range_bytes: u32,
}

impl<S: Simd> Batch<S> {
    /// Whether a jump of `distance` bytes from the next instruction lands outside the range.
    #[inline(always)]
    pub fn leaves(&self, distance: S::u32s) -> S::mask32s {
        (self.next + distance).simd_ge(self.range_bytes)
    }
}

/// Whether each lane lies between two opcodes.
#[inline(always)]
pub fn is_between<S: Simd>(opcodes: S::u32s, first: u16, last: u16) -> S::mask32s {
    (opcodes - u32::from(first)).simd_le(u32::from(last - first))
}

/// The offsets of the instructions in `range` that pass. Before sm_70, a control word may pass too.
pub fn select(section: &[u8], range: Range<u32>, sm: u16, filter: Filter) -> Vec<u32> {
    let code = &section[range.start as usize..range.end as usize];
    dispatch!(Level::new(), simd => match sm {
        ..70 => select_with::<_, { maxwell::INSTRUCTION_BYTES }>(simd, code, range.start, sm, filter),
        70.. => select_with::<_, { volta::INSTRUCTION_BYTES }>(simd, code, range.start, sm, filter),
    })
}

#[inline(always)]
fn select_with<S: Simd, const SIZE: u32>(simd: S, code: &[u8], start: u32, sm: u16, filter: Filter) -> Vec<u32> {
    let batch_bytes = S::u32s::LEN * SIZE as usize;
    let whole = code.chunks_exact(batch_bytes);
    // Zeros pass no filter.
    let mut last = [0; MAX_BATCH_BYTES];
    last[..whole.remainder().len()].copy_from_slice(whole.remainder());
    let (mut found, mut offset) = (Vec::with_capacity(32), start);
    let mut next = S::u32s::from_fn(simd, |lane| (lane as u32 + 1) * SIZE);
    for bytes in whole.chain([&last[..batch_bytes]]) {
        let (low, high) = first_words::<S, SIZE>(simd, bytes);
        let batch = Batch::<S> { low, high, next, range_bytes: code.len() as u32 };
        let passed = match SIZE {
            volta::INSTRUCTION_BYTES => volta::passes(batch, filter, sm),
            _ => maxwell::passes(batch, filter),
        };
        let mut lanes = passed.to_bitmask();
        while lanes != 0 {
            found.push(offset + lanes.trailing_zeros() * SIZE);
            lanes &= lanes - 1;
        }
        (offset, next) = (offset + batch_bytes as u32, next + batch_bytes as u32);
    }
    found
}

/// The first and the second word of each instruction of a batch.
#[inline(always)]
fn first_words<S: Simd, const SIZE: u32>(simd: S, bytes: &[u8]) -> (S::u32s, S::u32s) {
    let (even, odd) = even_and_odd_words(simd, bytes);
    if SIZE == maxwell::INSTRUCTION_BYTES {
        return (even, odd);
    }
    let (later_even, later_odd) = even_and_odd_words(simd, &bytes[2 * S::u8s::LEN..]);
    (even.unzip_low(later_even), odd.unzip_low(later_odd))
}

#[inline(always)]
fn even_and_odd_words<S: Simd>(simd: S, bytes: &[u8]) -> (S::u32s, S::u32s) {
    let (one, other) = bytes[..2 * S::u8s::LEN].split_at(S::u8s::LEN);
    let words = S::u32s::from_bytes;
    words(S::u8s::from_slice(simd, one)).deinterleave(words(S::u8s::from_slice(simd, other)))
}

#[cfg(test)]
mod tests {
    use custack_model::Arch;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::instruction::Register;
    use super::super::{Code, Operation};

    /// Random bits, often with the opcode of a jump or call whose target is near.
    fn instruction(sm: u16) -> impl Strategy<Value = Vec<u8>> {
        (any::<u128>(), 0..40_u128, -40..40_i128).prop_map(move |(bits, opcode, distance)| {
            let (bytes, words) = ((distance * 8) as u128, (distance * 4) as u128);
            let bits = match sm {
                _ if opcode >= 32 => bits,
                ..70 => (0xe200 + opcode * 16) << 48 | (bytes & 0xff_ffff) << 20 | bits & 0xf_ffff,
                70..90 => (words & 0xffff_ffff_ffff) << 34 | bits & 0xffff_fe00 | (0x140 + opcode),
                90.. => (words >> 8 & 0xffff_ffff_ffff) << 34 | (words & 0xff) << 16 | bits & 0xfe00 | (0x140 + opcode),
            };
            bits.to_le_bytes()[..if sm < 70 { 8 } else { 16 }].to_vec()
        })
    }

    fn section() -> impl Strategy<Value = (u16, Vec<Vec<u8>>)> {
        prop::sample::select(vec![61, 75, 90, 120])
            .prop_flat_map(|sm| (Just(sm), prop::collection::vec(instruction(sm), 4..90)))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_filters_pass_all_that_the_decoder_finds((sm, instructions) in section(), skipped in 0..3_u32) {
            let bytes = instructions.concat();
            let (code, range) = (Code::new(&bytes, Arch::new(sm)).unwrap(), skipped * 16..bytes.len() as u32);
            let (notable, branches) = (code.notable(range.clone()), code.branches(range.clone()));
            prop_assert!(notable.iter().chain(&branches).all(|offset| range.contains(offset)));
            for offset in code.offsets(range.clone()) {
                let instruction = code.instruction(offset);
                let is_notable = match instruction.operation {
                    Operation::Call(_) => true,
                    Operation::Branch(label) => !range.contains(&label),
                    _ => instruction.result.is_some_and(|(first, _)| first == Register::STACK_POINTER),
                };
                prop_assert!(!is_notable || notable.contains(&offset), "{offset}: {instruction:?}");
                let is_branch = matches!(instruction.operation, Operation::Branch(_) | Operation::Switch);
                prop_assert!(!is_branch || branches.contains(&offset), "{offset}: {instruction:?}");
            }
        }
    }
}
