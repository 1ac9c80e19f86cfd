//! Stands between a build and nvcc: runs the compiler without its stack warning, and analyses what it wrote.

pub mod child;
mod job;
mod nvcc_args;
mod product;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

pub use job::Job;
pub use product::{Product, analyse};

/// Under `-Werror` the warning leaves no output to judge, so filtering its text would not do.
const SUPPRESS: &str = "-suppress-stack-size-warning";
/// How the compiler's warning ends.
const WARNING: &[u8] = b"cannot be statically determined";

/// The command that `words` spell. There must be at least one.
pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Runs the job without the stack warning. Its intermediate files go to `intermediates`, if that is given.
pub fn compile(words: &[OsString], job: &Job, intermediates: Option<&Path>) -> io::Result<ExitStatus> {
    let (compiler, arguments) = words.split_at(job.compiler + 1);
    let mut command = command(compiler);
    command.arg(format!("-Xptxas={SUPPRESS}"));
    if job.links {
        command.arg(format!("-Xnvlink={SUPPRESS}"));
    }
    if let Some(folder) = intermediates {
        command.args(["--keep", "--keep-dir"]).arg(folder);
    }
    Ok(child::supervise(command.args(arguments))?.status)
}

/// Runs the command as it was given, to let the compiler speak. What it said the first time is not repeated.
pub fn compile_unchanged(words: &[OsString]) -> io::Result<ExitStatus> {
    let output = child::supervise(command(words).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let lines = [&output.stdout, &output.stderr].into_iter().flat_map(|text| text.split_inclusive(|&it| it == b'\n'));
    for line in lines.filter(|line| !output.status.success() || memchr::memmem::find(line, WARNING).is_some()) {
        // With standard error closed, the status still tells.
        let _ = io::stderr().write_all(line);
    }
    Ok(output.status)
}
