//! What PTX adds to the pipeline: machine code made on request, and prototypes for machine code that has none.

use custack_analysis::AnalysedModule;
use custack_model::{Arch, Function, ImageLocation, Module};
use custack_read::cubin;
use custack_read::input::CompanionPtx;
use custack_read::ptx::{self, Assembler};

use super::{Item, Outcome, Pipeline};

/// PTX that came with a cubin.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// In its fatbin.
    Companion(CompanionPtx<'a>),
    /// The cubin was just assembled from it.
    Assembled(&'a [u8]),
}

impl Source<'_> {
    pub fn read(self) -> Option<Vec<u8>> {
        match self {
            Self::Companion(ptx) => ptx.read().ok(),
            Self::Assembled(text) => Some(text.to_vec()),
        }
    }

    /// PTX for another architecture may have been compiled from other code.
    fn is_origin_of(self, bytes: &[u8]) -> bool {
        match self {
            Self::Companion(ptx) => cubin::virtual_sm(bytes) == Some(ptx.arch().sm),
            Self::Assembled(_) => true,
        }
    }
}

impl Pipeline<'_> {
    /// Analyses PTX as it is, or with `--arch` the machine code that ptxas makes of it for each architecture.
    pub(super) fn ptx<T>(
        self,
        text: &[u8],
        origin: ImageLocation,
        arch: Option<Arch>,
        visit: &impl Fn(Item) -> T,
    ) -> Vec<Outcome<T>> {
        let module = match ptx::read(text) {
            Ok(module) => module,
            Err(error) => return vec![Outcome::Done(visit(Item::Unreadable(origin, arch, error.to_string())))],
        };
        let can_run = |gpu: &&Arch| module.arch.is_none_or(|own| own.assembles_for(**gpu));
        let gpus: std::collections::BTreeSet<_> = self.settings.archs.iter().filter(can_run).collect();
        let (mut outcomes, mut is_owed) = (Vec::new(), self.settings.archs.is_empty());
        for &gpu in gpus {
            match assemble(text, &module, gpu) {
                Ok((arch, bytes)) => outcomes.extend(self.cubin(
                    &bytes,
                    origin.clone(),
                    Some(arch),
                    Some(Source::Assembled(text)),
                    visit,
                )),
                Err(reason) => {
                    outcomes.push(Outcome::Note(format!("{origin}: sizes from its PTX are only the least: {reason}")));
                    is_owed = true;
                }
            }
        }
        if is_owed {
            outcomes.push(Outcome::Done(visit(Item::Code(&AnalysedModule::new(module, vec![origin], self.settings)))));
        }
        outcomes
    }

    /// Analyses `unit` again with the prototypes in the PTX that it was made from, if it calls pointers.
    pub(super) fn narrowed<'a>(
        self,
        unit: AnalysedModule<'a>,
        bytes: &[u8],
        source: Option<Source>,
    ) -> AnalysedModule<'a> {
        let calls_pointers = || unit.module.functions.iter().any(Function::calls_pointer);
        let has_prototypes = || {
            let mut targets = unit.module.functions.iter().filter_map(|function| function.address_taken.as_ref());
            targets.any(|target| target.prototype.is_some())
        };
        let text =
            source.filter(|it| calls_pointers() && !has_prototypes() && it.is_origin_of(bytes)).and_then(Source::read);
        let Some(source) = text.as_deref().and_then(|text| ptx::read(text).ok()) else { return unit };
        let AnalysedModule { mut module, origins, .. } = unit;
        ptx::narrow(&mut module, &source);
        AnalysedModule::new(module, origins, self.settings)
    }
}

fn assemble(text: &[u8], module: &Module, gpu: Arch) -> Result<(Arch, Vec<u8>), String> {
    // PTX for `sm_90a` is refused for plain `sm_90`.
    let arch = Arch { suffix: gpu.suffix.or(module.arch.and_then(|own| own.suffix)), ..gpu };
    if !arch.is_decoded() {
        return Err(format!("custack does not decode machine code for {arch}"));
    }
    let ptxas = Assembler::find().ok_or("no ptxas was found; put one on PATH, or name it in CUSTACK_PTXAS")?;
    Ok((arch, ptxas.assemble(text, module, arch).map_err(|error| error.to_string())?))
}
