//! `custack explain` on PTX: alone, assembled for an architecture, and beside machine code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use serde_json::Value;

use crate::support;
use crate::support::{case, custack, nvcc, source, stderr, stdout, tool};

/// The kernel `probe`, with no ptxas to assemble it.
fn kernel(input: &Path) -> Value {
    probe(explain(input, &[]).env("CUSTACK_PTXAS", ""))
}

fn explain(input: &Path, flags: &[&str]) -> Command {
    let mut command = custack(["explain", "--all", "--format", "json"]);
    command.args(flags).arg(input).env("CUSTACK_PTXAS", tool("13.0", "ptxas"));
    command
}

fn probe(command: &mut Command) -> Value {
    let report: Value = serde_json::from_str(&stdout(command)).unwrap();
    let probes: Vec<_> = report["kernels"].as_array().unwrap().iter().filter(|it| it["name"] == "probe").collect();
    assert_eq!(probes.len(), 1, "{command:?}");
    probes[0].clone()
}

/// Each kind of cause, with each function that it blames.
fn causes(kernel: &Value) -> BTreeSet<(&str, &str)> {
    let causes = kernel["causes"].as_array().unwrap().iter();
    let blamed = causes.flat_map(|cause| cause["functions"].as_array().unwrap().iter().map(move |name| (cause, name)));
    blamed.map(|(cause, name)| (cause["kind"].as_str().unwrap(), name.as_str().unwrap())).collect()
}

fn ptx(name: &str, flags: &[&str]) -> PathBuf {
    nvcc("13.0", &[&["-arch=sm_90", "-ptx"], flags].concat(), &case(name), "ptx")
}

#[test]
#[ignore = "needs CUDA"]
fn the_ptx_of_every_case_gives_its_causes_and_a_true_floor() {
    let cases: Value =
        serde_json::from_slice(&fs::read(support::repo("tests/fixtures/cases/expected.json")).unwrap()).unwrap();
    let builds = [("12.4", "release", &[][..]), ("13.0", "release", &[]), ("13.0", "debug", &["-G"])];
    let with_causes = cases.as_object().unwrap().iter().filter(|(_, expected)| expected["causes"].is_array());
    let jobs: Vec<_> = with_causes.flat_map(|case| builds.map(|build| (case, build))).collect();
    jobs.into_par_iter().for_each(|((name, expected), (toolkit, mode, flags))| {
        let build = format!("{toolkit}/sm_90/{mode}");
        let from_ptx = kernel(&nvcc(toolkit, &[&["-arch=sm_90", "-ptx"], flags].concat(), &case(name), "ptx"));
        let from_cubin = kernel(&support::cubin(&case(name), &build, &[]));
        let wanted = match (name.as_str(), mode) {
            // Only the PTX's prototypes rule out this cycle.
            ("table_two_types", "release") => BTreeSet::new(),
            // Only the machine code is traced through the frame, where this constant pointer is kept.
            ("array_of_objects", "debug") => [("indirect-recursion", "_ZN9HistogramC1Ev")].into(),
            _ => causes(&from_cubin),
        };
        assert_eq!(causes(&from_ptx), wanted, "{name} {build}");
        assert_eq!(from_ptx["stack_bytes"], Value::Null, "{name} {build}");
        let measured = expected["measured"][&build]["20"].as_u64();
        assert!(from_ptx["least_bytes"].as_u64() <= measured, "{name} {build}: {from_ptx}");
    });
}

#[test]
#[ignore = "needs CUDA"]
fn ptx_with_no_cause_is_not_called_safe() {
    let text = stdout(custack(["--all"]).arg(ptx("plain_chain", &[])).env("CUSTACK_PTXAS", ""));
    assert!(text.contains('≥') && text.contains("a ptxas") && text.contains("unknown: 1 kernel"), "{text}");
}

#[test]
#[ignore = "needs CUDA"]
fn assembled_ptx_gives_the_cubins_bound() {
    for (name, mode, flags) in [("self_recursion", "release", &[][..]), ("self_recursion", "debug", &["-G"])] {
        let facts = ["--arch", "sm_90", "--depth", "descend=20"];
        let assembled = probe(&mut explain(&ptx(name, flags), &facts));
        let built = probe(&mut explain(&support::cubin(&case(name), &format!("13.0/sm_90/{mode}"), &[]), &facts));
        assert!(built["stack_bytes"].is_u64());
        assert_eq!(assembled["stack_bytes"], built["stack_bytes"], "{mode}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn assembled_ptx_is_narrowed_by_its_own_prototypes() {
    let assembled = probe(&mut explain(&ptx("table_two_types", &[]), &["--arch", "sm_100"]));
    assert_eq!(assembled["arch"], "sm_100");
    assert!(assembled["stack_bytes"].is_u64(), "{assembled}");
}

#[test]
#[ignore = "needs CUDA"]
fn without_a_working_ptxas_the_causes_remain_and_the_reason_is_given() {
    let input = ptx("self_recursion", &[]);
    let too_old = tool("12.4", "ptxas");
    for (ptxas, reason) in [("".as_ref(), "no ptxas was found"), (too_old.as_path(), "Unsupported .version")] {
        let mut command = explain(&input, &["--arch", "sm_90"]);
        let said = stderr(&command.env("CUSTACK_PTXAS", ptxas).output().unwrap());
        assert!(said.contains(reason), "{said}");
        assert_eq!(causes(&probe(&mut command)).len(), 1);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn objects_of_ptx_are_linked_once_assembled() {
    let caller = source("caller.cu", "__device__ int f(int); __global__ void probe(int* p) { *p = f(*p); }");
    let callee = source("callee.cu", "__device__ int f(int n) { volatile int a[64]; a[n] = n; return a[3]; }");
    let [caller, callee] = [caller, callee].map(|it| nvcc("13.0", &["-arch=sm_90", "-rdc=true", "-ptx"], &it, "ptx"));
    assert_eq!(causes(&kernel(&caller)), [("unresolved-call", "_Z1fi")].into());
    let linked = probe(explain(&caller, &["--arch", "sm_90"]).arg(callee));
    assert!(linked["stack_bytes"].as_u64() >= Some(256), "{linked}");
}

#[test]
#[ignore = "needs CUDA"]
fn a_fatbins_ptx_stands_in_for_machine_code_that_is_missing_or_too_old() {
    let fatbin = |code| nvcc("13.0", &["-gencode", code, "-fatbin"], &case("self_recursion"), "fatbin");
    let only_ptx = fatbin("arch=compute_80,code=compute_80");
    assert_eq!(causes(&kernel(&only_ptx)).first().unwrap().0, "recursion");
    let assembled = probe(&mut explain(&only_ptx, &["--arch", "sm_90", "--depth", "descend=3"]));
    assert!(assembled["arch"] == "sm_90" && assembled["stack_bytes"].is_u64(), "{assembled}");

    // No pinned toolkit still compiles for sm_35, so a cubin's entry is relabelled.
    let both = fatbin("arch=compute_80,code=[sm_80,compute_80]");
    let kepler = support::cached("kepler.fatbin", &both, |path| {
        let mut bytes = fs::read(&both).unwrap();
        assert_eq!((bytes[16], bytes[44]), (2, 80));
        bytes[44] = 35;
        fs::write(path, bytes).unwrap();
    });
    let report = support::json(&["explain"], &kepler);
    let codes: Vec<_> = report["findings"].as_array().unwrap().iter().map(|finding| &finding["code"]).collect();
    assert_eq!(codes, ["recursion", "not-analysed"]);
}

#[test]
#[ignore = "needs CUDA"]
fn only_the_ptx_that_a_cubin_was_made_from_narrows_its_calls() {
    let built = |name, flags: &[&str]| kernel(&nvcc("13.0", &[flags, &["-fatbin"]].concat(), &case(name), "fatbin"));
    let narrowed = built("table_two_types", &["-arch=sm_90"]);
    let cases: Value =
        serde_json::from_slice(&fs::read(support::repo("tests/fixtures/cases/expected.json")).unwrap()).unwrap();
    let measured = cases["table_two_types"]["measured"]["13.0/sm_90/release"]["20"].as_u64().unwrap();
    assert!(narrowed["stack_bytes"].as_u64() >= Some(measured), "{narrowed}");

    let alone = built("table_two_types", &["-gencode=arch=compute_90,code=sm_90"]);
    let foreign = ["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_80,code=compute_80"];
    let suffixed = ["-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_90,code=compute_90"];
    for flags in [foreign, suffixed] {
        let fatbin = nvcc("13.0", &[&flags[..], &["-fatbin"]].concat(), &case("table_two_types"), "fatbin");
        assert_eq!(causes(&probe(&mut explain(&fatbin, &["--arch", "sm_90"]))), causes(&alone));
    }
    for name in ["table_reentrant", "virtual_composite"] {
        assert_eq!(causes(&built(name, &["-arch=sm_90"])).first().unwrap().0, "indirect-recursion");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn damaged_ptx_is_refused_with_its_line() {
    let text = fs::read_to_string(ptx("self_recursion", &[])).unwrap();
    let output = custack([source("cut.ptx", &text[..text.len() - 40])]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("cut.ptx: it is not valid PTX: line "), "{}", stderr(&output));
}

#[test]
#[ignore = "needs CUDA"]
fn what_nvlink_leaves_to_the_driver_is_no_finding() {
    let names = [
        "cudaDeviceMemcpyAsync",
        "cudaFabricOpErrorStatusGet",
        "cudaResizeSharedMemory",
        "cudaSubgridSynchronousWorkspaceInitialize",
    ];
    let declarations = names.map(|name| format!(".extern .func {name}();\n")).concat();
    let calls = names.map(|name| format!("call {name};\n")).concat();
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n{declarations}.visible .entry probe() {{\n{calls}ret;\n}}"
    );
    let linked = kernel(&support::cubin(&source("driver.ptx", &text), "13.5/sm_90/rdc", &[]));
    assert!(linked["stack_bytes"].is_u64() && causes(&linked).is_empty(), "{linked}");
}

#[test]
#[ignore = "needs CUDA"]
fn a_local_that_ptxas_moves_to_registers_is_no_part_of_the_floor() {
    for (address, stays) in [
        ("mov.u64 %at, cells;", false),
        ("mov.u64 %base, cells; add.u64 %at, %base, 8;", false),
        ("mov.u64 %base, cells; add.u64 %at, %base, %index;", true),
    ] {
        let text = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry probe(.param .u64 out) {{
               .local .align 4 .b8 cells[1600]; .reg .b32 %v, %w; .reg .b64 %out, %base, %at, %index;
               ld.param.u64 %out, [out]; ld.global.u64 %index, [%out]; {address}
               ld.global.u32 %v, [%out+8]; st.local.u32 [%at], %v; ld.local.u32 %w, [%at]; st.global.u32 [%out], %w; ret; }}"
        );
        let input = source("locals.ptx", &text);
        let exact = probe(&mut explain(&input, &[]))["stack_bytes"].as_u64().unwrap();
        assert_eq!((kernel(&input)["least_bytes"].as_u64(), exact > 0), (Some(exact), stays), "{address}");
    }
}
