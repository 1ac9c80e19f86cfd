//! Guards against symbols that the demangler would take years over.
//!
//! It backtracks, so a malformed symbol takes twice as long for each nested construct that has two readings.
//! It can't be interrupted either. So a symbol with many such constructs is tried on a thread that can be left behind.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

/// Worst-case steps that are taken without a guard: some tens of milliseconds.
const MAX_UNGUARDED_STEPS: usize = 1 << 20;
/// A well-formed symbol of the greatest length takes a hundredth of this.
const DEADLINE: Duration = Duration::from_secs(2);
const STACK_BYTES: usize = 32 << 20;
/// In the demangler's own steps, of which a level of template arguments takes about nine.
const CALLERS_RECURSION: u32 = 400;
const WORKERS_RECURSION: u32 = 2400;

/// Threads that are past their deadline and still busy. While there is one, no more are risked.
static OVERDUE: AtomicUsize = AtomicUsize::new(0);

type Task = Box<dyn FnOnce() + Send>;

thread_local! {
    static WORKER: Cell<Option<Sender<Task>>> = const { Cell::new(None) };
    static RECURSION: Cell<u32> = const { Cell::new(CALLERS_RECURSION) };
}

/// How deep the demangler may go on this thread's stack.
pub(super) fn recursion_limit() -> u32 {
    RECURSION.get()
}

/// What `work` makes of the symbol, or `None` if it takes too long.
pub(super) fn guarded<T: Send + 'static>(
    symbol: &str,
    work: impl FnOnce(&str) -> Option<T> + Send + 'static,
) -> Option<T> {
    if worst_case_steps(symbol) <= MAX_UNGUARDED_STEPS {
        return work(symbol);
    }
    if OVERDUE.load(Ordering::Relaxed) > 0 {
        return None;
    }
    let worker = WORKER.take().or_else(start_worker)?;
    let (symbol, (sender, result)) = (symbol.to_owned(), mpsc::sync_channel(1));
    worker.send(Box::new(move || drop(sender.send(work(&symbol))))).ok()?;
    match result.recv_timeout(DEADLINE) {
        Ok(result) => {
            WORKER.set(Some(worker));
            result
        }
        Err(RecvTimeoutError::Timeout) => {
            OVERDUE.fetch_add(1, Ordering::Relaxed);
            worker.send(Box::new(|| _ = OVERDUE.fetch_sub(1, Ordering::Relaxed))).ok()?;
            None
        }
        Err(RecvTimeoutError::Disconnected) => None,
    }
}

fn start_worker() -> Option<Sender<Task>> {
    let (sender, tasks) = mpsc::channel::<Task>();
    let work = || {
        RECURSION.set(WORKERS_RECURSION);
        tasks.into_iter().for_each(|task| task());
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(work).ok()?;
    Some(sender)
}

/// Counts the constructs with two readings as if all were nested, and even where they are letters of a name.
fn worst_case_steps(symbol: &str) -> usize {
    let doublings = symbol.as_bytes().windows(2).map(|pair| match pair {
        [_, b'I' | b'L'] => 1,
        b"cv" | b"nw" | b"na" | b"sr" | b"Ul" | [_, b'Z'] => 2,
        _ => 0,
    });
    symbol.len().saturating_mul(2usize.saturating_pow(doublings.sum()))
}
