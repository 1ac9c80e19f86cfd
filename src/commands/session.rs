//! Runs the pipeline for a command, and tells the user on standard error what went wrong on the way.

use std::io::{BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use custack_analysis::{FactUse, Settings};
use custack_model::names::printable;
use custack_report::findings::{Finding, Report, Survey, unused};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::error::{Error, Result, TROUBLE, complain, warn};
use crate::pipeline::{Item, Pipeline};
use crate::render::finding::shortened;

/// Work that ends sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);

/// What a command got from its inputs.
pub struct Outcome<T> {
    pub value: T,
    /// Whether some input could not be used. That has been reported.
    pub had_trouble: bool,
}

impl<T> Outcome<T> {
    /// The exit status of a command that has no failures of its own.
    pub fn status(&self) -> ExitCode {
        ExitCode::from(if self.had_trouble { TROUBLE } else { 0 })
    }
}

/// Standard output, which keeps colours only on a terminal.
pub fn stdout() -> Box<dyn Write> {
    match anstream::AutoStream::choice(&std::io::stdout()) {
        // Stripping colours cuts the text into small pieces, so the buffer comes after it.
        anstream::ColorChoice::Never => {
            Box::new(anstream::StripStream::new(Box::new(plain_stdout()) as Box<dyn Write>))
        }
        _ => Box::new(BufWriter::with_capacity(1 << 16, anstream::stdout().lock())),
    }
}

/// Standard output for formats that have no colours.
pub fn plain_stdout() -> impl Write {
    BufWriter::with_capacity(1 << 16, std::io::stdout().lock())
}

/// Lets a command keep its own exit status when the reader of its output has gone away, as `head` does.
pub fn unless_unread(written: std::io::Result<()>) -> Result<()> {
    written.or_else(|error| if error.kind() == std::io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error.into()) })
}

/// The columns of standard output: `COLUMNS`, or the terminal's. A file or a pipe has no limit.
pub fn terminal_width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    stated.or_else(|| Some(terminal_size::terminal_size_of(std::io::stdout())?.0.0.into())).filter(|&width| width > 0)
}

/// Visits each item of `inputs`. It is an error if none of them can be used.
pub fn visit<T: Send>(
    inputs: &[PathBuf],
    settings: &Settings,
    visit: impl Fn(Item) -> T + Sync,
) -> Result<Outcome<Vec<T>>> {
    let (start, bar) = (Instant::now(), OnceLock::new());
    let show_progress = |done, total| {
        if start.elapsed() > PATIENCE {
            bar.get_or_init(|| progress_bar(total)).set_position(done);
        }
    };
    let progress = std::io::stderr().is_terminal().then_some(&show_progress as _);
    let scanned = Pipeline { progress, ..Pipeline::new(settings) }.run(inputs, |item| match item {
        // A file that the user names, and that is one unreadable image, is a bad input rather than a gap in a good one.
        Item::Unreadable(origin, _, reason) if origin.named && origin.offset.is_none() => {
            Err(format!("{origin}: {reason}"))
        }
        item => Ok(visit(item)),
    });
    drop(bar);
    scanned.notes.iter().for_each(warn);
    let mut errors: Vec<_> = scanned.errors.iter().map(ToString::to_string).collect();
    let value: Vec<_> =
        scanned.results.into_iter().filter_map(|result| result.map_err(|it| errors.push(it)).ok()).collect();
    let last = value.is_empty().then(|| errors.pop().unwrap_or("the input has no code for that architecture".into()));
    errors.iter().for_each(complain);
    last.map_or(Ok(Outcome { value, had_trouble: !errors.is_empty() }), |last| Err(Error::Message(last)))
}

fn progress_bar(total: u64) -> ProgressBar {
    let template = if total == 0 { "{spinner} {bytes}" } else { "{bar:40} {bytes} of {total_bytes}" };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// The findings of `inputs`.
pub fn report(inputs: &[PathBuf], settings: &Settings) -> Result<Outcome<Report>> {
    conclude(visit(inputs, settings, |item| Survey::of(item, settings))?, inputs, settings)
}

/// The findings of the `surveys` of `inputs`.
pub fn conclude(surveys: Outcome<Vec<Survey>>, inputs: &[PathBuf], settings: &Settings) -> Result<Outcome<Report>> {
    let Outcome { value, had_trouble } = surveys;
    let report = Report::new(value, settings);
    if report.totals.all_kernels() == 0 && !settings.kernels.is_empty() {
        return Err(no_such_kernel(inputs, settings));
    }
    warn_of_unused_facts(&report.fact_use, settings);
    report.marker_use.unused().for_each(warn);
    Ok(Outcome { value: report, had_trouble })
}

/// The error for `--kernel` patterns that match nothing. It reads the input again for the names that are there.
pub fn no_such_kernel(inputs: &[PathBuf], settings: &Settings) -> Error {
    let files: Vec<_> = inputs.iter().filter(|input| input.is_file() || input.is_dir()).cloned().collect();
    let scanned = Pipeline::new(settings).run(&files, |item| match item {
        Item::Code(unit) => unit.module.kernels().map(|kernel| unit.module[kernel].symbol.to_string()).collect(),
        Item::Log(_, log) => log.records.iter().filter(|it| it.is_kernel).map(|it| it.symbol.to_string()).collect(),
        Item::Unreadable(..) => Vec::new(),
    });
    let symbols: std::collections::BTreeSet<_> = scanned.results.iter().flatten().map(String::as_str).collect();
    let pattern = &settings.kernels[0];
    Error::Message(format!(
        "no kernel matches `{}`{}",
        printable(&pattern.to_string()),
        unused::nearest(pattern, symbols.into_iter())
    ))
}

/// A fact that applies to nothing is probably misspelt.
pub fn warn_of_unused_facts(usage: &FactUse, settings: &Settings) {
    for Finding { message, labels, .. } in unused::facts(usage, settings) {
        let place = labels.first().map(|label| format!("{}:{}: ", shortened(&label.place.file), label.place.line));
        warn(printable(&(place.unwrap_or_default() + &message)));
    }
}
