//! Finds the device code in whatever the user names, and hands it on one image at a time.
//!
//! An input is recognised by its content. Files are mapped, and their pages are given back as the scan goes on, so
//! memory follows the largest image and not the input.

mod archive;
mod binary;
pub(crate) mod blob;
mod cache;
mod early_results;
mod error;
pub(crate) mod fatbin;
mod fingerprint;
mod folder;
mod foreign;
mod host;
mod image;
pub(crate) mod kind;
pub mod limits;
mod linked_code;
mod lto;
mod options;
mod package;
mod place;
mod registration;
mod scan_result;
mod scanner;
mod search;
mod select;
mod sieve;
mod sigbus;
mod speculative_scan;
mod text;
pub(crate) mod unpack;
mod wheel;

use std::path::PathBuf;

pub use error::{Cause, Error};
pub use image::{Bundle, Content, Image, KeptCubin, Ptx, Selection, SourcePtx, Unreadable};
pub use linked_code::LinkedCode;
pub use options::Options;
use rayon::prelude::*;
pub use scan_result::{Account, DeviceLink, Scanned};
use scanner::Scanner;
pub use sigbus::survive_shrinking_files;
pub use text::decoded;

/// Calls `visit`, on the thread pool, for each image in `inputs`: files, folders, or `-` for standard input.
///
/// `visit` should have no effect but its result, since some results are dropped, such as that of an image in a
/// wheel whose section was guessed wrong.
pub fn scan<T: Send>(inputs: &[PathBuf], options: &Options, visit: impl Fn(Image<'_>) -> T + Sync) -> Scanned<T> {
    let listings = folder::list(inputs);
    let total = listings.iter().flat_map(|listing| &listing.files).map(|file| file.size).sum();
    let mut scanner = Scanner::new(options, total, &visit);
    if options.merges_copies && listings.iter().any(|listing| listing.files.len() > 1) {
        scanner = scanner.finding_copies();
    }
    let found = match &listings[..] {
        // One small cubin is done sooner than the pool's threads start.
        [only] => vec![scanner.listing(only)],
        _ => listings.par_iter().map(|listing| scanner.listing(listing)).collect(),
    };
    let mut scanned = Scanned::default();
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
    let mut scanned = Scanned::default();
    found.conclude(&folder::Listing::new(name), options.archs, &mut scanned);
    scanned
}
