//! Takes each image of the input through its reader and the analysis.

mod ptx;

use std::collections::BTreeSet;
use std::io::BufRead;
use std::path::PathBuf;

use custack_analysis::{AnalysedModule, Settings, device_link};
use custack_model::log::Log;
use custack_model::{Arch, ImageLocation, Module};
use custack_read::cubin;
use custack_read::input::{self, Content, Image, Scanned};
use custack_read::log::{self, Keep};
pub use custack_report::Item;
use ptx::Source;
use rayon::prelude::*;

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
    origin: ImageLocation,
    arch: Arch,
    bytes: Vec<u8>,
}

enum Outcome<T> {
    Done(T),
    Waiting(Object),
    Note(String),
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
        ptx: Option<Source<'a>>,
    ) -> Result<Module<'a>, String> {
        let mut module = cubin::read(bytes, arch).map_err(|error| error.to_string())?;
        if self.settings.resources {
            cubin::read_resources(bytes, move || ptx?.read(), &mut module).map_err(|error| error.to_string())?;
        }
        Ok(module)
    }

    fn read_log(self, text: impl BufRead) -> Result<Log, String> {
        let keep = match self.settings {
            Settings { all: true, .. } | Settings { resources: true, .. } => Keep::All,
            Settings { kernels, .. } if !kernels.is_empty() => Keep::Warned,
            _ => Keep::Templates,
        };
        let log = log::read(text, keep).map_err(|error| format!("it can't be read: {error}"))?;
        if log.is_empty() { Err(log::NO_MESSAGES.into()) } else { Ok(log) }
    }

    fn image<T>(self, Image { origin, arch, content }: Image, visit: &impl Fn(Item) -> T) -> Vec<Outcome<T>> {
        let item = match content {
            Content::Cubin { bytes, ptx } => {
                return Vec::from_iter(self.cubin(bytes, origin, arch, ptx.map(Source::Companion), visit));
            }
            Content::Ptx(text) => return self.ptx(text, origin, arch, visit),
            Content::Log(text) => match self.read_log(text) {
                Ok(log) => Item::Log(origin, log),
                Err(reason) => Item::Unreadable(origin, arch, reason),
            },
            Content::Unreadable(reason) => Item::Unreadable(origin, arch, reason.to_string()),
        };
        vec![Outcome::Done(visit(item))]
    }

    /// `None` if its architecture was not asked for.
    fn cubin<T>(
        self,
        bytes: &[u8],
        origin: ImageLocation,
        arch: Option<Arch>,
        ptx: Option<Source>,
        visit: &impl Fn(Item) -> T,
    ) -> Option<Outcome<T>> {
        if let Some(arch) = cubin::relocatable_arch(bytes, arch) {
            let object = || Outcome::Waiting(Object { origin, arch, bytes: bytes.to_vec() });
            return self.settings.wants_arch(Some(arch)).then(object);
        }
        Some(Outcome::Done(match self.read_cubin(bytes, arch, ptx) {
            Ok(module) if !self.settings.wants_arch(module.arch) => return None,
            Ok(module) => {
                visit(Item::Code(&self.narrowed(AnalysedModule::new(module, vec![origin], self.settings), bytes, ptx)))
            }
            Err(reason) => visit(Item::Unreadable(origin, arch, reason)),
        }))
    }

    fn finish<T: Send>(self, scanned: Scanned<Vec<Outcome<T>>>, visit: &(impl Fn(Item) -> T + Sync)) -> Scanned<T> {
        let (mut results, mut objects, mut notes) = (Vec::new(), Vec::new(), scanned.notes);
        for outcome in scanned.results.into_iter().flatten() {
            match outcome {
                Outcome::Done(result) => results.push(result),
                Outcome::Waiting(object) => objects.push(object),
                Outcome::Note(note) => notes.push(note),
            }
        }
        let archs: BTreeSet<_> = objects.iter().map(|object| object.arch).collect();
        // Even an empty parallel loop starts the pool, which takes as long as a small cubin does.
        if !archs.is_empty() {
            results.par_extend(archs.into_par_iter().flat_map_iter(|arch| self.link(arch, &objects, visit)));
        }
        notes.dedup();
        Scanned { results, errors: scanned.errors, notes }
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
            let mut unit =
                AnalysedModule::new(Module { arch: Some(arch), ..device_link(modules) }, origins, self.settings);
            unit.kernels.retain(|&kernel| members[unit.module[kernel].object].arch == arch);
            results.push(visit(Item::Code(&unit)));
        }
        results
    }
}
