//! Looks for embedded device code in the LTO forms of host compilers, which do not keep an array's bytes as they are.

use std::io::Read;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::{fatbin, limits};

/// A fatbin, a cubin of either ABI, PTX, and the directive that takes in a file which could be any of them.
const SIGNS: [&[u8]; 6] = [
    fatbin::SIGNATURE,
    b"\x7fELF\x02\x01\x01\x33",
    b"\x7fELF\x02\x01\x01\x41",
    b".target sm_",
    b".target\tsm_",
    b".incbin \"",
];

/// Enough of a fatbin, a cubin and PTX to know each by which of its bytes are equal. `?` stands for any.
const SHAPES: [&[u8]; 3] = [
    b"\x50\xed\x55\xba\x01\0\x10\0????\0\0\0\0?\0\x01\x01??\0\0",
    b"\x7fELF\x02\x01\x01??\0\0\0\0\0\0\0?\0\xbe\0????\0\0\0\0\0\0\0\0",
    b"\n.address_size 64\n",
];

/// Bitcode starts an array at any bit. It packs bytes in 8 bits, or in 7 if they fit, and wider elements in digits of 5.
static IN_BITCODE: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let forms = SIGNS.into_iter().flat_map(|sign| [(sign.into(), 8), (sign.into(), 7), (digits(sign, 5), 6)]);
    let forms = forms.filter(|(sign, width)| *width == 8 || sign.is_ascii());
    searcher(forms.flat_map(|(sign, width)| (0..8).map(move |shift| packed(&sign, width, shift))))
});
/// GCC keeps a constant array of bytes as it is, and writes a wider element in digits of 7 bits.
static IN_GCC: LazyLock<AhoCorasick> =
    LazyLock::new(|| searcher(SIGNS.into_iter().flat_map(|sign| [sign.into(), digits(sign, 7)])));

fn searcher(words: impl Iterator<Item = Vec<u8>>) -> AhoCorasick {
    AhoCorasick::new(words).expect("a few short words are below its limits")
}

/// The low digits of the 64-bit number that `sign` starts with, each with the bit which says that more follow.
fn digits(sign: &[u8], bits: usize) -> Vec<u8> {
    let number = sign[..8].iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
    let digit = |place: usize| (number >> (place * bits)) as u8 & ((1 << bits) - 1) | 1 << bits;
    (0..number.ilog2() as usize / bits).map(digit).collect()
}

/// The whole bytes that `elements` fill when they start `shift` bits into one.
fn packed(elements: &[u8], width: usize, shift: usize) -> Vec<u8> {
    let bits = elements.iter().rfold(0, |bits, &element| bits << width | u128::from(element)) << shift;
    bits.to_le_bytes()[shift.div_ceil(8)..(shift + width * elements.len()) / 8].into()
}

pub fn bitcode_embeds_code(bitcode: &[u8]) -> bool {
    IN_BITCODE.is_match(bitcode)
}

/// GCC compresses most of its sections, with zstd or with zlib. One that can't be unpacked could hold anything.
pub fn gcc_section_embeds_code(section: &[u8]) -> bool {
    let embeds_code = |stream: &mut dyn Read| {
        let mut bytes = Vec::new();
        let is_whole = stream.take(limits::IMAGE_BYTES).read_to_end(&mut bytes).is_ok();
        !is_whole || IN_GCC.is_match(&bytes) || lists_code(&bytes)
    };
    match section {
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            zstd::Decoder::with_buffer(section).map_or(true, |it| embeds_code(&mut it.single_frame()))
        }
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => embeds_code(&mut flate2::bufread::ZlibDecoder::new(section)),
        _ => IN_GCC.is_match(section),
    }
}

/// Any other array is a list in LEB128: for each element, a reference to its index and one to its value. What they
/// refer to takes all of GCC's format to read, but equal values have equal references.
fn lists_code(bytes: &[u8]) -> bool {
    let fold = |number: &[u8]| number.iter().fold(0_u32, |all, &digit| all.rotate_left(8) ^ u32::from(digit));
    let numbers: Vec<_> = bytes.split_inclusive(u8::is_ascii).map(fold).collect();
    SHAPES.iter().any(|shape| {
        // The end comes first, since equal bytes are rarer than unequal ones.
        let known = |end: usize| (0..end).rev().filter(|&at| shape[at] != b'?');
        let pairs: Vec<_> = known(shape.len()).flat_map(|one| known(one).map(move |other| (one, other))).collect();
        numbers.windows(2 * shape.len()).any(|list| {
            pairs.iter().all(|&(one, other)| {
                list[2 * one] != list[2 * other]
                    && (list[2 * one + 1] == list[2 * other + 1]) == (shape[one] == shape[other])
            })
        })
    })
}
