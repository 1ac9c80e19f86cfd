//! `custack header` and `custack cmake`: the files that a project takes from custack.

use std::io::{self, Write};
use std::process::ExitCode;

use super::error::Result;

pub const HEADER: &str = include_str!("../../include/custack.h");
pub const CMAKE_MODULE: &str = include_str!("../../cmake/Custack.cmake");

pub fn run(file: &str) -> Result<ExitCode> {
    io::stdout().write_all(file.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
