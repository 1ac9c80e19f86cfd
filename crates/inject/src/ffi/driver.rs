//! The CUDA driver API, as `cuda.h` declares it.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::{fmt, ptr};

use super::library::{Library, LoadError, text};
use crate::protocol::Device;

pub type Result<T> = std::result::Result<T, Error>;

/// A `CUresult` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub(super) c_int);

impl Error {
    pub const OUT_OF_MEMORY: Self = Self(2);

    /// Whether a kernel died, which ruins its context: of a contained exception (226), an illegal address (700), a
    /// timeout (702), an assert (710), a stack error or another trap (714 to 719), or leaked tensor memory (721).
    pub fn is_fault(self) -> bool {
        matches!(self.0, 226 | 700 | 702 | 710 | 714..=719 | 721)
    }
}

pub(super) fn check(status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error(status)) }
}

// Handles come only from the driver, or from the arguments of a call that the program is making.

/// A `CUcontext`.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Context(pub(super) usize);

/// A `CUmodule`.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Module(usize);

/// A `CUstream`.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stream(usize);

impl Stream {
    pub const PER_THREAD: Self = Self(2);
}

/// A `CUfunction`, or the `CUkernel` that a launch may pass in its place.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Function(usize);

pub(super) const LIMIT_STACK_SIZE: c_int = 0;
const LIMIT_CIG_ENABLED: c_int = 8;
const DEVICE_MULTIPROCESSOR_COUNT: c_int = 16;
const DEVICE_MAX_THREADS_PER_MULTIPROCESSOR: c_int = 39;
const DEVICE_COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const DEVICE_COMPUTE_CAPABILITY_MINOR: c_int = 76;
const FUNCTION_LOCAL_SIZE_BYTES: c_int = 3;
const FUNCTION_NUM_REGS: c_int = 4;

/// Declares the entry points. The optional ones are newer than the oldest driver that runs the painter.
macro_rules! entry_points {
    (required { $($field:ident = $name:literal ($($type:ty),*);)* }
     optional { $($new_field:ident = $new_name:literal ($($new_type:ty),*);)* }) => {
        pub struct Driver {
            $($field: unsafe extern "C" fn($($type),*) -> c_int,)*
            $($new_field: Option<unsafe extern "C" fn($($new_type),*) -> c_int>,)*
        }

        impl Driver {
            fn resolve(library: &Library) -> std::result::Result<Self, LoadError> {
                // SAFETY: each type is the one that cuda.h gives the function.
                unsafe {
                    Ok(Self { $($field: library.function($name)?,)* $($new_field: library.function($new_name).ok(),)* })
                }
            }
        }
    };
}

entry_points! {
    required {
        init = c"cuInit"(c_uint);
        error_name = c"cuGetErrorName"(c_int, *mut *const c_char);
        device_name = c"cuDeviceGetName"(*mut c_char, c_int, c_int);
        device_attribute = c"cuDeviceGetAttribute"(*mut c_int, c_int, c_int);
        push_context = c"cuCtxPushCurrent_v2"(Context);
        pop_context = c"cuCtxPopCurrent_v2"(*mut Context);
        context_device = c"cuCtxGetDevice"(*mut c_int);
        synchronize = c"cuCtxSynchronize"();
        get_limit = c"cuCtxGetLimit"(*mut usize, c_int);
        set_limit = c"cuCtxSetLimit"(c_int, usize);
        memory_info = c"cuMemGetInfo_v2"(*mut usize, *mut usize);
        stream_context = c"cuStreamGetCtx"(Stream, *mut Context);
        is_capturing = c"cuStreamIsCapturing"(Stream, *mut c_int);
        function_attribute = c"cuFuncGetAttribute"(*mut c_int, c_int, Function);
        function_module = c"cuFuncGetModule"(*mut Module, Function);
        load_module = c"cuModuleLoadData"(*mut Module, *const c_char);
        module_function = c"cuModuleGetFunction"(*mut Function, Module, *const c_char);
        module_global = c"cuModuleGetGlobal_v2"(*mut u64, *mut usize, Module, *const c_char);
        fill = c"cuMemsetD32_v2"(u64, c_uint, usize);
        copy_to_host = c"cuMemcpyDtoH_v2"(*mut c_void, u64, usize);
        launch = c"cuLaunchKernel"(
            Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut *mut c_void, *mut *mut c_void
        );
    }
    optional {
        kernel_function = c"cuKernelGetFunction"(*mut Function, Function);
        load_function = c"cuFuncLoad"(Function);
    }
}

/// The value that a call writes through a pointer.
fn output<T: Default>(call: impl FnOnce(*mut T) -> c_int) -> Result<T> {
    let mut value = T::default();
    check(call(&raw mut value)).map(|()| value)
}

/// Why no kernel can run on this machine.
#[derive(Debug)]
pub enum NoGpu {
    /// The driver's library does not load.
    NoDriver(LoadError),
    /// The driver does not start, with this error in words.
    NoDevice(String),
}

impl fmt::Display for NoGpu {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoDriver(error) => write!(
                out,
                "no NVIDIA driver ({error}): install it on a machine with a GPU, or give the container the GPU"
            ),
            Self::NoDevice(error) => write!(
                out,
                "the NVIDIA driver finds no usable GPU ({error}): check nvidia-smi and CUDA_VISIBLE_DEVICES"
            ),
        }
    }
}

/// Checks that this machine has a driver and a GPU.
pub fn find_gpu() -> std::result::Result<(), NoGpu> {
    let driver = Driver::load()?;
    // SAFETY: the flags must be 0.
    check(unsafe { (driver.init)(0) }).map_err(|error| NoGpu::NoDevice(driver.describe(error)))
}

impl Driver {
    pub fn load() -> std::result::Result<Self, NoGpu> {
        Library::open(Path::new("libcuda.so.1")).and_then(|library| Self::resolve(&library)).map_err(NoGpu::NoDriver)
    }

    /// As in `CUDA_ERROR_ILLEGAL_ADDRESS, 700`.
    pub fn describe(&self, error: Error) -> String {
        let mut name = ptr::null();
        // SAFETY: the driver writes null or a static C string.
        let name = unsafe {
            (self.error_name)(error.0, &raw mut name);
            text(name)
        };
        format!("{}, {}", name.as_deref().unwrap_or("unknown error"), error.0)
    }

    /// Does `work` with `context` current on this thread.
    pub fn within<T>(&self, context: Context, work: impl FnOnce() -> T) -> Result<T> {
        // SAFETY: the handle is the driver's.
        check(unsafe { (self.push_context)(context) })?;
        let result = work();
        // SAFETY: it writes one handle.
        output(|popped| unsafe { (self.pop_context)(popped) }).map(|_| result)
    }

    /// The current context's GPU.
    pub fn device(&self) -> Result<Device> {
        // SAFETY: it writes one int.
        let device = output(|device| unsafe { (self.context_device)(device) })?;
        // SAFETY: it writes one int.
        let attribute = |which| output(|value| unsafe { (self.device_attribute)(value, which, device) });
        let mut name = [0u8; 256];
        // SAFETY: it writes no more than the length given.
        check(unsafe { (self.device_name)(name.as_mut_ptr().cast(), name.len() as c_int, device) })?;
        Ok(Device {
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            sm: (attribute(DEVICE_COMPUTE_CAPABILITY_MAJOR)? * 10 + attribute(DEVICE_COMPUTE_CAPABILITY_MINOR)?) as u32,
            multiprocessors: attribute(DEVICE_MULTIPROCESSOR_COUNT)? as u32,
            threads_per_multiprocessor: attribute(DEVICE_MAX_THREADS_PER_MULTIPROCESSOR)? as u32,
        })
    }

    /// Waits for all the work of the current context.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        check(unsafe { (self.synchronize)() })
    }

    pub fn stack_limit(&self) -> Result<u32> {
        // SAFETY: it writes one size_t.
        output(|bytes| unsafe { (self.get_limit)(bytes, LIMIT_STACK_SIZE) }).map(|bytes| bytes as u32)
    }

    /// Whether the current context is shared with a graphics API. A driver that has no such contexts refuses to tell.
    pub fn is_for_graphics(&self) -> bool {
        // SAFETY: it writes one size_t.
        output(|value| unsafe { (self.get_limit)(value, LIMIT_CIG_ENABLED) }).is_ok_and(|value| value != 0)
    }

    /// Blocks until the context is idle.
    pub fn set_stack_limit(&self, bytes: u32) -> Result<()> {
        // SAFETY: it takes no pointers.
        check(unsafe { (self.set_limit)(LIMIT_STACK_SIZE, bytes as usize) })
    }

    pub fn free_memory(&self) -> Result<u64> {
        let mut total = 0;
        // SAFETY: it writes two size_t.
        output(|free| unsafe { (self.memory_info)(free, &raw mut total) }).map(|free| free as u64)
    }

    /// For a default stream, the current context.
    pub fn stream_context(&self, stream: Stream) -> Result<Context> {
        // SAFETY: the program is passing this stream to the driver itself, and it writes one handle.
        output(|context| unsafe { (self.stream_context)(stream, context) })
    }

    pub fn is_capturing(&self, stream: Stream) -> bool {
        // SAFETY: the program is passing this stream to the driver itself, and it writes one enum.
        output(|status| unsafe { (self.is_capturing)(stream, status) }).is_ok_and(|status| status != 0)
    }

    pub fn module_of(&self, function: Function) -> Result<Module> {
        // SAFETY: the handle is the driver's, and it writes one handle.
        output(|module| unsafe { (self.function_module)(module, function) })
    }

    /// Loads a kernel now, which the driver would put off until its launch.
    pub fn load_kernel(&self, handle: Function) -> Result<LoadedKernel> {
        // SAFETY: it writes one int, and refuses a CUkernel as an invalid handle.
        let attribute = |which, function| output(|value| unsafe { (self.function_attribute)(value, which, function) });
        let function = match (attribute(FUNCTION_NUM_REGS, handle), self.kernel_function) {
            // SAFETY: what is launched and is no CUfunction is a CUkernel, and it writes one handle.
            (Err(_), Some(kernel_function)) => output(|function| unsafe { kernel_function(function, handle) })?,
            _ => handle,
        };
        if let Some(load) = self.load_function {
            // SAFETY: the handle is a CUfunction.
            check(unsafe { load(function) })?;
        }
        Ok(LoadedKernel {
            module: self.module_of(function)?,
            registers: attribute(FUNCTION_NUM_REGS, function)? as u32,
            stack: attribute(FUNCTION_LOCAL_SIZE_BYTES, function)? as u32,
        })
    }

    /// Compiles the painter's PTX into the current context.
    pub fn load_sweeper(&'static self, ptx: &str) -> Result<Sweeper> {
        let ptx = CString::new(ptx).unwrap_or_default();
        // SAFETY: the PTX and the names are C strings, each call writes one handle, and the size may be null.
        unsafe {
            let module = output(|module| (self.load_module)(module, ptx.as_ptr()))?;
            let kernel = output(|kernel| (self.module_function)(kernel, module, c"custack_sweep".as_ptr()))?;
            let tally = output(|at| (self.module_global)(at, ptr::null_mut(), module, c"custack_tally".as_ptr()))?;
            Ok(Sweeper { driver: self, kernel, tally })
        }
    }
}

#[derive(Default)]
pub struct LoadedKernel {
    pub module: Module,
    pub registers: u32,
    /// The stack that the driver reserves for it unasked.
    pub stack: u32,
}

/// The painter's kernel, which takes three words and leaves four.
#[derive(Clone, Copy)]
pub struct Sweeper {
    driver: &'static Driver,
    kernel: Function,
    tally: u64,
}

impl Sweeper {
    /// Runs it to its end. Its context must be current.
    pub fn run(&self, blocks: u32, threads: u32, mut arguments: [u32; 3]) -> Result<[u32; 4]> {
        let Self { driver, kernel, tally } = *self;
        let mut arguments = arguments.each_mut().map(|argument| ptr::from_mut(argument).cast::<c_void>());
        let (arguments, extra, stream) = (arguments.as_mut_ptr(), ptr::null_mut(), Stream::default());
        // SAFETY: the tally is four words, and the kernel takes three. The default stream orders the three calls.
        unsafe {
            check((driver.fill)(tally, 0, 4))?;
            check((driver.launch)(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, extra))?;
            output(|words: *mut [u32; 4]| (driver.copy_to_host)(words.cast(), tally, size_of::<[u32; 4]>()))
        }
    }
}
