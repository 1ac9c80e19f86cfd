//! Depths that are proved from the code.

mod random;

use std::fs;
use std::path::PathBuf;

use regex_lite::Regex;
use serde_json::Value;

use crate::support::project::{Project, allow, assert_has};
use crate::support::{self, cubin, repo};

const PASSES: [&str; 0] = [];

/// A pairwise sum with a frame so large that the default limit holds a few levels only.
const PAIRWISE: &str = "__device__ __noinline__ int sum(const int *p, long n) {
        volatile int t[WORDS]; t[n & 31] = 1;
        return n <= 1024 ? p[n] : sum(p, n / 2) * sum(p + 1, n - n / 2) + t[p[0]]; }
    __global__ void total(int *p, long n) { p[0] = sum(p, n); }";

fn pairwise(words: u32) -> PathBuf {
    cubin(&support::source("pairwise.cu", PAIRWISE), "13.5/sm_90/release", &[&format!("-DWORDS={words}")])
}

fn shapes(name: &str, build: &str) -> PathBuf {
    let header = fs::read_to_string(repo("tests/fixtures/depth/shapes.cuh")).unwrap();
    let text = fs::read_to_string(repo(&format!("tests/fixtures/depth/{name}.cu"))).unwrap();
    let whole = text.replace("#include \"shapes.cuh\"", &header.replace("#pragma once", ""));
    cubin(&support::source(&format!("{name}.cu"), &whole), build, &[])
}

fn only_kernel(report: &Value) -> &Value {
    assert_eq!(report["kernels"].as_array().unwrap().len(), 1);
    &report["kernels"][0]
}

/// Each kernel of the file whose depth is not the one that its source gives.
fn wrong_depths(name: &str, build: &str) -> Vec<String> {
    let report = support::json(&["explain", "--all"], &shapes(name, build));
    let text = fs::read_to_string(repo(&format!("tests/fixtures/depth/{name}.cu"))).unwrap();
    let kernels: Vec<_> = Regex::new(r"PROVED\((\w+)(?:, (\d+))?\)").unwrap().captures_iter(&text).collect();
    assert_eq!(report["kernels"].as_array().unwrap().len(), kernels.len());
    let wrong = kernels.iter().filter_map(|stated| {
        let kernel = report["kernels"].as_array().unwrap().iter().find(|it| it["symbol"] == stated[1]).unwrap();
        let depths = kernel["causes"].as_array().unwrap().iter().map(|cause| cause["proved_depth"].as_u64());
        let proved = depths.max().unwrap().filter(|_| kernel["stack_bytes"].is_u64());
        (proved != stated.get(2).map(|levels| levels.as_str().parse().unwrap()))
            .then(|| format!("{}: {proved:?}", &stated[1]))
    });
    wrong.collect()
}

#[test]
#[ignore = "needs CUDA"]
fn bounded_recursions_get_their_exact_depth() {
    assert_eq!(wrong_depths("bounded", "13.0/sm_90/release"), PASSES);
    assert_eq!(wrong_depths("bounded", "12.4/sm_70/rdc"), PASSES);
    // Under -G this one takes its minimum in a call, which is too costly to follow.
    assert_eq!(wrong_depths("bounded", "13.5/sm_80/debug"), ["halves_rounded_up: None"]);
}

#[test]
#[ignore = "needs CUDA"]
fn recursions_that_only_look_bounded_get_no_bound() {
    for build in ["13.5/sm_120/release", "12.4/sm_90/debug"] {
        assert_eq!(wrong_depths("unbounded", build), PASSES, "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_finding_gives_the_reason_and_the_input_that_overflows() {
    let project = Project::new("");
    let level = only_kernel(&project.json("explain --depth sum=1", &[&pairwise(100)]))["stack_bytes"].as_u64().unwrap();
    assert_eq!(1024 / level, 2);
    assert_eq!(only_kernel(&project.json("explain", &[&pairwise(100)]))["stack_bytes"], 54 * level);
    for command in ["explain", "check"] {
        let text = project.run(command, &[&pairwise(100)]).stdout;
        assert_has(&text, "an argument halves until it is at most 1024: 54 levels at most");
        assert_has(&text, "starts above 2,048");
    }
    let larger = project.json("explain --depth sum=1000", &[&pairwise(100)]);
    assert_eq!(only_kernel(&larger)["stack_bytes"], 54 * level);
}

#[test]
#[ignore = "needs CUDA"]
fn a_finding_with_no_proof_says_what_decides_the_depth() {
    let text = "__device__ __noinline__ int down(int n) { return n > 0 ? down(n - 1) * n + 1 : 0; }
        __global__ void k(int *out, int other, int n) { *out = down(START); }";
    for (start, expected) in [("n", "depends on argument 3 of `k`"), ("out[n]", "depends on data in memory")] {
        let input = cubin(&support::source("driven.cu", text), "13.5/sm_90/debug", &[&format!("-DSTART={start}")]);
        assert_has(&Project::new("").run("explain", &[&input]).stdout, expected);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn code_with_no_lifter_gets_the_proof_of_its_ptx() {
    let source = support::source("pairwise.cu", PAIRWISE);
    for (kind, expected) in [("fatbin", Some(54)), ("cubin", None)] {
        let input = support::nvcc("12.4", &["-arch=sm_61", "-DWORDS=40", &format!("-{kind}")], &source, kind);
        assert_eq!(only_kernel(&support::json(&["explain"], &input))["causes"][0]["proved_depth"].as_u64(), expected);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_proof_from_ptx_counts_every_caller_of_a_shared_helper() {
    let text = "#include \"case.cuh\"
        FN int down(int d) { SCRATCH(24, d); return d > 0 ? down(d - 1) * scratch[d & 15] : 1; }
        FN int apply(int (*step)(int), int d) { return step(d) * down(d); }
        FN int small(int d) { return d + 1; }
        FN int again(int d) { return d > 0 ? apply(again, d - 1) + 1 : 0; }
        FN int side(int d) { return apply(small, d) + 1; }
        __global__ void probe(int *out, int n) { *out = apply(again, 2) + side(n); }";
    let input = support::nvcc("12.4", &["-arch=sm_90", "-fatbin"], &support::source("helper.cu", text), "fatbin");
    assert_eq!(only_kernel(&support::json(&["explain"], &input))["stack_bytes"].as_u64(), None);
}

#[test]
#[ignore = "needs CUDA"]
fn a_proof_passes_the_check_where_it_fits() {
    assert_eq!(Project::new("").failures("", &pairwise(40)), ["stack-overflow"]);
    assert_eq!(Project::new("stack-limit = 16384").failures("", &pairwise(40)), PASSES);
}

#[test]
#[ignore = "needs CUDA"]
fn an_exception_for_the_recursion_accepts_its_worst_case_but_not_its_first_level() {
    assert_eq!(Project::new(&allow("recursion", "sum")).failures("", &pairwise(40)), PASSES);
    assert_eq!(Project::new(&allow("recursion", "sum")).failures("", &pairwise(400)), ["stack-overflow"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_baseline_from_before_the_proof_accepts_it_until_a_level_grows() {
    // A count from memory has no proof.
    let unproved = support::source("pairwise.cu", &PAIRWISE.replace("n - n / 2", "p[1]"));
    let project = Project::new("");
    let before = cubin(&unproved, "13.5/sm_90/release", &["-DWORDS=60"]);
    assert_eq!(project.failures("", &before), ["recursion"]);
    assert_eq!(project.run("check --baseline base.json --update-baseline", &[&before]).status, 0);
    assert_eq!(project.failures("--baseline base.json", &pairwise(40)), PASSES);
    assert_eq!(project.failures("--baseline base.json", &pairwise(100)), ["stack-overflow"]);
}

#[test]
#[ignore = "needs CUDA"]
fn an_index_that_is_made_from_addresses_may_lead_to_the_callers_count() {
    let text = "#include \"case.cuh\"
        FN void refill(int *count, unsigned wanted) {
          int spare[2];
          size_t own = (size_t)opaque(spare);
          *(int *)(own + (size_t)wanted * (unsigned)((size_t)count - own)) = 30;
        }
        FN int walk(int left) { SCRATCH(16, 1); return left > 0 ? scratch[walk(left - 1) & 15] : 1; }
        __global__ void probe(int *out, int n) { int count = 2; refill(&count, n); *out = walk(count); }";
    for build in ["13.0/sm_90/debug", "13.5/sm_90/rdc"] {
        let report = support::json(&["explain", "--all"], &cubin(&support::source("blend.cu", text), build, &[]));
        assert_eq!(only_kernel(&report)["stack_bytes"], Value::Null, "{build}");
    }
}
