//! Decompresses fatbin entries into a buffer that is used again.

use memmap2::MmapMut;
use zstd::bulk::Decompressor;

use super::error::Cause;
use super::fatbin::{Codec, Payload};
use super::limits;

/// The most that a byte can unpack to: LZ4 adds 255 to a length with each, and zstd fills 128 KiB from four.
const LZ4_RATIO: u64 = 255;
const ZSTD_RATIO: u64 = 32 << 10;

#[derive(Default)]
pub struct Unpacker {
    /// Mapped, so that a size that is only claimed costs no memory.
    buffer: Option<MmapMut>,
    zstd: Option<Decompressor<'static>>,
}

impl Unpacker {
    pub fn unpack<'a>(&'a mut self, payload: &Payload<'a>) -> Result<&'a [u8], Cause> {
        let (output, written) = match payload.codec {
            Codec::Stored => return Ok(payload.bytes),
            Codec::Unknown => return Err(Cause::damaged("it is packed in a way that custack does not know")),
            Codec::Lz4 => {
                let output = room(&mut self.buffer, payload, LZ4_RATIO)?;
                let written = lz4_flex::block::decompress_into(payload.bytes, output);
                (output, written.map_err(|error| Cause::Damaged(format!("LZ4: {error}")))?)
            }
            Codec::Zstd => {
                let output = room(&mut self.buffer, payload, ZSTD_RATIO)?;
                let written = self.zstd.get_or_insert_default().decompress_to_buffer(payload.bytes, output);
                (output, written.map_err(|error| Cause::Damaged(format!("zstd: {error}")))?)
            }
        };
        if written == output.len() { Ok(output) } else { Err(wrong_size(payload)) }
    }
}

/// As much of `buffer` as the payload unpacks to.
fn room<'a>(buffer: &'a mut Option<MmapMut>, payload: &Payload, ratio: u64) -> Result<&'a mut [u8], Cause> {
    Cause::check_size(payload.unpacked_size, limits::IMAGE_BYTES)?;
    let possible = payload.unpacked_size <= payload.bytes.len() as u64 * ratio;
    let size = usize::try_from(payload.unpacked_size).ok().filter(|_| possible).ok_or_else(|| wrong_size(payload))?;
    let large_enough = buffer.take().filter(|buffer| buffer.len() >= size);
    Ok(&mut buffer.insert(large_enough.map_or_else(|| allocate(size), Ok)?)[..size])
}

fn allocate(size: usize) -> Result<MmapMut, Cause> {
    // With room to spare, the buffer is seldom replaced and its pages faulted in anew.
    let buffer = MmapMut::map_anon(size.saturating_mul(4).clamp(16 << 20, size.max(256 << 20)))
        .map_err(|error| Cause::Io(format!("no memory for its {size} bytes: {error}")))?;
    // Huge pages save most of the faults, where the system has them. A small image does not pay for clearing one.
    #[cfg(target_os = "linux")]
    let _ = buffer.advise_range(memmap2::Advice::HugePage, 1 << 20, buffer.len() - (1 << 20));
    Ok(buffer)
}

fn wrong_size(payload: &Payload) -> Cause {
    Cause::Damaged(format!("it does not unpack to the {} bytes that it claims", payload.unpacked_size))
}
