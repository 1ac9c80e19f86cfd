//! `custack explain` and `custack resources` on build logs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support;
use crate::support::{custack, json, repo, source, stderr, stdout};

fn rows<'v>(document: &'v Value, name: &str) -> &'v [Value] {
    document[name].as_array().unwrap()
}

fn warning(symbol: &str) -> String {
    format!("ptxas warning : Stack size for entry function '{symbol}' cannot be statically determined\n")
}

fn assert_says(log: &Path, expected: &Value) {
    let report = json(&["explain", "--all"], log);
    let warned = rows(&report, "kernels").iter().filter(|kernel| kernel["compiler_unknown"] == true);
    let warned: BTreeSet<_> = warned.map(|kernel| kernel["symbol"].as_str()).collect();
    assert_eq!(warned, rows(expected, "warnings").iter().map(|it| it["kernel"].as_str()).collect(), "{log:?}");
    assert!(rows(&report, "kernels").iter().all(|it| it["stack_bytes"].is_null() && rows(it, "causes").is_empty()));

    let resources = json(&["resources", "--all"], log);
    for function in rows(expected, "functions") {
        // Null is "the log doesn't say", though an architecture may follow from the lines around.
        let stated = || function.as_object().unwrap().iter().filter(|(key, value)| *key != "arch" || !value.is_null());
        let agrees = |row: &Value| stated().all(|(key, value)| row[key] == *value);
        assert!(rows(&resources, "functions").iter().any(agrees), "{log:?}: no row agrees with {function}");
    }
}

#[test]
fn every_dialect_is_read_in_every_encoding() {
    let paths = fs::read_dir(repo("tests/fixtures/logs")).unwrap().map(|entry| entry.unwrap().path());
    let logs: Vec<_> = paths.filter(|path| path.extension().unwrap() == "log").collect();
    assert!(logs.len() >= 13);
    let folder = tempfile::tempdir().unwrap();
    for log in logs {
        let expected = serde_json::from_slice(&fs::read(log.with_extension("expect.json")).unwrap()).unwrap();
        assert_says(&log, &expected);
        let text = std::io::read_to_string(custack_read::input::decoded(File::open(&log).unwrap())).unwrap();
        let marked = format!("\u{feff}{text}");
        let windows_1252 = |c| ['‘', '’'].iter().position(|&quote| quote == c).map_or(c as u8, |at| 0x91 + at as u8);
        let encodings: [Vec<u8>; 4] = [
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.chars().map(windows_1252).collect(),
            marked.into_bytes(),
        ];
        for bytes in encodings {
            let saved = folder.path().join(log.file_name().unwrap());
            fs::write(&saved, bytes).unwrap();
            assert_says(&saved, &expected);
        }
    }
}

#[test]
fn a_flood_from_a_pipe_folds_into_a_row_for_each_template() {
    let instances = (0..500).flat_map(|n| [format!("_Z4stepILi{n}EEvPf"), format!("_ZN3cub4scanI3SumLi{n}EEEvv")]);
    let flood = source("flood.log", &instances.map(|symbol| warning(&symbol).repeat(3)).collect::<String>());
    let text = stdout(custack(["-"]).stdin(File::open(flood).unwrap()));
    assert!(text.contains("stack size of 1000 kernels"), "{text}");
    assert!(text.contains("step<…> (500 instances; line 1)"), "{text}");
    assert!(text.contains("cub::scan<… Sum …> (500 instances; line 4)"), "{text}");
    assert!(text.lines().count() < 20, "{text}");
}

#[test]
fn it_says_what_the_figures_beside_a_warning_prove() {
    let log = repo("tests/fixtures/logs/msbuild_cudacompile_cudalink.log");
    let text = stdout(&mut custack([&log]));
    for words in ["is the kernel's own frame", "is no bound", "`Group::cross` 104 B", "already fills the limit of 1024"]
    {
        assert!(text.contains(words), "{text}");
    }
    assert!(!stdout(custack([&log]).args(["--stack-limit", "4096"])).contains("already fills"));
    assert_eq!(custack([&log]).args(["--format", "limit"]).output().unwrap().status.code(), Some(2));
}

#[test]
fn a_log_without_warnings_gives_its_figures_and_is_not_called_safe() {
    let text = stdout(&mut custack([repo("tests/fixtures/logs/colon_info.log")]));
    assert!(text.contains("no warnings: ") && text.contains("14 registers, 16 B own stack frame"), "{text}");
}

#[test]
fn text_with_no_message_is_refused() {
    for command in ["explain", "resources"] {
        let output = custack([command]).arg(source("notes.txt", "make: Nothing to be done\n")).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(stderr(&output).contains("notes.txt: it is text with no device code"), "{}", stderr(&output));
    }
}

#[test]
fn kernels_are_chosen_by_name_and_architecture() {
    let log = repo("tests/fixtures/logs/nvlink_targets.log");
    assert_eq!(rows(&json(&["explain", "--arch", "sm_86", "--kernel", "walk_tree"], &log), "kernels").len(), 1);
    let output = custack([&log]).args(["--kernel", "walk_tre"]).output().unwrap();
    assert!(stderr(&output).contains("the nearest is `walk_tree`"), "{}", stderr(&output));
}

#[test]
#[ignore = "needs CUDA"]
fn the_command_that_it_gives_finds_the_cause_and_joins_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let mut nvcc = Command::new(support::tool("12.4", "nvcc"));
    nvcc.args(["-arch=sm_90", "-cubin", "-Xptxas=-v"]).arg(support::case("self_recursion")).current_dir(&folder);
    let log = stderr(&nvcc.output().unwrap());
    let run = |args: &[&str]| stdout(custack(args).current_dir(&folder));
    fs::write(folder.path().join("build.log"), &log).unwrap();

    let advice = run(&["build.log"]);
    let command = shlex::split(advice.lines().find(|line| line.trim().starts_with("custack ")).unwrap()).unwrap();
    let joined = run(&command[1..].iter().map(String::as_str).collect::<Vec<_>>());
    assert!(joined.contains("[recursion]") && joined.contains("the warning at line 1 of ./build.log"), "{joined}");
    assert!(!joined.contains("[compiler-warning]") && joined.contains("unknown: 1 kernel "), "{joined}");

    fs::write(folder.path().join("build.log"), log + &warning("elsewhere")).unwrap();
    let partly = run(&["build.log", "self_recursion.cubin"]);
    assert!(partly.contains("[recursion]") && partly.contains("stack size of `elsewhere`"), "{partly}");
}

#[test]
fn a_logs_names_and_paths_stay_text() {
    let log = format!("[1/1] Building CUDA object $(id) a.o\n{}", warning("k(\u{202e}\x07)"));
    let text = stdout(custack([source("odd.log", &log)]).arg("--full-names"));
    assert!(text.contains("custack explain '$(id) a.o'") && !text.contains(['\u{202e}', '\x07']), "{text}");
}

fn explained(log: &str) -> String {
    stdout(&mut custack([source("build.log", log)]))
}

#[test]
fn resource_errors_are_explained_with_their_figures_and_a_remedy() {
    let text = explained(
        "ptxas error   : Entry function '_Z4flipPi' uses too much shared data (0x10000 bytes, 0xc000 max)
        ptxas error   : Entry function '_Z4flopPi' uses too much shared data (0xd000 bytes, 0xc000 max)
        ptxas error   : File uses too much global constant data (0x12000 bytes, 0x10000 max)
        nvlink error  : entry function 'outer' with max regcount of 64 calls function 'inner' with regcount of 96",
    );
    assert_eq!(text.matches("error[resource-limit]").count(), 3, "{text}");
    for words in [
        "`flip` needs 65536 bytes",
        "shed 16384",
        "`flop`",
        "73728",
        "`inner`",
        "-maxrregcount=64",
        "4 resource errors",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn a_log_with_no_warning_has_a_verdict_of_its_own() {
    let spill = "ptxas warning : Registers are spilled to local memory in function 'f', 172 bytes spill stores, 8 bytes spill loads";
    let linked = "nvlink info : Function properties for 'k':\nnvlink info : used 32 registers, 0 stack";
    for (log, figure) in [(spill, "172 B spill stores"), (linked, "32 registers")] {
        let text = explained(log);
        assert!(text.contains("\nno warnings: ") && text.contains(figure) && !text.contains("no bound"), "{text}");
    }
}

#[test]
fn ptxas_and_nvlink_make_one_row_for_a_kernel() {
    let log = "ptxas info : Compiling entry function 'k' for 'sm_60'\nptxas info : Function properties for k
        16 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads\nptxas info : Used 32 registers
        nvlink info : Function properties for 'k':\nnvlink info : used 32 registers, 16 stack, 1142 bytes smem";
    let report = json(&["resources"], &source("build.log", log));
    let [row] = &report["functions"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(row["spill_store_bytes"] == 8 && row["shared_bytes"] == 1142, "{row}");
}

#[test]
fn names_are_read_as_far_as_they_go() {
    for (symbol, name) in [
        ("nvkernel__Z4blurPfi_F1L12_2", "blur::{target region at line 12}"),
        ("_ZN7tilelib6KernelINS_...", "tilelib::Kernel<…>"),
        ("_ZN7tilelib6Ker...", "tilelib::Ker…"),
        ("julia_walk_12345", "walk"),
    ] {
        let text = explained(&format!(
            "ptxas warning : Stack size for entry function '{symbol}' cannot be statically determined"
        ));
        assert!(text.contains(&format!("`{name}`")), "{text}");
    }
}
