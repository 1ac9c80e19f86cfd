//! `custack run` on a real GPU: `cargo test gpu:: -- --ignored`. It needs an sm_90 GPU, CUPTI, and a `python3` with PyTorch.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::support::run::{kernel, reasons, run};
use crate::support::{case, cubin, nvcc, repo, source, stdout, tool};

/// The peak of self_recursion.cu at depth 20.
const PEAK: u64 = 2064;

fn program(name: &str, flags: &[&str]) -> PathBuf {
    let libraries = format!("-L{}", tool("13.0", "../lib").display());
    nvcc(
        "13.0",
        &[&[libraries.as_str(), "-ldl"], flags].concat(),
        &repo(&format!("tests/fixtures/gpu/{name}.cu")),
        "exe",
    )
}

fn launches() -> PathBuf {
    program("launches", &["-arch=sm_90"])
}

/// Runs launches.cu at depth 20, under a limit that lets the tests share one GPU.
fn measure(flags: &[&str], way: &str) -> (Output, Value) {
    run(&[&["--stack-limit", "4096"], flags].concat(), Command::new(launches()).args([way, "20"]))
}

fn measure_files(depth: &str, files: &[impl AsRef<OsStr>]) -> Value {
    let (output, report) = run(&["--stack-limit", "16384"], Command::new(program("load", &[])).arg(depth).args(files));
    assert!(output.status.success(), "{output:?}");
    report
}

#[test]
#[ignore = "needs a GPU"]
fn the_peaks_are_the_expected_ones() {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(repo("tests/fixtures/cases/expected.json")).unwrap()).unwrap();
    let mut jobs = Vec::new();
    for (name, facts) in expected.as_object().unwrap() {
        let is_basic = ["direct", "indirect"].contains(&facts["group"].as_str().unwrap());
        for (build, peaks) in facts["measured"].as_object().unwrap().iter().filter(|_| is_basic) {
            let file = cubin(&case(name), build, &[]);
            jobs.extend(peaks.as_object().unwrap().iter().map(|(depth, peak)| (file.clone(), build, depth, peak)));
        }
    }
    assert_eq!(jobs.len(), 216);
    let check = |(file, build, depth, peak): &(PathBuf, &String, &String, &Value)| {
        let report = measure_files(depth, &[file]);
        let probe = kernel(&report, "probe");
        assert_eq!(&probe["peak_bytes"], *peak, "{file:?} {build} {depth}");
        assert!(probe["needs_bytes"].as_u64() >= peak.as_u64(), "{file:?} {build} {depth}");
    };
    std::thread::scope(|scope| jobs.chunks(54).for_each(|jobs| _ = scope.spawn(move || jobs.iter().for_each(check))));
}

#[test]
#[ignore = "needs a GPU"]
fn a_program_that_crashes_alone_finishes_and_then_passes_with_the_advice() {
    let alone = |limit: &[&str]| Command::new(launches()).args(["plain", "20"]).args(limit).output().unwrap();
    assert_eq!(alone(&[]).stderr, b"cudaErrorIllegalAddress\n");

    let (output, report) = run(&[], Command::new(launches()).args(["plain", "20"]));
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"finished\n"[..]));
    let probe = kernel(&report, "probe");
    assert_eq!(probe["implied"], json!([{"kind": "depth", "name": "descend", "value": 20}]));
    assert_eq!(probe["overflow"], json!({"peak_bytes": PEAK, "available_bytes": 1024}));

    assert!(alone(&[&report["advice"]["limit_bytes"].to_string()]).status.success());
}

#[test]
#[ignore = "needs a GPU"]
fn every_way_to_launch_gives_the_same_peak() {
    for (way, name) in [
        ("wide", "needle"),
        ("cooperative", "probe"),
        ("extended", "probe"),
        ("threads", "probe"),
        ("reset", "probe"),
        ("devices", "probe"),
        ("resizing", "probe"),
    ] {
        let (output, report) = measure(&[], way);
        assert!(output.status.success(), "{way}: {output:?}");
        assert_eq!((&kernel(&report, name)["peak_bytes"], reasons(kernel(&report, name))), (&json!(PEAK), vec![]));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_later_launch_is_read_as_deep_as_it_went_past_unwritten_frames() {
    let measure = |way| run(&["--stack-limit", "32768"], Command::new(launches()).args([way, "20"])).1;
    // A first launch is read over the whole stack.
    let whole = &measure("hollow")["kernels"][0]["peak_bytes"];
    assert!(whole.as_u64() > Some(26_000), "{whole}");
    let report = measure("deepening");
    let sparse = kernel(&report, "sparse");
    assert_eq!((&sparse["peak_bytes"], &sparse["measured_launches"]), (whole, &json!(5)));
    assert_eq!(kernel(&report, "probe")["peak_bytes"], PEAK);
}

#[test]
#[ignore = "needs a GPU"]
fn no_launch_is_charged_with_what_others_left_behind() {
    for filter in [&[][..], &["--kernel", "needle"], &["--kernel", "needle", "--kernel", "probe"]] {
        let flags = [&["--stack-limit", "8192"], filter].concat();
        let (_, report) = run(&flags, Command::new(launches()).args(["littered", "20"]));
        let needle = kernel(&report, "needle");
        assert_eq!((&needle["peak_bytes"], &needle["measured_launches"]), (&json!(PEAK), &json!(10)), "{filter:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_stale_depth_or_limit_fails_the_run() {
    for (depth, limit, status) in [("20", "4096", 0), ("21", "4096", 1), ("20", "3072", 1)] {
        let config = source("custack.toml", "stack-limit = 4096\n[depth]\ndescend = 20");
        let flags = ["--stack-limit", "8192", "--deny", "--config", config.to_str().unwrap()];
        let (output, report) = run(&flags, Command::new(launches()).args(["plain", depth, limit]));
        assert_eq!(output.status.code(), Some(status), "{report:#}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_static_side_is_that_of_explain_where_it_takes_the_ptx() {
    let program = program("prototypes", &["-arch=sm_90"]);
    let explained = &crate::support::json(&["explain", "--all"], &program)["kernels"][0]["stack_bytes"];
    let (_, report) = run(&["--stack-limit", "4096"], Command::new(&program).arg("launch"));
    assert!(explained.is_u64());
    assert_eq!(&kernel(&report, "probe")["stack_bytes"], explained);
}

#[test]
#[ignore = "needs a GPU"]
fn a_capture_is_followed_through_calls_that_fail() {
    let (output, report) = measure(&[], "miscapture");
    assert!(output.status.success(), "{output:?}");
    assert_eq!(reasons(kernel(&report, "shallow")), ["during-capture"]);
    assert_eq!(kernel(&report, "probe")["peak_bytes"], PEAK);
}

#[test]
#[ignore = "needs a GPU"]
fn concurrent_streams_do_not_share_their_peaks() {
    let per_thread = program("launches", &["-arch=sm_90", "--default-stream=per-thread"]);
    for program in [launches(), per_thread] {
        let (_, report) = run(&["--stack-limit", "4096"], Command::new(program).args(["threads", "20"]));
        let shallow = kernel(&report, "shallow");
        assert_eq!((&shallow["peak_bytes"], &shallow["measured_launches"]), (&json!(128), &json!(40)));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn child_processes_are_summed_up() {
    let script = r#""$0" plain 3 & "$0" plain 20; wait"#;
    let (_, report) = run(&["--stack-limit", "4096"], Command::new("sh").args(["-c", script]).arg(launches()));
    let probe = kernel(&report, "probe");
    assert_eq!((&probe["launches"], &probe["peak_bytes"]), (&json!(2), &json!(PEAK)));
}

#[test]
#[ignore = "needs a GPU"]
fn code_that_the_driver_compiles_has_a_static_side_too() {
    let report = measure_files("20", &[nvcc("13.0", &["-arch=sm_90", "-ptx"], &case("self_recursion"), "ptx")]);
    assert_eq!(kernel(&report, "probe")["implied"][0]["value"], 20);
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_of_one_name_are_told_apart() {
    let files = ["big_frame", "self_recursion"].map(|name| cubin(&case(name), "13.0/sm_90/release", &[]));
    let report = measure_files("20", &files);
    let rows =
        report["kernels"].as_array().unwrap().iter().map(|row| json!([row["peak_bytes"], row["implied"][0]["name"]]));
    assert_eq!(rows.collect::<Vec<_>>(), [json!([4960, "count"]), json!([PEAK, "descend"])]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_is_measured_as_a_whole() {
    let (output, report) = measure(&[], "graph");
    assert!(output.status.success(), "{output:?}");
    let graphs = kernel(&report, "(graphs)");
    assert_eq!((&graphs["measured_launches"], &graphs["peak_bytes"]), (&json!(3), &json!(PEAK)));
    assert_eq!(reasons(kernel(&report, "probe")), ["captured"]);
    assert_eq!(reasons(kernel(&report, "shallow")), ["during-capture"]);
    assert_eq!(report["advice"]["limit_bytes"], PEAK);
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_waits_for_the_host_does_not_hang() {
    let (output, report) = measure(&["--timeout", "2"], "handshake");
    assert!(output.status.success(), "{output:?}");
    assert_eq!(reasons(kernel(&report, "await")), ["timed-out"]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_program_sees_its_own_limit_and_is_held_against_it() {
    let (_, report) = measure(&[], "doubling");
    assert_eq!(report["program_limit_bytes"], 2048);
    assert_eq!(kernel(&report, "probe")["overflow"]["available_bytes"], 2048);
}

#[test]
#[ignore = "needs a GPU"]
fn a_full_stack_and_a_crash_give_no_peak() {
    for (limit, reason, status) in [("2064", "full", 0), ("1024", "failed", 3)] {
        let (output, report) = run(&["--stack-limit", limit], Command::new(launches()).args(["plain", "20"]));
        let probe = kernel(&report, "probe");
        assert_eq!((output.status.code(), reasons(probe)), (Some(status), vec![reason]));
        assert!(probe["peak_bytes"].is_null() && report["advice"]["limit_bytes"].is_null());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_fault_is_traced_whether_or_not_its_launch_is_measured() {
    assert_eq!(reasons(kernel(&measure(&[], "fault").1, "stray")), ["failed"]);
    assert!(measure(&["--kernel", "probe"], "fault").1["notes"].to_string().contains("last measurement: `stray`"));
}

#[test]
#[ignore = "needs a GPU"]
fn the_filter_and_the_cap_leave_launches_out() {
    let (_, report) = measure(&["--kernel", "probe", "--max-launches", "5"], "threads");
    let probe = kernel(&report, "probe");
    assert_eq!((&probe["measured_launches"], reasons(probe)), (&json!(5), vec!["capped"]));
    assert_eq!(reasons(kernel(&report, "shallow")), ["not-selected"]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_device_runtime_gives_no_false_peak() {
    let program = program("device_runtime", &["-arch=sm_90", "-rdc=true"]);
    let (output, report) = run(&["--stack-limit", "4096"], &Command::new(program));
    assert_eq!(output.stdout, b"child\n");
    assert_eq!(kernel(&report, "probe")["peak_bytes"], 368);
    assert_eq!(reasons(kernel(&report, "parent")), ["device-launch"]);
}

#[test]
#[ignore = "needs a GPU"]
fn pytorch_gives_the_same_results_and_no_false_peak() {
    let script = &repo("tests/fixtures/gpu/train.py");
    let (output, report) = run(&[], Command::new("python3").arg(script));
    assert_eq!(String::from_utf8_lossy(&output.stdout), stdout(Command::new("python3").arg(script)));
    let kernels = report["kernels"].as_array().unwrap();
    for kernel in kernels {
        assert!(kernel["peak_bytes"].as_u64().unwrap() <= kernel["stack_bytes"].as_u64().unwrap(), "{kernel}");
        assert_eq!(kernel["measured_launches"], kernel["launches"], "{kernel}");
    }
    assert!(kernels.iter().map(|kernel| kernel["launches"].as_u64().unwrap()).sum::<u64>() >= 1000);
    assert!(kernels.iter().any(|kernel| kernel["peak_bytes"].as_u64() > Some(0)));
}
