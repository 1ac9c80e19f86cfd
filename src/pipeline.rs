//! Takes each image of the input through its reader and the analysis.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::path::PathBuf;

use rayon::prelude::*;

use crate::analysis::{Settings, Unit, link};
use crate::input::{self, CompanionPtx, Content, Image, Origin, Scanned};
use crate::model::{Arch, Module};
use crate::readers::{cubin, ptx};

/// What the input holds.
pub enum Item<'i, 'a> {
    /// Code, with its analysis.
    Code(&'i Unit<'a>),
    /// A build log.
    Log(Origin, &'i mut dyn BufRead),
    /// An image that can't be read, and why, as a sentence that starts with "it".
    Unreadable(Origin, Option<Arch>, String),
}

/// One run over some inputs.
#[derive(Clone, Copy)]
pub struct Pipeline<'p> {
    /// What to analyse, and under which assumptions.
    pub settings: &'p Settings,
    /// See [`input::Options::progress`].
    pub progress: Option<&'p (dyn Fn(u64, u64) + Sync)>,
}

/// A cubin that waits for the others that it may be linked with.
struct Object {
    origin: Origin,
    arch: Arch,
    bytes: Vec<u8>,
}

enum Outcome<T> {
    Done(T),
    Waiting(Object),
    Unwanted,
}

impl<'p> Pipeline<'p> {
    /// A run that reports no progress.
    pub fn new(settings: &'p Settings) -> Self {
        Self { settings, progress: None }
    }

    /// Calls `visit` for each item in `inputs`, on the thread pool. Its results come in the order of the input, and
    /// after them those for relocatable code, which is linked first.
    pub fn run<T: Send>(self, inputs: &[PathBuf], visit: impl Fn(Item) -> T + Sync) -> Scanned<T> {
        let scanned = input::scan(inputs, &self.options(), |image| self.image(image, &visit));
        self.finish(scanned, &visit)
    }

    /// As [`Self::run`], for an input in memory. `name` stands for its path.
    pub fn run_bytes<T: Send>(self, name: &str, bytes: &[u8], visit: impl Fn(Item) -> T + Sync) -> Scanned<T> {
        let scanned = input::scan_bytes(name, bytes, &self.options(), |image| self.image(image, &visit));
        self.finish(scanned, &visit)
    }

    fn options(self) -> input::Options<'p> {
        input::Options { archs: &self.settings.archs, progress: self.progress }
    }

    fn read_cubin<'a>(
        self,
        bytes: &'a [u8],
        arch: Option<Arch>,
        ptx: Option<CompanionPtx<'a>>,
    ) -> Result<Module<'a>, String> {
        let mut module = cubin::read(bytes, arch).map_err(|error| error.to_string())?;
        if self.settings.resources {
            cubin::read_resources(bytes, move || ptx?.read().ok(), &mut module).map_err(|error| error.to_string())?;
        }
        Ok(module)
    }

    fn image<T>(self, Image { origin, arch, content }: Image, visit: &impl Fn(Item) -> T) -> Outcome<T> {
        let module = match content {
            Content::Cubin { bytes, ptx } => match cubin::relocatable_arch(bytes, arch) {
                Some(arch) if !self.settings.wants_arch(Some(arch)) => return Outcome::Unwanted,
                Some(arch) => return Outcome::Waiting(Object { origin, arch, bytes: bytes.to_vec() }),
                None => self.read_cubin(bytes, arch, ptx),
            },
            Content::Ptx(text) => ptx::read(text).map_err(|error| error.to_string()),
            Content::Log(text) => return Outcome::Done(visit(Item::Log(origin, text))),
            Content::Unreadable(reason) => Err(reason.to_string()),
        };
        Outcome::Done(match module {
            Ok(module) if !self.settings.wants_arch(module.arch) => return Outcome::Unwanted,
            Ok(module) => visit(Item::Code(&Unit::new(module, vec![origin], self.settings))),
            Err(reason) => visit(Item::Unreadable(origin, arch, reason)),
        })
    }

    fn finish<T: Send>(self, scanned: Scanned<Outcome<T>>, visit: &(impl Fn(Item) -> T + Sync)) -> Scanned<T> {
        let (mut results, mut objects) = (Vec::new(), Vec::new());
        for outcome in scanned.results {
            match outcome {
                Outcome::Done(result) => results.push(result),
                Outcome::Waiting(object) => objects.push(object),
                Outcome::Unwanted => {}
            }
        }
        let archs: BTreeSet<_> = objects.iter().map(|object| object.arch).collect();
        results.par_extend(archs.into_par_iter().flat_map_iter(|arch| self.link(arch, &objects, visit)));
        Scanned { results, errors: scanned.errors, notes: scanned.notes }
    }

    /// Links the objects of one architecture, with the callees in files that have only an earlier, compatible one.
    fn link<T>(self, arch: Arch, objects: &[Object], visit: &impl Fn(Item) -> T) -> Vec<T> {
        let mut best = std::collections::BTreeMap::new();
        let file = |object: &Object| (object.origin.input.clone(), object.origin.member.clone());
        for object in objects.iter().filter(|object| object.arch.runs_on(arch)) {
            best.entry(file(object)).and_modify(|known| *known = object.arch.max(*known)).or_insert(object.arch);
        }
        let (mut results, mut modules, mut members) = (Vec::new(), Vec::new(), Vec::new());
        for object in objects.iter().filter(|object| best.get(&file(object)) == Some(&object.arch)) {
            match self.read_cubin(&object.bytes, Some(object.arch), None) {
                Ok(module) => {
                    modules.push(module);
                    members.push(object);
                }
                Err(_) if object.arch != arch => {}
                Err(reason) => results.push(visit(Item::Unreadable(object.origin.clone(), Some(arch), reason))),
            }
        }
        if !modules.is_empty() {
            let origins = members.iter().map(|object| object.origin.clone()).collect();
            let mut unit = Unit::new(Module { arch: Some(arch), ..link(modules) }, origins, self.settings);
            unit.kernels.retain(|&kernel| members[unit.module[kernel].unit].arch == arch);
            results.push(visit(Item::Code(&unit)));
        }
        results
    }
}
