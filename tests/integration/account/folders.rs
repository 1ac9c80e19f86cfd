//! Folders that hold a kernel more than once, or with something around it. `front_ends.rs` has the real caches.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::containers::{archive, cubin, object};
use crate::support::{case, custack, json, nvcc, source, stdout, tool};

fn kernel_count(folder: impl AsRef<Path>) -> Value {
    json(&["explain"], folder.as_ref())["kernel_count"].clone()
}

#[test]
#[ignore = "needs CUDA"]
fn a_build_folder_has_each_kernel_once() {
    let build = tempfile::tempdir().unwrap();
    let mut nvcc = Command::new(tool("13.5", "nvcc"));
    stdout(nvcc.args(["-arch=sm_90", "-c", "--keep"]).arg(case("self_recursion")).current_dir(&build));
    let library = archive("library.a", "rc", &[build.path().join("self_recursion.o")]);
    fs::copy(library, build.path().join("library.a")).unwrap();
    assert_eq!(kernel_count(&build), kernel_count(object()));
}

#[test]
#[ignore = "needs CUDA"]
fn ptx_that_is_newer_than_the_cubin_beside_it_counts() {
    let folder = tempfile::tempdir().unwrap();
    let harmless = source("k.cu", "__global__ void probe(int* p, int n) { *p = n; }");
    fs::copy(nvcc("13.5", &["-arch=sm_90", "-cubin"], &harmless, "cubin"), folder.path().join("k.cubin")).unwrap();
    fs::copy(nvcc("13.5", &["-arch=sm_90", "-ptx"], &harmless, "ptx"), folder.path().join("k.ptx")).unwrap();
    assert_eq!(kernel_count(&folder), 1);
    let recursive = nvcc("13.5", &["-arch=sm_90", "-ptx"], &case("self_recursion"), "ptx");
    fs::copy(recursive, folder.path().join("k.ptx")).unwrap();
    assert!(stdout(&mut custack([folder.path()])).contains("calls itself"));
}

#[test]
#[ignore = "needs CUDA"]
fn a_cubin_that_cupy_cut_short_is_read() {
    let (folder, cubin) = (tempfile::tempdir().unwrap(), fs::read(cubin()).unwrap());
    fs::write(folder.path().join("key.cubin"), [&[b'7'; 40][..], &cubin[..cubin.len() - 1]].concat()).unwrap();
    assert!(stdout(custack(["--depth", "descend=99"]).arg(folder.path())).contains("cupy.cuda.runtime.deviceSetLimit"));
}

#[test]
#[ignore = "needs CUDA"]
fn occupancy_takes_a_recorded_launch_and_says_when_it_has_none() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(cubin(), folder.path().join("k.cubin")).unwrap();
    let table = |flags: &[&str]| stdout(custack(["resources"]).args(flags).arg(folder.path()));
    assert!(table(&["--block-size", "128"]).contains("assumes no dynamic shared memory"));
    fs::write(folder.path().join("k.json"), r#"{"num_warps": 4, "num_stages": 5, "shared": 163840}"#).unwrap();
    assert!(table(&[]).contains(" 6% ") && !table(&[]).contains("assumes"), "{}", table(&[]));
}
