//! The one stack limit that the whole input needs.

use custack_analysis::{DEFAULT_LIMIT, Gpu, MAX_LIMIT, round_limit};
use custack_model::Arch;
use custack_model::names::FrontEnd;

use crate::record::FunctionRecord;

/// The limit that the kernels need the program to set.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limit {
    /// Bytes for each thread, as the driver would round them. Never below the default.
    pub least_bytes: u64,
    /// The stack that every thread then has. The driver goes past the limit for a kernel whose figure is above it.
    pub held_bytes: u64,
    /// Whether all the input was analysed and every kernel has a bound.
    pub is_complete: bool,
    /// The GPU that its cost is given for.
    pub gpu: Gpu,
    /// What launches the kernel that needs it.
    pub front_end: FrontEnd,
}

impl Limit {
    /// `records` must hold every kernel that needs a limit above the default, and the one that holds the most.
    pub(crate) fn of<'r>(
        records: impl Iterator<Item = &'r FunctionRecord> + Clone,
        is_complete: bool,
        gpu: Option<Gpu>,
    ) -> Self {
        let kernels = records.filter(|record| record.is_kernel);
        let worst = kernels.clone().max_by_key(|kernel| (kernel.limit_needed(), kernel.arch));
        let deepest = kernels.max_by_key(|kernel| (Self::covering(kernel.held_bytes()), kernel.arch));
        Self {
            least_bytes: Self::covering(worst.map_or(0, FunctionRecord::limit_needed)),
            held_bytes: Self::covering(deepest.map_or(0, FunctionRecord::held_bytes)),
            is_complete,
            gpu: deepest.map_or(gpu.unwrap_or(Gpu::typical(Arch::new(90))), |kernel| kernel.gpu(gpu)),
            front_end: worst.map_or(FrontEnd::Cuda, FunctionRecord::front_end),
        }
    }

    /// The limit that would give `kernel` its stack where no figure is recorded.
    pub fn for_kernel(kernel: &FunctionRecord, gpu: Option<Gpu>) -> Self {
        let limit = Self::of(std::iter::once(kernel), kernel.stack_bytes.is_some(), gpu);
        Self { least_bytes: Self::covering(kernel.usage.min_bytes), ..limit }
    }

    /// The limit to advise for a stack of this size.
    pub fn covering(bytes: u64) -> u64 {
        round_limit(bytes).max(DEFAULT_LIMIT)
    }

    /// The limit to set. There is none while it may be too low.
    pub fn bytes(self) -> Option<u64> {
        self.is_complete.then_some(self.least_bytes)
    }

    /// The GPU memory that the stacks take, once the deepest kernel has been launched.
    pub fn reserved_bytes(self) -> u64 {
        self.gpu.reserved_bytes(self.held_bytes)
    }

    /// Whether the driver and the GPU allow it.
    pub fn fits(self) -> bool {
        self.least_bytes <= MAX_LIMIT && self.gpu.fits(self.held_bytes)
    }
}
