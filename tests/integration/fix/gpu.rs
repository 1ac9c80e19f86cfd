//! Fixed kernels on a real sm_90 GPU: `cargo test gpu:: -- --ignored`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rayon::prelude::*;
use serde_json::Value;

use crate::support::{case, custack, nvcc, repo, stderr, stdout, tool};

const DEPTH: u32 = 24;
const RAISED_LIMIT: u32 = 10240;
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

/// Whether `file` crashes under the default limit. Once fixed, it must give what it gives under a raised one.
fn is_cured(file: &Path, facts: &[String], run: impl Fn(&Path, u32) -> Output) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join(file.file_name().unwrap());
    fs::copy(file, &copy).unwrap();
    let (before, wanted) = (run(&copy, 0), run(&copy, RAISED_LIMIT));
    assert!(wanted.status.success(), "{file:?}: {wanted:?}");
    stdout(custack(["fix"]).args(facts).arg(&copy));
    assert_eq!(run(&copy, 0), wanted, "{file:?}");
    ["cudaErrorIllegalAddress\n", "cudaErrorLaunchFailure\n"].contains(&stderr(&before).as_str())
}

fn launch(program: &Path, limit: u32, way: impl AsRef<Path>) -> Output {
    Command::new(program).args([DEPTH, limit].map(|number| number.to_string())).arg(way.as_ref()).output().unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn each_case_that_crashes_runs_once_it_is_fixed() {
    let expected: Value =
        serde_json::from_slice(&fs::read(repo("tests/fixtures/cases/expected.json")).unwrap()).unwrap();
    let is_deep = |case: &Value| case["measured"]["13.0/sm_90/debug"]["20"].as_u64() > Some(1024);
    let cases: Vec<_> = expected.as_object().unwrap().iter().filter(|(_, case)| is_deep(case)).collect();
    assert!(cases.len() >= 10);
    cases.into_par_iter().for_each(|(name, facts)| {
        let fill = |flag: &Value| {
            flag.as_str().unwrap().replace("{n}", &DEPTH.to_string()).replace("{row}", &(64 * DEPTH).to_string())
        };
        let facts: Vec<_> = facts["assume"].as_array().into_iter().flatten().map(fill).collect();
        let in_program =
            |flags: &&str| is_cured(&program(name, flags), &facts, |file, limit| launch(file, limit, "plain"));
        let mut cured: Vec<_> = BUILDS.par_iter().map(in_program).collect();
        let (cubin, loader) = (nvcc("13.0", &["-arch=sm_90", "-cubin"], &case(name), "cubin"), program(name, ""));
        cured.push(is_cured(&cubin, &facts, |file, limit| launch(&loader, limit, file)));
        println!("{name}: crashed before {cured:?}");
        assert!(cured.contains(&true), "{name} never crashed");
    });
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
