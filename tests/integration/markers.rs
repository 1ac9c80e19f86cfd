//! The markers of `custack.h`: what they compile to, and what they mean to the analysis.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{cubin, custack, json, nvcc, repo, source, stderr, stdout, tool};

const FACTS: [&str; 4] = ["--depth", "*=9", "--alloca", "*=4096"];
const HOST_WARNINGS: &str = "-Wall,-Wextra,-Wshadow,-Wconversion,-Werror";

fn everywhere() -> PathBuf {
    repo("tests/fixtures/markers/everywhere.cu")
}

fn unmarked() -> String {
    format!("--pre-include={}", repo("tests/fixtures/markers/unmarked.h").display())
}

fn bounds(input: &Path, facts: &[&str]) -> BTreeMap<String, Option<u64>> {
    let report = json(&[&["explain", "--all"], facts].concat(), input);
    let kernels = report["kernels"].as_array().unwrap().iter();
    kernels.map(|kernel| (kernel["name"].as_str().unwrap().into(), kernel["stack_bytes"].as_u64())).collect()
}

fn warnings(input: &Path) -> String {
    stderr(&custack(["explain"]).arg(input).output().unwrap())
}

fn marked(name: &str, text: &str) -> PathBuf {
    source(name, &format!("#include \"custack.h\"\n{text}"))
}

fn sass(input: &Path) -> String {
    let text = stdout(Command::new(tool("13.5", "cuobjdump")).arg("-sass").arg(input));
    let instructions: String = text.split_inclusive('\n').filter(|line| line.contains("/* 0x")).collect();
    assert!(instructions.contains("CALL"));
    instructions
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_is_worth_the_same_fact_and_changes_no_instruction() {
    for build in ["12.4/sm_80/release", "13.0/sm_120/release", "13.5/sm_90/debug", "13.5/sm_90/rdc"] {
        let (with, without) = (cubin(&everywhere(), build, &[]), cubin(&everywhere(), build, &[&unmarked()]));
        assert!(bounds(&without, &[]).values().all(Option::is_none), "{build}");
        let expected = bounds(&without, &FACTS);
        assert_eq!(expected.values().flatten().count(), 9, "{build}");
        assert_eq!(bounds(&with, &[]), expected, "{build}");
        assert_eq!(sass(&with), sass(&without), "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn beside_other_variables_a_marker_changes_only_numbers() {
    let file = marked(
        "variables.cu",
        "#include <cstdio>
         __device__ int leaf = 3;
         __device__ int walk(int n) { CUSTACK_MAX_DEPTH(9); return n < 2 ? leaf : walk(n - 1) * walk(n - 2); }
         __global__ void kernel(int n) { printf(\"%d\", walk(n)); }",
    );
    let without_numbers = |flags: &[&str]| {
        let text = sass(&cubin(&file, "13.5/sm_90/release", flags));
        let pieces = text.split("0x").map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_hexdigit()));
        pieces.flat_map(str::split_whitespace).collect::<String>()
    };
    assert_eq!(without_numbers(&[]), without_numbers(&[&unmarked()]));
}

#[test]
#[ignore = "needs CUDA"]
fn markers_count_before_the_device_link_and_in_ptx() {
    for (flags, extension) in [(["-rdc=true", "-cubin"], "cubin"), (["-arch=compute_90", "-ptx"], "ptx")] {
        let report = json(&["explain"], &nvcc("13.5", &flags, &everywhere(), extension));
        let causes = report["kernels"].as_array().unwrap().iter().flat_map(|it| it["causes"].as_array().unwrap());
        assert_eq!(causes.filter(|cause| cause["stated"] == true).count(), 10, "{extension}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_header_compiles_without_a_warning() {
    let flags = ["-c", "-rdc=true", "-std=c++14", "-Werror=all-warnings", "-Xcompiler", HOST_WARNINGS];
    nvcc("12.0", &flags, &everywhere(), "o");
    let host = marked("host.cpp", "int f(int n) { CUSTACK_MAX_DEPTH(2); CUSTACK_ALLOW(alloca); return n; }\n");
    for compiler in ["g++", "clang++"] {
        let flags = ["-std=c++11", "-pedantic", "-fsyntax-only"].into_iter().chain(HOST_WARNINGS.split(','));
        stdout(Command::new(compiler).args(flags).arg("-I").arg(repo("include")).arg(&host));
    }
}

#[test]
#[ignore = "needs clang"]
fn clang_leaves_the_same_markers() {
    let folder = tempfile::tempdir().unwrap();
    let ptx = folder.path().join("everywhere.ptx");
    // Without the toolkit's headers, which each release of clang knows only some versions of.
    let spaces = ["host", "device", "global"].map(|space| format!("-D__{space}__=__attribute__(({space}))"));
    let flags = "-x cuda --cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc -nocudalib -std=c++14 -O2 -S -pedantic";
    let mut clang = Command::new("clang++");
    clang.args(flags.split(' ')).args(HOST_WARNINGS.split(',')).args(spaces).arg("-Wno-unknown-cuda-version");
    // Before release 18, clang has no alloca on the device.
    clang.arg("-DNO_ALLOCA").arg("-I").arg(repo("include"));
    stdout(clang.arg(everywhere()).arg("-o").arg(&ptx));
    let cubin =
        nvcc("13.5", &["-cubin", "-arch=sm_80"], &source("clang.ptx", &std::fs::read_to_string(ptx).unwrap()), "cubin");
    assert_eq!(bounds(&cubin, &[]), bounds(&cubin, &FACTS));
    assert_eq!(bounds(&cubin, &[]).values().flatten().filter(|&&bytes| bytes > 0).count(), 8);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_marker_that_makes_no_sense_is_a_compile_error() {
    for marker in
        ["CUSTACK_ALLOW(recursions)", "CUSTACK_MAX_DEPTH(0)", "CUSTACK_MAX_ALLOCA(-1)", "CUSTACK_MAX_DEPTH(1L << 32)"]
    {
        let file = marked("bad.cpp", &format!("void f() {{ {marker}; }}"));
        let output = Command::new("g++").args(["-fsyntax-only", "-I"]).arg(repo("include")).arg(file).output().unwrap();
        assert!(!output.status.success() && stderr(&output).contains(" takes "), "{marker}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_command_line_takes_the_place_of_a_marker() {
    let cubin = cubin(&everywhere(), "13.5/sm_90/rdc", &[]);
    assert!(bounds(&cubin, &["--depth", "plain=10"])["in_plain"] > bounds(&cubin, &[])["in_plain"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_does_not_cover_the_alloca_of_an_inlined_function() {
    let file = marked(
        "inlined_alloca.cu",
        "#define SCRATCH(n) volatile char* bytes = (char*)__builtin_alloca(n); bytes[n / 2] = 1
         __device__ __forceinline__ int inner(int n) { SCRATCH(n); return bytes[1]; }
         __device__ __noinline__ int one(int n) { CUSTACK_MAX_ALLOCA(64); SCRATCH(n); return inner(n * 99) + bytes[1]; }
         __device__ __noinline__ int two(int n) {
           CUSTACK_MAX_ALLOCA(64); SCRATCH(n);
           CUSTACK_MAX_ALLOCA(6400); return inner(n * 99) + bytes[1];
         }
         __global__ void half_marked(int* n) { *n = one(*n); }
         __global__ void marked(int* n) { *n = two(*n); }",
    );
    for build in ["12.4/sm_60/release", "13.5/sm_90/release", "13.5/sm_120/debug"] {
        let cubin = cubin(&file, build, &[]);
        assert_eq!(bounds(&cubin, &[])["half_marked"], None, "{build}");
        // The marker must stand in the inlined function itself.
        assert_eq!(bounds(&cubin, &[])["marked"], None, "{build}");
        let is_told = warnings(&cubin).contains("`one`, line 4, matches nothing: the function's code has 2 allocas");
        assert!(is_told || build.ends_with("debug"), "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_bounds_only_its_own_function_and_is_reported_if_that_is_none() {
    let file = marked(
        "idle.cu",
        "__device__ int walk(int n);
         __device__ __forceinline__ int step(int n) { CUSTACK_MAX_DEPTH(2); return walk(n - 1); }
         __device__ int walk(int n) { return n < 2 ? n : walk(n - 1) * walk(n - 2) + 1; }
         __device__ __noinline__ float walk(float x) { CUSTACK_MAX_DEPTH(3); return x * x + step((int)x); }
         template <int N> __device__ __noinline__ int some(int n) {
           CUSTACK_MAX_DEPTH(4);
           return N == 0 || n < 2 ? n : some<N>(n - 1) * some<N>(n - 2) + 1;
         }
         __global__ void unmarked(float* x) { *x = walk(*x); }
         __global__ void instances(int* n) { *n = some<0>(*n) + some<1>(*n); }",
    );
    let cubin = cubin(&file, "13.5/sm_90/release", &[]);
    assert_eq!(bounds(&cubin, &[])["unmarked"], None);
    assert!(bounds(&cubin, &[])["instances"].is_some());
    assert_eq!(
        warnings(&cubin),
        "warning: CUSTACK_MAX_DEPTH(2) in `step`, line 3, matches nothing: the function was inlined, or is not used\n\
         warning: CUSTACK_MAX_DEPTH(3) in `walk`, line 5, matches nothing: the function is not recursive in this build\n"
    );
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_does_not_reach_a_private_kernel_of_the_same_name() {
    let object = |name: &str, marker: &str| {
        let text = format!(
            "static __global__ void fill(int* n) {{
               {marker}; volatile char* bytes = (char*)__builtin_alloca(*n); bytes[*n / 2] = 1; *n = bytes[1];
             }}
             void {name}() {{ fill<<<1, 1>>>(nullptr); }}"
        );
        nvcc("13.5", &["-dc"], &marked(&format!("{name}.cu"), &text), "o")
    };
    let (first, second) = (object("first", "CUSTACK_MAX_ALLOCA(16)"), object("second", ""));
    let linked = nvcc("13.5", &["-dlink", second.to_str().unwrap()], &first, "o");
    assert_eq!(bounds(&linked, &[]).into_values().collect::<Vec<_>>(), [None, None]);
    assert!(warnings(&linked).contains("another linked object has a private function of that name"));
}

#[test]
#[ignore = "needs CUDA"]
fn the_marker_of_a_private_kernel_does_not_reach_a_public_function_of_the_same_name() {
    let body = "volatile char* bytes = (char*)__builtin_alloca(*n); bytes[*n / 2] = 1; *n = bytes[1];";
    let private = format!(
        "static __global__ void fill(int* n) {{ CUSTACK_MAX_ALLOCA(16);\n{body} }} void start() {{ fill<<<1, 1>>>(nullptr); }}"
    );
    let public = format!(
        "__device__ __noinline__ void fill(int* n) {{ {body} }} __global__ void probe(int* n) {{ fill(n); }}
         void launch() {{ probe<<<1, 1>>>(nullptr); }}"
    );
    let [first, second] = [private, public].map(|text| nvcc("13.5", &["-dc"], &marked("namesake.cu", &text), "o"));
    let linked = nvcc("13.5", &["-dlink", second.to_str().unwrap()], &first, "o");
    assert_eq!(bounds(&linked, &[])["probe"], None);
}

#[test]
fn the_header_command_prints_the_header() {
    assert_eq!(stdout(&mut custack(["header"])), std::fs::read_to_string(repo("include/custack.h")).unwrap());
}

#[test]
#[ignore = "needs clang"]
fn a_marker_does_not_reach_clangs_private_namesake_in_another_object() {
    let object = |name: &str, walk: &str| {
        let kernel = format!("__attribute__((global)) void {name}(int *p) {{ *p = walk(p); }}");
        let flags = "-x cuda --cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc -nocudalib -O2 -S -o - -w";
        let mut clang = Command::new("clang++");
        clang.args(flags.split(' ')).arg("-D__device__=__attribute__((device))").arg("-I").arg(repo("include"));
        let ptx = stdout(clang.arg(marked("private.cu", &format!("static __device__ {walk}\n{kernel}"))));
        nvcc("13.5", &["-cubin", "-rdc=true", "-arch=sm_80"], &source("private.ptx", &ptx), "cubin")
    };
    let inlined = object("shallow", "int walk(int *p) { CUSTACK_MAX_DEPTH(1); return *p; }");
    let recursive = object("deep", "int walk(int *p) { return *p ? walk(p + 1) * walk(p + 2) + 1 : p[3]; }");
    let folder = tempfile::tempdir().unwrap();
    let linked = folder.path().join("linked.cubin");
    stdout(Command::new(tool("13.5", "nvlink")).arg("-arch=sm_80").args([inlined, recursive]).arg("-o").arg(&linked));
    assert_eq!(bounds(&linked, &[])["deep"], None);
    assert!(warnings(&linked).contains("private function of that name"), "{}", warnings(&linked));
}
