//! The writer changes the fields that it is asked to, and no other byte of any image.

use std::fs;
use std::path::PathBuf;

use custack_read::patch::{Edit, Error, Patch, patched};
use proptest::prelude::*;

use super::{cubins, kernels, runner};
use crate::support::containers::{archive, wheel, wrapped};
use crate::support::{case, nvcc};

fn built(name: &str, flags: &str, extension: &str) -> PathBuf {
    let flags = format!("-gencode arch=compute_80,code=[sm_80,sm_86] -gencode arch=compute_100,code=sm_100 {flags}");
    nvcc("13.5", &Vec::from_iter(flags.split(' ')), &case(name), extension)
}

/// A file of each kind and codec. The archive's members have one name, and different code at the same offsets.
fn containers() -> Vec<PathBuf> {
    let packed = |name, flags| built(name, &format!("-Xfatbin -compress-all {flags}"), "fatbin");
    let tight = packed("self_recursion", "-fatbin -compress-mode=size");
    let group = packed("self_recursion", "-fatbin -concat");
    let namesakes = [&tight, &group].map(|fatbin| wrapped(fatbin, "elf64-x86-64", ".nv_fatbin"));
    let library = archive("namesakes.a", "qc", &namesakes);
    let cubin = crate::support::containers::cubin();
    vec![
        built("self_recursion", "-c", "o"),
        packed("self_recursion", "-fatbin -compress-mode=speed"),
        wrapped(&tight, "pe-x86-64", ".nv_fatbin"),
        wrapped(&cubin, "elf64-x86-64", ".rodata"),
        wheel(&[library.clone(), cubin.clone()]),
        library,
        group,
        cubin,
    ]
}

/// `cubin` with `bytes` in each record of an unknown stack, found by its bytes alone.
fn expected(cubin: &[u8], bytes: u32) -> Vec<u8> {
    let mut new = cubin.to_vec();
    for (at, record) in cubin.windows(12).enumerate() {
        if record.starts_with(b"\x04\x12\x08\0") && record.ends_with(&[0xff; 4]) {
            new[at + 8..at + 12].copy_from_slice(&bytes.to_le_bytes());
        }
    }
    assert_ne!(new, cubin);
    new
}

#[test]
#[ignore = "needs CUDA"]
fn every_image_unpacks_to_the_same_bytes_but_for_the_chosen_fields() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("output");
    for path in containers() {
        let images = cubins(&path, |image, cubin| (image, cubin.to_vec()));
        let figures = prop::collection::vec(prop::option::weighted(0.7, 1..500_000_u32), images.len());
        let test = |figures: Vec<Option<u32>>| {
            let chosen = || images.iter().zip(&figures);
            let edits = chosen().filter_map(|((image, cubin), bytes)| {
                Some(Edit { image: image.clone(), kernel: kernels(cubin).remove(0), bytes: (*bytes)? })
            });
            Patch::plan(&path, &Vec::from_iter(&edits.collect::<Vec<_>>()))?.stage(&output)?.commit()?;
            let wanted =
                chosen().map(|((_, cubin), bytes)| bytes.map_or(cubin.clone(), |bytes| expected(cubin, bytes)));
            prop_assert!(cubins(&output, |_, cubin| cubin.to_vec()) == wanted.collect::<Vec<_>>(), "{path:?}");
            Ok(())
        };
        runner(6).run(&figures, test).unwrap();
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_figure_is_never_lowered() {
    let path = crate::support::containers::cubin();
    let edit = |kernel: &str, bytes| [Edit { image: Default::default(), kernel: kernel.into(), bytes }];
    let raised = patched(&fs::read(path).unwrap(), &edit("_Z5probePii", 5001)).unwrap();
    assert_eq!(patched(&raised, &edit("_Z5probePii", 4001)).unwrap(), raised);
    assert!(matches!(patched(&raised, &edit("absent", 1)), Err(Error::NoField(_))));
}

#[test]
#[ignore = "needs CUDA"]
fn a_damaged_file_is_patched_or_refused() {
    for path in &containers()[..2] {
        let edits = cubins(path, |image, cubin| Edit { image, kernel: kernels(cubin).remove(0), bytes: 5001 });
        let sound = fs::read(path).unwrap();
        // Half of the damage goes to the headers of the entries.
        let headers = Vec::from_iter(edits.iter().map(|edit| edit.image.offset.unwrap() as usize));
        let in_header = (prop::sample::select(headers), 0..64_usize).prop_map(|(start, offset)| start + offset);
        let test = |(at, byte): (usize, u8)| {
            let mut damaged = sound.clone();
            damaged[at] = byte;
            match patched(&damaged, &edits) {
                Ok(new) => prop_assert_eq!(new.len(), sound.len()),
                Err(error) => prop_assert!(!matches!(error, Error::Verification)),
            }
            Ok(())
        };
        runner(100).run(&(prop_oneof![in_header, 0..sound.len()], any::<u8>()), test).unwrap();
    }
}
