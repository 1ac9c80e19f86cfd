//! Shared libraries, loaded at run time and never unloaded.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const RTLD_LAZY: c_int = 1;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
}

/// Why a library can't be used, in the words of the loader or of the library.
#[derive(Debug)]
pub struct LoadError(pub(super) String);

impl fmt::Display for LoadError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for LoadError {}

/// Checks that a library of our own can be loaded. The driver passes over one that can't without a word.
pub fn check_loadable(path: &Path) -> Result<(), LoadError> {
    Library::open(path).map(drop)
}

pub(super) struct Library(*mut c_void);

impl Library {
    /// A bare name is looked for among the loaded libraries first, then where the loader looks.
    pub fn open(path: &Path) -> Result<Self, LoadError> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| LoadError(error.to_string()))?;
        // SAFETY: the path is a C string.
        let handle = unsafe { dlopen(path.as_ptr(), RTLD_LAZY) };
        if handle.is_null() { Err(last_error()) } else { Ok(Self(handle)) }
    }

    /// # Safety
    /// `F` must be the function's pointer type.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Result<F, LoadError> {
        // SAFETY: the handle is open, and the name is a C string.
        let address = unsafe { dlsym(self.0, name.as_ptr()) };
        // SAFETY: the caller vouches for the type.
        if address.is_null() { Err(last_error()) } else { Ok(unsafe { std::mem::transmute_copy(&address) }) }
    }
}

fn last_error() -> LoadError {
    // SAFETY: dlerror returns null or a C string, which lasts until this thread's next call.
    LoadError(unsafe { text(dlerror()) }.unwrap_or_default())
}

/// # Safety
/// `pointer` must be null or a C string.
pub(super) unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for it.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}
