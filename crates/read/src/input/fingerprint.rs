//! Finds the images that a folder holds twice, as in an object and in the program that it went into.

use std::sync::Arc;

use custack_model::{Arch, Launch};
use rustc_hash::FxHashMap;
use twox_hash::XxHash3_128;

use super::image::{Content, Image};

/// An image's bytes and all else that its analysis depends on, and the file that it is in.
pub struct Fingerprint {
    key: Key,
    file: Arc<str>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    hash: u128,
    gpus: Vec<Arch>,
    is_relocatable: bool,
    launch: Option<Launch>,
}

impl Fingerprint {
    pub fn of(image: &Image, seed: u64) -> Option<Self> {
        let (bytes, provenance) = match &image.content {
            Content::Cubin(bundle) => (bundle.cubin, &bundle.provenance),
            Content::Ptx(ptx) => (ptx.text, &ptx.provenance),
            Content::Log(_) | Content::Unreadable(_) => return None,
        };
        // A fatbin pads its images.
        let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let key = Key {
            hash: XxHash3_128::oneshot_with_seed(seed, &bytes[..length]),
            gpus: image.selection.gpus.clone(),
            is_relocatable: image.selection.is_relocatable,
            launch: provenance.launch.clone(),
        };
        Some(Self { key, file: image.origin.input.clone() })
    }
}

/// The images so far, each with the first file that had it.
#[derive(Default)]
pub struct Originals(FxHashMap<Key, Arc<str>>);

impl Originals {
    /// Whether an earlier file had this image. A library that repeats an image does so for a reason of its own.
    pub fn is_copy(&mut self, Fingerprint { key, file }: Fingerprint) -> bool {
        *self.0.entry(key).or_insert_with(|| file.clone()) != file
    }
}
