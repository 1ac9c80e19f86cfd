//! Finds a few more bytes in a small zstd frame than any level of the codec does.
//!
//! The codec chooses its matches by estimated prices. This tries small changes to its choice, encodes each, and keeps
//! those that are no larger. The result is an ordinary frame.

use std::ops::Range;
use std::ptr::NonNull;

use fastrand::Rng;
use memchr::memmem;
use zstd::zstd_safe::zstd_sys::{self as sys, ZSTD_Sequence, ZSTD_cParameter};

/// One block. In larger images, other settings of the codec move the size by more than this search would.
const MAX_IMAGE_BYTES: usize = 128 << 10;
/// How many bytes of image all trials may encode together. It takes a few seconds.
const BUDGET: usize = 256 << 20;
const MIN_MATCH: usize = 3;

/// Bytes that repeat those `distance` before them.
#[derive(Clone)]
struct Match {
    range: Range<usize>,
    distance: usize,
}

/// The smallest frame found for `image`. The search ends as soon as one has at most `goal` bytes.
pub fn shrink(image: &[u8], goal: usize) -> Option<Vec<u8>> {
    if !(MIN_MATCH + 1..=MAX_IMAGE_BYTES).contains(&image.len()) {
        return None;
    }
    let mut matches = Encoder::new()?.parse(image)?;
    let mut encoder = Encoder::new()?;
    let mut best = encoder.encode(image, &matches)?;
    // A fixed seed keeps builds reproducible.
    let mut rng = Rng::with_seed(0);
    for _ in 0..BUDGET / image.len().max(4096) {
        if best.len() <= goal {
            break;
        }
        if let Some(changed) = vary(image, &matches, &mut rng)
            && let Some(frame) = encoder.encode(image, &changed).filter(|frame| frame.len() <= best.len())
        {
            (matches, best) = (changed, frame);
        }
    }
    Some(best)
}

/// `matches` with one of them dropped, or with a new one near it.
fn vary(image: &[u8], matches: &[Match], rng: &mut Rng) -> Option<Vec<Match>> {
    let index = rng.choice(0..matches.len())?;
    if rng.u8(..5) == 0 {
        return Some([&matches[..index], &matches[index + 1..]].concat());
    }
    let Range { start, end } = matches[index].range;
    let at = (rng.choice([start, end])? + rng.usize(..=6)).checked_sub(3)?;
    let wanted = image.get(at..at + MIN_MATCH)?;
    let distance = if rng.bool() {
        // A distance that was just used costs the least.
        matches.get((index + rng.usize(..=5)).checked_sub(3)?)?.distance
    } else {
        at - rng.choice(memmem::find_iter(&image[..at + MIN_MATCH - 1], wanted).collect::<Vec<_>>())?
    };
    let repeats = |&position: &usize| position >= distance && image[position] == image[position - distance];
    let (before, after) = ((0..at).rev().take_while(repeats).count(), (at..image.len()).take_while(repeats).count());
    let start = if rng.bool() { at } else { at - before };
    let end = if rng.bool() { at + after } else { end.clamp(at, at + after) };
    let new = Match { range: start..end, distance };
    let heads = matches.iter().map(|old| Match { range: old.range.start..old.range.end.min(start), ..*old });
    let tails = matches.iter().map(|old| Match { range: old.range.start.max(end)..old.range.end, ..*old });
    (new.range.len() >= MIN_MATCH)
        .then(|| heads.chain([new]).chain(tails).filter(|it| it.range.len() >= MIN_MATCH).collect())
}

/// The codec's interface for matches, which its Rust bindings do not wrap.
struct Encoder(NonNull<sys::ZSTD_CCtx>);

#[allow(unsafe_code)]
impl Encoder {
    fn new() -> Option<Self> {
        // SAFETY: the context is checked for null before it is used, and is freed once, when it is dropped.
        unsafe {
            let encoder = Self(NonNull::new(sys::ZSTD_createCCtx())?);
            sys::ZSTD_CCtx_setParameter(encoder.0.as_ptr(), ZSTD_cParameter::ZSTD_c_compressionLevel, 22);
            sys::ZSTD_CCtx_setParameter(encoder.0.as_ptr(), ZSTD_cParameter::ZSTD_c_minMatch, MIN_MATCH as i32);
            Some(encoder)
        }
    }

    /// The matches that the codec would choose. The context is of no use afterwards.
    fn parse(self, image: &[u8]) -> Option<Vec<Match>> {
        let mut sequences = vec![ZSTD_Sequence { offset: 0, litLength: 0, matchLength: 0, rep: 0 }; image.len()];
        let (context, out) = (self.0.as_ptr(), sequences.as_mut_ptr());
        // SAFETY: both buffers are as long as the sizes that are given with them.
        let count =
            unsafe { sys::ZSTD_generateSequences(context, out, image.len(), image.as_ptr().cast(), image.len()) };
        let mut end = 0;
        // An error is a huge count.
        let matches = sequences.get(..count)?.iter().map(|sequence| {
            let start = end + sequence.litLength as usize;
            end = start + sequence.matchLength as usize;
            Match { range: start..end, distance: sequence.offset as usize }
        });
        Some(matches.filter(|it| !it.range.is_empty()).collect())
    }

    fn encode(&mut self, image: &[u8], matches: &[Match]) -> Option<Vec<u8>> {
        let ends = [0].into_iter().chain(matches.iter().map(|it| it.range.end));
        let sequences = ends.zip(matches).map(|(previous_end, Match { range, distance })| ZSTD_Sequence {
            offset: *distance as u32,
            litLength: (range.start - previous_end) as u32,
            matchLength: range.len() as u32,
            rep: 0,
        });
        let sequences: Vec<_> = sequences.collect();
        let mut frame = vec![0_u8; zstd::zstd_safe::compress_bound(image.len())];
        // SAFETY: each buffer is as long as the size that is given with it, and the matches lie in the image, in order.
        let size = unsafe {
            let (out, source) = (frame.as_mut_ptr().cast(), image.as_ptr().cast());
            let (context, count) = (self.0.as_ptr(), sequences.len());
            sys::ZSTD_compressSequences(context, out, frame.len(), sequences.as_ptr(), count, source, image.len())
        };
        frame.get(..size).map(<[u8]>::to_vec)
    }
}

impl Drop for Encoder {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: the context is valid, and is not used again.
        unsafe { sys::ZSTD_freeCCtx(self.0.as_ptr()) };
    }
}
