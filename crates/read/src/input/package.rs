//! Compressed files and tar archives, which are read as streams. A `.deb` or `.conda` is an archive of these.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use super::error::Cause;
use super::kind::Compression;
use super::place::Place;
use super::scan_result::Found;
use super::scanner::Scanner;

/// What may stand between two members of a tar: headers, and a long name or link, which is held in memory.
const TAR_HEADER_BYTES: u64 = 1 << 20;
const TAR_BLOCK_BYTES: usize = 512;
/// The most memory that a compressed stream may ask for: 2 GiB, as `zstd --long=31` does.
const WINDOW_LOG: u32 = 31;

impl<T: Send> Scanner<'_, T> {
    pub fn compressed(&self, format: Compression, packed: &mut dyn Read, place: &Place) -> Result<Found<T>, Cause> {
        let packed = BufReader::with_capacity(256 << 10, packed);
        let decoder: Box<dyn Read> = match format {
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Compression::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, 1 << (WINDOW_LOG - 10))),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(WINDOW_LOG)?;
                Box::new(decoder)
            }
        };
        self.stream(&mut place.allowance.spent_by(decoder), &place.unpacked())
    }

    /// Damage ends a tar, but the members before it count.
    pub fn tar(&self, stream: &mut dyn Read, place: &Place) -> Found<T> {
        let mut found = Found::empty(Cause::NoDeviceCode("a tar archive"));
        if let Err(cause) = self.tar_members(stream, place, &mut found) {
            found = found.merge(self.broken(place.origin.clone(), None, cause));
        }
        found
    }

    fn tar_members(&self, stream: &mut dyn Read, place: &Place, found: &mut Found<T>) -> Result<(), Cause> {
        let room = Cell::new(TAR_HEADER_BYTES);
        let mut archive = tar::Archive::new(Rationed { stream, room: &room });
        // Archives that were joined end to end have blocks of zeros between them. Reading to the very end also checks
        // the checksum of a compressed one.
        archive.set_ignore_zeros(true);
        for member in archive.entries()? {
            let mut member = member.map_err(tar_damage)?;
            let (size, is_sparse) = (member.size(), member.header().entry_type().is_gnu_sparse());
            // The holes of a sparse member pass through no decoder, which would count them.
            if is_sparse {
                place.allowance.spend(size)?
            } else {
                place.allowance.check(size)?
            };
            room.set(size.saturating_add(TAR_HEADER_BYTES));
            let inner = place.member(&member.path_bytes(), 0, 1);
            let mut content = (&mut member).take(size);
            let scanned = self.stream(&mut content, &inner);
            io::copy(&mut content, &mut io::sink())?;
            if content.limit() > 0 {
                return Err(Cause::Truncated("its last member ends past the last byte".into()));
            }
            *found = std::mem::take(found).merge(self.or_broken(scanned, &inner));
            room.set(TAR_HEADER_BYTES);
        }
        Ok(())
    }
}

/// The tar crate gives all its complaints the same kind.
fn tar_damage(error: io::Error) -> Cause {
    match Cause::from(error) {
        Cause::Io(complaint) => Cause::Damaged(complaint),
        cause => cause,
    }
}

/// Fails once more than `room` bytes that are not padding have been read.
struct Rationed<'a> {
    stream: &'a mut dyn Read,
    room: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.stream.read(buffer)?;
        // tar reads one header at a time, and `tar -b` pads with any number of empty ones.
        let is_padding = bytes <= TAR_BLOCK_BYTES && buffer[..bytes].iter().all(|&byte| byte == 0);
        let room = self.room.get().checked_sub(if is_padding { 0 } else { bytes as u64 });
        self.room.set(room.ok_or_else(|| io::Error::other("a member's header is longer than 1 MiB"))?);
        Ok(bytes)
    }
}
