//! Finds the PTX that a loaded cubin was made from, whose prototypes tell where its pointer calls can go.
//!
//! CUPTI reports the cubin alone, so its fatbin is looked for in the program and its libraries.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;

use custack_model::{Arch, Function};
use custack_read::cubin;
use custack_read::input::{self, Content, Image};

use super::content_key::ContentKey;

/// Each file is read once for each architecture, and only until a cubin is found.
#[derive(Default)]
pub struct PtxFinder {
    scanned: HashSet<(PathBuf, Arch)>,
    /// For the cubins in those files that call pointers.
    found: HashMap<ContentKey, Option<Vec<u8>>>,
}

impl PtxFinder {
    /// The PTX beside a cubin that calls pointers, in the files of a process that is still running.
    pub fn find(&mut self, cubin: ContentKey, arch: Arch, process: u32) -> Option<Vec<u8>> {
        for file in code_files(process) {
            if !self.found.contains_key(&cubin) && self.scanned.insert((file.clone(), arch)) {
                let scanned = input::scan(&[file], &input::Options { archs: &[arch], ..Default::default() }, ptx_of);
                self.found.extend(scanned.results.into_iter().flatten());
            }
        }
        self.found.get_mut(&cubin)?.take()
    }
}

fn ptx_of(image: Image) -> Option<(ContentKey, Option<Vec<u8>>)> {
    let Content::Cubin(bundle) = image.content else { return None };
    let calls_pointers = cubin::read(bundle.cubin, image.arch).ok()?.functions.iter().any(Function::calls_pointer);
    let ptx = || Some(bundle.ptx?.read().ok()?.into_owned());
    calls_pointers.then(|| (ContentKey::of(bundle.cubin), ptx()))
}

/// The program and its libraries, the smallest first.
fn code_files(process: u32) -> Vec<PathBuf> {
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let executable = maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|rights| rights.contains('x')));
    let paths = executable.filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let mut files: Vec<_> =
        paths.filter_map(|path| Some((path.metadata().ok().filter(|it| it.is_file())?.len(), path))).collect();
    files.sort();
    files.into_iter().map(|(_, path)| path).collect()
}
