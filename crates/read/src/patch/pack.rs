//! Compresses an image, with as much effort as its room demands.

use std::io;

use lz4::block::CompressionMode;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter::{self, MinMatch, SearchLog, TargetLength};

use super::reparse;
use crate::input::fatbin::Codec;

/// From the quickest to the tightest.
const LZ4_LEVELS: [i32; 3] = [4, 9, 12];
/// Likewise. Which of the last few wins differs from one image to the next.
const ZSTD_SETTINGS: [(i32, &[CParameter]); 8] = [
    (3, &[]),
    (9, &[]),
    (19, &[]),
    (22, &[]),
    (22, &[TargetLength(128)]),
    (22, &[SearchLog(3)]),
    (22, &[MinMatch(4)]),
    (22, &[TargetLength(4096), SearchLog(12)]),
];
/// How many efforts there are to try. The last is a search.
pub const EFFORTS: usize = ZSTD_SETTINGS.len() + 1;

/// `None` if the codec has no such effort. `goal` is a size that would do.
pub fn pack(image: &[u8], codec: Codec, effort: usize, goal: usize) -> io::Result<Option<Vec<u8>>> {
    match (codec, ZSTD_SETTINGS.get(effort)) {
        (Codec::Lz4, _) => {
            let mode = LZ4_LEVELS.get(effort).map(|&level| CompressionMode::HIGHCOMPRESSION(level));
            mode.map(|mode| lz4::block::compress(image, Some(mode), false)).transpose()
        }
        (Codec::Zstd, Some(&(level, parameters))) => {
            let mut compressor = Compressor::new(level)?;
            for &parameter in parameters {
                compressor.set_parameter(parameter)?;
            }
            compressor.compress(image).map(Some)
        }
        (Codec::Zstd, None) => Ok(reparse::shrink(image, goal)),
        (Codec::Stored | Codec::Unknown, _) => Ok(None),
    }
}
