//! `custack fix`, and the writer behind it.

mod command;
mod corpus;
mod gpu;
mod writer;

use std::path::Path;

use custack_model::ImageLocation;
use custack_read::cubin;
use custack_read::input::{self, Content, Image, Options};
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })
}

/// What `visit` makes of each cubin in a sound file.
fn cubins<T: Send>(path: &Path, visit: impl Fn(ImageLocation, &[u8]) -> T + Sync) -> Vec<T> {
    let visit = |image: Image| match image.content {
        Content::Cubin(bundle) => Some(visit(image.origin, bundle.cubin)),
        _ => None,
    };
    let scanned = input::scan(&[path.into()], &Options::default(), visit);
    assert_eq!(scanned.errors, []);
    scanned.results.into_iter().flatten().collect()
}

fn kernels(bytes: &[u8]) -> Vec<String> {
    let module = cubin::read(bytes, None).unwrap();
    module.kernels().map(|kernel| module[kernel].symbol.to_string()).collect()
}
