//! Which figures `custack fix` writes, and what stands in its way.

use custack_analysis::{Gpu, MAX_LIMIT};
use custack_model::CompilerStack;
use custack_read::patch::Edit;

use crate::account::NotAnalysed;
use crate::limit::Limit;
use crate::record::{Basis, FunctionRecord};
use crate::report::Report;

/// What a fix does to the kernels of a report.
#[derive(Debug)]
pub struct FixPlan<'r> {
    /// The kernels whose recorded figure is unknown or below their bound.
    pub raises: Vec<Raise<'r>>,
    /// Those whose bound the driver or the GPU can't give them.
    pub too_large: Vec<Raise<'r>>,
    /// The kernels that may overflow and have no figure to raise: PTX, and code that has yet to be linked.
    pub out_of_reach: Vec<&'r FunctionRecord>,
    /// Whether some of the chosen code has no bound, or was not read.
    pub lacks_bounds: bool,
}

/// A new figure for a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Raise<'r> {
    /// The kernel, with its old figure.
    pub kernel: &'r FunctionRecord,
    /// The new figure.
    pub bytes: u64,
    /// The GPU that its cost is given for.
    pub gpu: Gpu,
    /// The GPU memory that is set aside once it is launched.
    pub reserved_bytes: u64,
}

impl FunctionRecord {
    /// Whether it is a kernel whose figure the driver takes from the input.
    pub fn is_fixable(&self) -> bool {
        let has_figure = self.compiler_stack != CompilerStack::Absent;
        self.is_kernel && self.basis == Basis::Linked && !self.provenance.is_jit && has_figure
    }
}

impl<'r> FixPlan<'r> {
    /// The plan for `report`, which must be made with [`Settings::keeps_copies`](custack_analysis::Settings).
    pub fn of(report: &'r Report) -> Self {
        let (account, settings) = (&report.account, &report.settings);
        let raise = |kernel: &'r FunctionRecord| {
            let bound = kernel.stack_bytes.filter(|_| kernel.is_fixable())?;
            let bytes = CompilerStack::fixed_figure(bound);
            let gpu = Limit::for_kernel(kernel, settings.gpu).gpu;
            let reserved_bytes = gpu.reserved_bytes(bytes.max(settings.limit()));
            let is_needed = kernel.compiler_gave_up() || bound > kernel.reserved_at_launch;
            is_needed.then_some(Raise { kernel, bytes, gpu, reserved_bytes })
        };
        let fits = |raise: &Raise| raise.bytes <= MAX_LIMIT && raise.gpu.fits(raise.bytes);
        let (raises, too_large) = report.records.iter().filter_map(raise).partition(fits);
        // An image that can't be read may hold any kernel, but with a filter the user has chosen a part on purpose.
        let is_partial = !settings.kernels.is_empty() || !settings.archs.is_empty();
        let is_chosen = |image: &NotAnalysed| image.kernels.map_or(!is_partial, |kernels| kernels > 0);
        // PTX that no ptxas has sized holds nothing up, since it has no figure to raise.
        let may_overflow =
            |kernel: &FunctionRecord| kernel.overflows() || (kernel.basis == Basis::Ptx && !kernel.causes.is_empty());
        let kernels = || report.records.iter().filter(|record| record.is_kernel);
        Self {
            raises,
            too_large,
            out_of_reach: kernels().filter(|kernel| !kernel.is_fixable() && may_overflow(kernel)).collect(),
            lacks_bounds: kernels().any(FunctionRecord::is_unbounded)
                || account.not_analysed.iter().any(is_chosen)
                || account.has_errors(),
        }
    }

    /// Whether nothing may be written.
    pub fn is_refused(&self) -> bool {
        self.lacks_bounds || !self.too_large.is_empty()
    }

    /// What the writer is to do.
    pub fn edits(&self) -> Vec<Edit> {
        let edit = |raise: &Raise| Edit {
            image: (*raise.kernel.location).clone(),
            kernel: raise.kernel.name.symbol().into(),
            bytes: raise.bytes as u32,
        };
        self.raises.iter().map(edit).collect()
    }
}
