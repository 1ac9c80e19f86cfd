//! The stream captures that are under way. Waiting for the GPU would invalidate them.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::ffi::driver::Stream;
use crate::lock;

/// The streams on which a capture began, each with its thread if it has one of its own.
#[derive(Default)]
pub struct Captures(Mutex<HashSet<(Stream, Option<usize>)>>);

impl Captures {
    pub fn begin(&self, stream: Stream) {
        lock(&self.0).insert(key(stream));
    }

    pub fn end(&self, stream: Stream) {
        lock(&self.0).remove(&key(stream));
    }

    pub fn has(&self, stream: Stream) -> bool {
        lock(&self.0).contains(&key(stream))
    }

    pub fn any(&self) -> bool {
        !lock(&self.0).is_empty()
    }
}

/// One handle stands for each thread's own stream. A thread is known by the address of a variable of its own, which
/// stays usable while the thread ends.
fn key(stream: Stream) -> (Stream, Option<usize>) {
    thread_local!(static THREAD: u8 = const { 0 });
    (stream, (stream == Stream::PER_THREAD).then(|| THREAD.with(|byte| std::ptr::from_ref(byte).addr())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thread_has_its_own_default_stream() {
        let captures = Captures::default();
        captures.begin(Stream::PER_THREAD);
        std::thread::scope(|scope| _ = scope.spawn(|| captures.end(Stream::PER_THREAD)));
        assert!(captures.any());
        captures.end(Stream::PER_THREAD);
        assert!(!captures.any());
    }
}
