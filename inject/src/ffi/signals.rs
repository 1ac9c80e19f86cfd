//! Lets `custack` outlive the program that it runs, so that an interrupted run is still reported.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

const SIGHUP: c_int = 1;
const SIGINT: c_int = 2;
const SIGQUIT: c_int = 3;
const SIGTERM: c_int = 15;

unsafe extern "C" {
    fn signal(number: c_int, handler: usize) -> usize;
    safe fn kill(process: c_int, number: c_int) -> c_int;
}

static PROGRAM: AtomicI32 = AtomicI32::new(0);

/// While this lives, the signals that would end this process go to the program.
pub struct SignalRelay([(c_int, usize); 4]);

impl SignalRelay {
    /// Starts to relay to the process with this id.
    pub fn to(program: u32) -> Self {
        Self::start(program, relay)
    }

    /// Likewise with the terminal's signals too, for a program that comes to no harm by getting one twice.
    pub fn all_to(program: u32) -> Self {
        Self::start(program, relay_any)
    }

    fn start(program: u32, handler: extern "C" fn(c_int)) -> Self {
        PROGRAM.store(program.cast_signed(), Ordering::SeqCst);
        let handler = handler as usize;
        // SAFETY: the handler only reads an atomic and calls kill, both of which are safe in a signal handler.
        Self([SIGHUP, SIGINT, SIGQUIT, SIGTERM].map(|number| (number, unsafe { signal(number, handler) })))
    }
}

impl Drop for SignalRelay {
    fn drop(&mut self) {
        for (number, handler) in self.0 {
            // SAFETY: this handler was in place before.
            unsafe { signal(number, handler) };
        }
    }
}

extern "C" fn relay(number: c_int) {
    // A terminal sends its two to the program itself.
    if !matches!(number, SIGINT | SIGQUIT) {
        relay_any(number);
    }
}

extern "C" fn relay_any(number: c_int) {
    kill(PROGRAM.load(Ordering::SeqCst), number);
}
