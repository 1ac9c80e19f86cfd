//! Every build of `tests/fixtures/cases` must have the causes in `expected.json`, and a bound close above its measured peak.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;
use soundness::compile::Build;
use soundness::judge::Kernel;
use soundness::trial::Run;

use crate::support;

/// The peaks were measured where the stack starts at a multiple of 64, and a bound allows for any multiple of 16.
const UNALIGNED_START: (&str, u64) = ("aligned_frame", 48);

#[derive(Deserialize)]
struct Expected {
    causes: BTreeSet<String>,
    /// The sets of causes that are right in a mode, where they differ from `causes`.
    #[serde(default)]
    causes_in: BTreeMap<String, Vec<BTreeSet<String>>>,
    #[serde(default)]
    blame: Vec<String>,
    /// False where the binary does not hold enough to come close to the peak.
    tight: Option<bool>,
}

fn explain(cubin: &Path, facts: &[String]) -> Kernel {
    soundness::judge::explain(Path::new(env!("CARGO_BIN_EXE_custack")), cubin, facts).unwrap()
}

fn check_causes(expected: &Expected, mode: &str, kernel: &Kernel) -> Result<(), String> {
    let kinds: BTreeSet<_> = kernel.causes.iter().map(|cause| cause.kind.clone()).collect();
    let allowed = expected.causes_in.get(mode).map_or(std::slice::from_ref(&expected.causes), Vec::as_slice);
    let blamed: Vec<_> = kernel.causes.iter().flat_map(|cause| &cause.functions).collect();
    let is_blamed = |name: &String| blamed.iter().any(|symbol| symbol.contains(name));
    if !allowed.contains(&kinds) {
        Err(format!("causes {kinds:?}, expected one of {allowed:?}"))
    } else if kinds.is_empty() != kernel.stack_bytes.is_some() {
        Err(format!("causes {kinds:?} beside the bound {:?}", kernel.stack_bytes))
    } else if !kinds.is_empty() && !expected.blame.iter().all(is_blamed) {
        Err(format!("blames {blamed:?}, expected {:?}", expected.blame))
    } else {
        Ok(())
    }
}

fn check_bound(name: &str, expected: &Expected, run: &Run, bound: Option<u64>) -> Result<(), String> {
    let bound = bound.ok_or(format!("no bound with {:?}", run.facts))?;
    let Some(peak) = run.recorded_peak else { return Ok(()) };
    let slack = (peak / 20).max(if name == UNALIGNED_START.0 { UNALIGNED_START.1 } else { 32 });
    let is_right = bound >= peak && (bound <= peak + slack || expected.tight == Some(false));
    if is_right { Ok(()) } else { Err(format!("{bound} bytes for a peak of {peak}, with {:?}", run.facts)) }
}

fn check(builds: &[[&str; 3]]) {
    let cases = soundness::cases::read(&support::repo("tests/fixtures/cases")).unwrap();
    let expectations: BTreeMap<String, Expected> =
        serde_json::from_str(include_str!("../fixtures/cases/expected.json")).unwrap();
    let check_one = |name: &str, build: Build| {
        let (cubin, expected) = (support::cubin(&support::case(name), &build.to_string(), &[]), &expectations[name]);
        let unaided = explain(&cubin, &[]);
        check_causes(expected, build.mode, &unaided)?;
        cases[name].trial(build).1.runs.iter().try_for_each(|run| {
            assert_eq!(run.recorded_peak.is_some(), build.arch == "sm_90", "the peaks of {name} for {build}");
            check_bound(name, expected, run, unaided.stack_bytes.or_else(|| explain(&cubin, &run.facts).stack_bytes))
        })
    };
    let builds = builds.iter().map(|&[toolkit, arch, mode]| Build { toolkit, arch, mode });
    let jobs: Vec<_> = builds.flat_map(|build| cases.keys().map(move |name| (name, build))).collect();
    let faults: Vec<_> = (jobs.into_par_iter())
        .filter_map(|(name, build)| check_one(name, build).err().map(|fault| format!("{name} {build}: {fault}")))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs CUDA"]
fn measured_builds() {
    for toolkit in ["12.4", "13.0"] {
        check(&soundness::compile::MODES.map(|mode| [toolkit, "sm_90", mode]));
    }
}

#[test]
fn other_architectures() {
    check(&[
        ["12.4", "sm_61", "release"],
        ["12.4", "sm_70", "release"],
        ["13.5", "sm_80", "debug"],
        ["13.5", "sm_100", "rdc"],
        ["13.5", "sm_120", "release"],
    ]);
}
