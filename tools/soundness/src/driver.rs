//! The few calls of the CUDA driver that measuring needs. The driver is loaded at run time.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;

const NOT_FOUND: c_int = 500;
const NOT_READY: c_int = 600;
const LIMIT_STACK_SIZE: c_int = 0;
const MULTIPROCESSORS: c_int = 16;
const THREADS_PER_MULTIPROCESSOR: c_int = 39;
const LONGEST_KERNEL: Duration = Duration::from_secs(3);

/// A module, function, context or stream.
pub type Handle = *mut c_void;

/// The first GPU, with its primary context current on this thread.
pub struct Gpu {
    library: Library,
}

/// The status of a driver function. Each argument is given with its type in `cuda.h`.
macro_rules! status {
    ($gpu:expr, $name:ident($($value:expr => $type:ty),*)) => {
        // SAFETY: the types are those of the driver's header, and each pointer is valid for the call.
        unsafe { $gpu.library.get::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name).as_bytes())?($($value),*) }
    };
}

/// Calls a driver function that must succeed.
macro_rules! call {
    ($gpu:expr, $name:ident $arguments:tt) => {{
        let status = status!($gpu, $name $arguments);
        ensure!(status == 0, "{} failed with CUDA error {status}", stringify!($name));
    }};
}

impl Gpu {
    pub fn open() -> Result<Self> {
        // SAFETY: the driver's initialisers ask nothing of the program that loads it.
        let gpu = Self { library: unsafe { Library::new("libcuda.so.1") }.context("no NVIDIA driver")? };
        let mut context = null_mut();
        call!(gpu, cuInit(0 => u32));
        call!(gpu, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => c_int));
        call!(gpu, cuCtxSetCurrent(context => Handle));
        Ok(gpu)
    }

    /// How many threads can be resident at once.
    pub fn thread_slots(&self) -> Result<u32> {
        let (mut processors, mut threads) = (0, 0);
        call!(self, cuDeviceGetAttribute(&mut processors => *mut u32, MULTIPROCESSORS => c_int, 0 => c_int));
        call!(self, cuDeviceGetAttribute(&mut threads => *mut u32, THREADS_PER_MULTIPROCESSOR => c_int, 0 => c_int));
        Ok(processors * threads)
    }

    pub fn set_stack_limit(&self, bytes: u32) -> Result<()> {
        call!(self, cuCtxSetLimit(LIMIT_STACK_SIZE => c_int, bytes as usize => usize));
        Ok(())
    }

    pub fn load(&self, cubin: &[u8]) -> Result<Handle> {
        let mut module = null_mut();
        call!(self, cuModuleLoadData(&mut module => *mut Handle, cubin.as_ptr() => *const u8));
        Ok(module)
    }

    pub fn unload(&self, module: Handle) -> Result<()> {
        call!(self, cuModuleUnload(module => Handle));
        Ok(())
    }

    pub fn kernel(&self, module: Handle, symbol: &CStr) -> Result<Option<Handle>> {
        let (mut kernel, name) = (null_mut(), symbol.as_ptr().cast());
        match status!(self, cuModuleGetFunction(&mut kernel => *mut Handle, module => Handle, name => *const u8)) {
            0 => Ok(Some(kernel)),
            NOT_FOUND => Ok(None),
            status => bail!("cuModuleGetFunction failed with CUDA error {status}"),
        }
    }

    /// The address of a module's variable.
    pub fn global(&self, module: Handle, symbol: &CStr) -> Result<u64> {
        let (mut address, mut size, name) = (0, 0, symbol.as_ptr().cast());
        call!(self, cuModuleGetGlobal_v2(&mut address => *mut u64, &mut size => *mut usize, module => Handle, name => *const u8));
        Ok(address)
    }

    pub fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        call!(self, cuMemcpyDtoD_v2(to => u64, from => u64, bytes => usize));
        Ok(())
    }

    pub fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        call!(self, cuMemAlloc_v2(&mut address => *mut u64, bytes => usize));
        Ok(address)
    }

    pub fn clear(&self, address: u64, words: usize) -> Result<()> {
        call!(self, cuMemsetD32_v2(address => u64, 0 => u32, words => usize));
        Ok(())
    }

    pub fn read<const WORDS: usize>(&self, address: u64) -> Result<[u32; WORDS]> {
        let mut words = [0; WORDS];
        call!(self, cuMemcpyDtoH_v2(words.as_mut_ptr() => *mut u32, address => u64, WORDS * 4 => usize));
        Ok(words)
    }

    /// Runs a kernel whose parameters are `(pointer)` or `(pointer, n)`, and waits for it.
    pub fn run(&self, kernel: Handle, blocks: u32, threads: u32, mut pointer: u64, mut n: u32) -> Result<()> {
        let mut parameters: [Handle; 2] = [(&raw mut pointer).cast(), (&raw mut n).cast()];
        call!(self, cuLaunchKernel(
            kernel => Handle, blocks => u32, 1 => u32, 1 => u32, threads => u32, 1 => u32, 1 => u32, 0 => u32,
            null_mut() => Handle, parameters.as_mut_ptr() => *mut Handle, null_mut() => *mut Handle
        ));
        let start = Instant::now();
        while status!(self, cuStreamQuery(null_mut() => Handle)) == NOT_READY {
            ensure!(start.elapsed() < LONGEST_KERNEL, "the kernel did not end");
        }
        call!(self, cuCtxSynchronize());
        Ok(())
    }
}
