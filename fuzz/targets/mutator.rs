//! Changes only the instructions of a cubin.

use object::{Object, ObjectSection, SectionKind};

/// Few enough instructions that a change keeps the rest of the function whole.
const WINDOW: usize = 64;

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, _most: usize, seed: u32| {
    let starts = instruction_starts(&bytes[..size]);
    if starts.is_empty() {
        return size;
    }
    let pick = |number: u32| starts[number as usize % starts.len()];
    let start = pick(seed >> 1);
    if seed.is_multiple_of(2) {
        // Calls, branches and stack moves are rare among random bits, so real ones are copied to new places.
        let from = pick(seed.wrapping_mul(0x9e37_79b9) >> 8);
        bytes.copy_within(from..from + 16, start);
    } else {
        let window = &mut bytes[start..size.min(start + WINDOW)];
        libfuzzer_sys::fuzzer_mutate(window, window.len(), window.len());
    }
    size
});

fn instruction_starts(bytes: &[u8]) -> Vec<usize> {
    let Ok(file) = object::File::parse(bytes) else { return Vec::new() };
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
    let ranges = code.filter_map(|section| section.file_range());
    let starts = ranges.flat_map(|(start, size)| (start as usize..bytes.len()).step_by(16).take(size as usize / 16));
    starts.filter(|start| start + 16 <= bytes.len()).collect()
}
