//! The cubins that the program loaded. They wait on disk, since libraries load far more than they launch.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use custack_model::{Arch, Frame, Function};

use super::content_key::ContentKey;
use super::source_ptx::PtxFinder;
use super::static_bounds::LoadedImage;

/// An image's place in [`Images`]. Equal bytes get one id, whichever process loaded them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ImageId(usize);

pub struct Images {
    spool: File,
    spooled: u64,
    stored: Vec<Stored>,
    by_content: HashMap<ContentKey, ImageId>,
    by_kernel: HashMap<ContentKey, Vec<ImageId>>,
    ptx_finder: PtxFinder,
}

struct Stored {
    offset: u64,
    length: usize,
    imports: Vec<String>,
    /// What to find its PTX by, if it calls pointers.
    ptx_wanted: Option<(ContentKey, Arch)>,
    ptx: Option<Vec<u8>>,
}

impl Images {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            spool: tempfile::tempfile()?,
            spooled: 0,
            stored: Vec::new(),
            by_content: HashMap::new(),
            by_kernel: HashMap::new(),
            ptx_finder: PtxFinder::default(),
        })
    }

    pub fn add(&mut self, cubin: &[u8]) -> io::Result<ImageId> {
        let content = ContentKey::of(cubin);
        if let Some(&id) = self.by_content.get(&content) {
            return Ok(id);
        }
        let module = custack_read::cubin::read(cubin, None).map_err(io::Error::other)?;
        self.spool.write_all_at(cubin, self.spooled)?;
        let (id, mut imports) = (ImageId(self.stored.len()), Vec::new());
        for function in &module.functions {
            if function.is_kernel {
                self.by_kernel.entry(ContentKey::of(function.symbol.as_bytes())).or_default().push(id);
            } else if matches!(function.frame, Frame::Driver | Frame::External) && !function.is_from_libc() {
                imports.push(function.symbol.to_string());
            }
        }
        let calls_pointers = module.functions.iter().any(Function::calls_pointer);
        let ptx_wanted = module.arch.filter(|_| calls_pointers).map(|arch| (content, arch));
        self.stored.push(Stored { offset: self.spooled, length: cubin.len(), imports, ptx_wanted, ptx: None });
        self.spooled += cubin.len() as u64;
        self.by_content.insert(content, id);
        Ok(id)
    }

    /// Looks for an image's PTX in the files of the process that has loaded it, if that is of use.
    pub fn find_ptx(&mut self, id: ImageId, process: u32) {
        let stored = &mut self.stored[id.0];
        if let Some((content, arch)) = stored.ptx_wanted.take() {
            stored.ptx = self.ptx_finder.find(content, arch, process);
        }
    }

    /// The images that seem to define this kernel.
    pub fn defining(&self, symbol: &str) -> &[ImageId] {
        self.by_kernel.get(&ContentKey::of(symbol.as_bytes())).map_or(&[], Vec::as_slice)
    }

    /// The functions of the device runtime that an image imports. Those of the C library leave the stack where it is.
    pub fn imports(&self, id: ImageId) -> &[String] {
        &self.stored[id.0].imports
    }

    pub fn read(&self, id: ImageId) -> io::Result<LoadedImage<'_>> {
        let stored = &self.stored[id.0];
        let mut cubin = vec![0; stored.length];
        self.spool.read_exact_at(&mut cubin, stored.offset)?;
        Ok(LoadedImage { cubin, ptx: stored.ptx.as_deref() })
    }
}
