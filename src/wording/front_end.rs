//! Advice in the terms of each front end.

use custack_model::names::FrontEnd;

/// What a program of this front end does to set the limit.
pub fn how_to_set_limit(front_end: FrontEnd, bytes: u64) -> String {
    let through_driver = |name: &str| {
        format!(
            "{name} has no setting for it, so once its context exists, call \
            driver.cuCtxSetLimit(driver.CUlimit.CU_LIMIT_STACK_SIZE, {bytes}) with `from cuda.bindings import driver`"
        )
    };
    match front_end {
        FrontEnd::Cuda | FrontEnd::Clang => {
            format!("call cudaDeviceSetLimit(cudaLimitStackSize, {bytes}) before the launch")
        }
        FrontEnd::OpenMp => format!("run with LIBOMPTARGET_STACK_SIZE={bytes}"),
        FrontEnd::Gcc => format!(
            "run with GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE={bytes} (older GCCs, such as 12, have no setting)"
        ),
        FrontEnd::Nvhpc => format!("run with NV_ACC_CUDA_STACKSIZE={bytes}"),
        FrontEnd::CuPy => format!(
            "call cupy.cuda.runtime.deviceSetLimit(cupy.cuda.runtime.cudaLimitStackSize, {bytes}) before the launch"
        ),
        FrontEnd::Numba => through_driver("Numba"),
        FrontEnd::Triton => through_driver("Triton"),
        FrontEnd::Warp => through_driver("Warp"),
        FrontEnd::Rust => format!(
            "call cuCtxSetLimit before the launch, which in cust is CurrentContext::set_resource_limit(ResourceLimit::StackSize, {bytes})"
        ),
        FrontEnd::Julia => format!("call CUDA.limit!(CUDA.LIMIT_STACK_SIZE, {bytes}) before the launch"),
        FrontEnd::Optix => "OptiX sizes its own stacks: see optixPipelineSetStackSize".into(),
    }
}

/// The hint for code that has no line information.
pub fn how_to_get_lines(front_end: FrontEnd) -> String {
    let step = match front_end {
        FrontEnd::Cuda | FrontEnd::Optix => {
            return "build with -lineinfo to see the lines of source; it changes no instruction".into();
        }
        FrontEnd::Clang | FrontEnd::OpenMp => "build with -gline-tables-only",
        FrontEnd::Gcc => "build with -g",
        FrontEnd::Nvhpc => "build with -gpu=lineinfo",
        FrontEnd::Rust => "build with -C debuginfo=line-directives-only",
        FrontEnd::CuPy => "pass options=(\"-lineinfo\",) to RawKernel or RawModule",
        FrontEnd::Numba => "pass lineinfo=True to cuda.jit",
        FrontEnd::Triton => "unset TRITON_DISABLE_LINE_INFO",
        FrontEnd::Warp => "set wp.config.lineinfo = True",
        FrontEnd::Julia => "start julia with -g1",
    };
    format!("{step} to see the lines of source")
}
