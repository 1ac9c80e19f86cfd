//! Shipped libraries, which are packed as tightly as their makers could: `cargo test --release corpus:: -- --ignored`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use custack_read::patch::{Edit, Error, Patch};
use object::{Object, ObjectKind, ObjectSymbol, SymbolFlags};

use super::cubins;
use crate::support::corpus::{Library, libraries};
use crate::support::{custack, stdout, tool};

const SAMPLE: usize = 1000;

/// The codec that the flags of the fatbin entry at `offset` name.
fn codec(path: &Path, offset: u64) -> &'static str {
    let mut header = [0; 48];
    File::open(path).unwrap().read_exact_at(&mut header, offset).unwrap();
    match header[41] {
        _ if header.starts_with(b"\x7fELF") => "stored",
        flags if flags & 0x80 != 0 => "zstd",
        flags if flags & 0x20 != 0 => "LZ4",
        _ => "stored",
    }
}

fn first_linked_kernel(cubin: &[u8]) -> Option<String> {
    let file = object::File::parse(cubin).ok().filter(|file| file.kind() == ObjectKind::Executable)?;
    let is_kernel = |flags| matches!(flags, SymbolFlags::Elf { st_info, st_other } if st_info.0 & 0xf == 2 && st_other.0 & 0x10 != 0);
    file.symbols().find(|symbol| is_kernel(symbol.flags())).map(|symbol| symbol.name().unwrap().into())
}

#[test]
#[ignore = "needs the corpus"]
fn room_is_found_for_a_changed_field_in_99_percent_of_shipped_cubins() {
    let mut all = Vec::new();
    // The Windows library is signed, so it is refused.
    for path in libraries().iter().map(Library::binary).filter(|path| path.extension().is_none_or(|it| it != "dll")) {
        let edit = |image, cubin: &[u8]| Some(Edit { image, kernel: first_linked_kernel(cubin)?, bytes: 45_729 });
        all.extend(cubins(&path, edit).into_iter().flatten().map(|edit| (path.clone(), edit)));
    }
    let mut counts: BTreeMap<_, (usize, usize)> = BTreeMap::new();
    for (path, edit) in (0..SAMPLE).map(|draw| &all[draw * all.len() / SAMPLE]) {
        let (drawn, fitted) =
            counts.entry(codec(path, edit.image.member_start + edit.image.offset.unwrap())).or_default();
        *drawn += 1;
        match Patch::plan(path, &[edit]) {
            Ok(_) => *fitted += 1,
            Err(error @ Error::NoRoom { .. }) => println!("{}: {error}", edit.image),
            Err(error) => panic!("{edit:?}: {error}"),
        }
    }
    println!("of {} cubins, drawn and fitted by codec: {counts:?}", all.len());
    assert!(counts.values().map(|(_, fitted)| fitted).sum::<usize>() * 100 >= SAMPLE * 99, "{counts:?}");
}

#[test]
#[ignore = "needs the corpus"]
fn the_tensorflow_wheel_is_fixed_and_installs() {
    let library = libraries().into_iter().find(|library| library.name == "tensorflow").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (wheel, site) = (folder.path().join(library.wheel().file_name().unwrap()), folder.path().join("site"));
    fs::copy(library.wheel(), &wheel).unwrap();
    let mut fix = custack("fix --arch sm_52,sm_60,sm_61,sm_70 --depth InnerMostDimReducer::reduce=12".split(' '));
    println!("{}", stdout(fix.arg(&wheel)).lines().last().unwrap());

    // pip does not check the digests.
    let check_record = "import base64, csv, hashlib, sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
record = next(name for name in wheel.namelist() if name.endswith('.dist-info/RECORD'))
for name, digest, _ in csv.reader(wheel.read(record).decode().splitlines()):
    found = base64.urlsafe_b64encode(hashlib.file_digest(wheel.open(name), 'sha256').digest()).decode().rstrip('=')
    assert digest in ('', 'sha256=' + found), name";
    stdout(Command::new("python3").args(["-c", check_record]).arg(&wheel));
    let pip = "-m pip install --no-index --no-deps --no-compile --platform manylinux2010_x86_64 --python-version 3.7";
    stdout(Command::new("python3").args(pip.split(' ')).arg("--target").arg(&site).arg(&wheel));

    let installed = site.join("tensorflow_core/python/_pywrap_tensorflow_internal.so");
    let usage = stdout(Command::new(tool("dump12", "cuobjdump")).arg("-res-usage").arg(installed));
    let mut unknown = BTreeMap::new();
    for image in usage.split("arch = ").skip(1) {
        *unknown.entry(image.lines().next().unwrap()).or_insert(0) += image.matches("STACK:UNKNOWN").count();
    }
    unknown.retain(|_, kernels| *kernels > 0);
    assert_eq!(unknown, [("sm_35", 21), ("sm_37", 21)].into());
}
