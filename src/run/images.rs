//! The cubins that the program loaded. They wait on disk, since libraries load far more than they launch.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::FileExt;

use custack_model::Frame;

/// The driver runs these on a stack of its own, and importing them leaves a module's kernels where the others are.
const PLAIN_IMPORTS: [&str; 6] = ["vprintf", "vfprintf", "malloc", "free", "__assertfail", "__profile"];

/// An image's place in [`Images`]. Equal bytes get one id, whichever process loaded them.
pub type ImageId = usize;

pub struct Images {
    spool: File,
    spooled: u64,
    stored: Vec<Stored>,
    by_content: HashMap<(u64, usize), ImageId>,
    by_function: HashMap<u64, Vec<ImageId>>,
}

struct Stored {
    offset: u64,
    length: usize,
    imports: Vec<String>,
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    hasher.finish()
}

impl Images {
    pub fn new() -> io::Result<Self> {
        let (stored, by_content, by_function) = Default::default();
        Ok(Self { spool: tempfile::tempfile()?, spooled: 0, stored, by_content, by_function })
    }

    pub fn add(&mut self, cubin: &[u8]) -> io::Result<ImageId> {
        let content = (hash(cubin), cubin.len());
        if let Some(&id) = self.by_content.get(&content) {
            return Ok(id);
        }
        let module = custack_read::cubin::read(cubin, None).map_err(io::Error::other)?;
        self.spool.write_all_at(cubin, self.spooled)?;
        let (id, mut imports) = (self.stored.len(), Vec::new());
        for function in &module.functions {
            if function.is_kernel {
                self.by_function.entry(hash(function.symbol.as_bytes())).or_default().push(id);
            } else if matches!(function.frame, Frame::Driver | Frame::External)
                && !PLAIN_IMPORTS.contains(&&*function.symbol)
            {
                imports.push(function.symbol.to_string());
            }
        }
        self.stored.push(Stored { offset: self.spooled, length: cubin.len(), imports });
        self.spooled += cubin.len() as u64;
        self.by_content.insert(content, id);
        Ok(id)
    }

    /// The images that seem to define this kernel.
    pub fn defining(&self, symbol: &str) -> &[ImageId] {
        self.by_function.get(&hash(symbol.as_bytes())).map_or(&[], Vec::as_slice)
    }

    /// The functions of the device runtime that an image imports.
    pub fn imports(&self, id: ImageId) -> &[String] {
        &self.stored[id].imports
    }

    pub fn read(&self, id: ImageId) -> io::Result<Vec<u8>> {
        let mut cubin = vec![0; self.stored[id].length];
        self.spool.read_exact_at(&mut cubin, self.stored[id].offset).map(|()| cubin)
    }
}
