//! Compresses an image, with as much effort as its room demands.

use std::io;

use lz4::block::CompressionMode;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter::{self, MinMatch, SearchLog, TargetLength};

use crate::input::fatbin::Codec;

/// From the quickest to the tightest.
const LZ4_LEVELS: [i32; 3] = [4, 9, 12];
/// Likewise. Which of the last few wins differs from one image to the next.
const ZSTD_SETTINGS: [(i32, &[CParameter]); 9] = [
    (3, &[]),
    (9, &[]),
    (16, &[]),
    (19, &[]),
    (22, &[]),
    (22, &[MinMatch(4)]),
    (22, &[MinMatch(5)]),
    (22, &[TargetLength(48)]),
    (22, &[TargetLength(4096), SearchLog(12)]),
];
/// How many efforts there are to try.
pub const EFFORTS: usize = ZSTD_SETTINGS.len();

/// `None` if the codec has no such effort.
pub fn pack(image: &[u8], codec: Codec, effort: usize) -> io::Result<Option<Vec<u8>>> {
    match codec {
        Codec::Lz4 => {
            let mode = LZ4_LEVELS.get(effort).map(|&level| CompressionMode::HIGHCOMPRESSION(level));
            mode.map(|mode| lz4::block::compress(image, Some(mode), false)).transpose()
        }
        Codec::Zstd => {
            let (level, parameters) = ZSTD_SETTINGS[effort];
            let mut compressor = Compressor::new(level)?;
            for &parameter in parameters {
                compressor.set_parameter(parameter)?;
            }
            compressor.compress(image).map(Some)
        }
        Codec::Stored | Codec::Unknown => Ok(None),
    }
}
