//! The one stack limit that the whole input needs, and how to set it.

use custack_analysis::{DEFAULT_LIMIT, Gpu, MAX_LIMIT, Settings, round_limit};
use custack_model::Arch;
use custack_model::names::{self, FrontEnd};

use super::{Kernel, words};

/// The limit that the kernels need the program to set.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// Bytes for each thread, as the driver would round them. Never below the default.
    pub bytes: u64,
    /// Whether every kernel has a bound. If not, the limit must be at least this.
    pub is_complete: bool,
    /// The GPU that its cost is given for.
    pub gpu: Gpu,
    /// What launches the kernel that needs it.
    pub front_end: FrontEnd,
}

impl Limit {
    /// `kernels` must hold every kernel that needs a limit above the default.
    pub fn of(kernels: &[Kernel], is_complete: bool, settings: &Settings) -> Self {
        let worst = kernels.iter().max_by_key(|kernel| (kernel.limit_needed(), kernel.arch));
        let arch = worst.and_then(|kernel| kernel.arch).unwrap_or(Arch::new(90));
        Self {
            bytes: round_limit(worst.map_or(0, Kernel::limit_needed)).max(DEFAULT_LIMIT),
            is_complete,
            gpu: settings.gpu.unwrap_or(Gpu::typical(arch)),
            front_end: worst.map_or(FrontEnd::Cuda, |kernel| names::front_end(&kernel.symbol)),
        }
    }

    /// The GPU memory that the limit sets aside.
    pub fn reserved_bytes(self) -> u64 {
        self.gpu.reserved_bytes(self.bytes)
    }

    /// Whether the driver and the GPU allow it.
    pub fn fits(self) -> bool {
        self.bytes <= MAX_LIMIT && self.gpu.fits(self.bytes)
    }

    /// What to do, and what that costs.
    pub fn advice(self) -> String {
        let (bytes, cost, gpu) = (self.bytes, words::memory(self.reserved_bytes()), words::with_article(self.gpu.name));
        let remedy = "make the frames smaller or the recursion shallower";
        if bytes > MAX_LIMIT {
            return format!("this can't fit: the driver allows at most {MAX_LIMIT} bytes a thread; {remedy}");
        }
        if !self.fits() {
            let memory = self.gpu.memory_gib;
            return format!("this can't fit: a limit of {bytes} reserves {cost}, and {gpu} has {memory} GiB; {remedy}");
        }
        let step = how_to_set_limit(self.front_end, bytes);
        if self.front_end == FrontEnd::Optix {
            return step;
        }
        let caveat = if self.is_complete { "" } else { "\n(that is the least: some kernels have no bound yet)" };
        format!("{step}; that reserves {cost} on {gpu}{caveat}")
    }
}

/// What a program of this front end does to set the limit.
pub fn how_to_set_limit(front_end: FrontEnd, bytes: u64) -> String {
    match front_end {
        FrontEnd::Cuda => format!("call cudaDeviceSetLimit(cudaLimitStackSize, {bytes}) before the launch"),
        FrontEnd::OpenMp => format!("run with LIBOMPTARGET_STACK_SIZE={bytes}"),
        FrontEnd::Nvhpc => format!("run with NV_ACC_CUDA_STACKSIZE={bytes}"),
        FrontEnd::Julia => format!("call CUDA.limit!(CUDA.LIMIT_STACK_SIZE, {bytes}) before the launch"),
        FrontEnd::Optix => "OptiX sizes its own stacks: see optixPipelineSetStackSize".into(),
    }
}
