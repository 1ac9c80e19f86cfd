//! `custack fix`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use custack_report::Report;
use custack_report::fix::FixPlan;

use super::error::{Error, Result};
use super::options::{Inputs, SharedArgs};
use super::session::{self, print};
use crate::fix::{self, Patches};
use crate::render::fix::{Outcome, write_json, write_text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Tell what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Write to this file, and leave the one input as it is
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How to print what changed
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// A table of the kernels
    #[default]
    Text,
    /// One document, for programs
    Json,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let inputs = &args.inputs.inputs;
    if inputs.iter().any(|input| input == Path::new("-") || (input.exists() && !input.is_file() && !input.is_dir())) {
        return Err(Error::Message("fix rewrites files: it can't take standard input, a pipe or a device".into()));
    }
    if args.output.is_some() && (inputs.len() > 1 || inputs[0].is_dir()) {
        return Err(Error::Message("--output takes the fix of one file".into()));
    }
    let options = fix::options(args.shared.settings()?);
    let mut reports = vec![session::report(inputs, &options)?];
    // A file with several names in the input is analysed under one of them at a time.
    while apply(args, &reports[reports.len() - 1])? {
        reports.push(crate::analyse(inputs, &options));
    }
    let report = &reports[0];
    let mut plan = FixPlan::of(report);
    plan.raises.extend(reports[1..].iter().flat_map(|report| FixPlan::of(report).raises));
    let outcome = Outcome { report, plan: &plan, is_dry_run: args.dry_run, output: args.output.as_deref() };
    print(args.format == Format::Text, |out| match args.format {
        Format::Text => write_text(out, &outcome, session::terminal_width()),
        Format::Json => write_json(out, &outcome),
    })?;
    let is_cured = !plan.is_refused() && plan.out_of_reach.is_empty();
    Ok(if is_cured || report.account.has_errors() { session::status(report) } else { ExitCode::FAILURE })
}

/// Returns whether the input may hold more to fix.
fn apply(args: &Args, report: &Report) -> Result<bool> {
    let plan = FixPlan::of(report);
    if plan.is_refused() {
        return Ok(false);
    }
    let edits = plan.edits();
    let patches = match &args.output {
        Some(output) => Patches::into_copy(&edits, &args.inputs.inputs[0], output)?,
        None => Patches::in_place(&edits)?,
    };
    if args.dry_run {
        return Ok(false);
    }
    patches.write()?;
    Ok(args.output.is_none() && patches.splits_hard_links())
}
