//! Takes an input all the way to the printed findings, so that a reader's odd output is tried on the later stages too.

use std::io;
use std::sync::LazyLock;

use custack_analysis::Settings;
use custack_report::findings::{Report, Survey};
use custack::pipeline::Pipeline;
use custack::render;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The fuzzer's own thread, so that coverage does not depend on scheduling.
static POOL: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().unwrap());

pub fn explain(bytes: &[u8]) {
    let settings = Settings { resources: true, ..Settings::default() };
    POOL.install(|| {
        let scanned = Pipeline::new(&settings).run_bytes("input", bytes, |item| Survey::of(item, &settings));
        render::text::write(&mut io::sink(), &Report::new(scanned.results, &settings), &settings).unwrap();
    });
}
