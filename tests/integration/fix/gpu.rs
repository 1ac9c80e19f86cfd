//! Fixed kernels on a real sm_90 GPU: `cargo test gpu:: -- --ignored`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rayon::prelude::*;
use soundness::cases::{self, Case};
use soundness::compile::Build;

use crate::support::{case, custack, nvcc, repo, stderr, stdout, tool};

const DEPTH: u32 = 20;
const RAISED_LIMIT: u32 = 12288;
/// The executables that each case is built as.
const BUILDS: [&str; 5] = [
    "",
    "-Xfatbin -compress-all -compress-mode=speed",
    "-Xfatbin -compress-all -compress-mode=size",
    "-G",
    "-rdc=true",
];

fn program(name: &str, flags: &str) -> PathBuf {
    let (libraries, source) = (format!("-L{}", tool("13.0", "../lib").display()), case(name));
    let common = ["-arch=sm_90", &libraries, "-include", source.to_str().unwrap()];
    let flags: Vec<_> = common.into_iter().chain(flags.split_whitespace()).collect();
    nvcc("13.0", &flags, &repo("tests/fixtures/gpu/results.cu"), "exe")
}

/// Whether `file` has a bound, and crashes under the default limit. Once fixed, it must give what it gives under a raised one.
fn is_cured(file: &Path, facts: &[String], run: impl Fn(&Path, u32) -> Output) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join(file.file_name().unwrap());
    fs::copy(file, &copy).unwrap();
    let fixed = folder.path().join("fixed");
    let fix = custack(["fix"]).args(facts).arg(&copy).arg("--output").arg(&fixed).output().unwrap();
    if !fix.status.success() {
        assert!(String::from_utf8_lossy(&fix.stdout).contains("not every kernel has a bound"), "{fix:?}");
        println!("{file:?} has no bound under its facts");
        return false;
    }
    let before = run(&copy, 0);
    if before.status.success() {
        return false;
    }
    assert!(["cudaErrorIllegalAddress\n", "cudaErrorLaunchFailure\n"].contains(&&*stderr(&before)), "{before:?}");
    let wanted = run(&copy, RAISED_LIMIT);
    assert!(wanted.status.success(), "{file:?}: {wanted:?}");
    assert_eq!(run(&fixed, 0), wanted, "{file:?}");
    true
}

fn launch(program: &Path, limit: u32, way: impl AsRef<Path>) -> Output {
    Command::new(program).args([DEPTH, limit].map(|number| number.to_string())).arg(way.as_ref()).output().unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn each_case_that_crashes_runs_once_it_is_fixed() {
    let loader = program("self_recursion", "");
    let try_case = |(name, known): (&String, &Case)| {
        let (source, trial) = known.trial(Build { toolkit: "13.0", arch: "sm_90", mode: "debug" });
        let run = trial.runs.iter().find(|run| run.launches[0].n == DEPTH).unwrap();
        if run.recorded_peak <= Some(1024) {
            return 0;
        }
        let cubin = nvcc("13.0", &["-arch=sm_90", "-cubin"], &case(name), "cubin");
        // A host compiler takes a device variable that is declared twice only in separable code.
        let extra = if source.contains("extern __device__") { "-rdc=true" } else { "" };
        let in_program = |flags: &&str| {
            let program = program(name, &format!("{flags} {extra}"));
            is_cured(&program, &run.facts, |file, limit| launch(file, limit, "plain"))
        };
        let mut cured: Vec<_> = BUILDS.par_iter().map(in_program).collect();
        cured.push(is_cured(&cubin, &run.facts, |file, limit| launch(&loader, limit, file)));
        println!("{name}: cured {cured:?}");
        cured.iter().filter(|&&is_cured| is_cured).count()
    };
    let cured: usize = cases::read(&repo("tests/fixtures/cases")).unwrap().par_iter().map(try_case).sum();
    println!("{cured} builds crashed, and run once fixed");
    assert!(cured >= 50);
}

#[test]
#[ignore = "needs a GPU"]
fn a_fix_holds_in_a_library_in_a_graph_and_from_the_device() {
    let facts = ["--depth".into(), format!("descend={DEPTH}")];
    for (flags, way) in [("", "graph"), ("-rdc=true -DFROM_DEVICE", "device")] {
        assert!(is_cured(&program("self_recursion", flags), &facts, |file, limit| launch(file, limit, way)), "{way}");
    }
    // The library holds `main` too.
    let in_library = |library: &Path, limit| {
        let program = library.with_file_name("program");
        stdout(Command::new("g++").arg(library).arg("-o").arg(&program));
        launch(&program, limit, "plain")
    };
    assert!(is_cured(&program("self_recursion", "-shared -Xcompiler -fPIC"), &facts, in_library));
}
