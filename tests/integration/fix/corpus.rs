//! Shipped libraries, which are packed as tightly as their makers could: `cargo test --release corpus:: -- --ignored`.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use custack_read::patch::{Edit, Error, Patch};
use object::{Object, ObjectKind, ObjectSymbol, SymbolFlags};

use super::cubins;
use crate::support::corpus::{Library, libraries};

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
