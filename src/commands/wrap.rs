//! `custack wrap`.

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use custack_model::Code;
use custack_report::policy::Policy;
use custack_report::{Options, Ruling, Severity};

use super::error::{Error, Result, complain, warn};
use super::options::SharedArgs;
use crate::render;
use crate::render::one_line::{self, Dialect};
use crate::wording::{self, Finding};
use crate::wrap::{Ending, Gate, GateError, Job, Product, child};

#[derive(clap::Args)]
pub struct Args {
    /// Fail on a finding even without -Werror, and on code that can't be analysed
    #[arg(long)]
    deny: bool,
    /// Write each kernel's bound into the output, so that it needs no stack limit
    #[arg(long)]
    fix: bool,
    /// Print each finding in one line, as this compiler would [default: with its source]
    #[arg(long, value_enum, env = "CUSTACK_WRAP_FORMAT")]
    format: Option<Dialect>,
    /// The compiler and its arguments, after any launchers such as ccache
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    shared: SharedArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let failed = |error: GateError| Error::Message(error.to_string());
    let words = &args.command;
    let Some(job) = Job::of(words, |name| env::var_os(name).unwrap_or_default()) else {
        let status = child::hand_over(child::command(words));
        return status.map(child::end_like).map_err(|error| failed(GateError::Run(words[0].clone(), error)));
    };
    let config = args.shared.config()?;
    let settings = args.shared.settings_with(&config);
    let options = Options { settings, policy: Some(Policy::for_build_step(config)), ..Options::default() };
    let gate = Gate { words, job: &job, options: &options, deny: args.deny, fix: args.fix };
    match gate.run(|product, fails| tell(product, fails, args.format)).map_err(failed)? {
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
fn tell(Product { report, errors, fix_error, .. }: &Product, fails: bool, dialect: Option<Dialect>) {
    for error in errors {
        warn(format!("custack could not judge this step: {error}"));
    }
    if let Some(error) = fix_error {
        warn(format!("custack could not fix this step: {error}"));
    }
    // Editors and CI take the word "error" for a failed step.
    let severity = if fails { Severity::Error } else { Severity::Warning };
    let alarms =
        report.diagnostics.iter().filter(|it| it.code() == Code::FalseAlarm && it.ruling == Some(Ruling::Harmless));
    // An object uses few of its headers' markers, so they are named only where they may explain a finding. What has a
    // label is an entry of `custack.toml`, which is about the whole program.
    let has_cause = report.failures().any(|failure| failure.severity() == Severity::Warning);
    let idle = report.unused.iter().filter(|unused| has_cause && unused.labels.is_empty());
    let failing = report.failures().map(|failure| Finding { severity, ..wording::describe_in_build(report, failure) });

    let mut text = Vec::new();
    for finding in failing.chain(alarms.chain(idle).map(|it| wording::describe_in_build(report, it))) {
        let written = match dialect {
            Some(dialect) => one_line::write(&mut text, dialect, &finding, None),
            None => render::finding::write(&mut text, &finding),
        };
        written.expect("memory can be written to");
    }
    // In one write, so that the jobs of a parallel build don't mix their lines.
    let _ = anstream::stderr().write_all(&text);
}
