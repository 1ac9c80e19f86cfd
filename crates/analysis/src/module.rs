//! An analysed module, with where it came from and what the user asked.

use std::cell::OnceCell;

use custack_model::names::{self, Pattern};
use custack_model::{Arch, CompilerStack, FunctionId, ImageLocation, Module, ModuleKind, Provenance};

use super::{Analysis, Cause, CauseKind, CompilerView, DEFAULT_LIMIT, Facts, Gpu, round_limit};

/// What to analyse, and under which assumptions.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Only the code that GPUs of these architectures run. Empty means all.
    pub archs: Vec<Arch>,
    /// Only kernels that one of these matches. Empty means all.
    pub kernels: Vec<Pattern>,
    /// The user's facts.
    pub facts: Facts,
    /// The stack limit that the program sets.
    pub stack_limit: Option<u64>,
    /// The GPU that the code is to run on, and to give memory costs for. By default, a typical one of each architecture.
    pub gpu: Option<Gpu>,
    /// Whether `gpu` chooses the code, as an architecture does. Otherwise it only adds the PTX that it would compile.
    pub only_for_gpu: bool,
    /// Whether to pass over the markers in the source, as for a measurement that is to confirm them.
    pub ignores_markers: bool,
    /// Whether to keep every kernel, also those with no finding.
    pub all: bool,
    /// Whether each copy of an image is reported, and not only the first.
    pub keeps_copies: bool,
    /// Whether names are shown whole.
    pub full_names: bool,
    /// Whether to read the figures that no stack depends on: spills, shared and constant memory.
    pub resources: bool,
}

impl Settings {
    /// The limit in force, as the driver rounds it.
    pub fn limit(&self) -> u64 {
        round_limit(self.stack_limit.unwrap_or(DEFAULT_LIMIT))
    }

    /// Whether code for this architecture was asked for. Code that names none always is.
    pub fn wants_arch(&self, arch: Option<Arch>) -> bool {
        self.archs.is_empty() || arch.is_none_or(|arch| self.archs.iter().any(|wanted| wanted.covers(arch)))
    }

    /// Whether this kernel was asked for.
    pub fn wants_kernel(&self, symbol: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|pattern| pattern.matches(symbol))
    }

    /// The name to show for a symbol.
    pub fn name(&self, symbol: &str) -> String {
        if self.full_names { names::full(symbol) } else { names::short(symbol) }
    }
}

/// One image, or the relocatable objects of one architecture linked together, with its analysis.
pub struct AnalysedModule<'a> {
    /// The functions.
    pub module: Module<'a>,
    /// Their graph, causes and bounds.
    pub analysis: Analysis,
    /// Where each object came from, indexed by [`Function::object`](custack_model::Function::object).
    pub origins: Vec<ImageLocation>,
    /// The kernels that the user asked for.
    pub kernels: Vec<FunctionId>,
    /// What is known of it from outside its code.
    pub provenance: Provenance,
    compiler_view: OnceCell<CompilerView>,
}

impl<'a> AnalysedModule<'a> {
    /// Analyses `module`.
    pub fn new(mut module: Module<'a>, origins: Vec<ImageLocation>, settings: &Settings) -> Self {
        if settings.ignores_markers {
            module.functions.iter_mut().for_each(|function| function.markers.clear());
        }
        let analysis = Analysis::new(&module, &settings.facts);
        let kernels = module.kernels().filter(|&kernel| settings.wants_kernel(&module[kernel].symbol)).collect();
        Self { module, analysis, origins, kernels, provenance: Provenance::default(), compiler_view: OnceCell::new() }
    }

    /// Where a function came from.
    pub fn origin(&self, function: FunctionId) -> &ImageLocation {
        &self.origins[self.module[function].object]
    }

    /// The call graph as the compiler sees it.
    pub fn compiler_view(&self) -> &CompilerView {
        self.compiler_view.get_or_init(|| CompilerView::new(&self.module))
    }

    /// The stack that the driver makes sure of at a launch of `kernel`, however low the limit is.
    ///
    /// That is the recorded figure, or where there is none the kernel's own frame.
    pub fn reserved_at_launch(&self, kernel: FunctionId) -> u64 {
        let function = &self.module[kernel];
        let own_frame = function.resources.frame_bytes.unwrap_or(function.frame.layout().fixed_bytes());
        match function.compiler_stack {
            CompilerStack::Bytes(bytes) | CompilerStack::Fixed(bytes) => bytes,
            CompilerStack::Absent if self.will_be_counted(kernel) => self.analysis.need(kernel).min_bytes,
            CompilerStack::Absent | CompilerStack::Unknown => own_frame,
        }
    }

    /// Whether the tool that has yet to run, nvlink or ptxas, will count all that is known of the stack of `kernel`.
    fn will_be_counted(&self, kernel: FunctionId) -> bool {
        // Once a fact stands in for the missing code, the kernel has a bound, and nothing may be taken on trust.
        let is_left_to_the_link = |cause: &Cause| {
            matches!(cause.kind, CauseKind::MissingFunction | CauseKind::NoTarget) && !cause.unstated.is_empty()
        };
        matches!(self.module.kind, ModuleKind::Relocatable | ModuleKind::Ptx)
            && self.analysis.causes_of(kernel).iter().all(|&cause| is_left_to_the_link(&self.analysis.causes[cause]))
            && !self.compiler_view().sees_cycle(kernel)
    }
}
