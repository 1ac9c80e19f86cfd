//! Why a command could not do its job.

use std::io;
use std::process::ExitCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit status when custack could not do the job.
pub const TROUBLE: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Names the file and the cause.
    #[error("{0}")]
    Message(String),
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
        let style = anstyle::AnsiColor::BrightRed.on_default().bold();
        anstream::eprintln!("{style}error{style:#}: {self}");
        ExitCode::from(TROUBLE)
    }
}
