//! A file's bytes, in memory or mapped.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::Mmap;

/// Below this size, reading a file is faster than mapping it.
const MAP_FROM: u64 = 128 << 10;
/// A stream longer than this goes to a temporary file.
const SPILL_FROM: u64 = 32 << 20;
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

    /// All of a stream.
    pub fn of_stream(mut stream: impl Read) -> io::Result<Self> {
        let mut start = Vec::new();
        if stream.by_ref().take(SPILL_FROM).read_to_end(&mut start)? < SPILL_FROM as usize {
            return Ok(Self::Owned(start));
        }
        let no_room =
            |error| io::Error::other(format!("no room for it in {}: {error}", std::env::temp_dir().display()));
        let file = tempfile::tempfile().map_err(no_room)?;
        let mut writer = BufWriter::with_capacity(1 << 20, &file);
        io::copy(&mut io::Cursor::new(start).chain(stream), &mut writer)?;
        writer.into_inner().map_err(|error| no_room(error.into_error()))?;
        Self::map(&file)
    }

    #[allow(unsafe_code)]
    fn map(file: &File) -> io::Result<Self> {
        // SAFETY: another process could change the file under the map, which no reader of mapped files can prevent.
        // Every read of it is bounds-checked, and the scanner reports a file that changed.
        Ok(Self::Mapped { map: unsafe { Mmap::map(file) }?, touched: AtomicUsize::new(0) })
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
