//! `custack diff`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use custack_model::names::{Pattern, printable};
use custack_report::diff::{Diff, Snapshot};
use custack_report::policy::{Baseline, is_baseline};
use custack_report::{Detail, Options};

use super::error::{EXIT_ERROR, Error, Result};
use super::options::SharedArgs;
use super::session::{self, print};
use crate::render::{diff as render, json};

#[derive(clap::Args)]
pub struct Args {
    /// The build before: a binary, a folder of them, or a baseline that `custack check` wrote
    old: PathBuf,
    /// The build after, likewise
    new: PathBuf,
    /// How to print the difference
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Exit with 1 if there is a difference
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// A few lines for each kernel, and none if nothing changed
    #[default]
    Text,
    /// A comment for a pull request
    #[value(alias = "md")]
    Markdown,
    /// One document, for programs
    Json,
}

/// One of the two builds.
struct Side {
    snapshot: Snapshot,
    has_errors: bool,
    unmatched_kernels: Vec<Pattern>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let detail = Detail { snapshot: true, ..Detail::default() };
    let options = Options { settings: args.shared.settings()?, detail, policy: None };
    let (old, mut new) = (side(&args.old, &options)?, side(&args.new, &options)?);
    let settings = &options.settings;
    new.unmatched_kernels.retain(|pattern| old.unmatched_kernels.contains(pattern));
    let errors = session::no_such_kernels(&[args.old.clone(), args.new.clone()], settings, &new.unmatched_kernels);
    let has_errors = old.has_errors || new.has_errors || !errors.is_empty();
    session::tell(errors, new.unmatched_kernels.len() == settings.kernels.len())?;

    let diff = Diff::between(&old.snapshot, &new.snapshot);
    print(args.format == Format::Text, |out| match args.format {
        Format::Text => render::write_text(out, &diff, settings),
        Format::Markdown => render::write_markdown(out, &diff, settings),
        Format::Json => json::write_document(out, &diff),
    })?;
    if args.format == Format::Text && diff.changes.is_empty() {
        writeln!(io::stderr(), "{}", render::summary(&diff))?;
    }
    let status = if has_errors { EXIT_ERROR } else { u8::from(args.exit_code && !diff.changes.is_empty()) };
    // The process ends here, and freeing two large snapshots piece by piece would hold it up.
    std::mem::forget((old, new));
    Ok(ExitCode::from(status))
}

fn side(path: &Path, options: &Options) -> Result<Side> {
    if is_baseline(path) {
        let mut snapshot = Baseline::load(path)?.snapshot;
        let unmatched_kernels = snapshot.narrow(&options.settings);
        return Ok(Side { snapshot, has_errors: false, unmatched_kernels });
    }
    let report = session::read(&[path.into()], options)?;
    if report.logs.len() == report.account.items {
        let path = path.to_string_lossy();
        return Err(Error::Message(format!("{}: a log shows no calls; compare the binaries", printable(&path))));
    }
    let has_errors = !report.account.errors.is_empty();
    Ok(Side { snapshot: report.baseline.snapshot, has_errors, unmatched_kernels: report.account.unmatched_kernels })
}
