//! Finds the fatbins and bare cubins in one part of a file.

use std::ops::Range;

use memchr::memmem::Finder;

use super::Cause;
use super::blob::{FAULT_SIZE, View};
use super::fatbin::{self, Fatbin};
use super::host::Role;
use super::kind::{CubinOutline, is_cubin};

/// Small enough to stay in the cache between the two searches.
const CHUNK_SIZE: usize = 128 << 10;
/// A 64-bit little-endian ELF file of version 1.
const ELF_SIGNATURE: &[u8] = b"\x7fELF\x02\x01\x01";

pub enum Hit<'a> {
    Fatbin(Fatbin<'a>),
    /// A cubin that was embedded as it is, as `bin2c` and Clang's offloading do.
    Cubin {
        offset: usize,
        outline: CubinOutline,
    },
}

/// Everything in `range`, in order. Each byte is searched once, however many false signatures there are.
pub fn search<'a>(file: View<'a>, role: Role, range: Range<usize>) -> Vec<Hit<'a>> {
    match role {
        Role::Linked | Role::Relocatable => fatbins(file, range).into_iter().map(Hit::Fatbin).collect(),
        Role::Data => strays(file, range),
    }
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
    let finders = [fatbin::SIGNATURE, ELF_SIGNATURE].map(Finder::new);
    let (mut found, mut failed_cubins) = (Vec::new(), 0);
    while at < end {
        let chunk_end = end.min(at + CHUNK_SIZE);
        let chunk = &file.bytes[at..end.min(chunk_end + fatbin::SIGNATURE.len())];
        let mut starts: Vec<_> = finders.iter().flat_map(|finder| finder.find_iter(chunk)).map(|i| at + i).collect();
        starts.sort_unstable();
        file.blob.touch(chunk.len());
        for start in starts {
            if (at..chunk_end).contains(&start) {
                at = stray(file, start..end, &mut failed_cubins, &mut found);
            }
        }
        at = at.max(chunk_end);
    }
    found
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
    if is_cubin(bytes) && *failed_cubins < MOST_FAILED_CUBINS {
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
