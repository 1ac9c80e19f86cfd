//! Runs a program, measures the stacks of its kernels on the GPU, and holds the peaks against the static analysis.
//!
//! The measuring is done inside the program, by the `custack-inject` crate.

mod cupti;
mod images;
mod program;
mod report;
mod session;
mod static_bounds;
mod verdict;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use custack_inject::protocol::Settings;
use custack_model::names::Pattern;
pub use report::{Advice, Fact, FactKind, Gap, Gpu, KernelRun, Overflow, Report, Unmeasured};
use session::Session;

/// What to measure, and how.
pub struct Options {
    /// Only these kernels are measured; empty means all.
    pub kernels: Vec<Pattern>,
    /// The most launches of one kernel to measure.
    pub max_launches: Option<u32>,
    /// The limit to measure under, in place of what the free memory comfortably allows.
    pub stack_limit: Option<u32>,
    /// How long to wait for a kernel before giving up on measuring it.
    pub timeout: Duration,
    /// Whether names are shown whole.
    pub full_names: bool,
    /// The CUPTI library, in place of a search.
    pub cupti: Option<PathBuf>,
    /// Hears of each trouble at once, since the program may have hours to run.
    pub on_trouble: fn(&str),
}

/// Runs `command` to its end. The error says why it could not be started.
pub fn measure(command: Command, options: &Options) -> Result<Report, String> {
    let settings = Settings {
        stack_limit: options.stack_limit,
        timeout_ms: options.timeout.as_millis().try_into().unwrap_or(u32::MAX),
        cupti: options
            .cupti
            .clone()
            .map_or_else(|| cupti::candidates(Path::new(command.get_program())), |path| vec![path]),
    };
    let session = Session::new(options, settings)
        .map_err(|error| format!("cannot write to {} ({error}): set TMPDIR", std::env::temp_dir().display()))?;
    let status = program::supervise(command, |socket| session.serve(socket))?;
    let mut recording = session.finish();
    // Asked only now, and only if nothing ran, since starting the driver is slow.
    if recording.kernels.is_empty()
        && recording.troubles.is_empty()
        && let Err(reason) = custack_inject::find_gpu()
    {
        recording.trouble(reason, options);
    }
    let exit_status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Ok(verdict::judge(&recording, options, exit_status as u8))
}
