//! CUPTI's callbacks, as `cupti_callbacks.h` and `generated_cuda_meta.h` declare them.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::{ptr, slice};

use super::driver::{self, Context, Function, LIMIT_STACK_SIZE, Module, Stream};
use super::library::{Library, LoadError, text};

/// What CUPTI reports.
pub enum Notice<'a> {
    Before(Call<'a>),
    After(Call<'a>, driver::Result<()>),
    ModuleLoaded(&'a [u8]),
    ModuleUnloading,
    ContextEnding(Context),
}

/// A driver call of the program's.
pub enum Call<'a> {
    Launch(Stream, Target),
    /// `cuLaunchCooperativeKernelMultiDevice`, whose kernels can't be run one at a time.
    LaunchOnManyDevices,
    BeginCapture(Stream),
    EndCapture(Stream),
    SetStackLimit(usize),
    /// With the answer, so only after the call has succeeded.
    GetStackLimit(&'a mut usize),
    /// Fixes the stack that a graph's kernels will have.
    InstantiateGraph,
    /// A call that has yielded this module, and may have loaded it.
    GotModule(Module),
    /// Likewise for the module of this function.
    GotFunction(Function),
    Other,
}

/// What is launched: a kernel's handle and mangled name, or else a graph.
pub type Target = Option<(Function, String)>;

const DOMAIN_DRIVER_API: c_int = 1;
const DOMAIN_RESOURCE: c_int = 3;
const RESOURCE_CONTEXT_DESTROY_STARTING: u32 = 2;
const RESOURCE_MODULE_LOADED: u32 = 6;
const RESOURCE_MODULE_UNLOAD_STARTING: u32 = 7;
const API_ENTER: c_int = 0;

// Each struct is declared as far as it is read.

#[repr(C)]
struct CallbackData {
    site: c_int,
    function_name: *const c_char,
    parameters: *const c_void,
    return_value: *const c_int,
    symbol_name: *const c_char,
}

#[repr(C)]
struct ResourceData {
    context: Context,
    stream: Stream,
    descriptor: *const ModuleData,
}

#[repr(C)]
struct ModuleData {
    id: u32,
    size: usize,
    cubin: *const u8,
}

/// `CUlaunchConfig`.
#[repr(C)]
struct LaunchConfig {
    grid_block_and_shared_memory: [c_uint; 7],
    stream: Stream,
}

/// The parameters of `cuLaunchKernel` and of `cuLaunchCooperativeKernel`.
#[repr(C)]
struct LaunchParameters {
    function: Function,
    config: LaunchConfig,
}

/// The parameters of a call that has two.
#[repr(C)]
#[derive(Clone, Copy)]
struct Pair<A, B>(A, B);

type Handler = fn(Notice<'_>);
type Callback = unsafe extern "C" fn(*mut c_void, c_int, u32, *const c_void);

/// Has the CUPTI at `path` report to `handler`, for the rest of the process's life.
pub fn subscribe(path: &Path, handler: Handler) -> Result<(), LoadError> {
    let library = Library::open(path)?;
    // SAFETY: the types are those of cupti_callbacks.h and cupti_result.h. `callback` gets the handler back as its
    // first argument, and CUPTI's names for its results are static C strings.
    unsafe {
        let subscribe: unsafe extern "C" fn(*mut usize, Callback, *mut c_void) -> c_int =
            library.function(c"cuptiSubscribe")?;
        let enable: unsafe extern "C" fn(u32, usize, c_int) -> c_int = library.function(c"cuptiEnableDomain")?;
        let describe: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int =
            library.function(c"cuptiGetResultString")?;
        let check = |status| {
            let mut name = ptr::null();
            describe(status, &raw mut name);
            if status == 0 {
                Ok(())
            } else {
                Err(LoadError(format!("{}: {}", path.display(), text(name).unwrap_or_default())))
            }
        };
        let mut subscriber = 0;
        check(subscribe(&raw mut subscriber, callback, handler as *mut c_void))?;
        check(enable(1, subscriber, DOMAIN_RESOURCE))?;
        check(enable(1, subscriber, DOMAIN_DRIVER_API))
    }
}

unsafe extern "C" fn callback(handler: *mut c_void, domain: c_int, id: u32, data: *const c_void) {
    // SAFETY: `subscribe` passed a `Handler`. The domain and the id say what `data` is, and it outlasts this call.
    unsafe {
        let resource = data.cast::<ResourceData>();
        let notice = match (domain, id) {
            (DOMAIN_DRIVER_API, _) => api_notice(&*data.cast()),
            (DOMAIN_RESOURCE, RESOURCE_CONTEXT_DESTROY_STARTING) => Notice::ContextEnding((*resource).context),
            (DOMAIN_RESOURCE, RESOURCE_MODULE_UNLOAD_STARTING) => Notice::ModuleUnloading,
            (DOMAIN_RESOURCE, RESOURCE_MODULE_LOADED) => match (*resource).descriptor.as_ref() {
                Some(module) if !module.cubin.is_null() => {
                    Notice::ModuleLoaded(slice::from_raw_parts(module.cubin, module.size))
                }
                _ => return,
            },
            _ => return,
        };
        std::mem::transmute::<*mut c_void, Handler>(handler)(notice);
    }
}

/// # Safety
/// `data` must be as CUPTI passes it: its parameters are those of the function that it names.
unsafe fn api_notice(data: &CallbackData) -> Notice<'_> {
    // SAFETY: the caller vouches for the pointers. The return value is read only on exit, the symbol only for a launch.
    unsafe {
        let result = (data.site != API_ENTER).then(|| data.return_value.as_ref().map_or(Ok(()), |&s| driver::check(s)));
        let succeeded = result == Some(Ok(()));
        let name = CStr::from_ptr(data.function_name).to_bytes();
        let (name, per_thread) = name.strip_suffix(b"_ptsz").map_or((name, false), |name| (name, true));
        let stream = |stream| if per_thread && stream == Stream::default() { Stream::PER_THREAD } else { stream };
        let kernel = |function| Some((function, text(data.symbol_name).unwrap_or_default()));
        let parameters = data.parameters;
        let call = match name {
            b"cuLaunchKernel" | b"cuLaunchCooperativeKernel" => {
                let launch = &*parameters.cast::<LaunchParameters>();
                Call::Launch(stream(launch.config.stream), kernel(launch.function))
            }
            b"cuLaunchKernelEx" => match *parameters.cast::<Pair<Option<&LaunchConfig>, Function>>() {
                Pair(Some(config), function) => Call::Launch(stream(config.stream), kernel(function)),
                _ => Call::Other,
            },
            b"cuGraphLaunch" => Call::Launch(stream((*parameters.cast::<Pair<usize, Stream>>()).1), None),
            b"cuLaunch" | b"cuLaunchGrid" | b"cuLaunchGridAsync" => {
                Call::Launch(Stream::default(), kernel(*parameters.cast()))
            }
            b"cuLaunchCooperativeKernelMultiDevice" => Call::LaunchOnManyDevices,
            b"cuCtxSetLimit" => match *parameters.cast::<Pair<c_int, usize>>() {
                Pair(LIMIT_STACK_SIZE, bytes) => Call::SetStackLimit(bytes),
                _ => Call::Other,
            },
            b"cuCtxGetLimit" => match *parameters.cast::<Pair<*mut usize, c_int>>() {
                Pair(answer, LIMIT_STACK_SIZE) if succeeded => Call::GetStackLimit(&mut *answer),
                _ => Call::Other,
            },
            b"cuModuleLoad"
            | b"cuModuleLoadData"
            | b"cuModuleLoadDataEx"
            | b"cuModuleLoadFatBinary"
            | b"cuLibraryGetModule"
                if succeeded =>
            {
                Call::GotModule(**parameters.cast::<*const Module>())
            }
            b"cuModuleGetFunction" | b"cuKernelGetFunction" if succeeded => {
                Call::GotFunction(**parameters.cast::<*const Function>())
            }
            // Every form, such as `ToGraph` and `ToCig`, takes the stream first.
            _ if name.starts_with(b"cuStreamBeginCapture") || name.starts_with(b"cuStreamBeginRecapture") => {
                Call::BeginCapture(stream(*parameters.cast()))
            }
            _ if name.starts_with(b"cuStreamEndCapture") => Call::EndCapture(stream(*parameters.cast())),
            _ if name.starts_with(b"cuGraphInstantiate") => Call::InstantiateGraph,
            _ => Call::Other,
        };
        match result {
            None => Notice::Before(call),
            Some(result) => Notice::After(call, result),
        }
    }
}
