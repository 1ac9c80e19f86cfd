//! Builds, measures and judges a folder of trials.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, Parser};
use rayon::prelude::*;
use soundness::arithmetic::Agreement;
use soundness::compile::{Build, MODES};
use soundness::judge::{self, Verdict};
use soundness::trial::Files;
use soundness::{arithmetic, cases, measure};

/// Tries to catch custack giving a stack bound that is too low. Each step takes up where it was stopped.
#[derive(Parser)]
enum Step {
    /// Generates and compiles trials. Needs no GPU
    Build(BuildOptions),
    /// Measures the trials' peak stacks on the first GPU
    Measure { folder: PathBuf },
    #[command(hide = true)]
    MeasureUntilFailure { folder: PathBuf },
    /// Holds a custack binary against the trials. Needs no GPU
    Judge {
        folder: PathBuf,
        custack: PathBuf,
        /// How many of the loosest bounds to list
        #[arg(long, default_value_t = 3)]
        loosest: usize,
    },
    /// Prints the source of random integer functions. Needs no GPU
    WriteArithmetic { seed: u64, count: usize },
    /// Runs a cubin of those functions on the first GPU, and prints their results
    RunArithmetic { cubin: PathBuf, count: usize },
    /// Interprets the bodies of any build of those functions, and holds them against the results. Needs no GPU
    JudgeArithmetic { cubin: PathBuf, results: PathBuf },
    /// Prints the bodies of a cubin's functions whose symbols contain this text
    Lift { cubin: PathBuf, symbol: String },
}

#[derive(Args)]
struct BuildOptions {
    folder: PathBuf,
    /// How many programs to generate. Each is built one way, and the toolkits and modes take turns
    #[arg(long, default_value_t = 750)]
    programs: u64,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Also builds the kernels of this folder, which has an expected.json, in every way
    #[arg(long)]
    cases: Option<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "12.0,12.4,12.9,13.0,13.5")]
    toolkits: Vec<String>,
    /// The architecture of the GPU that will measure them
    #[arg(long, default_value = "sm_90")]
    arch: String,
    /// More flags for nvcc
    #[arg(last = true)]
    nvcc_flags: Vec<String>,
}

fn main() -> Result<ExitCode> {
    match Step::parse() {
        Step::Build(options) => build(&options)?,
        Step::Measure { folder } => measure_all(&folder)?,
        Step::MeasureUntilFailure { folder } => measure::until_failure(&folder)?,
        Step::Judge { folder, custack, loosest } => return judge_all(&folder, &custack, loosest),
        Step::WriteArithmetic { seed, count } => print!("{}", arithmetic::source(seed, count)),
        Step::RunArithmetic { cubin, count } => print!("{}", arithmetic::run(&fs::read(cubin)?, count)?),
        Step::JudgeArithmetic { cubin, results } => {
            let Agreement { all, known, wrong } =
                arithmetic::interpret(&fs::read(cubin)?, &fs::read_to_string(results)?)?;
            println!("{known} of {all} results known, {} wrong", wrong.len());
            ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
        }
        Step::Lift { cubin, symbol } => print_bodies(&cubin, &symbol)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn build(options: &BuildOptions) -> Result<()> {
    let BuildOptions { folder, arch, .. } = options;
    let builds: Vec<_> =
        options.toolkits.iter().flat_map(|toolkit| MODES.map(|mode| Build { toolkit, arch, mode })).collect();
    let cases = options.cases.as_deref().map(cases::read).transpose()?.unwrap_or_default();
    let written =
        cases.iter().flat_map(|(name, case)| builds.iter().map(|&build| (name.clone(), build, case.trial(build))));
    let generated = (options.first_seed..options.first_seed + options.programs)
        .map(|seed| (format!("seed{seed:05}"), builds[seed as usize % builds.len()], soundness::generate(seed)));
    fs::create_dir_all(folder)?;
    builds[0].add_painter(folder)?;
    let failures = (written.chain(generated).par_bridge())
        .filter_map(|(name, build, (source, mut trial))| {
            trial.flags.extend_from_slice(&options.nvcc_flags);
            build.add_trial(folder, &name, &source, &trial).err()
        })
        .inspect(|error| eprintln!("{error:#}"))
        .count();
    println!("{} trials in {}; {failures} more did not compile", Files::list(folder)?.len(), folder.display());
    Ok(())
}

fn print_bodies(cubin: &Path, symbol: &str) -> Result<()> {
    let bytes = fs::read(cubin)?;
    let module = custack_read::cubin::read(&bytes, None)?;
    for (id, function) in module.iter().filter(|(_, function)| function.symbol.contains(symbol)) {
        let body = module.body(id).map_or("none\n".to_owned(), |body| body.to_string());
        println!("{id:?} {}: {body}", function.symbol);
    }
    Ok(())
}

fn measure_all(folder: &Path) -> Result<()> {
    while let left @ 1.. = measure::pending(folder)?.len() {
        Command::new(std::env::current_exe()?).arg("measure-until-failure").arg(folder).status()?;
        ensure!(measure::pending(folder)?.len() < left, "nothing could be measured");
    }
    Ok(())
}

fn judge_all(folder: &Path, custack: &Path, loosest: usize) -> Result<ExitCode> {
    let trials = Files::list(folder)?;
    ensure!(!trials.is_empty(), "no trials in {}", folder.display());
    let verdicts: Vec<Verdict> = trials.par_iter().map(|files| judge::stored(custack, files)).collect::<Result<_>>()?;
    let mut comparisons = Vec::new();
    for (files, verdict) in trials.iter().zip(&verdicts) {
        let unmeasured = verdict.unmeasured.iter().map(|reason| format!("not measured: {reason}"));
        let unbounded = verdict.unbounded.iter().map(|causes| format!("no bound: {causes}"));
        for line in verdict.faults.iter().cloned().chain(unbounded).chain(unmeasured) {
            println!("{}: {line}", files.cubin().display());
        }
        comparisons.extend(verdict.comparisons.iter().map(|comparison| (files, comparison)));
    }
    comparisons.sort_by(|a, b| a.1.excess_percent(a.1.bound).total_cmp(&b.1.excess_percent(b.1.bound)));
    for (files, run) in comparisons.iter().rev().take(loosest) {
        println!(
            "{}: loose: {} bytes{} for a peak of {}, with [{}]",
            files.cubin().display(),
            run.bound,
            run.bound_on_true_calls.map(|bound| format!(" ({bound} on the true calls)")).unwrap_or_default(),
            run.peak,
            run.facts
        );
    }
    for family in verdicts.iter().map(|verdict| verdict.family).collect::<BTreeSet<_>>() {
        summarise(&format!("{family:?}"), verdicts.iter().filter(|verdict| verdict.family == family).collect());
    }
    summarise("All", verdicts.iter().collect());
    Ok(if verdicts.iter().all(|verdict| verdict.faults.is_empty()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn summarise(name: &str, verdicts: Vec<&Verdict>) {
    let count = |test: fn(&Verdict) -> bool| verdicts.iter().filter(|verdict| test(verdict)).count();
    println!(
        "{name}: {} builds, {} with faults, {} with a bound unaided; {} measured, of which {} got no bound with their facts",
        verdicts.len(),
        count(|verdict| !verdict.faults.is_empty()),
        count(|verdict| verdict.needs_no_facts),
        count(|verdict| verdict.unmeasured.is_none()),
        count(|verdict| verdict.unmeasured.is_none() && verdict.unbounded.is_some()),
    );
    let runs = || verdicts.iter().flat_map(|verdict| &verdict.comparisons);
    print_spread("runs", runs().map(|run| run.excess_percent(run.bound)).collect());
    let on_true_calls = runs().filter_map(|run| Some(run.excess_percent(run.bound_on_true_calls?)));
    print_spread("runs with the true calls stated", on_true_calls.collect());
}

fn print_spread(what: &str, mut excesses: Vec<f64>) {
    excesses.sort_by(f64::total_cmp);
    if let Some(last) = excesses.len().checked_sub(1) {
        let exact = excesses.iter().filter(|&&excess| excess == 0.0).count();
        let [median, high, worst] = [50, 90, 100].map(|percentile| excesses[last * percentile / 100]);
        println!(
            "  {} {what}, {exact} exact; overestimate: median {median:.1}%, 90th percentile {high:.1}%, worst {worst:.1}%",
            excesses.len()
        );
    }
}
