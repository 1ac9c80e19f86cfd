//! Hands custack's drawings to the programs that show them: Chromium and Graphviz. `scripts/check-page` runs this.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::hostile::{NAMES, cubin_with_hostile_names};
use crate::support::{case, cubin, custack, nvcc, repo, source, stdout};

/// As many as PyTorch has.
const MANY_KERNELS: usize = 147_000;
/// An overload of the recursive function of `tracer.cu`.
const TRAVERSE: &str = "namespace bvh {
    __device__ __noinline__ int traverse(int* p, int n) { return n ? traverse(p, p[n]) * traverse(p, p[n + 1]) : *p; } }
    __global__ void search(int* p) { *p = bvh::traverse(p, *p); }";
const RECURSIVE_CASES: [&str; 7] = [
    "mutual_recursion",
    "nested_cycles",
    "aligned_frame",
    "virtual_composite",
    "nested_wrappers",
    "table_reentrant",
    "alloca_callee",
];

#[test]
#[ignore = "needs Chromium, Graphviz and Node"]
fn the_page_works_in_chromium() {
    let archs = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"];
    let mut many = String::from(".version 8.0\n.target sm_80\n.address_size 64\n");
    for at in 0..MANY_KERNELS {
        writeln!(many, ".entry kernel_{at}() {{ .local .b8 depot[{}]; ret; }}", 1 + at % 999).unwrap();
    }
    let many_cycles = repo("tests/fixtures/graph/many_cycles.cu");
    let inputs = json!({
        "custack": env!("CARGO_BIN_EXE_custack"),
        "tracer": nvcc("13.5", &["-fatbin", "-lineinfo", archs[0], archs[1]], &repo("tests/fixtures/graph/tracer.cu"), "fatbin"),
        "recursive": RECURSIVE_CASES.map(|name| cubin(&case(name), "13.0/sm_90/debug", &[])),
        "manyCycles": (["13.5/sm_90/rdc", "13.0/sm_90/debug"].map(|build| cubin(&many_cycles, build, &[]))),
        "traverse": cubin(&source("traverse.cu", TRAVERSE), "13.5/sm_90/rdc", &[]),
        "sharedName": cubin(&repo("tests/fixtures/tricks/templates_share_name.cu"), "13.0/sm_90/debug", &[]),
        "spills": nvcc("13.5", &["-cubin", "-lineinfo", "-arch=sm_90"], &many_cycles, "cubin"),
        "ptx": nvcc("13.5", &["-ptx", "-arch=sm_90"], &many_cycles, "ptx"),
        "hostile": cubin_with_hostile_names(),
        "log": repo("tests/fixtures/logs/ninja_cuda13_two_archs.log"),
        "many": source("many.ptx", &many),
    });
    let mut node = Command::new("node");
    node.args(["--test", "--test-reporter=spec", "test/page.test.js", "test/limit.test.js"]).current_dir(repo("page"));
    assert!(node.env("CUSTACK_PAGE_INPUTS", inputs.to_string()).status().expect("Node.js is installed").success());
}

#[test]
#[ignore = "needs Chromium, Graphviz and Node"]
fn graphviz_shows_hostile_names_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("graph.dot");
    fs::write(&file, stdout(custack(["graph", "--full-names", "--format", "dot"]).arg(cubin_with_hostile_names())))
        .unwrap();
    let drawing: Value = serde_json::from_str(&stdout(Command::new("dot").arg("-Tjson").arg(file))).unwrap();
    let first_line =
        |object: &Value| object["_ldraw_"].as_array()?.iter().find_map(|it| it["text"].as_str()).map(String::from);
    let titles: Vec<_> = drawing["objects"].as_array().unwrap().iter().skip(1).filter_map(first_line).collect();
    assert_eq!(titles, NAMES.map(custack_model::names::printable));
    assert_eq!(drawing["edges"].as_array().unwrap().len(), 3);
}
