//! Finds the device code in whatever the user names, and hands it on one image at a time.
//!
//! An input is recognised by its content. Files are mapped, and their pages are given back as the scan goes on, so
//! memory follows the largest image and not the input.

mod archive;
mod binary;
mod blob;
mod error;
mod fatbin;
mod folder;
mod host;
mod image;
mod kind;
pub mod limits;
mod scan_result;
mod scanner;
mod search;
mod select;
mod sigbus;
mod speculative_scan;
mod text;
mod unpack;
mod wheel;

use std::path::PathBuf;

use custack_model::{Arch, ImageLocation};
pub use error::{Cause, Error};
pub use image::{CompanionPtx, Content, Image, Unreadable};
use rayon::prelude::*;
use scanner::Scanner;
pub use sigbus::survive_shrinking_files;
pub use text::decoded;

/// What to look for, and whom to tell.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Only code that one of these covers is unpacked; empty means all.
    ///
    /// Logs, and the suffix of a cubin outside a fatbin, are known only to their readers, which must filter again.
    pub archs: &'a [Arch],
    /// Called from any thread with the bytes of input that are done, and their total (0 for pipes).
    pub progress: Option<&'a (dyn Fn(u64, u64) + Sync)>,
}

/// What a scan gives.
#[derive(Debug)]
pub struct Scanned<T> {
    /// What the visitor returned, in the order of the inputs and of the images in them.
    pub results: Vec<T>,
    /// Why named inputs could not be used. Such an input has no results.
    pub errors: Vec<Error>,
    /// What was left out with nothing lost, such as a link loop. Each names its file.
    pub notes: Vec<String>,
}

/// Calls `visit`, on the thread pool, for each image in `inputs`: files, folders, or `-` for standard input.
///
/// `visit` should have no effect but its result, since some results are dropped: that of an image that turns out to be
/// the relocatable original of linked code, and that of one in a wheel whose section was guessed wrong.
pub fn scan<T: Send>(inputs: &[PathBuf], options: &Options, visit: impl Fn(Image<'_>) -> T + Sync) -> Scanned<T> {
    let listings = folder::list(inputs);
    let total = listings.iter().flat_map(|listing| &listing.files).map(|file| file.size).sum();
    let scanner = Scanner::new(options, total, &visit);
    let found = match &listings[..] {
        // One small cubin is done sooner than the pool's threads start.
        [only] => vec![scanner.listing(only)],
        _ => listings.par_iter().map(|listing| scanner.listing(listing)).collect(),
    };
    let mut scanned = Scanned { results: Vec::new(), errors: Vec::new(), notes: Vec::new() };
    for (listing, found) in listings.iter().zip(found) {
        found.conclude(listing, options.archs, &mut scanned);
    }
    scanned
}

/// Like [`scan`], for one input that is already in memory. `name` stands for its path.
pub fn scan_bytes<T: Send>(
    name: &str,
    bytes: &[u8],
    options: &Options,
    visit: impl Fn(Image<'_>) -> T + Sync,
) -> Scanned<T> {
    let found = Scanner::new(options, bytes.len() as u64, &visit).memory(name, bytes);
    let mut scanned = Scanned { results: Vec::new(), errors: Vec::new(), notes: Vec::new() };
    found.conclude(&folder::Listing::new(name), options.archs, &mut scanned);
    scanned
}
