//! What the commands share: an analysis that reports on standard error, and standard output.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use custack_analysis::Settings;
use custack_model::names::{self, printable};
use custack_report::{InputError, Options, Report};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::error::{EXIT_ERROR, Error, Result, complain, warn};
use crate::analyse::{analyse, analyse_with};
use crate::pipeline::Pipeline;
use crate::render::source::shown_path;
use crate::wording;

/// Work that ends sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);

/// Writes to standard output, which keeps colours only on a terminal. Text that has none is spared the search for them.
///
/// It is no error if the reader has gone away, as `head` does: the command keeps its own exit status.
pub fn print(has_colours: bool, write: impl FnOnce(&mut Box<dyn Write>) -> io::Result<()>) -> Result<()> {
    let plain: Box<dyn Write> = Box::new(BufWriter::with_capacity(1 << 16, io::stdout().lock()));
    let mut out: Box<dyn Write> = match anstream::AutoStream::choice(&io::stdout()) {
        _ if !has_colours => plain,
        // Stripping colours cuts the text into small pieces, so the buffer comes after it.
        anstream::ColorChoice::Never => Box::new(anstream::StripStream::new(plain)),
        _ => Box::new(BufWriter::with_capacity(1 << 16, anstream::stdout().lock())),
    };
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// The exit status of a command that has no failures of its own.
pub fn status(report: &Report) -> ExitCode {
    ExitCode::from(if report.account.has_errors() { EXIT_ERROR } else { 0 })
}

/// The columns of standard output: `COLUMNS`, or the terminal's. A file or a pipe has no limit.
pub fn terminal_width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    stated.or_else(|| Some(terminal_size::terminal_size_of(io::stdout())?.0.0.into())).filter(|&width| width > 0)
}

/// Analyses `inputs`, and tells what was wrong with them. It is an error if nothing that was asked for is there.
pub fn report(inputs: &[PathBuf], options: &Options) -> Result<Report> {
    let report = read(inputs, options)?;
    let unmatched = &report.account.unmatched_kernels;
    let errors = no_such_kernels(inputs, &options.settings, unmatched);
    tell(errors, !unmatched.is_empty() && unmatched.len() == options.settings.kernels.len())?;
    // A policy has them among its findings.
    for unused in report.unused.iter().filter(|_| options.policy.is_none()) {
        let place =
            unused.labels.first().map(|label| format!("{}:{}: ", shown_path(&label.place.file), label.place.line));
        warn(place.unwrap_or_default() + &printable(&wording::describe(&report, unused).message));
    }
    Ok(report)
}

/// As [`report`], but it is left to the caller to tell of kernels and statements that match nothing.
pub fn read(inputs: &[PathBuf], options: &Options) -> Result<Report> {
    let (start, bar) = (Instant::now(), OnceLock::new());
    let show_progress = |done, total| {
        if start.elapsed() > PATIENCE {
            bar.get_or_init(|| progress_bar(total)).set_position(done);
        }
    };
    let progress = io::stderr().is_terminal().then_some(&show_progress as _);
    let report = analyse_with(options, |pipeline, visit| vec![Pipeline { progress, ..pipeline }.run(inputs, visit)]);
    drop(bar);
    report.account.notes.iter().for_each(warn);
    let mut errors: Vec<_> = report.account.errors.iter().map(describe_error).collect();
    if report.account.items == 0 && errors.is_empty() {
        errors.push("the input has no code for that architecture".into());
    }
    tell(errors, report.account.items == 0).map(|()| report)
}

/// A source file is the commonest wrong input, so its error has the commands to run instead.
fn describe_error(error: &InputError) -> String {
    const SOURCE_EXTENSIONS: [&str; 8] = ["cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hpp"];
    let InputError::Image(image) = error else { return error.to_string() };
    let path = Path::new(&*image.location.input);
    if !path.extension().is_some_and(|found| SOURCE_EXTENSIONS.iter().any(|it| found == *it)) {
        return error.to_string();
    }
    let quoted = |path: &Path| names::shell_quote(&printable(&path.to_string_lossy())).to_string();
    let (source, cubin) = (quoted(path), quoted(&path.with_extension("cubin")));
    format!(
        "{}: it is source code, so compile it first, with your own flags: \
        nvcc -x cu -cubin -lineinfo -arch=sm_90 {source} -o {cubin} && custack {cubin}",
        image.location
    )
}

/// Prints errors. If they are fatal, the last is returned to end the command.
pub fn tell(mut errors: Vec<String>, are_fatal: bool) -> Result<()> {
    let last = errors.pop_if(|_| are_fatal);
    errors.iter().for_each(complain);
    last.map_or(Ok(()), |last| Err(Error::Message(last)))
}

fn progress_bar(total: u64) -> ProgressBar {
    let template = if total == 0 { "{spinner} {bytes}" } else { "{bar:40} {bytes} of {total_bytes}" };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// An error for each `--kernel` that matched nothing. The input is read again for the names that are there.
pub fn no_such_kernels(inputs: &[PathBuf], settings: &Settings, unmatched: &[names::Pattern]) -> Vec<String> {
    if unmatched.is_empty() {
        return Vec::new();
    }
    let files: Vec<_> = inputs.iter().filter(|input| input.is_file() || input.is_dir()).cloned().collect();
    let settings = Settings { kernels: Vec::new(), all: true, ..settings.clone() };
    let report = analyse(&files, &Options { settings, ..Options::default() });
    let error = |pattern| {
        let nearest = names::nearest(pattern, report.records.iter().map(|record| record.name.symbol()));
        format!("no kernel matches `{}`{}", printable(&pattern.to_string()), wording::nearest(&nearest))
    };
    unmatched.iter().map(error).collect()
}
