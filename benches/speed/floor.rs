//! The least that any reader must do: unpack each cubin of a library, or inflate each member of a wheel.
//!
//! It shares no code with custack, so that a slow reader can't slow its own yardstick.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;
use std::process::Command;

use memchr::memmem;
use memmap2::{Advice, Mmap, MmapMut};
use object::{Object, ObjectSection};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The argument that makes the benchmark's own program do the unpacking, so that it is timed as custack is.
pub const FLAG: &str = "--floor";

const FATBIN_SIGNATURE: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
/// A cubin, and a concatenated group.
const KINDS: [usize; 2] = [2, 0x100];
const LZ4_FLAG: usize = 0x2000;
const ZSTD_FLAG: usize = 0x8000;
const BUFFER_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Payload {
    start: usize,
    bytes: usize,
    is_zstd: bool,
}

/// The command that unpacks the cubins of `library`. They are found now and listed in `list`, so that is not timed.
pub fn unpacking(library: &Path, list: &Path) -> impl Fn() -> Command {
    // In a process of its own, since a child's peak memory starts from this one's.
    assert!(command("list", &[library, list]).status().unwrap().success());
    move || command("unpack", &[library, list])
}

/// The command that inflates a wheel.
pub fn inflating(wheel: &Path) -> Command {
    command("inflate", &[wheel])
}

fn command(job: &str, paths: &[&Path]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([FLAG, job]).args(paths);
    command
}

/// Runs one of those commands.
pub fn run(arguments: &[String]) {
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["inflate", wheel] => inflate(wheel.as_ref()),
        ["list", library, list] => {
            fs::write(list, serde_json::to_vec(&payloads(&map(library.as_ref()))).unwrap()).unwrap()
        }
        ["unpack", library, list] => unpack(&map(library.as_ref()), &fs::read(list).unwrap()),
        _ => panic!("{FLAG} has no such job: {arguments:?}"),
    }
}

#[allow(unsafe_code)]
fn map(path: &Path) -> Mmap {
    // SAFETY: nothing writes to the benchmark's inputs.
    unsafe { Mmap::map(&File::open(path).unwrap()) }.unwrap()
}

/// The packed cubins of each fatbin, but for relocatable code, which a library also holds linked.
fn payloads(file: &[u8]) -> Vec<Payload> {
    let number = |at: usize, bytes| file[at..][..bytes].iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let relocatable =
        object::File::parse(file).unwrap().section_by_name("__nv_relfatbin").and_then(|it| it.file_range());
    let is_linked = |at: usize| relocatable.is_none_or(|(start, size)| !(start..start + size).contains(&(at as u64)));
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(skipped) = memmem::find(&file[at..], FATBIN_SIGNATURE) {
        at += skipped + 16;
        let end = at.checked_add(number(at - 8, 8)).filter(|&end| end <= file.len()).unwrap_or(at);
        while at < end {
            let (start, flags) = (at + number(at + 4, 4), number(at + 40, 8));
            if KINDS.contains(&number(at, 2)) && is_linked(at) && flags & (LZ4_FLAG | ZSTD_FLAG) != 0 {
                found.push(Payload { start, bytes: number(at + 16, 4), is_zstd: flags & ZSTD_FLAG != 0 });
            }
            at = start + number(at + 8, 8);
        }
    }
    found
}

fn unpack(file: &[u8], list: &[u8]) {
    thread_local! {
        static TOOLS: RefCell<(MmapMut, zstd::bulk::Decompressor<'static>)> = {
            let buffer = MmapMut::map_anon(BUFFER_BYTES).unwrap();
            // Not every system has huge pages.
            let _ = buffer.advise(Advice::HugePage);
            RefCell::new((buffer, Default::default()))
        };
    }
    serde_json::from_slice::<Vec<Payload>>(list).unwrap().par_iter().with_max_len(1).for_each(|payload| {
        let packed = &file[payload.start..][..payload.bytes];
        TOOLS.with_borrow_mut(|(buffer, zstd)| match payload.is_zstd {
            true => zstd.decompress_to_buffer(packed, &mut buffer[..]).unwrap(),
            false => lz4_flex::block::decompress_into(packed, buffer).unwrap(),
        });
    });
}

fn inflate(wheel: &Path) {
    let file = map(wheel);
    let zip = zip::ZipArchive::new(io::Cursor::new(&file[..])).unwrap();
    (0..zip.len()).into_par_iter().with_max_len(1).for_each(|index| {
        let mut zip = zip.clone();
        io::copy(&mut BufReader::with_capacity(1 << 20, zip.by_index(index).unwrap()), &mut io::sink()).unwrap();
    });
}
