//! Holds the analysis against generated programs whose call graphs are known, and against written tricks whose peaks
//! were measured. No GPU is needed: for a generated program a bound must cover the arrays that are alive at once.

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use soundness::compile::Build;
use soundness::trial::{Family, Trial};

use crate::support;

fn faults(cubin: &Path, trial: &Trial) -> Vec<String> {
    let peaks: Vec<_> = trial.runs.iter().filter_map(|run| run.recorded_peak).collect();
    let verdict = soundness::judge::cubin(Path::new(env!("CARGO_BIN_EXE_custack")), cubin, trial, &peaks);
    verdict.faults.into_iter().chain(verdict.unbounded).map(|fault| format!("{}: {fault}", cubin.display())).collect()
}

/// Every true cycle and alloca must be blamed, and the facts of each run must give a bound that covers it.
fn check(build: &str, seeds: Range<u64>) {
    let mode = build.rsplit('/').next().unwrap();
    let (mut found, mut causes) = (Vec::new(), 0);
    for seed in seeds {
        let (text, trial) = soundness::generate_calls(seed);
        let source = support::source(&format!("seed{seed}.cu"), &text);
        found.extend(faults(&support::cubin(&source, build, &Build::usable_flags(mode, &trial.flags)), &trial));
        causes += trial.causes.len();
    }
    assert!(causes > 0, "these seeds have nothing to find");
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
#[ignore = "needs CUDA"]
fn no_trick_gets_a_bound_below_its_measured_peak() {
    let tricks = soundness::cases::read(&support::repo("tests/fixtures/tricks")).unwrap();
    let builds = [("13.0", "release"), ("12.4", "debug")].map(|(toolkit, mode)| Build { toolkit, arch: "sm_90", mode });
    let found = tricks.par_iter().flat_map_iter(|(name, trick)| {
        builds.iter().flat_map(move |&build| {
            let (_, trial) = trick.trial(build);
            assert!(trial.runs.iter().all(|run| run.recorded_peak.is_some()), "{name} has no peaks for {build}");
            faults(
                &support::cubin(&support::repo(&format!("tests/fixtures/tricks/{name}.cu")), &build.to_string(), &[]),
                &trial,
            )
        })
    });
    let found: Vec<_> = found.collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
#[ignore = "needs CUDA"]
fn pascal() {
    check("12.4/sm_61/release", 0..6);
    check("12.9/sm_61/debug", 6..9);
    check("12.4/sm_52/rdc", 9..12);
}

#[test]
#[ignore = "needs CUDA"]
fn volta_to_ada() {
    check("12.0/sm_70/release", 12..16);
    check("13.0/sm_75/rdc", 16..19);
    check("13.5/sm_86/debug", 19..22);
}

#[test]
#[ignore = "needs CUDA"]
fn hopper() {
    check("13.0/sm_90/release", 40..46);
    check("12.4/sm_90/debug", 28..31);
}

#[test]
#[ignore = "needs CUDA"]
fn blackwell() {
    check("13.5/sm_100/rdc", 31..34);
    check("13.5/sm_120/release", 34..40);
}

#[test]
#[ignore = "needs CUDA"]
fn chains_of_objects_are_covered_whoever_changes_their_links() {
    let chains =
        (0..35).map(|seed| (seed, soundness::generate(seed))).filter(|(_, (_, it))| it.family == Family::Objects);
    let builds = ["12.4/sm_70/release", "13.0/sm_90/release", "13.0/sm_90/debug", "13.5/sm_120/rdc"];
    let found = chains.zip(builds.iter().cycle()).flat_map(|((seed, (text, trial)), build)| {
        faults(&support::cubin(&support::source(&format!("chain{seed}.cu"), &text), build, &[]), &trial)
    });
    assert_eq!(found.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_seed_always_gives_the_same_program() {
    assert_eq!(soundness::generate(7), soundness::generate(7));
    assert_ne!(soundness::generate(7), soundness::generate(8));
}
