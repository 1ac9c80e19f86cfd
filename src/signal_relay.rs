//! Lets `custack` outlive the program that it runs, so that it can still report or clean up after a signal.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::process::{Child, Command};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SIG_IGN, SIGHUP, SIGINT, SIGQUIT, SIGTERM, kill, signal};

/// The program's id, or 0 until it has started.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
/// A signal that has yet to be passed on, or 0.
static CAUGHT: AtomicI32 = AtomicI32::new(0);

/// While this lives, the signals that would end this process go to the program. It holds their former handlers.
pub struct SignalRelay([(c_int, usize); 4]);

impl SignalRelay {
    /// Starts a program, and relays to it all but the two signals that a terminal sends to it anyway.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        Self::start(command, relay)
    }

    /// Likewise with the terminal's signals too, for a program that comes to no harm by getting one twice.
    pub fn spawn_relaying_all(command: &mut Command) -> io::Result<(Child, Self)> {
        Self::start(command, relay_any)
    }

    /// The handlers come first, so that no signal finds the program started and this process unprepared.
    fn start(command: &mut Command, handler: extern "C" fn(c_int)) -> io::Result<(Child, Self)> {
        PROGRAM.store(0, SeqCst);
        let relay = Self([SIGHUP, SIGINT, SIGQUIT, SIGTERM].map(|number| {
            // SAFETY: the handler only uses atomics and calls kill, both of which are safe in a signal handler.
            unsafe {
                let former = signal(number, handler as usize);
                // The program must inherit this, as under nohup.
                if former == SIG_IGN {
                    signal(number, SIG_IGN);
                }
                (number, former)
            }
        }));
        let child = command.spawn()?;
        PROGRAM.store(child.id().cast_signed(), SeqCst);
        pass_on();
        Ok((child, relay))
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
    if !matches!(number, SIGINT | SIGQUIT) {
        relay_any(number);
    }
}

extern "C" fn relay_any(number: c_int) {
    CAUGHT.store(number, SeqCst);
    pass_on();
}

fn pass_on() {
    if let program @ 1.. = PROGRAM.load(SeqCst)
        && let number @ 1.. = CAUGHT.swap(0, SeqCst)
    {
        // SAFETY: it touches no memory.
        unsafe { kill(program, number) };
    }
}
