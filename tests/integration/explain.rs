//! What `explain` tells a user, on code from NVIDIA's compilers.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support;
use crate::support::{case, cubin, custack, eigen, json, repo, source, stderr, stdout, tool};

fn explain(input: &Path, flags: &[&str]) -> String {
    stdout(custack(["explain"]).args(flags).arg(input))
}

fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

#[test]
fn the_readme_shows_what_its_first_command_prints() {
    let printed = stdout(custack(["examples/bvh.cubin"]).current_dir(repo("")));
    assert!(fs::read_to_string(repo("README.md")).unwrap().contains(printed.trim_end()), "{printed}");
}

#[test]
#[ignore = "needs CUDA"]
fn the_example_is_built_from_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let built = folder.path().join("bvh.cubin");
    stdout(Command::new(repo("scripts/build-example")).arg(&built));
    let said = |cubin: &Path| stdout(custack(["--all"]).arg(cubin).current_dir(repo("")));
    assert_eq!(said(&built), said(&repo("examples/bvh.cubin")));
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_depth_gives_the_limit_to_set_and_its_cost() {
    let input = cubin(&case("self_recursion"), "13.0/sm_90/release", &[]);
    assert_says(&explain(&input, &[]), &["144 + 96 × depth", "covers depth 9", "printed no warning", "-lineinfo"]);
    let stated = explain(&input, &["--depth", "descend=20"]);
    assert_says(&stated, &["cudaDeviceSetLimit(cudaLimitStackSize, 2064)", "533 MiB on an H100", "unsafe:"]);
    assert_says(&explain(&input, &["--depth", "descend=20", "--gpu", "rtx4090"]), &["387 MiB on an RTX 4090"]);
    assert_says(&explain(&input, &["--depth", "descend=20", "--stack-limit", "2050"]), &["safe:", "2064 is enough"]);
    assert_says(&explain(&input, &["--depth", "descend=4000"]), &["can't fit", "has 80 GiB"]);
    assert_says(&explain(&input, &["--depth", "descend=6000"]), &["can't fit", "at most 523712"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_build_gets_a_limit_only_once_every_kernel_has_a_bound() {
    let input = cubin(&case("self_recursion"), "13.0/sm_90/release", &[]);
    let unknown = custack(["--format", "limit"]).arg(&input).output().unwrap();
    assert_eq!((unknown.status.code(), unknown.stdout.len()), (Some(2), 0));
    assert_says(&stderr(&unknown), &["`descend` calls itself", "no limit to give"]);
    assert_eq!(explain(&input, &["--format", "limit", "--depth", "descend=20"]), "2064\n");
    assert_says(&explain(&input, &["--format", "header", "--depth", "descend=2"]), &["CUSTACK_STACK_LIMIT 1024"]);
}

#[test]
#[ignore = "needs CUDA"]
fn nested_cycles_have_a_term_each() {
    let text = explain(&cubin(&case("nested_cycles"), "13.0/sm_90/release", &[]), &[]);
    assert_says(&text, &["112 × depth(split) + 48 × depth(refine)", "covers depth 6"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_formula_does_not_hide_a_deeper_path_beside_the_cycle() {
    let text = "#include \"case.cuh\"
        FN int walk(int n) { return n < 2 ? n : walk(n - 1) * walk(n - 2); }
        FN int wide(int n) { SCRATCH(200, n); return scratch[n]; }
        __global__ void probe(int *out, int n) { *out = walk(n) + wide(n); }";
    let said = explain(&cubin(&source("beside.cu", text), "13.0/sm_90/debug", &[]), &[]);
    assert_says(&said, &["× depth bytes on sm_90, and never less than 8"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_kernel_with_a_large_frame_gets_no_room_for_its_callees() {
    let report = json(&["explain"], &cubin(&case("big_frame"), "12.4/sm_90/release", &[]));
    assert_eq!(report["kernels"][0]["available_bytes"], 4000);
    assert_eq!(report["findings"][1]["code"], "stack-overflow");
}

#[test]
#[ignore = "needs CUDA"]
fn a_figure_of_the_compiler_that_is_too_low_is_called_so() {
    let text = "#include \"case.cuh\"
        FN int large(int n) { SCRATCH(400, n); return scratch[n]; }
        __device__ int (*table[1])(int) = {large};
        __global__ void probe(int *out, int n) { *out = table[n](n); }";
    let said = explain(&cubin(&source("uncounted.cu", text), "12.4/sm_90/release", &[]), &[]);
    assert_says(&said, &["error[stack-overflow]", "will get 1024", "recorded 0 bytes, which is too low"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_clean_input_gets_one_line_and_its_deepest_kernels() {
    let text = explain(&cubin(&case("plain_chain"), "13.0/sm_90/release", &[]), &[]);
    insta::assert_snapshot!(text, @r"
    safe: 1 kernel for sm_90; every stack has a bound, and no limit needs to be set

    The deepest kernels:
    stack  compiler  arch   kernel
      160       160  sm_90  probe
    ");
}

#[test]
#[ignore = "needs CUDA"]
fn other_front_ends_get_their_own_setting() {
    let kernels = [
        ("__omp_offloading_803_5a1f2c_main_l27", "LIBOMPTARGET_STACK_SIZE="),
        ("relax_42_gpu", "NV_ACC_CUDA_STACKSIZE="),
        ("julia_walk_1234", "CUDA.limit!"),
    ];
    for (name, setting) in kernels {
        let text = fs::read_to_string(case("self_recursion")).unwrap();
        let renamed = source(
            "front_end.cu",
            &text.replace("__global__ void probe", &format!("extern \"C\" __global__ void {name}")),
        );
        assert_says(&explain(&cubin(&renamed, "13.0/sm_90/release", &[]), &["--depth", "descend=20"]), &[setting]);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn eigen_is_blamed_at_its_two_recursive_calls_whether_the_toolkit_warns_or_not() {
    let include = format!("-I{}", eigen().display());
    let flags = ["-std=c++17", "--expt-relaxed-constexpr", "-lineinfo", "-w", &include];
    for (toolkit, warns) in [("12.4", true), ("13.0", false)] {
        let input =
            cubin(&repo("tests/fixtures/libraries/eigen_reduce.cu"), &format!("{toolkit}/sm_90/release"), &flags);
        let report = json(&["explain"], &input);
        let [finding, overflow] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_says(finding["message"].as_str().unwrap(), &["InnerMostDimReducer<…>::reduce` calls itself, at most"]);
        assert_eq!(overflow["code"], "stack-overflow");
        let place = |label: &serde_json::Value| format!("{}:{}", label["file"].as_str().unwrap(), label["line"]);
        let places: Vec<_> = finding["labels"].as_array().unwrap().iter().map(place).collect();
        assert_says(&places.join(" "), &["TensorReduction.h:209", "TensorReduction.h:211"]);
        assert_eq!(report["kernels"][0]["compiler_unknown"], warns);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_call_in_inlined_code_shows_where_it_was_inlined() {
    let text = "__device__ int (*next)(int);
__device__ __forceinline__ int step(int n) { return next(n - 1) * 3; }
__device__ __noinline__ int walk(int n) {
  return n > 0 ? step(n) + step(n / 2) : 1;
}
__global__ void probe(int *out, int n) { next = walk; *out = walk(n); }";
    let said = explain(&cubin(&source("inlined.cu", text), "13.0/sm_90/release", &["-lineinfo"]), &[]);
    assert_says(&said, &["inlined.cu:2:1", "return next(n - 1) * 3;", "= inlined: at ", "inlined.cu:4"]);
}

#[test]
#[ignore = "needs CUDA"]
fn one_cause_is_one_finding_across_instances_and_architectures() {
    let text = "template <int N> __device__ __noinline__ int walk(int n) { return n > N ? walk<N>(n - 1) * walk<N>(n / 2) + 1 : 1; }
        template <int N> __global__ void probe(int *out) { *out = walk<N>(*out); }
        template __global__ void probe<1>(int *); template __global__ void probe<2>(int *);";
    let flags = ["-fatbin", "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"];
    let input = support::nvcc("13.0", &flags, &source("instances.cu", text), "fatbin");
    let report = json(&["explain"], &input);
    assert_eq!(report["findings"].as_array().unwrap().len(), 1);
    assert_eq!(report["findings"][0]["kernels"], serde_json::json!([0, 1, 2, 3]));
    assert_eq!(json(&["explain", "--arch", "sm_80", "--kernel", "probe<2>"], &input)["kernel_count"], 1);
}

#[test]
#[ignore = "needs CUDA"]
fn names_that_match_nothing_are_reported_with_the_nearest() {
    let input = cubin(&case("self_recursion"), "13.0/sm_90/release", &[]);
    let fact = custack(["--depth", "decsend=3"]).arg(&input).output().unwrap();
    assert_says(&stderr(&fact), &["`decsend` matches no", "`descend`"]);
    let kernel = custack(["--kernel", "prob"]).arg(&input).output().unwrap();
    assert_eq!(kernel.status.code(), Some(2));
    assert_says(&stderr(&kernel), &["no kernel matches `prob`", "`probe`"]);
}

/// Rewrites one run of bytes in a cubin.
fn patched(input: &Path, old: &[u8], new: &[u8]) -> tempfile::NamedTempFile {
    let mut bytes = fs::read(input).unwrap();
    let at = memchr::memmem::find(&bytes, old).expect("the bytes to patch");
    bytes[at..at + new.len()].copy_from_slice(new);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    file
}

#[test]
#[ignore = "needs CUDA"]
fn a_write_to_the_stack_pointer_that_is_not_understood_leaves_no_bound() {
    let input = cubin(&case("plain_chain"), "12.4/sm_90/debug", &[]);
    // `IADD3 R1, R1, imm` becomes `SHF R1, R1, imm`, and then an opcode that does not exist.
    for opcode in [0x19, 0x7f] {
        let file = patched(&input, &[0x10, 0x78, 0x01, 0x01], &[opcode]);
        let report = json(&["explain"], file.path());
        assert!(report["kernels"][0]["stack_bytes"].is_null());
        assert_eq!(report["findings"][0]["code"], "not-analysed");
        assert_eq!(report["not_analysed"].as_array().unwrap().len(), 1);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn an_unknown_architecture_shows_the_compilers_figure_and_no_bound() {
    let input = cubin(&case("plain_chain"), "13.0/sm_90/release", &[]);
    let flags = &fs::read(&input).unwrap()[48..52];
    let file = patched(&input, flags, &[flags[0], 200]);
    let report = json(&["explain", "--all"], file.path());
    let kernel = &report["kernels"][0];
    assert_eq!((&kernel["arch"], &kernel["compiler_stack_bytes"]), (&"sm_200".into(), &160.into()));
    assert!(kernel["stack_bytes"].is_null());
    assert_eq!(report["not_analysed"][0]["kernel_count"], 1);
}

#[test]
#[ignore = "needs CUDA"]
fn unusable_files_are_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let whole = fs::read(cubin(&case("plain_chain"), "13.0/sm_90/release", &[])).unwrap();
    let host_only = fs::read(tool("13.0", "bin2c")).unwrap();
    let files: [(&str, &[u8], &str); 4] = [
        ("nothing", b"", "empty"),
        ("half", &whole[..whole.len() / 2], "truncated"),
        ("prose", b"Dear reader,\n", "no device code"),
        ("host", &host_only, "no CUDA device code"),
    ];
    for (name, bytes, cause) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
        let output = custack([name]).current_dir(&folder).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{name}");
        assert_says(&stderr(&output), &[name, cause]);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_pipe_gets_no_colour_and_may_close_early() {
    let input = cubin(&case("self_recursion"), "13.0/sm_90/debug", &[]);
    assert!(!explain(&input, &[]).contains('\x1b'));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut child = custack([&input]).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    let mut complaints = String::new();
    child.stderr.take().unwrap().read_to_string(&mut complaints).unwrap();
    assert_eq!((child.wait().unwrap().code(), complaints.as_str()), (Some(0), ""));
}
