//! What a fact about the source covers in the machine code.

mod allocas;
mod calls;
mod depths;

use std::path::Path;

use crate::support::{cubin, json, source};

/// Builds with each kind of line information.
const WITH_LINES: [(&str, &[&str]); 3] =
    [("13.0/sm_90/release", &["-lineinfo"]), ("13.0/sm_90/rdc", &["-lineinfo"]), ("12.4/sm_90/debug", &[])];

fn bound(input: &Path, facts: &str) -> Option<u64> {
    let flags: Vec<_> = ["explain", "--all"].into_iter().chain(facts.split_whitespace()).collect();
    json(&flags, input)["kernels"][0]["stack_bytes"].as_u64()
}

/// A recursion that keeps 96 bytes over each call.
const LEVEL: &str = "#include \"case.cuh\"
    #include \"custack.h\"
    #define LEVEL(stop, call) SCRATCH(24, n); if (stop) return scratch[3]; int r = call; return r + scratch[r & 15]
";

fn built(name: &str, text: &str, build: &str, flags: &[&str]) -> std::path::PathBuf {
    cubin(&source(name, &format!("{LEVEL}{text}")), build, flags)
}

const STEPS: &str = "FN int light(int n) { return n + 1; }
    FN int heavy(int n) { SCRATCH(500, n); return scratch[n]; }
    __device__ int (*steps[2])(int) = {light, heavy};
";
