//! Chooses among the forms of one module as the driver would.

use custack_model::Arch;

use super::fatbin::EntryKind;
use super::image::Selection;

/// One form of a module: an entry of its fatbin, or a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Form {
    pub kind: EntryKind,
    pub arch: Arch,
}

/// What becomes of a form.
pub enum Choice {
    Read(Selection),
    /// The code that was compiled from it is read.
    SameCode,
    /// No wanted GPU would run it.
    LeftOut,
}

/// The choice for each of `forms`. With no `gpus`, every form is wanted that some GPU would run, and what
/// `also_for` runs.
pub fn choose(forms: &[Form], gpus: &[Arch], also_for: Option<Arch>) -> Vec<Choice> {
    // A hostile fatbin can have any number of entries, but they are of few kinds.
    let mut distinct: Vec<_> = forms.to_vec();
    distinct.sort_by_key(|form| (form.arch, form.kind));
    distinct.dedup();
    let has = |kind, arch| distinct.binary_search_by_key(&(arch, kind), |form| (form.arch, form.kind)).is_ok();
    let has_decoded = distinct.iter().any(|form| form.kind == EntryKind::Cubin && form.arch.is_decoded());
    let runs: Vec<_> = gpus.iter().chain(&also_for).map(|&gpu| (gpu, run_by(&distinct, gpu))).collect();
    let choice = |form: &Form| {
        // PTX shows the causes of machine code that custack does not decode, unless other machine code does.
        let has_cubin = has(EntryKind::Cubin, form.arch) && (form.arch.is_decoded() || has_decoded);
        let is_compiled = match form.kind {
            EntryKind::Ptx | EntryKind::TileIr => has_cubin,
            EntryKind::LtoIr => has_cubin || has(EntryKind::Ptx, form.arch),
            EntryKind::Cubin | EntryKind::Unknown(_) => false,
        };
        let wanted_by: Vec<_> = runs.iter().filter(|(_, run)| run.contains(form)).map(|&(gpu, _)| gpu).collect();
        let is_arch_read = gpus.is_empty() || runs.iter().flat_map(|(_, run)| run).any(|run| run.arch == form.arch);
        let for_own_arch = gpus.is_empty() && !is_compiled;
        if for_own_arch || !wanted_by.is_empty() {
            Choice::Read(Selection { gpus: wanted_by, for_own_arch, ..Selection::default() })
        } else if is_compiled && is_arch_read {
            Choice::SameCode
        } else {
            Choice::LeftOut
        }
    };
    forms.iter().map(choice).collect()
}

/// The newest compatible cubin, or else the newest form that can be compiled for `gpu`.
fn run_by(forms: &[Form], gpu: Arch) -> Vec<Form> {
    let newest = |kind: EntryKind| {
        let fits = |arch: Arch| if kind == EntryKind::Cubin { arch.runs_on(gpu) } else { arch.assembles_for(gpu) };
        let mut found: Vec<_> = forms.iter().copied().filter(|form| form.kind == kind && fits(form.arch)).collect();
        let newest = found.iter().map(|form| form.arch.sm).max();
        found.retain(|form| Some(form.arch.sm) == newest);
        // `sm_90` stands for both `sm_90` and `sm_90a`, and `sm_90a` for itself alone where it is there.
        if gpu.suffix.is_some() && found.iter().any(|form| form.arch == gpu) {
            found.retain(|form| form.arch == gpu);
        }
        found
    };
    let mut run = newest(EntryKind::Cubin);
    // PTX still shows the causes where custack does not decode the machine code.
    if !run.iter().any(|form| form.arch.is_decoded()) {
        run.extend(newest(EntryKind::Ptx));
    }
    if run.is_empty() {
        run = [newest(EntryKind::LtoIr), newest(EntryKind::TileIr)].concat();
    }
    // An entry of an unknown kind need not be another form of the same kernels.
    run.extend(forms.iter().filter(|form| matches!(form.kind, EntryKind::Unknown(_)) && form.arch.sm <= gpu.sm));
    run
}
