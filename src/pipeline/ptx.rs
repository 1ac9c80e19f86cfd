//! Analyses PTX: as the machine code that ptxas makes of it, or where that can't be had, as it is.

use std::collections::BTreeSet;

use custack_analysis::{AnalysedModule, Analysis};
use custack_model::names::{FrontEnd, strip_clone_prefix};
use custack_model::{Arch, Frame, Function, FunctionId, ImageLocation, Module, ModuleKind};
use custack_read::input::{Bundle, Ptx, Selection, SourcePtx, Unreadable};
use custack_read::ptxas::{Assembler, AssemblyError};
use custack_read::{cubin, ptx};
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use super::image::Analyser;
use super::outcome::{Outcome, Status};

/// What all of a GCC program's PTX is assembled for, unless the user names a GPU.
const GCC_TARGET: Arch = Arch::new(90);

/// Why PTX did not become machine code.
#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("no ptxas was found; put one on PATH, or name it in CUSTACK_PTXAS")]
    NoAssembler,
    #[error("custack does not decode machine code for {0}")]
    Undecoded(Arch),
    #[error(transparent)]
    Refused(#[from] AssemblyError),
}

impl<T> Analyser<'_, T> {
    /// Gives a result for each wanted GPU, and for the PTX's own target if that is wanted.
    pub fn ptx(&self, mut ptx: Ptx, origin: ImageLocation, arch: Option<Arch>, mut selection: Selection) -> Outcome<T> {
        let mut module = match ptx::read(ptx.text) {
            Ok(module) => module,
            Err(error) => {
                let why = Unreadable::Ptx(error.to_string());
                return Outcome { gpus: selection.gpus, ..self.unreadable(origin, arch, why) };
            }
        };
        for function in module.functions.iter_mut().filter(|function| is_optix_intrinsic(function)) {
            function.frame = Frame::Driver;
        }
        let own = module.arch;
        ptx.provenance.front_end = ptx.provenance.front_end.or(front_end(ptx.text));
        // libgomp has the driver link the program's PTX with its libraries', which are for the oldest GPUs.
        let is_gcc = ptx.provenance.front_end == Some(FrontEnd::Gcc);
        selection.is_relocatable |= is_gcc;
        selection.is_in_program |= is_gcc && ptx.is_in_program;
        let default_target = if is_gcc { Some(GCC_TARGET) } else { own };
        selection.gpus.retain(|&gpu| own.is_none_or(|own| own.assembles_for(gpu)));
        if let Some(own) = own.filter(|_| selection.gpus.is_empty() && !selection.for_own_arch) {
            return Outcome::left_out(&origin, own);
        }
        // PTX for `sm_90a` is refused for plain `sm_90`.
        let for_gpus = selection.gpus.iter().map(|&gpu| Arch { suffix: own.and_then(|own| own.suffix), ..gpu });
        let mut targets: BTreeSet<Arch> = for_gpus.chain(default_target.filter(|_| selection.for_own_arch)).collect();
        let mut lacks_machine_code = targets.is_empty();
        if let Some(arch) = ptx.cubin_beside.as_deref().and_then(|cubin| self.covering_arch(cubin, &module)) {
            targets.retain(|&target| !arch.runs_on(target));
        }
        let mut outcome = Outcome { gpus: selection.gpus.clone(), ..Outcome::new(Status::SameCode, own) };
        if is_gcc && module.kernels().next().is_some() && memmem::find(ptx.text, b"__nvptx_stacks").is_some() {
            // It is no whole file that can't be read, so it has an offset.
            let stack = ImageLocation { offset: origin.offset.or(Some(0)), ..origin.clone() };
            outcome.add(self.unreadable(stack, None, Unreadable::SoftStack));
        }
        for target in targets {
            match self.assemble(ptx.text, &module, selection.is_relocatable, target) {
                Ok(Some(cubin)) => {
                    let (source, provenance) = (Some(SourcePtx::text(ptx.text)), ptx.provenance.clone());
                    let bundle = Bundle { ptx: source, provenance, ..Bundle::new(&cubin) };
                    outcome.add(self.bundle(bundle, origin.clone(), Some(target), &selection));
                    continue;
                }
                Ok(None) => {}
                // The report itself says that the sizes are only the least, and how to get exact ones.
                Err(Obstacle::NoAssembler | Obstacle::Undecoded(_)) if selection.gpus.is_empty() => {}
                Err(why) => outcome.notes.push(format!("{origin}: sizes from its PTX are only the least: {why}")),
            }
            lacks_machine_code = true;
        }
        if lacks_machine_code {
            outcome.add(self.analysed(AnalysedModule::new(module, vec![origin], self.settings), ptx.provenance));
        }
        outcome
    }

    /// None for PTX that ptxas has nothing to say about.
    fn assemble(
        &self,
        text: &[u8],
        module: &Module,
        is_relocatable: bool,
        target: Arch,
    ) -> Result<Option<Vec<u8>>, Obstacle> {
        // Only OptiX can compile its intrinsics.
        if module.functions.is_empty() || module.functions.iter().any(is_optix_intrinsic) {
            return Ok(None);
        }
        let assembler = Assembler::find(self.ptxas).ok_or(Obstacle::NoAssembler)?;
        if !target.is_decoded() {
            return Err(Obstacle::Undecoded(target));
        }
        Ok(Some(assembler.assemble(text, module, is_relocatable, target)?))
    }

    /// The architecture of `cubin`, if it is for the PTX's own and the PTX shows nothing more: no other kernel, no
    /// larger stack and no other cause. A file can be newer than the cubin beside it, or take another path of an `#if`.
    fn covering_arch(&self, cubin: &[u8], ptx: &Module) -> Option<Arch> {
        let built = cubin::read(cubin, None).ok().filter(|built| built.kind != ModuleKind::Undecoded)?;
        let arch = built.arch.filter(|arch| Some(arch.sm) == ptx.arch.map(|own| own.sm))?;
        let (of_built, of_ptx) =
            (Analysis::new(&built, &self.settings.facts), Analysis::new(ptx, &self.settings.facts));
        let kernels: FxHashMap<_, _> = built.kernels().map(|id| (&built[id].symbol, id)).collect();
        let defined: FxHashSet<_> =
            built.functions.iter().map(|function| strip_clone_prefix(&function.symbol)).collect();
        let has_same_functions = ptx.functions.iter().all(|function| defined.contains(&*function.symbol));
        let is_covered = |id: FunctionId| {
            kernels.get(&ptx[id].symbol).is_some_and(|&same| {
                let causes = of_ptx.causes_of(id).len();
                of_ptx.need(id).min_bytes <= of_built.need(same).min_bytes
                    && (causes == 0 || (has_same_functions && causes <= of_built.causes_of(same).len()))
            })
        };
        ptx.kernels().all(is_covered).then_some(arch)
    }
}

fn is_optix_intrinsic(function: &Function) -> bool {
    matches!(function.frame, Frame::External | Frame::Driver) && function.symbol.starts_with("_optix_")
}

/// The compiler that signs the first lines of the PTX.
fn front_end(text: &[u8]) -> Option<FrontEnd> {
    let signatures = [("// BEGIN PREAMBLE", FrontEnd::Gcc), ("Generated by LLVM NVPTX", FrontEnd::Clang)];
    let head = &text[..text.len().min(100)];
    signatures
        .into_iter()
        .find(|(words, _)| memmem::find(head, words.as_bytes()).is_some())
        .map(|(_, front_end)| front_end)
}
