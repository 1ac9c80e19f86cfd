//! `custack check`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use custack_model::names::printable;
use custack_report::policy::{Baseline, Policy, is_baseline};
use custack_report::{Options, Report};

use super::error::{Error, Result, warn};
use super::options::{Inputs, SharedArgs};
use super::output::PendingFile;
use super::session::{self, print};
use crate::render::check::{CodeHost, github, json, one_line, sarif, text};
use crate::render::one_line::Dialect;
use crate::wording::english;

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
    shared: SharedArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// Findings as a compiler prints them
    #[default]
    Text,
    /// One line a finding, as GCC prints it, for editors
    Gcc,
    /// The same as Visual Studio prints it
    Msvc,
    /// One document, for programs
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (inputs, config) = (&args.inputs.inputs, args.shared.config()?);
    let settings = args.shared.settings_with(&config);
    let config_path = config.path().map(String::from);
    let mut policy = Policy::for_program(config);
    policy.denies_unused = args.deny_unused;
    let mut update = None;
    match &args.baseline {
        Some(path) if args.update_baseline => {
            update = Some((path, replace_baseline(path)?));
            policy.baseline = Some(Baseline::default());
        }
        path => policy.baseline = path.as_deref().map(Baseline::load).transpose()?,
    }
    let mut report = session::report(inputs, &Options { settings, policy: Some(policy), ..Options::default() })?;
    if let Some((path, file)) = update {
        update_baseline(&mut report, path, file)?;
    }
    let (host, config) = (CodeHost::new(&args.source_root), config_path.as_deref());
    print(matches!(args.format, Format::Text | Format::Gcc | Format::Msvc), |out| match args.format {
        Format::Text => text::write(out, &report, config, args.verbose),
        Format::Gcc => one_line::write(out, &report, config, Dialect::Gcc),
        Format::Msvc => one_line::write(out, &report, config, Dialect::Msvc),
        Format::Json => json::write(out, &report, config),
        Format::Sarif => sarif::write(out, &report, &host, &inputs[0].to_string_lossy()),
        Format::Github => github::write(out, &report, config, &host),
    })?;
    Ok(if report.passed() || report.account.has_errors() { session::status(&report) } else { ExitCode::FAILURE })
}

/// A slip such as `--baseline app` must not cost the user a file.
fn replace_baseline(path: &Path) -> Result<PendingFile> {
    if path.metadata().is_ok_and(|file| file.len() > 0) && !is_baseline(path) {
        let path = path.to_string_lossy();
        return Err(Error::Message(format!("{}: it is not a baseline, so it is not overwritten", printable(&path))));
    }
    PendingFile::new(path)
}

fn update_baseline(report: &mut Report, path: &Path, file: PendingFile) -> Result<()> {
    let path = printable(&path.to_string_lossy()).into_owned();
    let accepted = report
        .accept_as_baseline()
        .map_err(|cause| Error::Message(format!("{path} was not written, since {cause}")))?;
    let mut text = Vec::new();
    report.baseline.write(&mut text)?;
    file.finish(&text)?;
    if accepted > 0 {
        warn(format!("{path} now accepts {}; --verbose shows what", english::count(accepted, "finding")));
    }
    Ok(())
}
