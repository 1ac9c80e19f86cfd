//! Runs a program, measures the stacks of its kernels on the GPU, and holds the peaks against the static analysis.
//!
//! The measuring is done inside the program, by the `custack-inject` crate.

mod content_key;
mod cupti;
mod differences;
mod error;
mod images;
mod options;
mod program;
mod recording;
mod report;
mod session;
mod source_ptx;
mod static_bounds;
mod verdict;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use custack_analysis::{DEFAULT_LIMIT, MAX_LIMIT, round_limit};
use custack_inject::protocol::{LimitRules, Settings};
use error::RunError;
pub use options::Options;
pub use report::{Gap, Gpu, KernelRun, RunReport};
use session::Session;

/// Runs `command` to its end.
pub fn measure(command: Command, options: &Options) -> Result<RunReport, RunError> {
    let settings = Settings {
        stack_limit: options.stack_limit,
        timeout_ms: options.timeout.as_millis().try_into().unwrap_or(u32::MAX),
        cupti: options
            .cupti
            .clone()
            .map_or_else(|| cupti::candidates(Path::new(command.get_program())), |path| vec![path]),
        rules: LimitRules { default: DEFAULT_LIMIT as u32, max: MAX_LIMIT as u32, step: round_limit(1) as u32 },
    };
    let session = Session::new(command.get_program().to_string_lossy().into(), options, settings)
        .map_err(RunError::TemporaryFolder)?;
    let status = program::supervise(command, |socket| session.serve(socket))?;
    let mut recording = session.finish();
    // Asked only now, and only if nothing ran, since starting the driver is slow.
    if recording.kernels.is_empty()
        && recording.troubles.is_empty()
        && let Err(reason) = custack_inject::find_gpu()
    {
        recording.trouble(reason.to_string(), options);
    }
    let exit_status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Ok(verdict::judge(&recording, options, exit_status as u8))
}
