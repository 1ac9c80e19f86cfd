//! `custack wrap`.

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use custack_report::findings::{Code, Finding, Severity};
use custack_report::policy::Policy;

use super::error::{Error, Result, complain, warn};
use super::options::Options;
use crate::render;
use crate::wrap::{Ending, Gate, GateError, Job, Product, child};

#[derive(clap::Args)]
pub struct Args {
    /// Fail on a finding even without -Werror, and on code that can't be analysed
    #[arg(long)]
    deny: bool,
    /// The compiler and its arguments, after any launchers such as ccache
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let failed = |error: GateError| Error::Message(error.to_string());
    let words = &args.command;
    let Some(job) = Job::of(words, |name| env::var_os(name).unwrap_or_default()) else {
        let status = child::hand_over(child::command(words));
        return status.map(child::end_like).map_err(|error| failed(GateError::Run(words[0].clone(), error)));
    };
    let config = args.options.config()?;
    let settings = args.options.settings_with(&config);
    let gate = Gate { words, job: &job, policy: Policy::new(&settings, &config), deny: args.deny };
    match gate.run(tell).map_err(failed)? {
        Ending::Compiler(status) => Ok(child::end_like(status)),
        Ending::Rejected { deleted } => {
            let flag = if args.deny { "--deny" } else { "-Werror" };
            let deletion = if deleted { ", and has deleted its output" } else { "" };
            complain(format!("custack fails this step under {flag}{deletion}"));
            Ok(ExitCode::FAILURE)
        }
    }
}

/// Prints what is not accepted.
fn tell(Product { verdict, errors }: &Product, fails: bool) {
    for error in errors {
        warn(format!("custack could not judge this step: {error}"));
    }
    let failing = &verdict.report.findings;
    // Editors and CI take the word "error" for a failed step.
    let severity = if fails { Severity::Error } else { Severity::Warning };
    let alarms = verdict.harmless.iter().filter(|finding| finding.code == Code::FalseAlarm);
    // An object uses few of its headers' markers, so they are named only where they may explain a finding. What has a
    // label is an entry of `custack.toml`, which is about the whole program.
    let has_cause = failing.iter().any(|finding| finding.severity == Severity::Warning);
    let idle = verdict.unused.iter().filter(|finding| has_cause && finding.labels.is_empty());
    let failing = failing.iter().map(|finding| Finding { severity, ..finding.clone() });

    let mut text = Vec::new();
    for finding in failing.chain(alarms.chain(idle).cloned()) {
        render::finding::write(&mut text, &with_advice(finding)).expect("memory can be written to");
    }
    // In one write, so that the jobs of a parallel build don't mix their lines.
    let _ = anstream::stderr().write_all(&text);
}

fn with_advice(mut finding: Finding) -> Finding {
    let advice = match finding.code {
        Code::Recursion | Code::IndirectRecursion => "put CUSTACK_MAX_DEPTH(N); in the function",
        Code::Alloca => "put CUSTACK_MAX_ALLOCA(N); beside the alloca",
        Code::FalseAlarm => "put CUSTACK_ALLOW(false-alarm); in the kernel",
        Code::StackOverflow => {
            finding.note("help", "then record that limit as `stack-limit` in custack.toml");
            return finding;
        }
        _ => return finding,
    };
    finding.note("help", format!("to settle it for every build, {advice} (see `custack header`), or use custack.toml"));
    finding
}
