//! Holds what `custack explain` says of a trial against what is known and what was measured.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use custack_model::names::Pattern;
use serde::Deserialize;

use crate::compile::stdout;
use crate::trial::{self, Family, Files, KERNEL, Peaks, Run, Trial};

/// What was found of one trial.
#[derive(Default)]
pub struct Verdict {
    /// Each way in which custack, or the harness, was wrong.
    pub faults: Vec<String>,
    /// The causes that remain when every function has its fact. That is safe, and right where ptxas miscompiles.
    pub unbounded: Option<String>,
    /// For each measured run, custack's bound under the run's facts.
    pub comparisons: Vec<Comparison>,
    /// What kind of program it is.
    pub family: Family,
    /// Whether the kernel has a bound with no facts.
    pub needs_no_facts: bool,
    /// Why the trial has no peaks.
    pub unmeasured: Option<String>,
}

/// A bound beside the peak that it bounds.
pub struct Comparison {
    /// custack's figure.
    pub bound: u64,
    /// The same when the true targets of the calls through pointers are stated too, where those are known.
    pub bound_on_true_calls: Option<u64>,
    /// The GPU's figure.
    pub peak: u64,
    /// The flags that gave the bound.
    pub facts: String,
}

#[derive(Deserialize)]
struct Report {
    kernels: Vec<Kernel>,
}

/// A kernel's row in custack's report.
#[derive(Deserialize)]
pub struct Kernel {
    symbol: String,
    /// The bound.
    pub stack_bytes: Option<u64>,
    /// Why it has, or would have, none.
    pub causes: Vec<ReportedCause>,
}

/// A cause in custack's report.
#[derive(Debug, Deserialize)]
pub struct ReportedCause {
    /// The finding's code.
    pub kind: String,
    /// The symbols that it blames.
    pub functions: Vec<String>,
}

/// Judges a trial of a folder, with its peaks if it has them.
pub fn stored(custack: &Path, files: &Files) -> Result<Verdict> {
    let peaks: Peaks = if files.peaks().exists() { trial::load(&files.peaks())? } else { Err("not tried".into()) };
    let verdict = cubin(custack, &files.cubin(), &trial::load(&files.trial())?, peaks.as_deref().unwrap_or_default());
    Ok(Verdict { unmeasured: peaks.err(), ..verdict })
}

/// Judges a build of `trial`. A run with no peak is held against the least that it can use.
pub fn cubin(custack: &Path, cubin: &Path, trial: &Trial, peaks: &[u64]) -> Verdict {
    let mut judge = Judge { custack, cubin, verdict: Verdict { family: trial.family, ..Verdict::default() } };
    let outcome = judge.trial(trial, peaks);
    let mut verdict = judge.verdict;
    verdict.faults.extend(outcome.err().map(|error| format!("FAILED: {error:#}")));
    verdict
}

struct Judge<'a> {
    custack: &'a Path,
    cubin: &'a Path,
    verdict: Verdict,
}

impl Judge<'_> {
    fn trial(&mut self, trial: &Trial, peaks: &[u64]) -> Result<()> {
        let unaided = self.explain(&[])?;
        self.verdict.needs_no_facts = unaided.stack_bytes.is_some();
        let true_calls = self.true_calls(trial)?;
        for (index, run) in trial.runs.iter().enumerate() {
            self.run(run, peaks.get(index).copied(), &unaided, &true_calls)?;
        }
        if self.verdict.unbounded.is_some() {
            return Ok(());
        }
        for cause in &trial.causes {
            let of_kind = unaided.causes.iter().filter(|reported| reported.kind.ends_with(&cause.kind));
            if !of_kind.flat_map(|reported| &reported.functions).any(|symbol| symbol.contains(&cause.function)) {
                self.verdict.faults.push(format!("MISSED: the {} in {}", cause.kind, cause.function));
            }
        }
        Ok(())
    }

    /// The flags that state the true targets. One that the compiler calls directly is left out, or it would void its fact.
    fn true_calls(&self, trial: &Trial) -> Result<Vec<String>> {
        let bytes = std::fs::read(self.cubin)?;
        let module = custack_read::cubin::read(&bytes, None)?;
        let is_pointed_to = |target: &&str| {
            let mut pointees = module.functions.iter().filter(|function| function.address_taken.is_some());
            target.parse::<Pattern>().is_ok_and(|pattern| pointees.any(|function| pattern.matches(&function.symbol)))
        };
        let flags = trial.true_targets.iter().filter_map(|(caller, targets)| {
            let targets: Vec<_> = targets.iter().map(String::as_str).filter(is_pointed_to).collect();
            (!targets.is_empty()).then(|| format!("--calls={caller}{}={}", Pattern::AS_COMPILED, targets.join(",")))
        });
        Ok(flags.collect())
    }

    fn run(&mut self, run: &Run, peak: Option<u64>, unaided: &Kernel, true_calls: &[String]) -> Result<()> {
        if let Some(peak) = peak
            && (peak < run.least_bytes || run.recorded_peak.is_some_and(|recorded| recorded != peak))
        {
            let expected = run.recorded_peak.map_or(format!("at least {}", run.least_bytes), |bytes| bytes.to_string());
            self.verdict.faults.push(format!("HARNESS: measured {peak} bytes, expected {expected}"));
        }
        let needed = peak.unwrap_or(run.least_bytes);
        self.check_covers(unaided.stack_bytes, needed, &[]);
        for facts in [&run.few_facts, &run.nesting_facts] {
            if !facts.is_empty() && *facts != run.facts {
                self.check_covers(self.explain(facts)?.stack_bytes, needed, facts);
            }
        }
        let explained = (!run.facts.is_empty()).then(|| self.explain(&run.facts)).transpose()?;
        let (aided, facts) = (explained.as_ref().unwrap_or(unaided), run.facts.join(" "));
        self.check_covers(aided.stack_bytes, needed, &run.facts);
        let mut bound_on_true_calls = aided.stack_bytes.filter(|_| self.verdict.family == Family::Calls);
        if !true_calls.is_empty() {
            let facts = [&run.facts, true_calls].concat();
            bound_on_true_calls = self.explain(&facts)?.stack_bytes;
            self.check_covers(bound_on_true_calls, needed, &facts);
        }
        match (aided.stack_bytes, peak) {
            (None, _) if matches!(self.verdict.family, Family::Bounded | Family::NearlyBounded) => {}
            (None, _) => self.verdict.unbounded = Some(format!("{:?} with [{facts}]", aided.causes)),
            (Some(bound), Some(peak)) => {
                self.verdict.comparisons.push(Comparison { bound, bound_on_true_calls, peak, facts })
            }
            (Some(_), None) => {}
        }
        Ok(())
    }

    fn check_covers(&mut self, bound: Option<u64>, needed: u64, facts: &[String]) {
        if let Some(bound) = bound.filter(|&bound| bound < needed) {
            self.verdict
                .faults
                .push(format!("UNSOUND: {bound} bytes for a run that needs {needed}, with [{}]", facts.join(" ")));
        }
    }

    fn explain(&self, facts: &[String]) -> Result<Kernel> {
        explain(self.custack, self.cubin, facts)
    }
}

/// What `custack explain` says of a trial's kernel under these facts.
pub fn explain(custack: &Path, cubin: &Path, facts: &[String]) -> Result<Kernel> {
    let mut command = Command::new(std::path::absolute(custack)?);
    // No custack.toml may add facts of its own.
    command.args(["explain", "--all", "--format", "json"]).args(facts).arg(std::path::absolute(cubin)?);
    let report: Report = serde_json::from_str(&stdout(command.current_dir(std::env::temp_dir()))?)?;
    report.kernels.into_iter().find(|kernel| kernel.symbol == KERNEL).context("the kernel is not listed")
}

impl Comparison {
    /// By how much a `bound` is above the peak, in percent of the peak.
    pub fn excess_percent(&self, bound: u64) -> f64 {
        (bound as f64 - self.peak as f64) * 100.0 / self.peak.max(1) as f64
    }
}
