//! Why a command could not do its job.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit status when custack could not do the job.
pub const EXIT_ERROR: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Names the file and the cause.
    #[error("{0}")]
    Message(String),
    #[error(transparent)]
    Policy(#[from] custack_report::policy::FileError),
    #[error(transparent)]
    Fix(#[from] crate::fix::FixError),
    /// Only for standard output: any other I/O error needs its file's name.
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

impl Error {
    /// Prints the error, unless the reader of our output has merely gone away.
    pub fn report(self) -> ExitCode {
        if matches!(&self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        complain(self);
        ExitCode::from(EXIT_ERROR)
    }
}

/// Prints an error that does not end the command.
pub fn complain(message: impl Display) {
    tell("error", AnsiColor::BrightRed, message);
}

pub fn warn(message: impl Display) {
    tell("warning", AnsiColor::Yellow, message);
}

fn tell(level: &str, colour: AnsiColor, message: impl Display) {
    let style = colour.on_default().bold();
    // With standard error closed there is nowhere left to say so.
    let _ = writeln!(anstream::stderr(), "{style}{level}{style:#}: {message}");
}
