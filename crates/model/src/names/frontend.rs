//! What a symbol tells about who compiled it.

use super::demangle::is_rust;
use super::wrappers::{split_julia, split_numba, split_nvhpc, split_warp, strip_clone_prefix};

/// The programming model of a kernel. Each sets the stack limit, and asks for line information, its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FrontEnd {
    /// CUDA C++, and whatever leaves no mark on its symbols.
    Cuda,
    /// CUDA C++ that clang compiled.
    Clang,
    /// OpenMP offload, by clang or flang.
    OpenMp,
    /// OpenMP and OpenACC offload, by GCC.
    Gcc,
    /// CuPy.
    CuPy,
    /// Numba.
    Numba,
    /// Triton.
    Triton,
    /// NVIDIA Warp.
    Warp,
    /// Rust's NVPTX target, or Rust CUDA.
    Rust,
    /// OpenACC, OpenMP and CUDA Fortran loops, by NVIDIA's HPC compilers.
    Nvhpc,
    /// CUDA.jl.
    Julia,
    /// An OptiX program.
    Optix,
}

const OPTIX_PROGRAMS: [&str; 8] = [
    "__raygen__",
    "__closesthit__",
    "__anyhit__",
    "__miss__",
    "__intersection__",
    "__exception__",
    "__direct_callable__",
    "__continuation_callable__",
];

/// The front end that a function's symbol points to.
pub fn front_end(symbol: &str) -> FrontEnd {
    let symbol = strip_clone_prefix(symbol);
    if symbol.starts_with("__omp_offloading_") {
        FrontEnd::OpenMp
    } else if symbol.contains("$_omp_fn$") {
        FrontEnd::Gcc
    } else if split_numba(symbol).is_some() || symbol.starts_with("_ZN6cudapy") {
        FrontEnd::Numba
    } else if split_warp(symbol).is_some() {
        FrontEnd::Warp
    } else if is_rust(symbol) {
        FrontEnd::Rust
    } else if split_nvhpc(symbol).is_some() || symbol.starts_with("nvkernel_") {
        FrontEnd::Nvhpc
    } else if ["13CuDeviceArray", "15CuKernelContext"].iter().any(|mark| symbol.contains(mark))
        || split_julia(symbol).is_some()
    {
        FrontEnd::Julia
    } else if OPTIX_PROGRAMS.iter().any(|prefix| symbol.starts_with(prefix)) {
        FrontEnd::Optix
    } else {
        FrontEnd::Cuda
    }
}
