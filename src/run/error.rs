//! Why a program could not be run and measured.

use std::env::temp_dir;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("this build of custack has no `run`: NVIDIA's driver needs a build for glibc")]
    NoLibrary,
    #[error("{0} is set, and the driver loads only one tool: unset it")]
    OtherTool(&'static str),
    #[error("cannot work in {folder} ({0}): set TMPDIR", folder = temp_dir().display())]
    TemporaryFolder(io::Error),
    #[error("cannot run {0}: {1}")]
    Start(String, io::Error),
    #[error("cannot wait for {0}: {1}")]
    Wait(String, io::Error),
}
