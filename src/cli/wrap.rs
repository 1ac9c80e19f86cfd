//! `custack wrap`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, io, panic};

use super::error::{Error, Result, complain, warn};
use super::options::Options;
use crate::analysis::Settings;
use crate::findings::{Code, Finding, Report, Severity};
use crate::names::printable;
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
    let settings = args.options.settings()?;
    // Without the folder, the whole output is judged.
    let folder = job.needs_intermediates.then(tempfile::tempdir).and_then(io::Result::ok);
    let intermediates = folder.as_ref().map(|folder| folder.path());
    let status = wrap::compile(&args.command, job, intermediates).map_err(cannot_run(args))?;
    let product = status.success().then(|| analyse(job, intermediates, &settings));
    drop(folder);
    let Some(product) = product else { return Ok(child::end_like(status)) };

    product.errors.iter().for_each(|error| warn(format!("custack could not analyse the output: {error}")));
    let fails = tell(&product.report, args, job) || (args.deny && !product.errors.is_empty());
    if !fails && !product.may_hide_a_warning() {
        return Ok(ExitCode::SUCCESS);
    }
    job.outputs.iter().try_for_each(|output| remove(output))?;
    if product.may_hide_a_warning() {
        let status = wrap::compile_unchanged(&args.command).map_err(cannot_run(args))?;
        if !fails {
            return Ok(child::end_like(status));
        }
        job.outputs.iter().try_for_each(|output| remove(output))?;
    }
    let flag = if args.deny { "--deny" } else { "-Werror" };
    complain(format!("custack fails this step under {flag}, and has deleted its output"));
    Ok(ExitCode::FAILURE)
}

/// A fault in custack must not leave the build an output that nothing has judged.
fn analyse(job: &Job, intermediates: Option<&Path>, settings: &Settings) -> Product {
    panic::catch_unwind(panic::AssertUnwindSafe(|| wrap::analyse(job, intermediates, settings))).unwrap_or_else(|_| {
        Product { report: Report::new([], settings), errors: vec!["it met a fault of its own".into()] }
    })
}

/// Prints what is not accepted, and returns whether that fails the build.
fn tell(report: &Report, args: &Args, job: &Job) -> bool {
    let (mut text, mut fails) = (Vec::new(), false);
    for finding in report.findings.iter().filter(|it| it.severity > Severity::Note || it.code == Code::FalseAlarm) {
        // Of an image that custack can't read, the compiler is the judge.
        let is_ours = !finding.functions.is_empty();
        let is_error = finding.severity > Severity::Note && (args.deny || (job.is_strict && is_ours));
        fails |= is_error;
        render::finding::write(&mut text, &for_a_build(finding, is_error)).expect("memory can be written to");
    }
    // In one write, so that the jobs of a parallel build don't mix their lines.
    anstream::eprint!("{}", String::from_utf8_lossy(&text));
    // Most objects use only some of the markers in their headers.
    if report.findings.iter().any(|finding| finding.severity == Severity::Warning) {
        report.marker_use.unused().for_each(warn);
    }
    fails
}

/// Editors and CI take the word "error" for a failed step, so it is kept for one.
fn for_a_build(finding: &Finding, is_error: bool) -> Finding {
    let severity = if is_error { Severity::Error } else { finding.severity.min(Severity::Warning) };
    let mut finding = Finding { severity, ..finding.clone() };
    let advice = match finding.code {
        Code::Recursion | Code::IndirectRecursion => "put CUSTACK_MAX_DEPTH(N); in the function (see `custack header`)",
        Code::Alloca => "put CUSTACK_MAX_ALLOCA(N); beside the alloca (see `custack header`)",
        Code::StackOverflow => "record the limit that the program sets as `stack-limit` in custack.toml",
        Code::FalseAlarm => "put CUSTACK_ALLOW(false-alarm); in the kernel (see `custack header`)",
        _ => return finding,
    };
    finding.note("help", format!("to settle this for every build, {advice}"));
    finding
}

fn remove(output: &Path) -> Result<()> {
    match fs::remove_file(output) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::Message(format!("cannot delete {}: {error}", printable(&output.to_string_lossy()))))
        }
        _ => Ok(()),
    }
}
