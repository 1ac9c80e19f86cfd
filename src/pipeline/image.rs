//! Reads and analyses one image.

use std::io::BufRead;
use std::path::Path;

use custack_analysis::{AnalysedModule, Analysis, Settings};
use custack_model::log::Log;
use custack_model::{Arch, Function, ImageLocation, Module, ModuleKind, Provenance};
use custack_read::input::{Bundle, Content, Image, Selection, SourcePtx, Unreadable};
use custack_read::log::{self, Keep};
use custack_read::{cubin, ptx};
use custack_report::Item;

use super::outcome::{Object, Outcome, Status};
use super::proofs::Proofs;

/// Hands what it has analysed to `visit`.
pub struct Analyser<'p, T> {
    pub settings: &'p Settings,
    pub ptxas: Option<&'p Path>,
    pub proofs: &'p Proofs,
    pub visit: &'p (dyn Fn(Item) -> T + Sync),
}

impl<T> Analyser<'_, T> {
    pub fn image(&self, Image { origin, arch, selection, content }: Image) -> Outcome<T> {
        match content {
            Content::Cubin(bundle) => self.bundle(bundle, origin, arch, &selection),
            Content::Ptx(ptx) => self.ptx(ptx, origin, arch, selection),
            Content::Log(text) => match self.read_log(text) {
                Ok(log) => self.visited(Status::Log, None, Item::Log(origin, log)),
                Err(why) => self.unreadable(origin, arch, why),
            },
            Content::Unreadable(why) => Outcome { gpus: selection.gpus, ..self.unreadable(origin, arch, why) },
        }
    }

    fn visited(&self, status: Status, arch: Option<Arch>, item: Item) -> Outcome<T> {
        Outcome { results: vec![(self.visit)(item)], ..Outcome::new(status, arch) }
    }

    pub fn unreadable(&self, origin: ImageLocation, arch: Option<Arch>, why: Unreadable) -> Outcome<T> {
        self.visited(Status::NotAnalysed, arch, Item::Unreadable(origin, arch, why))
    }

    pub fn analysed(&self, mut unit: AnalysedModule, provenance: Provenance) -> Outcome<T> {
        unit.provenance = provenance;
        let is_undecoded = unit.module.kind == ModuleKind::Undecoded && !unit.kernels.is_empty();
        let status = if is_undecoded { Status::NotAnalysed } else { Status::Analysed };
        self.visited(status, unit.module.arch, Item::Code(&unit))
    }

    fn read_log(&self, text: impl BufRead) -> Result<Log, Unreadable> {
        let keep = match self.settings {
            Settings { all: true, .. } | Settings { resources: true, .. } => Keep::All,
            Settings { kernels, .. } if !kernels.is_empty() => Keep::Warned,
            _ => Keep::Templates,
        };
        let log = log::read(text, keep).map_err(|error| Unreadable::Broken(error.into()))?;
        if log.is_empty() { Err(Unreadable::NoMessages) } else { Ok(log) }
    }

    pub fn read_cubin<'a>(&self, bundle: &Bundle<'a>, arch: Option<Arch>) -> Result<Module<'a>, Unreadable> {
        let (mut module, ptx) = (cubin::read(bundle.cubin, arch)?, bundle.ptx);
        if self.settings.resources {
            cubin::read_resources(bundle.cubin, move || Some(ptx?.read().ok()?.into_owned()), &mut module)?;
        }
        Ok(module)
    }

    pub fn bundle(
        &self,
        bundle: Bundle,
        origin: ImageLocation,
        arch: Option<Arch>,
        selection: &Selection,
    ) -> Outcome<T> {
        // The scan did not know the suffix of a cubin outside a fatbin.
        let gpus_for = |arch: Arch| Vec::from_iter(selection.gpus.iter().copied().filter(|&gpu| arch.runs_on(gpu)));
        let is_unwanted = |arch: Arch| !selection.for_own_arch && gpus_for(arch).is_empty();
        let outcome = match cubin::relocatable_arch(bundle.cubin, arch) {
            Some(arch) if is_unwanted(arch) => Outcome::left_out(&origin, arch),
            Some(arch) if !stands_alone(&bundle, selection) => {
                let (cubin, provenance) = (bundle.keep(), bundle.provenance);
                let Selection { fatbin_offset, is_beside_link, is_in_program, .. } = *selection;
                let object = Object { origin, fatbin_offset, is_beside_link, is_in_program, arch, cubin, provenance };
                Outcome { objects: vec![object], ..Outcome::new(Status::Waiting, Some(arch)) }
            }
            _ => match self.read_cubin(&bundle, arch) {
                Ok(Module { arch: Some(arch), .. }) if is_unwanted(arch) => Outcome::left_out(&origin, arch),
                Ok(module) => {
                    let unit = self.with_source(AnalysedModule::new(module, vec![origin], self.settings), bundle.ptx);
                    self.analysed(unit, bundle.provenance)
                }
                Err(why) => self.unreadable(origin, arch, why),
            },
        };
        Outcome { gpus: outcome.arch.map_or_else(|| selection.gpus.clone(), gpus_for), ..outcome }
    }

    /// Analyses `unit` again with the PTX that it was made from, if that may narrow a call or prove a depth.
    fn with_source<'a>(&self, mut unit: AnalysedModule<'a>, source: Option<SourcePtx>) -> AnalysedModule<'a> {
        let calls_pointers = || unit.module.functions.iter().any(Function::calls_pointer);
        let has_prototypes = || {
            let mut targets = unit.module.functions.iter().filter_map(|function| function.address_taken.as_ref());
            targets.any(|target| target.prototype.is_some())
        };
        let lacks_prototypes = calls_pointers() && !has_prototypes();
        let source = source.filter(|_| lacks_prototypes || unit.analysis.lacks_proof());
        let Some(text) = source.and_then(|source| source.read().ok()) else { return unit };
        let Ok(source) = ptx::read(&text) else { return unit };
        if lacks_prototypes {
            ptx::narrow(&mut unit.module, &source);
            unit.analysis = Analysis::new(&unit.module, &self.settings.facts);
        }
        if unit.analysis.lacks_proof() {
            let known = self.proofs.of(&text);
            unit.analysis = unit.analysis.with_source(&unit.module, &self.settings.facts, &source, &known);
        }
        unit
    }
}

/// Whether a relocatable cubin need not wait for a link, which could not change it. Hand-scheduled kernels come so.
fn stands_alone(bundle: &Bundle, selection: &Selection) -> bool {
    let is_for_link = selection.is_relocatable || selection.fatbin_offset.is_none();
    let is_leaf_kernel = |function: &Function| function.is_kernel && function.calls.is_empty();
    !is_for_link && cubin::read(bundle.cubin, None).is_ok_and(|module| module.functions.iter().all(is_leaf_kernel))
}
