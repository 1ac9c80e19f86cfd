//! The decoder's calls and frames must equal nvdisasm's, on every architecture that the toolkits can build.
//!
//! For shipped libraries: `cargo test the_corpus_agrees -- --ignored --nocapture`.

mod listing;

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use custack_model::{Callee, Frame, Function, Module, ModuleKind};
use custack_read::cubin;
use custack_read::input::{self, Content, Image};
use listing::{Summary, Target};
use rayon::prelude::*;

use crate::support;
use crate::support::{architectures, tool};

/// What was compared, and each difference.
#[derive(Default)]
struct Comparison {
    functions: usize,
    frames: usize,
    calls: usize,
    differences: Vec<String>,
}

fn decoded(module: &Module, function: &Function) -> Summary {
    let Frame::Known(moves) = function.frame else {
        return Summary { symbol: format!("{} ({:?})", function.symbol, function.frame), ..Summary::default() };
    };
    let target = |callee: &Callee| match callee {
        Callee::Direct(id) => Target::Named(module[*id].symbol.to_string()),
        Callee::Indirect(_) => Target::Pointer,
        Callee::Unresolved => Target::Named("(lost)".into()),
    };
    let calls = function.calls.iter();
    let calls = calls.filter(|call| call.callee.direct().is_none_or(|id| module[id].frame != Frame::Driver));
    Summary {
        symbol: function.symbol.to_string(),
        fixed_bytes: moves.fixed_bytes(),
        alignment: moves.alignment,
        has_alloca: moves.alloca.is_some(),
        calls: calls.map(|call| (call.address & u64::from(u32::MAX), target(&call.callee))).collect(),
    }
}

fn compare(path: &Path) -> Comparison {
    static OLD: LazyLock<PathBuf> = LazyLock::new(|| tool("dump12", "nvdisasm"));
    static NEW: LazyLock<PathBuf> = LazyLock::new(|| tool("13.5", "nvdisasm"));
    let bytes = fs::read(path).unwrap();
    let module = cubin::read(&bytes, None).unwrap();
    let print = |nvdisasm: &Path| Command::new(nvdisasm).arg(path).output().unwrap();
    let output = [&*OLD, &*NEW].into_iter().map(|nvdisasm| print(nvdisasm)).find(|output| output.status.success());
    let output = output.unwrap_or_else(|| panic!("no nvdisasm reads {}", path.display()));
    let mut expected = listing::summaries(&String::from_utf8_lossy(&output.stdout));

    let defined = module.functions.iter().filter(|function| !matches!(function.frame, Frame::Driver | Frame::External));
    let mut found: Vec<_> = defined.map(|function| decoded(&module, function)).collect();
    found.sort();
    expected.sort();
    let mut comparison = Comparison { functions: expected.len(), ..Comparison::default() };
    if found.len() != expected.len() {
        comparison.differences.push(format!("{} functions; nvdisasm has {}", found.len(), expected.len()));
        return comparison;
    }
    for (found, expected) in found.iter().zip(&expected) {
        comparison.frames += usize::from(expected.fixed_bytes > 0);
        comparison.calls += expected.calls.len();
        if found != expected {
            comparison.differences.push(format!("\n  decoder:  {found:x?}\n  nvdisasm: {expected:x?}"));
        }
    }
    comparison
}

#[test]
#[ignore = "needs CUDA"]
fn every_architecture_and_mode() {
    // The oldest toolkit writes the older kind of cubin.
    let older = ["sm_50", "sm_70", "sm_90"].map(|arch| (arch.to_owned(), "12.0"));
    let builds: Vec<_> = (architectures().into_iter().chain(older))
        .flat_map(|(arch, toolkit)| ["release", "debug", "rdc"].map(|mode| format!("{toolkit}/{arch}/{mode}")))
        .collect();
    assert!(builds.len() > 70, "{builds:?}");
    let differences = builds.par_iter().flat_map_iter(|build| {
        let comparison = compare(&support::cubin(&support::repo("tests/fixtures/decoder/shapes.cu"), build, &[]));
        assert!(comparison.frames >= 4 && comparison.calls >= 10, "{build}: the listing was not understood");
        comparison.differences.into_iter().map(move |difference| format!("{build}: {difference}"))
    });
    let differences: Vec<_> = differences.collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// About so many kernels of each library are drawn. Of the cubins drawn that have no frame or call, a tenth are kept.
const KERNELS_DRAWN: usize = 1000;
/// nvdisasm takes long over larger cubins.
const LARGEST_SAMPLE: usize = 3 << 20;

fn compare_if_drawn(image: Image, one_in: u64) -> Option<Comparison> {
    let Content::Cubin(input::Bundle { cubin: bytes, .. }) = image.content else { return None };
    let lot = BuildHasherDefault::<DefaultHasher>::new().hash_one((image.origin.offset, bytes.len()));
    if !lot.is_multiple_of(one_in) || bytes.len() > LARGEST_SAMPLE {
        return None;
    }
    let module = cubin::read(bytes, image.arch).unwrap();
    let uses_stack = module.functions.iter().any(|any| !any.calls.is_empty() || any.frame.layout().fixed_bytes() > 0);
    if module.kind == ModuleKind::Undecoded || !(uses_stack || lot.is_multiple_of(one_in * 10)) {
        return None;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let mut comparison = compare(file.path());
    let place = format!("{} at {:?}: ", image.origin, image.origin.offset);
    comparison.differences.iter_mut().for_each(|difference| difference.insert_str(0, &place));
    Some(comparison)
}

#[test]
#[ignore = "downloads gigabytes of shipped libraries"]
fn the_corpus_agrees_in_a_sample_of_its_cubins() {
    let (mut calls, mut differences) = (0, Vec::new());
    for library in support::corpus::libraries() {
        let one_in = (library.kernels / KERNELS_DRAWN + 1) as u64;
        let scanned =
            input::scan(&[library.binary()], &input::Options::default(), |image| compare_if_drawn(image, one_in));
        let sample: Vec<_> = scanned.results.into_iter().flatten().collect();
        let total = |count: fn(&Comparison) -> usize| sample.iter().map(count).sum::<usize>();
        println!(
            "{}: {} cubins, {} functions, {} frames, {} calls, {} differences",
            library.name,
            sample.len(),
            total(|cubin| cubin.functions),
            total(|cubin| cubin.frames),
            total(|cubin| cubin.calls),
            total(|cubin| cubin.differences.len()),
        );
        calls += total(|cubin| cubin.calls);
        differences.extend(sample.into_iter().flat_map(|cubin| cubin.differences));
    }
    assert!(calls > 0, "nothing was compared");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
