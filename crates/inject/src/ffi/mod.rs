//! All the unsafe code of `custack run`, behind safe wrappers. The driver and CUPTI are loaded at run time.

pub mod cupti;
pub mod driver;
pub mod library;

/// The driver calls this in `cuInit`, in the library that `CUDA_INJECTION64_PATH` names.
// SAFETY: the name is exported only from the shared library, where nothing else has it.
#[cfg_attr(injected, unsafe(export_name = "InitializeInjection"))]
#[cfg_attr(not(injected), allow(dead_code))]
extern "C" fn initialize_injection() -> std::ffi::c_int {
    crate::hooks::install();
    1
}
