//! Takes each image of the input through its reader and the analysis, and accounts for it.

mod image;
mod link;
mod outcome;
mod proofs;
mod ptx;
mod source;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use custack_analysis::Settings;
use custack_model::Arch;
use custack_read::input::{self, Bundle, Cause, Scanned};
pub use custack_report::Item;
use image::Analyser;
use link::Linker;
use outcome::{Outcome, Status};
use proofs::Proofs;
use source::Source;

/// One run over some inputs.
#[derive(Clone, Copy)]
pub struct Pipeline<'p> {
    /// What to analyse, and under which assumptions.
    pub settings: &'p Settings,
    /// The ptxas of the build, if the caller knows it. Otherwise one is looked for.
    pub ptxas: Option<&'p Path>,
    /// Whether the relocatable objects of the input are all that their device link takes in.
    pub has_whole_link: bool,
    /// See [`input::Options::progress`].
    pub progress: Option<&'p (dyn Fn(u64, u64) + Sync)>,
}

impl<'p> Pipeline<'p> {
    /// A run that reports no progress.
    pub fn new(settings: &'p Settings) -> Self {
        Self { settings, ptxas: None, has_whole_link: false, progress: None }
    }

    /// Calls `visit` for each item in `inputs`, on the thread pool. Its results come in the order of the input, and
    /// after them those for relocatable code, which is linked first. `visit` should have no effect but its result.
    pub fn run<T: Send>(self, inputs: &[PathBuf], visit: impl Fn(Item) -> T + Sync) -> Scanned<T> {
        self.run_source(Source::Paths(inputs), &visit)
    }

    /// As [`Self::run`], for an input in memory. `name` stands for its path.
    pub fn run_bytes<T: Send>(self, name: &str, bytes: &[u8], visit: impl Fn(Item) -> T + Sync) -> Scanned<T> {
        self.run_source(Source::Memory { name, bytes }, &visit)
    }

    /// As [`Self::run_bytes`], for a cubin whose PTX is known.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub fn run_bundle<T: Send>(self, name: &str, bundle: &Bundle, visit: impl Fn(Item) -> T + Sync) -> Scanned<T> {
        self.run_source(Source::Bundle { name, bundle }, &visit)
    }

    fn run_source<T: Send>(self, source: Source, visit: &(impl Fn(Item) -> T + Sync)) -> Scanned<T> {
        let Some(gpu) = self.settings.gpu.filter(|_| self.settings.only_for_gpu && self.settings.archs.is_empty())
        else {
            return self.run_for(&self.settings.archs, source, visit);
        };
        let scanned = self.run_for(&[Arch::new(gpu.sm)], source, visit);
        let lacks_code = scanned.errors.iter().find(|error| matches!(error.cause, Cause::NoSuchArch { .. }));
        let Some(error) = lacks_code.filter(|_| source.can_be_read_again()) else { return scanned };
        // The GPU still gives the memory costs, as it would once the code is built for it.
        let mut all = self.run_for(&[], source, visit);
        all.notes.push(format!("{error}, so the {} can't run it, and all code was judged", gpu.name));
        all
    }

    /// Analyses the code that `gpus` run, or with none all code.
    fn run_for<T: Send>(self, gpus: &[Arch], source: Source, visit: &(impl Fn(Item) -> T + Sync)) -> Scanned<T> {
        let gpus = Vec::from_iter(BTreeSet::from_iter(gpus.iter().copied()));
        let analyser = Analyser { settings: self.settings, ptxas: self.ptxas, proofs: &Proofs::default(), visit };
        let also_for = self.settings.gpu.filter(|_| gpus.is_empty()).map(|gpu| Arch::new(gpu.sm));
        let options = input::Options {
            archs: &gpus,
            also_for,
            merges_copies: !self.settings.keeps_copies,
            progress: self.progress,
        };
        let Scanned { results: outcomes, errors, notes, skipped_files, account, device_links } =
            source.scan(&options, |image| analyser.image(image));
        let mut scanned = Scanned { errors, notes, skipped_files, account, ..Scanned::default() };
        let (mut objects, mut served, mut present) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for Outcome { status, results, objects: waiting, notes, gpus, arch } in outcomes {
            match status {
                Status::Analysed => scanned.account.analysed += 1,
                Status::SameCode => scanned.account.same_code += 1,
                Status::NotAnalysed => scanned.account.not_analysed += 1,
                Status::LeftOut(arch) => scanned.account.leave_out(arch),
                Status::Waiting | Status::Log => {}
            }
            scanned.results.extend(results);
            scanned.notes.extend(notes);
            objects.extend((!waiting.is_empty()).then_some(waiting));
            served.extend(gpus);
            present.extend(arch);
        }
        Linker { analyser, gpus: &gpus, source, has_whole_link: self.has_whole_link }.link(
            objects,
            &device_links,
            &mut scanned,
        );
        scanned.notes.dedup();
        present.extend(scanned.account.left_out.keys());
        let is_reported = |gpu: &Arch| {
            scanned
                .errors
                .iter()
                .any(|error| matches!(&error.cause, Cause::NoSuchArch { wanted, .. } if wanted.contains(gpu)))
        };
        let wanted: Vec<_> = gpus.into_iter().filter(|gpu| !served.contains(gpu) && !is_reported(gpu)).collect();
        if !wanted.is_empty() && !present.is_empty() {
            scanned
                .errors
                .push(input::Error { file: "the input".into(), cause: Cause::NoSuchArch { wanted, present } });
        }
        scanned
    }
}
