//! Takes an input all the way to the printed findings, so that a reader's odd output is tried on the later stages too.

use std::io;
use std::sync::LazyLock;

use custack::{Detail, Options};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The fuzzer's own thread, so that coverage does not depend on scheduling.
static POOL: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().unwrap());

pub fn explain(bytes: &[u8]) {
    let detail = Detail { resources: Some(Default::default()), ..Detail::default() };
    let report = POOL.install(|| custack::analyse_bytes("input", bytes, &Options { detail, ..Options::default() }));
    custack::write_text(&mut io::sink(), &report).unwrap();
}
