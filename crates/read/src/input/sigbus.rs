//! Survives a mapped file that is cut short under the scan, as a compiler does to the object that it rebuilds.
//!
//! Reading past the new end raises SIGBUS. The handler puts zeros there and notes the address, and the scanner then
//! throws that file's results away. Windows refuses to shorten a mapped file.

use std::sync::atomic::{AtomicUsize, Ordering};

/// The latest address that could not be read.
static FAULT: AtomicUsize = AtomicUsize::new(0);

/// Whether some of `bytes` could not be read.
pub(super) fn take_fault(bytes: &[u8]) -> bool {
    let within = |address: usize| address.wrapping_sub(bytes.as_ptr().addr()) < bytes.len();
    FAULT.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |address| within(address).then_some(0)).is_ok()
}

/// Makes a file that shrinks while it is scanned an error that names the file, and not a crash.
///
/// It takes over SIGBUS for the whole process, so it is for a program to call, before it scans.
#[allow(unsafe_code)]
pub fn survive_shrinking_files() {
    #[cfg(target_os = "linux")]
    // SAFETY: all zeros are a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` calls for.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
extern "C" fn on_bus_error(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`. `BUS_ADRERR` comes only from a page of a mapped file that has no bytes
    // behind it, so nothing is lost by replacing the page. These calls take no lock.
    unsafe {
        let (address, page_size) = ((*info).si_addr(), libc::sysconf(libc::_SC_PAGESIZE) as usize);
        let page = address.map_addr(|address| address & !(page_size - 1));
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        if (*info).si_code == libc::BUS_ADRERR && libc::mmap(page, page_size, libc::PROT_READ, flags, -1, 0) == page {
            FAULT.store(address.addr(), Ordering::SeqCst);
        } else {
            libc::signal(libc::SIGBUS, libc::SIG_DFL);
            libc::raise(libc::SIGBUS);
        }
    }
}
