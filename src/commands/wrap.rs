//! `custack wrap`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::{env, fs};

use custack_model::names::printable;
use custack_report::findings::{Code, Finding, Severity};
use custack_report::policy::Policy;

use super::error::{Error, Result, complain, warn};
use super::options::Options;
use crate::render;
use crate::wrap::{self, Job, Product, child};

#[derive(clap::Args)]
pub struct Args {
    /// Fail on a finding even without -Werror, and on code that can't be analysed
    #[arg(long)]
    deny: bool,
    /// nvcc and its arguments, perhaps after ccache or sccache. Any other command runs unchanged
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let variable = |name: &str| env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
    let job = Job::of(&args.command, variable).unwrap_or_else(|reason| {
        warn(format!("custack does not judge this command: {}", printable(&reason)));
        None
    });
    match job {
        Some(job) => guard(args, &job),
        None => child::hand_over(wrap::command(&args.command)).map(child::end_like).map_err(cannot_run(args)),
    }
}

fn cannot_run(args: &Args) -> impl Fn(io::Error) -> Error {
    |error| Error::Message(format!("cannot run {}: {error}", printable(&args.command[0].to_string_lossy())))
}

fn guard(args: &Args, job: &Job) -> Result<ExitCode> {
    let config = args.options.config()?;
    let settings = args.options.settings_with(&config);
    // Without the folder, the whole output is judged.
    let folder = job.needs_intermediates.then(tempfile::tempdir).and_then(io::Result::ok);
    let intermediates = folder.as_ref().map(|folder| folder.path());
    let status = wrap::compile(&args.command, job, intermediates).map_err(cannot_run(args))?;
    let product = status.success().then(|| wrap::analyse(job, intermediates, Policy::new(&settings, &config)));
    // Ending by a signal would leave it behind.
    drop(folder);
    product.map_or_else(|| Ok(child::end_like(status)), |product| conclude(args, job, &product))
}

fn conclude(args: &Args, job: &Job, product: &Product) -> Result<ExitCode> {
    // Of a whole image that custack can't read, the compiler is the judge.
    let is_error = |finding: &Finding| args.deny || (job.is_strict && !finding.functions.is_empty());
    let fails = product.verdict.report.findings.iter().any(is_error) || (args.deny && !product.errors.is_empty());
    // First, since printing can block or end the process.
    if fails || product.may_hide_a_warning() {
        remove_outputs(job)?;
    }
    tell(product, is_error);
    if product.may_hide_a_warning() {
        let status = wrap::compile_unchanged(&args.command).map_err(cannot_run(args))?;
        if !fails {
            return Ok(child::end_like(status));
        }
        remove_outputs(job)?;
    }
    if fails {
        let flag = if args.deny { "--deny" } else { "-Werror" };
        complain(format!("custack fails this step under {flag}, and has deleted its output"));
    }
    Ok(ExitCode::from(u8::from(fails)))
}

/// Prints what is not accepted.
fn tell(Product { verdict, errors }: &Product, is_error: impl Fn(&Finding) -> bool) {
    errors.iter().for_each(|error| warn(format!("custack could not analyse the output: {error}")));
    let failing = &verdict.report.findings;
    // Editors and CI take the word "error" for a failed step.
    let severity = |finding| if is_error(finding) { Severity::Error } else { Severity::Warning };
    let alarms = verdict.harmless.iter().filter(|finding| finding.code == Code::FalseAlarm);
    // An object uses few of its headers' markers, so they are named only where they may explain a finding. What has a
    // label is an entry of `custack.toml`, which is about the whole program.
    let has_cause = failing.iter().any(|finding| finding.severity == Severity::Warning);
    let idle = verdict.unused.iter().filter(|finding| has_cause && finding.labels.is_empty());
    let failing = failing.iter().map(|finding| Finding { severity: severity(finding), ..finding.clone() });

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

fn remove_outputs(job: &Job) -> Result<()> {
    job.outputs.iter().try_for_each(|output| match fs::remove_file(output) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::Message(format!("cannot delete {}: {error}", printable(&output.to_string_lossy()))))
        }
        _ => Ok(()),
    })
}
