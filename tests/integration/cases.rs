//! Holds every build of `tests/fixtures/cases` against its entry in `expected.json` and its measured peaks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Deserialize;
use soundness::cases::Case;
use soundness::compile::Build;
use soundness::judge::Kernel;
use soundness::trial::Run;

use crate::support;

/// A bound allows for a stack that starts at any multiple of 16, and the peaks were measured at a multiple of 64.
const START_SLACK: u64 = 48;

#[derive(Clone, Copy, Deserialize, PartialEq)]
enum Outcome {
    /// Within a quarter of the deepest peak, from sm_70 on.
    #[serde(rename = "bound")]
    Bound,
    #[serde(rename = "no bound")]
    NoBound,
    #[serde(rename = "any")]
    Either,
}

#[derive(Deserialize)]
struct Expected {
    /// Present where the causes are left open.
    expect: Option<Outcome>,
    /// Builds that only this case has.
    #[serde(default)]
    also_built: Vec<String>,
    #[serde(default)]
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
    } else if kinds.is_empty() && kernel.stack_bytes.is_none() {
        Err(format!("causes {kinds:?} beside the bound {:?}", kernel.stack_bytes))
    } else if !kinds.is_empty() && !expected.blame.iter().all(is_blamed) {
        Err(format!("blames {blamed:?}, expected {:?}", expected.blame))
    } else {
        Ok(())
    }
}

fn check_bound(expected: &Expected, run: &Run, bound: Option<u64>, slack_divisor: u64) -> Result<(), String> {
    let bound = bound.ok_or(format!("no bound with {:?}", run.facts))?;
    match run.recorded_peak.filter(|_| expected.tight != Some(false)) {
        Some(peak) if bound > peak + START_SLACK.max(peak / slack_divisor) => {
            Err(format!("{bound} bytes are loose for a peak of {peak}, with {:?}", run.facts))
        }
        _ => Ok(()),
    }
}

/// `with-ptx` is the release build in a fatbin with its PTX, and `other-ptx` has PTX that it was not made from.
fn binary(name: &str, build: Build) -> PathBuf {
    let flags: &[&str] = match build.mode {
        "with-ptx" => &["-arch=sm_90", "-fatbin"],
        "other-ptx" => {
            &["-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_90,code=compute_90", "-fatbin"]
        }
        _ => return support::cubin(&support::case(name), &build.to_string(), &[]),
    };
    support::nvcc(build.toolkit, flags, &support::case(name), "fatbin")
}

fn check_case(name: &str, case: &Case, expected: &Expected, build: Build) -> Result<(), String> {
    let binary = binary(name, build);
    let build = if build.mode == "with-ptx" { Build { mode: "release", ..build } } else { build };
    let unaided = explain(&binary, &[]);
    if expected.expect.is_none() {
        check_causes(expected, build.mode, &unaided)?;
    }
    let runs = case.trial(build).1.runs;
    for (index, run) in runs.iter().enumerate() {
        assert_eq!(run.recorded_peak.is_some(), build.arch == "sm_90", "the peaks of {name} for {build}");
        let has_flags = !run.facts.is_empty();
        let bound = if has_flags { explain(&binary, &run.facts).stack_bytes } else { unaided.stack_bytes };
        if let Some(low) = [bound, unaided.stack_bytes].into_iter().flatten().find(|&it| Some(it) < run.recorded_peak) {
            return Err(format!("{low} bytes are below the peak of {:?}, with {:?}", run.recorded_peak, run.facts));
        }
        match expected.expect {
            None => check_bound(expected, run, bound, 20)?,
            Some(Outcome::Bound) if build.arch != "sm_61" && index + 1 == runs.len() => {
                check_bound(expected, run, bound, 4)?;
            }
            Some(Outcome::NoBound) if bound.is_some() => return Err("a bound where the data decides".into()),
            Some(_) => {}
        }
    }
    Ok(())
}

/// Checks the builds, such as `13.0/sm_90/release`, that `builds` gives for each case.
fn check(builds: impl Fn(&Expected) -> Vec<String>) {
    let cases = soundness::cases::read(&support::repo("tests/fixtures/cases")).unwrap();
    let expectations: BTreeMap<String, Expected> =
        serde_json::from_str(include_str!("../fixtures/cases/expected.json")).unwrap();
    let jobs = expectations.iter().flat_map(|(name, it)| builds(it).into_iter().map(move |build| (name, build)));
    let fault = |(name, build): (&String, String)| {
        let [toolkit, arch, mode] = build.split('/').collect::<Vec<_>>()[..] else { panic!("bad build {build}") };
        let outcome = check_case(name, &cases[name], &expectations[name], Build { toolkit, arch, mode });
        outcome.err().map(|fault| format!("{name} {build}: {fault}"))
    };
    let faults: Vec<_> = jobs.collect::<Vec<_>>().into_par_iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs CUDA"]
fn measured_builds() {
    for toolkit in ["12.4", "13.0"] {
        check(|_| soundness::compile::MODES.map(|mode| format!("{toolkit}/sm_90/{mode}")).into());
    }
}

#[test]
#[ignore = "needs CUDA"]
fn builds_with_ptx() {
    check(|expected| [&expected.also_built[..], &["13.0/sm_90/with-ptx".into()]].concat());
}

#[test]
#[ignore = "needs CUDA"]
fn other_architectures() {
    let builds =
        ["12.4/sm_61/release", "12.4/sm_70/release", "13.5/sm_80/debug", "13.5/sm_100/rdc", "13.5/sm_120/release"];
    check(|_| builds.map(String::from).into());
}
