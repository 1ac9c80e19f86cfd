//! Decompresses fatbin entries.

use std::borrow::Cow;

use memmap2::MmapMut;
use zstd::bulk::Decompressor;

use super::error::Cause;
use super::fatbin::{Codec, Payload};
use super::limits;

/// The most that a byte can unpack to: LZ4 adds 255 to a length with each, and zstd fills 128 KiB from four.
const LZ4_RATIO: u64 = 255;
const ZSTD_RATIO: u64 = 32 << 10;

/// Unpacks one payload after another into the same buffer.
#[derive(Default)]
pub struct Unpacker {
    /// Mapped, so that a size that is only claimed costs no memory.
    buffer: Option<MmapMut>,
    zstd: Option<Decompressor<'static>>,
}

impl Unpacker {
    pub fn unpack<'a>(&'a mut self, payload: &Payload<'a>) -> Result<&'a [u8], Cause> {
        if payload.codec == Codec::Stored {
            return Ok(payload.bytes);
        }
        let size = unpacked_size(payload)?;
        let large_enough = self.buffer.take().filter(|buffer| buffer.len() >= size);
        let output = &mut self.buffer.insert(large_enough.map_or_else(|| allocate(size), Ok)?)[..size];
        decompress(payload, output, &mut self.zstd)?;
        Ok(output)
    }
}

/// Unpacks a payload that is to be kept.
pub fn unpack<'a>(payload: &Payload<'a>) -> Result<Cow<'a, [u8]>, Cause> {
    if payload.codec == Codec::Stored {
        return Ok(payload.bytes.into());
    }
    let size = unpacked_size(payload)?;
    let mut output = bytemuck::allocation::try_zeroed_vec(size).map_err(|()| no_memory(size))?;
    decompress(payload, &mut output, &mut None)?;
    Ok(output.into())
}

/// The size that a packed payload claims, if it can be true.
fn unpacked_size(payload: &Payload) -> Result<usize, Cause> {
    let ratio = match payload.codec {
        Codec::Lz4 => LZ4_RATIO,
        Codec::Zstd => ZSTD_RATIO,
        _ => return Err(Cause::damaged("it is packed in a way that custack does not know")),
    };
    Cause::check_size(payload.unpacked_size, limits::IMAGE_BYTES)?;
    let possible = payload.unpacked_size <= payload.bytes.len() as u64 * ratio;
    usize::try_from(payload.unpacked_size).ok().filter(|_| possible).ok_or_else(|| wrong_size(payload))
}

fn decompress(payload: &Payload, output: &mut [u8], zstd: &mut Option<Decompressor<'static>>) -> Result<(), Cause> {
    let written = if payload.codec == Codec::Lz4 {
        let written = lz4_flex::block::decompress_into(payload.bytes, output);
        written.map_err(|error| Cause::Damaged(format!("LZ4: {error}")))?
    } else {
        let written = zstd.get_or_insert_default().decompress_to_buffer(payload.bytes, output);
        written.map_err(|error| Cause::Damaged(format!("zstd: {error}")))?
    };
    if written == output.len() { Ok(()) } else { Err(wrong_size(payload)) }
}

fn allocate(size: usize) -> Result<MmapMut, Cause> {
    // With room to spare, the buffer is seldom replaced and its pages faulted in anew.
    let buffer =
        MmapMut::map_anon(size.saturating_mul(4).clamp(64 << 20, size.max(256 << 20))).map_err(|_| no_memory(size))?;
    // Huge pages save most of the faults, where the system has them. A small image does not pay for clearing one.
    #[cfg(target_os = "linux")]
    let _ = buffer.advise_range(memmap2::Advice::HugePage, 1 << 20, buffer.len() - (1 << 20));
    Ok(buffer)
}

fn no_memory(size: usize) -> Cause {
    Cause::Io(format!("no memory for its {size} bytes"))
}

fn wrong_size(payload: &Payload) -> Cause {
    Cause::Damaged(format!("it does not unpack to the {} bytes that it claims", payload.unpacked_size))
}
