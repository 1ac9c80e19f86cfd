//! Fatbins, host files, archives and wheels.
#![no_main]

use std::io;
use std::sync::LazyLock;

use custack_read::input::{self, Content, Image, Options};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The fuzzer's own thread, so that coverage does not depend on scheduling.
static POOL: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().unwrap());

fn read(image: Image<'_>) {
    match image.content {
        Content::Cubin(bundle) => drop(bundle.ptx.map(|ptx| ptx.read())),
        Content::Log(log) => drop(io::copy(log, &mut io::sink())),
        Content::Ptx(_) | Content::Unreadable(_) => {}
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let scanned = POOL.install(|| input::scan_bytes("input", bytes, &Options::default(), read));
    assert_ne!(scanned.results.is_empty(), scanned.errors.is_empty(), "an input gives either images or errors");
});
