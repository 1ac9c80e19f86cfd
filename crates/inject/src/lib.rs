//! The library that `custack run` loads into a CUDA program to measure its kernels' stacks.
//!
//! A thread slot's stack keeps its bytes from one launch to the next. So before a launch the library paints every
//! slot's stack with a pattern, and after it looks for the deepest word that changed.
//!
//! The driver loads the library because `CUDA_INJECTION64_PATH` names it, and CUPTI tells it of each driver call.
//! It decides and sums up nothing: it reports to `custack` over a socket, in the messages of [`protocol`].
//!
//! `hooks` follows the program's calls, `context` measures its launches, and `ffi` holds all the unsafe code.

#![cfg(target_os = "linux")]

mod captures;
mod connection;
mod context;
#[allow(unsafe_code)]
mod ffi;
mod hooks;
mod limit;
mod module_images;
mod painter;
pub mod protocol;
mod waiter;

pub use ffi::driver::{NoGpu, find_gpu};
pub use ffi::library::{LoadError, check_loadable};
pub use painter::painter_ptx;

/// This crate as a shared library. It is empty for a target without glibc.
#[cfg(not(injected))]
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library.so"));

/// Locks a mutex. A panic aborts the injected library, so none is ever poisoned.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
