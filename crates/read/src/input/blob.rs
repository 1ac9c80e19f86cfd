//! A file's bytes, in memory or mapped.

use std::cell::OnceCell;
use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::Mmap;

/// Below this size, reading a file is faster than mapping it.
const MAP_FROM: u64 = 128 << 10;
/// A stream longer than this goes to a temporary file.
const SPILL_FROM: u64 = 16 << 20;
/// Small enough to be still in the cache when it is written.
const SPILL_CHUNK: usize = 512 << 10;
/// Mapped pages are given back each time that this many bytes have been read.
const RELEASE_AFTER: usize = 16 << 20;
/// What the system maps when one byte is read.
pub const FAULT_SIZE: usize = 64 << 10;

pub enum Blob<'a> {
    Borrowed(&'a [u8]),
    Owned(Vec<u8>),
    Mapped { map: Mmap, touched: AtomicUsize },
}

impl Blob<'_> {
    /// A regular file of `size` bytes, of which `head` has been read.
    pub fn of_file(mut head: Vec<u8>, mut file: &File, size: u64) -> io::Result<Self> {
        if size >= MAP_FROM {
            return Self::map(file);
        }
        file.read_to_end(&mut head)?;
        Ok(Self::Owned(head))
    }

    /// All of a stream. A long one goes to `spill`, and `on_chunk` is told of each chunk that has been written there.
    pub fn of_stream<'s>(
        mut stream: impl Read,
        spill: &'s OnceCell<File>,
        mut on_chunk: impl FnMut(&'s File, &[u8]),
    ) -> io::Result<Self> {
        let mut chunk = Vec::new();
        if stream.by_ref().take(SPILL_FROM).read_to_end(&mut chunk)? < SPILL_FROM as usize {
            return Ok(Self::Owned(chunk));
        }
        let no_room = |error| io::Error::other(format!("no room for it in {}: {error}", env::temp_dir().display()));
        let file = tempfile::tempfile().map_err(no_room)?;
        let mut file = spill.get_or_init(|| file);
        while !chunk.is_empty() {
            file.write_all(&chunk).map_err(no_room)?;
            on_chunk(file, &chunk);
            chunk.clear();
            chunk.shrink_to(SPILL_CHUNK);
            stream.by_ref().take(SPILL_CHUNK as u64).read_to_end(&mut chunk)?;
        }
        Self::map(file)
    }

    #[allow(unsafe_code)]
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: another process could change the file under the map, which no reader of mapped files can prevent.
        // Every read of it is bounds-checked, and the scanner reports a file that changed.
        Ok(Self::Mapped { map: unsafe { Mmap::map(file) }?, touched: AtomicUsize::new(0) })
    }

    /// The bytes in `range`, a piece at a time, so that they need not all be in memory at once.
    pub fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self[range].chunks(RELEASE_AFTER).inspect(|piece| self.touch(piece.len()))
    }

    /// Records that `bytes` more have been read, which now and then gives the mapped pages back.
    pub fn touch(&self, bytes: usize) {
        if let Self::Mapped { map, touched } = self
            && touched.fetch_add(bytes, Ordering::Relaxed) + bytes >= RELEASE_AFTER
        {
            touched.store(0, Ordering::Relaxed);
            release(map);
        }
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn release(map: &Mmap) {
    // SAFETY: the map is shared and read-only, so a page that is still in use comes back with the same bytes.
    // If the call fails, the pages merely stay.
    let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
}

/// Windows trims a process's mapped pages by itself.
#[cfg(not(unix))]
fn release(_: &Mmap) {}

impl Deref for Blob<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Mapped { map, .. } => map,
        }
    }
}

/// A part of a blob: all of a file, or one member of an archive.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub bytes: &'a [u8],
    pub blob: &'a Blob<'a>,
}

impl<'a> From<&'a Blob<'a>> for View<'a> {
    fn from(blob: &'a Blob<'a>) -> Self {
        Self { bytes: blob, blob }
    }
}
