//! Finds the device code in one part of a file.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::memmem::Finder;

use super::blob::{FAULT_SIZE, View};
use super::error::Cause;
use super::fatbin::{self, Fatbin};
use super::foreign::{self, NVVM_SIGNATURE};
use super::host::Role;
use super::image::Unreadable;
use super::kind::{CubinOutline, Kind, is_cubin};

/// Data is searched this much at a time, so that its pages can be given back.
const CHUNK_SIZE: usize = 1 << 20;
/// A 64-bit little-endian ELF file of version 1.
const ELF_SIGNATURE: &[u8] = b"\x7fELF\x02\x01\x01";
/// Every PTX module has this directive.
const PTX_SIGNATURE: &[u8] = b".target";
static SIGNATURES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let all = [fatbin::SIGNATURE, ELF_SIGNATURE, PTX_SIGNATURE, NVVM_SIGNATURE];
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(all).expect("four words are below its limits")
});

pub enum Hit<'a> {
    Fatbin(Fatbin<'a>),
    /// A cubin that was embedded as it is, as `bin2c` and Clang's offloading do.
    Cubin {
        offset: usize,
        outline: CubinOutline,
    },
    /// PTX in a string, which the program hands to the driver.
    Ptx {
        range: Range<usize>,
        sm: Option<u16>,
    },
    Unreadable(usize, Unreadable),
}

/// Everything in `range`, in order. Each byte is searched once, however many false signatures there are.
pub fn search<'a>(file: View<'a>, role: Role, range: Range<usize>) -> Vec<Hit<'a>> {
    match role {
        Role::Linked | Role::Relocatable => fatbins(file, range).into_iter().map(Hit::Fatbin).collect(),
        Role::Data => strays(file, range),
    }
}

/// Whether a search of these bytes could find anything.
pub fn has_signature(bytes: &[u8]) -> bool {
    SIGNATURES.is_match(bytes)
}

fn parse(file: View<'_>, range: Range<usize>) -> Fatbin<'_> {
    Fatbin::parse(file.bytes, range, || file.blob.touch(FAULT_SIZE))
}

/// Fatbins with nothing but zeros between them. After damage, reading goes on at the next signature.
fn fatbins(file: View<'_>, Range { start: mut at, end }: Range<usize>) -> Vec<Fatbin<'_>> {
    let mut found: Vec<Fatbin> = Vec::new();
    let finder = Finder::new(fatbin::SIGNATURE);
    while let Some(padding) = file.bytes[at..end].iter().position(|&byte| byte != 0) {
        at += padding;
        let start = finder.find(&file.bytes[at..end]).map_or(end, |skipped| at + skipped);
        if start > at && found.last().is_none_or(|last| last.damage.is_none()) {
            found.push(Fatbin::damaged(at, Cause::Damaged(format!("what lies at offset {at:#x} is not a fatbin"))));
        }
        if start == end {
            break;
        }
        let fatbin = parse(file, start..end);
        at = fatbin.end;
        found.push(fatbin);
    }
    found
}

fn strays(file: View<'_>, Range { start: mut at, end }: Range<usize>) -> Vec<Hit<'_>> {
    let (mut found, mut failed_cubins, mut taken) = (Vec::new(), 0, at);
    while at < end {
        let chunk_end = end.min(at + CHUNK_SIZE);
        let chunk = &file.bytes[at..end.min(chunk_end + fatbin::SIGNATURE.len())];
        let starts: Vec<_> = SIGNATURES.find_iter(chunk).map(|signature| at + signature.start()).collect();
        file.blob.touch(chunk.len());
        for start in starts {
            if (at..chunk_end).contains(&start) {
                at = if file.bytes[start..].starts_with(PTX_SIGNATURE) {
                    ptx_string(file.bytes, taken..end, start, &mut found)
                } else {
                    stray(file, start..end, &mut failed_cubins, &mut found)
                };
                taken = at;
            }
        }
        at = at.max(chunk_end);
    }
    found
}

/// Adds the string around `inside` if it is PTX that defines a function. Returns where the search goes on.
fn ptx_string(bytes: &[u8], within: Range<usize>, inside: usize, found: &mut Vec<Hit>) -> usize {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let start =
        bytes[within.start..inside].iter().rposition(is_binary).map_or(within.start, |at| within.start + at + 1);
    let end = bytes[inside..within.end].iter().position(is_binary).map_or(within.end, |at| inside + at);
    // A string that has a length in place of a NUL runs into whatever follows it.
    let as_text = bytes[inside..end].utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
    let end = if bytes.get(end) == Some(&0) { end } else { inside + as_text };
    // What lies before a string can look like text by chance, but PTX starts with a comment or a directive.
    let opening = ["//", "/*", ".version"]
        .iter()
        .filter_map(|word| memchr::memmem::find(&bytes[start..inside], word.as_bytes()))
        .min();
    let start = start + opening.unwrap_or_default();
    let text = &bytes[start..end];
    if let Kind::Ptx(sm) = Kind::of(text)
        && text.contains(&b'{')
        && memchr::memmem::find(text, b"sm_").is_some()
    {
        found.push(Hit::Ptx { range: start..end, sm });
        return end;
    }
    // The first bytes of another signature can pass for text.
    end - size_of::<u32>()
}

/// Adds what starts `range`, unless its signature is there by chance. Returns where the search goes on.
fn stray<'a>(file: View<'a>, range: Range<usize>, failed_cubins: &mut u32, found: &mut Vec<Hit<'a>>) -> usize {
    /// A failure may have cost a walk over the rest of the file.
    const MOST_FAILED_CUBINS: u32 = 64;
    let (offset, bytes) = (range.start, &file.bytes[range.clone()]);
    if bytes.starts_with(fatbin::SIGNATURE) {
        let fatbin = parse(file, range);
        let end = fatbin.end;
        found.extend((!fatbin.entries.is_empty()).then_some(Hit::Fatbin(fatbin)));
        return end;
    }
    if bytes.starts_with(NVVM_SIGNATURE) {
        found.push(Hit::Unreadable(offset, Unreadable::NvvmIr));
    } else if foreign::is_amd(bytes) {
        found.push(Hit::Unreadable(offset, Unreadable::Amd));
    } else if is_cubin(bytes) && *failed_cubins < MOST_FAILED_CUBINS {
        match CubinOutline::of(bytes) {
            Ok(outline) => {
                let end = offset + outline.size;
                found.push(Hit::Cubin { offset, outline });
                return end;
            }
            Err(cause) => {
                *failed_cubins += 1;
                found.push(Hit::Fatbin(Fatbin::damaged(offset, cause)));
            }
        }
    }
    offset + 1
}
