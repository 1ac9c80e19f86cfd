//! `custack check`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use custack_analysis::Settings;
use custack_model::names::{self, printable};
use custack_report::diff::Camera;
use custack_report::findings::{Code, Finding, Severity, words};
use custack_report::policy::{Baseline, Policy, Verdict, baseline};

use super::error::{Error, Result, TROUBLE, warn};
use super::options::{Inputs, Options};
use super::output::PendingFile;
use super::session::{self, Outcome, plain_stdout, stdout};
use crate::render::check::{self as render, Check};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the verdict
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Fail only on what is new or worse than in this file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write the baseline from this input, and so accept all that fails now
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
    /// Fail also on a fact, exception, budget or marker that matches nothing
    #[arg(long)]
    deny_unused: bool,
    /// Show the findings that pass too, and why they do
    #[arg(long, short)]
    verbose: bool,
    /// The folder that paths in SARIF and in annotations start from
    #[arg(long, value_name = "FOLDER", env = "GITHUB_WORKSPACE", default_value = ".")]
    source_root: PathBuf,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// Findings as a compiler prints them
    #[default]
    Text,
    /// One document, for programs
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = args.options.config()?;
    let resources = config.has_budgets() || args.baseline.is_some();
    let settings = Settings { resources, ..args.options.settings_with(&config) };
    let (baseline, update) = match &args.baseline {
        Some(path) if args.update_baseline => (Some(Baseline::default()), Some((path, replace_baseline(path)?))),
        path => (path.as_deref().map(Baseline::load).transpose().map_err(Error::Message)?, None),
    };
    let camera = Camera::default();
    let baseline = baseline.as_ref().zip(Some(&camera));
    let policy = Policy { budgets: true, baseline, ..Policy::new(&settings, &config) };
    let Outcome { value, had_trouble } = session::visit(&args.inputs.inputs, &settings, |item| policy.review(item))?;
    let mut verdict = policy.judge(value);
    if verdict.report.totals.all_kernels() == 0 && !settings.kernels.is_empty() {
        return Err(session::no_such_kernel(&args.inputs.inputs, &settings));
    }
    if let Some((path, file)) = update {
        update_baseline(&mut verdict, had_trouble, path, file)?;
    }
    mark_failures(&mut verdict, args.deny_unused);

    let source_root = &args.source_root.canonicalize().unwrap_or(args.source_root.clone());
    let first_input = &args.inputs.inputs[0].to_string_lossy();
    let check =
        Check { verdict: &verdict, settings: &settings, had_trouble, verbose: args.verbose, first_input, source_root };
    session::unless_unread(write(args.format, check))?;
    Ok(ExitCode::from(if had_trouble { TROUBLE } else { u8::from(!check.passed()) }))
}

/// A slip such as `--baseline app` must not cost the user a file.
fn replace_baseline(path: &Path) -> Result<PendingFile> {
    if path.metadata().is_ok_and(|file| file.len() > 0) && !baseline::is_baseline(path) {
        let path = path.to_string_lossy();
        return Err(Error::Message(format!("{}: it is not a baseline, so it is not overwritten", printable(&path))));
    }
    PendingFile::new(path)
}

fn update_baseline(verdict: &mut Verdict, had_trouble: bool, path: &Path, file: PendingFile) -> Result<()> {
    let path = printable(&path.to_string_lossy()).into_owned();
    if had_trouble || verdict.baseline.snapshot.is_empty() {
        let cause = if had_trouble { "some input could not be read" } else { "the input has no kernel's code" };
        return Err(Error::Message(format!("{path} was not written, since {cause}")));
    }
    let mut text = Vec::new();
    verdict.baseline.write(&mut text)?;
    file.finish(&text)?;
    if let count @ 1.. = verdict.report.findings.len() {
        warn(format!("{path} now accepts {}; --verbose shows what", words::count(count, "finding")));
    }
    verdict.known.append(&mut verdict.report.findings);
    Ok(())
}

fn mark_failures(verdict: &mut Verdict, deny_unused: bool) {
    if deny_unused {
        verdict.report.findings.append(&mut verdict.unused);
    }
    for finding in &mut verdict.report.findings {
        finding.severity = Severity::Error;
        way_out(finding).into_iter().for_each(|help| finding.note("help", help));
    }
}

/// What makes the check pass.
fn way_out(finding: &Finding) -> Option<String> {
    let has_help = finding.notes.iter().any(|note| note.topic == "help");
    match finding.code {
        Code::StackOverflow => Some("record the limit that the program sets as `stack-limit` in custack.toml".into()),
        Code::NotAnalysed if finding.functions.is_empty() && !has_help => {
            Some("to accept it, name its file as the `input` of an [[allow]] in custack.toml".into())
        }
        Code::Budget => None,
        code => finding.functions.first().map(|symbol| {
            let function = toml::Value::from(names::qualified_name(symbol));
            let entry = format!("[[allow]]\nfinding = \"{code}\"\nfunction = {function}\nreason = \"…\"");
            format!("to accept it with no bound, add to custack.toml:\n{entry}")
        }),
    }
}

fn write(format: Format, check: Check) -> io::Result<()> {
    let mut out: Box<dyn Write> = match format {
        Format::Text => Box::new(stdout()),
        _ => Box::new(plain_stdout()),
    };
    match format {
        Format::Text => render::text::write(&mut out, check)?,
        Format::Json => render::json::write(&mut out, check)?,
        Format::Sarif => render::sarif::write(&mut out, check)?,
        Format::Github => render::github::write(&mut out, check)?,
    }
    out.flush()
}
