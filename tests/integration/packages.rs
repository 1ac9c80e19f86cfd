//! Packages and compressed files, as the usual tools write them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use custack_read::input::{self, Cause, Options, limits};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::support::containers::{archive, describe, holds, object, scan, wheel};
use crate::support::{cached, custack, source, stdout};

const COMPRESSORS: [&str; 4] = ["gzip", "xz", "zstd", "bzip2"];

fn compressed(tool: &str, file: &Path) -> PathBuf {
    cached(&format!("{}.{tool}", file.file_name().unwrap().display()), file, |path| {
        let output = Command::new(tool).arg("-c").arg(file).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        fs::write(path, output.stdout).unwrap();
    })
}

fn tar(flags: &[&str], members: &[PathBuf]) -> PathBuf {
    cached("package.tar", (flags, members), |path| {
        let mut tar = Command::new("tar");
        tar.args(flags).arg("-cf").arg(path);
        for member in members {
            tar.arg("-C").arg(member.parent().unwrap()).arg(member.file_name().unwrap());
        }
        stdout(&mut tar);
    })
}

fn refusal(file: &Path) -> Cause {
    let scanned = scan(&[file]);
    assert!(scanned.results.is_empty() && scanned.errors.len() == 1, "{scanned:?}");
    scanned.errors[0].cause.clone()
}

#[test]
#[ignore = "needs CUDA"]
fn tar_is_read_in_every_compression_and_format() {
    let members = [source("README", "Run ptxas."), object()];
    for flags in [&["--format=gnu", "-b4096"][..], &["--format=pax"], &["--format=ustar"]] {
        assert_eq!(holds(&tar(flags, &members)), ["cubin sm_90 in self_recursion.o"], "{flags:?}");
    }
    for tool in COMPRESSORS {
        assert_eq!(holds(&compressed(tool, &tar(&[], &members))), ["cubin sm_90 in self_recursion.o"], "{tool}");
        assert_eq!(holds(&compressed(tool, &object())), ["cubin sm_90"], "{tool}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn debian_and_conda_packages_are_read() {
    let deb = cached("k.deb", object(), |path| {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("DEBIAN")).unwrap();
        let control = "Package: k\nVersion: 1\nArchitecture: all\nMaintainer: k <k@example.org>\nDescription: k\n";
        fs::write(root.path().join("DEBIAN/control"), control).unwrap();
        fs::copy(object(), root.path().join("k.o")).unwrap();
        stdout(Command::new("dpkg-deb").args(["--nocheck", "-Zxz", "-b"]).arg(root.path()).arg(path));
    });
    assert_eq!(holds(&deb), ["cubin sm_90 in data.tar.xz(./k.o)"]);
    let conda = wheel(&[source("metadata.json", "{}"), compressed("zstd", &tar(&[], &[object()]))]);
    assert_eq!(holds(&conda), ["cubin sm_90 in package.tar.zstd(self_recursion.o)"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_thin_archive_may_name_another() {
    let outer = cached("outer.a", object(), |path| {
        // GNU ar flattens the thin archives that it is given, so the inner one takes an object's place afterwards.
        let inner = cached("inner.a", "nested", |inner| fs::write(inner, fs::read(object()).unwrap()).unwrap());
        stdout(Command::new("ar").arg("rcT").arg(path).arg(&inner));
        fs::copy(archive("thin.a", "rcT", &[object()]), inner).unwrap();
    });
    let flattened = archive("flat.a", "rcT", &[archive("library.a", "rc", &[object()])]);
    for archive in [outer, flattened] {
        let images = holds(&archive);
        assert!(images.len() == 1 && images[0].starts_with("cubin sm_90"), "{images:?}");
    }
}

#[test]
#[ignore = "needs gzip"]
fn a_log_may_be_gzipped_in_pieces() {
    let warning =
        |kernel| format!("ptxas warning : Stack size for entry function '{kernel}' cannot be statically determined\n");
    let pieces =
        ["first", "second"].map(|kernel| fs::read(compressed("gzip", &source("build.log", &warning(kernel)))).unwrap());
    let joined = cached("build.log.gz", &pieces, |path| fs::write(path, pieces.concat()).unwrap());
    let text = stdout(&mut custack([joined]));
    assert!(text.contains("first") && text.contains("second"), "{text}");
}

#[test]
#[ignore = "needs CUDA"]
fn packages_are_held_to_the_limits() {
    let deepest = (0..limits::NESTING).fold(object(), |inner, _| compressed("gzip", &inner));
    assert_eq!(holds(&deepest), ["cubin sm_90"]);
    assert_eq!(refusal(&compressed("gzip", &deepest)), Cause::TooDeep);

    let holes =
        cached("holes", (), |path| fs::File::create(path).unwrap().set_len(limits::UNPACKED_BYTES + 1).unwrap());
    assert!(matches!(refusal(&tar(&["--sparse"], &[holes])), Cause::TooLarge { .. }));
}

#[test]
#[ignore = "needs CUDA"]
fn a_package_that_is_cut_or_changed_is_never_taken_for_whole() {
    let plain = tar(&[], &[object(), source("README", &"text\n".repeat(999))]);
    let samples = COMPRESSORS.map(|tool| fs::read(compressed(tool, &plain)).unwrap());
    let config =
        ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    proptest!(config, |(sample: Index, place: Index, is_cut: bool)| {
        let mut bytes = sample.get(&samples).clone();
        // The headers hold bytes that nothing checks, such as a file's name.
        let place = 40 + place.index(bytes.len() - 42);
        if is_cut { bytes.truncate(place) } else { bytes[place] ^= 0x55 }
        let scanned = input::scan_bytes("package", &bytes, &Options::default(), describe);
        prop_assert!(!scanned.errors.is_empty() || scanned.results.iter().any(|image| image.starts_with("it ")), "{scanned:?}");
    });
}

#[test]
#[ignore = "needs CUDA"]
fn code_and_messages_are_found_far_into_a_member() {
    let padded = |name, padding: Vec<u8>, end: Vec<u8>| {
        cached(name, &end, |path| fs::write(path, [&padding[..], &end].concat()).unwrap())
    };
    // The signature lies across the edge of a chunk.
    let offset = (3 << 20) - 3;
    let data = padded("data", vec![1; offset], fs::read(crate::support::containers::cubin()).unwrap());
    let offsets = input::scan(&[tar(&[], &[data])], &Options::default(), |image| image.origin.offset).results;
    assert_eq!(offsets, [Some(offset as u64)]);

    let warning = b"ptxas warning : Stack size for entry function 'k' cannot be statically determined";
    let log = padded("build.log", b"Building\n".repeat(400_000), warning.into());
    assert!(stdout(&mut custack([tar(&[], &[log])])).contains("line 400001"));
}
