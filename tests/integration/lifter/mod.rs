//! A body must compute what a GPU computes, and must forget whatever nvdisasm says that an instruction writes.
//!
//! `tests/fixtures/lifter/results.jsonl` has an H200's results for the functions of [`SEED`]. See `docs/soundness.md`.

mod damage;
mod writes;

use std::fs;

use rayon::prelude::*;
use soundness::arithmetic::{self, Agreement};

use crate::support;

const SEED: u64 = 1;
/// The first functions of the seed, which are built for every architecture.
const QUICK: usize = 12;

#[test]
#[ignore = "needs CUDA"]
fn bodies_compute_what_a_gpu_did_on_every_architecture() {
    let results = fs::read_to_string(support::repo("tests/fixtures/lifter/results.jsonl")).unwrap();
    let source = support::source("arithmetic.cu", &arithmetic::source(SEED, QUICK));
    let releases = support::architectures().into_iter().map(|(arch, toolkit)| format!("{toolkit}/{arch}/release"));
    let others = ["12.0/sm_70/debug", "12.4/sm_80/rdc", "13.0/sm_90/debug", "13.5/sm_120/debug", "13.5/sm_120/rdc"];
    let is_lifted = |build: &String| !build.contains("sm_5") && !build.contains("sm_6");
    let builds: Vec<_> = releases.filter(is_lifted).chain(others.map(String::from)).collect();
    builds.par_iter().for_each(|build| {
        let cubin = fs::read(support::cubin(&source, build, &[])).unwrap();
        let Agreement { all, known, wrong } = arithmetic::interpret(&cubin, &results).unwrap();
        assert!(wrong.is_empty(), "{build}:\n{}", wrong.join("\n"));
        assert!(known * 10 >= all * 8, "{build}: only {known} of {all} results are known");
    });
}

#[test]
#[ignore = "needs CUDA"]
fn no_depth_is_proved_from_what_a_register_held_before() {
    let merge = r#"asm("prmt.b32 %0, %1, %0, 0x7610;" : "+r"(X) : "r"(n));"#;
    let halves = format!("at += 0x10000; {} {}", merge.replace('X', "end"), merge.replace('X', "at"));
    // Each goes 11 deep.
    for (test, step) in [("__syncthreads_or(at < 10)", "++at;"), ("at >> 16 != end >> 16", &halves)] {
        let text = format!(
            "#include \"case.cuh\"
             FN int walk(unsigned at, unsigned end, int n) {{
               SCRATCH(64, n);
               int r = 0;
               if ({test}) {{ {step} r = walk(at, end, n); }}
               return r + scratch[(r + n) & 63];
             }}
             __global__ void probe(int *out, int n) {{ *out = walk(0, 10 << 16, n); }}"
        );
        for build in ["13.0/sm_90/release", "12.4/sm_90/debug", "13.0/sm_90/debug", "13.5/sm_120/rdc"] {
            let cubin = support::cubin(&support::source("stale.cu", &text), build, &[]);
            let bound = support::json(&["explain", "--all"], &cubin)["kernels"][0]["stack_bytes"].as_u64();
            assert!(bound.is_none_or(|bytes| bytes >= 11 * 256), "{build}: {bound:?} for {test}");
        }
    }
}
