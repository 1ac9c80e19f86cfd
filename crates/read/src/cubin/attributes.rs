//! The records of the `.nv.info` sections.

use rustc_hash::FxHashMap;

use super::elf::words;

pub const MAX_THREADS: u8 = 0x05;
pub const PARAMETER_BANK: u8 = 0x0a;
pub const REQUIRED_THREADS: u8 = 0x10;
pub const FRAME_SIZE: u8 = 0x11;
/// The compiler's figure for the whole stack.
pub const MIN_STACK_SIZE: u8 = 0x12;
pub const PARAMETER: u8 = 0x17;
pub const REGISTER_COUNT: u8 = 0x2f;
pub const INDIRECT_BRANCH_TARGETS: u8 = 0x34;
pub const CUDA_API_VERSION: u8 = 0x37;
pub const LARGE_PARAMETER: u8 = 0x45;
pub const SYSCALL_OFFSETS: u8 = 0x46;
pub const VIRTUAL_RESOURCES: u8 = 0x4a;
pub const BARRIERS: u8 = 0x4c;
pub const ANNOTATIONS: u8 = 0x55;

/// The format of a record whose value is the length of the data that follows it.
const SIZED: u8 = 4;

/// Each record's attribute and data, up to any that is cut short.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (header, rest) = bytes.split_first_chunk::<4>()?;
        let [format, attribute, low, high] = *header;
        let length = if format == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 };
        let data;
        (data, bytes) = rest.split_at_checked(length)?;
        Some((attribute, if format == SIZED { data } else { &header[2..] }))
    })
}

/// The data of each record of one attribute.
pub fn of(bytes: &[u8], wanted: u8) -> impl Iterator<Item = &[u8]> {
    records(bytes).filter(move |(attribute, _)| *attribute == wanted).map(|(_, data)| data)
}

/// The offsets of a section's calls into the driver, sorted.
pub fn driver_calls(bytes: &[u8]) -> Vec<u32> {
    let mut offsets: Vec<_> = of(bytes, SYSCALL_OFFSETS).flat_map(words).collect();
    offsets.sort_unstable();
    offsets
}

/// Where a kernel's parameters start in constant bank 0.
pub fn parameter_start(bytes: &[u8]) -> Option<u32> {
    Some(words(of(bytes, PARAMETER_BANK).next()?).nth(1)? & 0xffff)
}

/// The offset of each of a kernel's parameters from there.
pub fn parameter_offsets(bytes: &[u8]) -> Vec<u32> {
    let records = of(bytes, PARAMETER).chain(of(bytes, LARGE_PARAMETER));
    let mut offsets: Vec<_> = records.filter_map(|data| Some(words(data).nth(1)? >> 16)).collect();
    offsets.sort_unstable();
    offsets
}

/// The labels of each of a section's jump tables, by the offset of its jump.
pub fn jump_tables(bytes: &[u8]) -> FxHashMap<u32, Vec<u32>> {
    let mut tables = FxHashMap::default();
    for data in of(bytes, INDIRECT_BRANCH_TARGETS) {
        let mut words = words(data);
        while let (Some(offset), Some(_kind), Some(count)) = (words.next(), words.next(), words.next()) {
            tables.insert(offset, words.by_ref().take(count as usize).collect());
        }
    }
    tables
}
