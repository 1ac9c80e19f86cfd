//! `custack diff`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use custack_analysis::Settings;
use custack_model::names::printable;
use custack_report::diff::{Camera, Diff, Snapshot};
use custack_report::policy::{Baseline, baseline};

use super::error::{Error, Result, TROUBLE};
use super::options::Options;
use super::session::{self, Outcome, plain_stdout, stdout};
use crate::pipeline::Item;
use crate::render::diff as render;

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
    options: Options,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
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

pub fn run(args: &Args) -> Result<ExitCode> {
    let settings = Settings { resources: true, ..args.options.settings()? };
    let (old, new) = (snapshot(&args.old, &settings)?, snapshot(&args.new, &settings)?);
    if old.value.is_empty() && new.value.is_empty() && !settings.kernels.is_empty() {
        return Err(session::no_such_kernel(&[args.old.clone(), args.new.clone()], &settings));
    }
    let diff = Diff::between(&old.value, &new.value);
    let status =
        if old.had_trouble || new.had_trouble { TROUBLE } else { u8::from(args.exit_code && !diff.changes.is_empty()) };
    session::unless_unread(write(args.format, &diff, &settings))?;
    Ok(ExitCode::from(status))
}

fn snapshot(path: &Path, settings: &Settings) -> Result<Outcome<Snapshot>> {
    if baseline::is_baseline(path) {
        let mut snapshot = Baseline::load(path).map_err(Error::Message)?.snapshot;
        snapshot.narrow(settings);
        return Ok(Outcome { value: snapshot, had_trouble: false });
    }
    let camera = Camera::default();
    let of_code = |item: Item| (!matches!(item, Item::Log(..))).then(|| camera.take(&item));
    let Outcome { value, had_trouble } = session::visit(&[path.into()], settings, of_code)?;
    let whole = value.into_iter().flatten().reduce(|mut whole, part| {
        whole.extend(part);
        whole
    });
    let only_logs = || {
        Error::Message(format!("{}: a log shows no calls; compare the binaries", printable(&path.to_string_lossy())))
    };
    Ok(Outcome { value: whole.ok_or_else(only_logs)?, had_trouble })
}

fn write(format: Format, diff: &Diff, settings: &Settings) -> io::Result<()> {
    let mut out: Box<dyn Write> = match format {
        Format::Text => Box::new(stdout()),
        _ => Box::new(plain_stdout()),
    };
    match format {
        Format::Text => render::write_text(&mut out, diff, settings)?,
        Format::Markdown => render::write_markdown(&mut out, diff, settings)?,
        Format::Json => render::write_json(&mut out, diff)?,
    }
    out.flush()?;
    if matches!(format, Format::Text) && diff.changes.is_empty() {
        writeln!(io::stderr(), "{}", render::summary(diff))
    } else {
        Ok(())
    }
}
