//! Inputs that are damaged, hostile or not device code at all.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use custack_read::input::{self, Cause, Options, Scanned, limits};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::support::containers::{archive, cubin, describe, fatbin, object, scan, wheel, wrapped};
use crate::support::{case, nvcc, source};

/// Where a fatbin's first entry says how large it is unpacked.
const UNPACKED_SIZE: usize = 16 + 56;

static SAMPLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let flags = ["-gencode", "arch=compute_80,code=[sm_80,sm_86]", "-fatbin", "-concat", "-compress-mode=speed"];
    let group = nvcc("13.5", &[&flags[..], &["-Xfatbin", "-compress-all"]].concat(), &case("self_recursion"), "fatbin");
    let (library, coff) = (archive("library.a", "rc", &[object()]), wrapped(&fatbin(), "pe-x86-64", ".nv_fatbin"));
    [cubin(), fatbin(), group, object(), library, coff, wheel(&[fatbin()])].map(read).into()
});

fn read(path: PathBuf) -> Vec<u8> {
    fs::read(path).unwrap()
}

fn scan_bytes(bytes: &[u8]) -> Scanned<String> {
    input::scan_bytes("file", bytes, &Options::default(), describe)
}

fn refusal(scanned: Scanned<String>) -> Cause {
    assert!(scanned.results.is_empty() && scanned.errors.len() == 1, "{scanned:?}");
    scanned.errors[0].cause.clone()
}

fn patched(mut bytes: Vec<u8>, offset: usize, value: u64) -> Vec<u8> {
    bytes[offset..][..8].copy_from_slice(&value.to_le_bytes());
    bytes
}

#[test]
#[ignore = "needs binutils"]
fn files_without_device_code_are_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes.txt"), "nothing to see").unwrap();
    for (path, message) in [
        (Path::new("no/such\n.o"), "no/such\\n.o: no such file or folder"),
        (&source("empty.o", ""), "empty.o: is empty"),
        (Path::new("/bin/sh"), "/bin/sh: is a host binary with no CUDA device code"),
        (Path::new("/dev/zero"), "/dev/zero: is not a cubin"),
        (&archive("host.a", "rc", &["/bin/sh".into()]), "host.a: is an archive with no CUDA device code"),
        (&wheel(&[source("a.py", "pass")]), "package.whl: is a wheel or zip file with no CUDA device code"),
        (folder.path(), "is a folder with no CUDA device code"),
    ] {
        let scanned = scan(&[path, &object()]);
        assert_eq!(scanned.results, ["cubin sm_90"]);
        assert!(scanned.errors.len() == 1 && scanned.errors[0].to_string().contains(message), "{scanned:?}");
    }
    assert_eq!(refusal(scan_bytes(b"7z\xbc\xaf\x27\x1c\0\0")), Cause::Packed("7z"));
    assert_eq!(refusal(scan_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0")), Cause::WrongKind);
}

#[test]
#[ignore = "needs CUDA"]
fn a_damaged_image_does_not_hide_the_next() {
    let sound = read(fatbin());
    let (bad_payload, bad_header) =
        (patched(sound.clone(), sound.len() / 2, 0), patched(sound.clone(), 16 + 8, 1 << 40));
    for damaged in [patched(bad_payload, UNPACKED_SIZE, 999), bad_header, vec![7; 99]] {
        let results = scan_bytes(&[&sound[..], &damaged, &sound].concat()).results;
        assert!(results.len() == 3 && results[1].contains("is damaged") && results[2] == "cubin sm_90", "{results:?}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn an_unknown_kind_of_entry_is_listed_even_beside_machine_code() {
    let flags = ["-gencode", "arch=compute_80,code=[sm_80,sm_86]", "-fatbin"];
    let mut bytes = read(nvcc("13.5", &flags, &case("self_recursion"), "fatbin"));
    bytes[16] = 0x33;
    assert_eq!(scan_bytes(&bytes).results, ["it is a fatbin entry of an unknown kind (0x33) sm_80", "cubin sm_86"]);
}

#[test]
#[ignore = "needs CUDA"]
fn claims_of_terabytes_are_refused() {
    let claimed = 3 << 40;
    let fatbin_claim = patched(read(fatbin()), UNPACKED_SIZE, claimed);
    assert_eq!(refusal(scan_bytes(&fatbin_claim)), Cause::TooLarge { claimed, limit: limits::IMAGE_BYTES });

    let wheel = read(wheel(&[fatbin()]));
    let size = (read(fatbin()).len() as u64).to_le_bytes();
    let in_directory = memchr::memmem::rfind(&wheel, &size).unwrap();
    let wheel_claim = patched(wheel, in_directory, claimed);
    assert_eq!(refusal(scan_bytes(&wheel_claim)), Cause::TooLarge { claimed, limit: limits::UNPACKED_BYTES });
}

#[test]
#[ignore = "needs CUDA"]
fn nesting_is_followed_to_the_limit_and_no_further() {
    let deepest = (0..limits::NESTING).fold(fatbin(), |inner, _| wheel(&[inner]));
    assert_eq!(scan(&[&deepest]).results.len(), 1);
    assert_eq!(refusal(scan(&[&wheel(&[deepest])])), Cause::TooDeep);
}

#[test]
#[ignore = "needs CUDA"]
fn a_thin_archive_names_the_member_that_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let member = folder.path().join("gone.o");
    fs::copy(object(), &member).unwrap();
    let thin = archive("thin.a", "rcT", &[member, object()]);
    drop(folder);
    let results = scan(&[&thin]).results;
    assert!(results.len() == 2 && results[0].contains("not there") && results[0].ends_with("gone.o"), "{results:?}");
}

#[test]
#[ignore = "needs CUDA"]
fn a_file_that_grows_under_the_scan_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let size = fs::copy(object(), &file).unwrap();
    let scanned = input::scan(&[file.path().into()], &Options::default(), |image| {
        file.as_file().set_len(size + 1).unwrap();
        describe(image)
    });
    assert_eq!(refusal(scanned), Cause::Changed);
}

#[test]
#[ignore = "needs CUDA"]
fn a_mapped_file_that_shrinks_under_the_scan_is_refused() {
    input::survive_shrinking_files();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, read(fatbin()).repeat(1000)).unwrap();
    let scanned = input::scan(&[file.path().into()], &Options::default(), |image| {
        file.as_file().set_len(0).unwrap();
        describe(image)
    });
    assert_eq!(refusal(scanned), Cause::Changed);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    #[ignore = "needs CUDA"]
    fn a_file_cut_anywhere_is_called_truncated(sample: Index, cut: Index) {
        let bytes = sample.get(&SAMPLES);
        // The first bytes alone say nothing, and an archive's last one may be padding.
        let cause = refusal(scan_bytes(&bytes[..24 + cut.index(bytes.len() - 25)]));
        prop_assert!(matches!(cause, Cause::Truncated(_)), "{cause}");
    }

    #[test]
    #[ignore = "needs CUDA"]
    fn a_changed_file_gives_images_or_errors(sample: Index, changes in prop::collection::vec(any::<(Index, u8)>(), 1..8)) {
        let mut bytes = sample.get(&SAMPLES).clone();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        let scanned = scan_bytes(&bytes);
        prop_assert_ne!(scanned.results.is_empty(), scanned.errors.is_empty());
    }
}
