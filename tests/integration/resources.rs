//! `custack resources`, held against cuobjdump and `ptxas -v`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::support;
use crate::support::{cached, cubin, custack, nvcc, repo, source, stderr, stdout, tool, usage};

/// Builds that mark spills, and that keep lines as the source has them.
const MARKED: [&str; 5] =
    ["12.9/sm_61/release", "12.9/sm_70/release", "13.0/sm_80/release", "13.5/sm_90/release", "13.5/sm_100/release"];
const DEBUG: &str = "13.5/sm_90/debug";
const UNMARKED: &str = "12.4/sm_90/release";

fn kernels() -> PathBuf {
    repo("tests/fixtures/resources/kernels.cu")
}

fn built(build: &str) -> PathBuf {
    cubin(&kernels(), build, if build.ends_with("debug") { &[] } else { &["-lineinfo"] })
}

/// What `ptxas -v` prints for the same build.
fn log(build: &str) -> PathBuf {
    cached("build.log", (build, fs::read(kernels()).unwrap()), |path| {
        let [toolkit, arch, mode] = build.split('/').collect::<Vec<_>>()[..] else { panic!("bad build {build}") };
        let mut command = Command::new(tool(toolkit, "nvcc"));
        command.args(["-cubin", "-Xptxas=-v", "-arch", arch, if mode == "debug" { "-G" } else { "-lineinfo" }]);
        fs::write(path, command.arg(kernels()).arg("-o").arg(path).output().unwrap().stderr).unwrap();
    })
}

fn rows(args: &[&str], input: &Path) -> Vec<Value> {
    support::json(&[&["resources"], args].concat(), input)["functions"].as_array().unwrap().clone()
}

fn kernel(name: &str, args: &[&str], input: &Path) -> Value {
    rows(&[&["--kernel", name], args].concat(), input).remove(0)
}

fn text(args: &[&str], input: &Path) -> String {
    stdout(custack(["resources"]).args(args).arg(input).env_remove("COLUMNS"))
}

/// Each purpose of the traffic on the marked line, with whether it is in a loop.
fn traffic_at(marker: &str, kernel: &Value) -> Vec<(String, bool)> {
    let line = 1 + fs::read_to_string(kernels()).unwrap().lines().position(|line| line.ends_with(marker)).unwrap();
    let all = kernel["breakdown"]["local_traffic"].as_array().unwrap();
    let here = all.iter().filter(|traffic| traffic["source"]["line"] == line);
    here.map(|traffic| (traffic["purpose"].as_str().unwrap().into(), traffic["in_loop"] == true)).collect()
}

#[test]
#[ignore = "needs CUDA"]
fn registers_and_memory_equal_cuobjdumps() {
    let builds = [&MARKED[..], &[DEBUG, UNMARKED, "13.5/sm_90/rdc", "12.0/sm_52/release"]].concat();
    let mut binaries: Vec<_> = builds.par_iter().map(|build| built(build)).collect();
    binaries.push(nvcc("13.5", &["-arch=sm_90", "-dc"], &kernels(), "o"));
    for binary in binaries {
        assert_eq!(usage::compare("dump12", &binary), (9, Vec::new()), "{binary:?}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn frames_spills_and_barriers_equal_ptxass_or_are_unknown() {
    [&MARKED[..], &[DEBUG, UNMARKED]].concat().par_iter().for_each(|build| {
        let (ours, printed) = (rows(&["--all"], &built(build)), rows(&["--all"], &log(build)));
        assert!(printed.iter().any(|row| row["spill_store_bytes"].as_u64() > Some(0)), "{build}");
        for printed in printed {
            let ours = ours.iter().find(|row| row["symbol"] == printed["symbol"]).unwrap();
            let fields = ["frame_bytes", "spill_store_bytes", "spill_load_bytes", "barriers"];
            for field in fields.into_iter().filter(|&field| !printed[field].is_null()) {
                let is_unmarked = field.starts_with("spill") && *build == UNMARKED && ours[field].is_null();
                assert!(is_unmarked || ours[field] == printed[field], "{build}: {field} of {ours} and {printed}");
            }
            if let Some(declared) = printed["shared_bytes"].as_u64() {
                assert_eq!(ours["shared_bytes"], declared + ours["reserved_shared_bytes"].as_u64().unwrap(), "{build}");
            }
        }
    });
}

#[test]
#[ignore = "needs CUDA"]
fn traffic_tells_spills_arrays_and_saves_apart_and_marks_loops() {
    for build in MARKED {
        let [spills, array, saves] = ["spills", "array", "saves"].map(|name| kernel(name, &[], &built(build)));
        assert!(traffic_at("SPILL", &spills).contains(&("spill".into(), true)), "{build}");
        assert!(traffic_at("COUNT", &array).contains(&("data".into(), true)), "{build}");
        assert_eq!(traffic_at("READ", &array), [("data".into(), false)], "{build}");
        let saved = saves["breakdown"]["local_traffic"].as_array().unwrap();
        assert!(!saved.is_empty() && saved.iter().all(|it| it["purpose"] == "save" && it["name"] == "sum"), "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn an_older_toolkits_spills_are_unknown_and_not_guessed() {
    let old = built(UNMARKED);
    let spills = kernel("spills", &[], &old);
    assert_eq!(spills["spill_store_bytes"], Value::Null);
    assert!(traffic_at("SPILL", &spills).contains(&("unrecorded".into(), true)));
    assert!(text(&["--kernel", "spills"], &old).contains("doesn't tell spills from arrays"));
    // Without a load or store of local memory there is no spill.
    assert_eq!(kernel("memory", &[], &old)["spill_store_bytes"], 0);
}

#[test]
#[ignore = "needs CUDA"]
fn variables_are_named_from_symbols_or_from_ptx() {
    let with_ptx = nvcc("13.5", &["-arch=sm_90", "-fatbin"], &kernels(), "fatbin");
    for input in [built("13.5/sm_90/release"), built(DEBUG), with_ptx] {
        let report = support::json(&["resources", "--kernel", "memory"], &input);
        let listed = |variables: &Value| -> Vec<_> {
            variables.as_array().unwrap().iter().map(|it| json!([it["name"], it["storage"], it["bytes"]])).collect()
        };
        let shared = listed(&report["functions"][0]["breakdown"]["shared_variables"]);
        assert_eq!(shared, [json!(["memory::tile", "shared", 40_000]), json!(["common", "shared", 28])], "{input:?}");
        let others = listed(&report["modules"][0]["variables"]);
        for expected in [json!(["table", "global", 400]), json!(["weights", "constant", 64])] {
            assert!(others.contains(&expected), "{input:?}: {others:?}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn occupancy_counts_the_drivers_shared_memory_once() {
    // Five blocks of 40,032 + 1024 + 5600 bytes fit in 228 KiB. They would not with another 1024.
    for input in [built("13.5/sm_90/release"), built("13.5/sm_90/rdc"), log("13.5/sm_90/release")] {
        let at =
            |bytes| kernel("memory", &["--block-size", "32x4", "--dynamic-shared", bytes], &input)["occupancy"].take();
        assert_eq!(at("5500")["blocks"], 5, "{input:?}");
        assert_eq!(at("5700")["blocks"], 4, "{input:?}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_table_is_worst_first_folded_and_cut_to_the_terminal() {
    let input = built("13.5/sm_90/release");
    let names = |args: &[&str]| -> Vec<String> {
        let table = text(args, &input);
        let rows = table.lines().skip(2).take_while(|line| !line.is_empty() && !line.starts_with('…'));
        rows.map(|line| line.rsplit("  ").next().unwrap().into()).collect()
    };
    assert_eq!(names(&["--top", "4"]), ["saves", "sized<100>", "array", "spills"]);
    assert_eq!(names(&["--sort", "spills", "--top", "1"]), ["spills"]);
    assert_eq!(names(&["--sort", "smem", "--top", "1"]), ["memory"]);
    assert_eq!((names(&[]).len(), names(&["--no-fold"]).len()), (7, 9));
    assert!(text(&["--top", "4"], &input).contains("and 3 more"));

    let narrow = stdout(custack(["resources"]).arg(&input).env("COLUMNS", "72"));
    assert!(narrow.lines().take(9).all(|line| line.chars().count() <= 72), "{narrow}");
    assert!(narrow.contains("A wider terminal shows"), "{narrow}");
}

#[test]
#[ignore = "needs CUDA"]
fn csv_and_markdown_hold_the_same_figures_and_keep_paths_inert() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(built("13.5/sm_90/release"), folder.path().join("=a|b,c.cubin")).unwrap();
    let run = |format| stdout(custack(["resources", "--format", format, "=a|b,c.cubin"]).current_dir(&folder));
    let csv = run("csv");
    let records: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    let array = records.iter().find(|record| record["name"] == "array").unwrap();
    let cells = ["input", "stack_bytes", "cmem3_bytes", "occupancy_percent"].map(|title| array[title].as_str());
    assert_eq!(cells, ["'=a|b,c.cubin", "256", "64", ""]);
    let markdown = run("markdown");
    assert!(markdown.contains("| 256 | 256 | 0 |") && markdown.contains(r"`=a\|b,c.cubin`"), "{markdown}");
}

#[test]
#[ignore = "needs CUDA"]
fn ptx_has_rows_without_invented_figures() {
    let array = kernel("array", &[], &nvcc("13.5", &["-arch=sm_90", "-ptx"], &kernels(), "ptx"));
    let figures = ["registers", "frame_bytes", "stack_bytes", "spill_store_bytes", "least_stack_bytes"];
    assert_eq!(json!(figures.map(|field| &array[field])), json!([null, null, null, null, 256]));
}

#[test]
fn logs_give_the_figures_that_they_state() {
    let logs = fs::read_dir(repo("tests/fixtures/logs")).unwrap().map(|entry| entry.unwrap().path());
    for log in logs.filter(|path| path.extension().is_some_and(|extension| extension == "log")) {
        let expected: Value = serde_json::from_slice(&fs::read(log.with_extension("expect.json")).unwrap()).unwrap();
        let found = rows(&["--all"], &log);
        for function in expected["functions"].as_array().unwrap() {
            let stated = || function.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
            assert!(found.iter().any(|row| stated().all(|(key, value)| row[key] == *value)), "{log:?}: {function}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn what_cannot_be_read_is_listed_and_a_wrong_name_is_an_error() {
    let tiny = source("tiny.cu", "__global__ void k(int *p) { *p = 1; }");
    let lto = nvcc("13.5", &["-gencode=arch=compute_90,code=lto_90", "-dc"], &tiny, "o");
    assert!(text(&[], &lto).contains("LTO-IR"));
    assert_eq!(support::json(&["resources"], &lto)["not_analysed"].as_array().unwrap().len(), 1);

    let output = custack(["resources", "--kernel", "spils"]).arg(built("13.5/sm_90/release")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("`spills`"), "{}", stderr(&output));
}

#[test]
#[ignore = "needs CUDA"]
fn a_damaged_cubin_gives_an_error_or_rows_and_never_a_panic() {
    let whole = fs::read(built("13.5/sm_90/release")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    // The section headers are at the end, and the symbols and attributes at the start.
    let place = prop_oneof![0..whole.len(), 0..8192_usize, whole.len() - 4096..whole.len()];
    let config = Config { cases: 200, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() };
    proptest!(config, |(changes in prop::collection::vec((place, any::<u8>()), 1..12))| {
        let mut bytes = whole.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        fs::write(&file, bytes).unwrap();
        let flags = format!("resources --all --kernel * --block-size 96 --dynamic-shared {}", u64::MAX);
        let output = custack(flags.split(' ')).arg(file.path()).env("COLUMNS", "60").output().unwrap();
        let printed = if output.status.success() { &output.stdout } else { &output.stderr };
        prop_assert!(matches!(output.status.code(), Some(0 | 2)) && !printed.is_empty(), "{output:?}");
    });
}
