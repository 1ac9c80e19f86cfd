//! Runs the compiler, with its stack warning or without.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use memchr::memmem;
use tempfile::TempDir;

use super::child;
use super::compiler::{Compiler, PREPEND_FLAGS};
use super::job::{Job, Phase};

/// Under `-Werror` the warning leaves no output to judge, so filtering its text would not do.
const SUPPRESS: &str = "-suppress-stack-size-warning";
/// How the compiler's warning ends.
const WARNING: &[u8] = b"cannot be statically determined";
/// The file in which nvcc lists the steps that it takes.
const STEPS: &str = "steps.csv";

/// A finished run of the command.
pub struct Compilation {
    /// How it ended.
    pub status: ExitStatus,
    /// Where nvcc was asked to leave its traces.
    scratch: Option<TempDir>,
}

impl Compilation {
    /// Runs `words`, and with `suppress` hides the stack warning.
    pub fn run(words: &[OsString], job: &Job, suppress: bool) -> io::Result<Self> {
        let scratch = matches!(job.phase, Phase::Archive | Phase::Link).then(tempfile::tempdir).transpose()?;
        let mut flags: Vec<OsString> = Vec::new();
        if suppress {
            flags.push(format!("-Xptxas={SUPPRESS}").into());
            flags.extend(job.links().then(|| format!("-Xnvlink={SUPPRESS}").into()));
        }
        let can_name =
            |folder: &&Path| job.compiler.is_nvcc() || !folder.to_string_lossy().contains(char::is_whitespace);
        if let Some(folder) = scratch.as_ref().map(TempDir::path).filter(can_name) {
            if suppress && job.needs_intermediates {
                flags.extend(["--keep".into(), "--keep-dir".into(), folder.into()]);
            }
            if !job.compiler.is_nvcc() {
                flags.extend(["--time".into(), folder.join(STEPS).into()]);
            }
        }
        let with = |at: usize, flags: &[OsString]| child::command(&[&words[..=at], flags, &words[at + 1..]].concat());
        let mut command = match job.compiler {
            Compiler::Nvcc(at) => with(at, &flags),
            Compiler::Clang(at) if suppress && job.compiles_cuda => with(at, &["-Xcuda-ptxas".into(), SUPPRESS.into()]),
            _ => through_environment(child::command(words), &flags),
        };
        Ok(Self { status: child::supervise(&mut command)?.status, scratch })
    }

    /// Whether an nvcc that the command does not show has made device code.
    pub fn ran_nvcc(&self) -> bool {
        let steps = self.scratch.as_ref().and_then(|folder| std::fs::read(folder.path().join(STEPS)).ok());
        steps.is_some_and(|steps| memmem::find(&steps, b"fatbinary").or(memmem::find(&steps, b"ptxas")).is_some())
    }

    /// The fatbins that nvcc has kept, whose names have this ending.
    pub fn intermediates(&self, ending: &str) -> Vec<PathBuf> {
        let entries = self.scratch.iter().flat_map(|folder| folder.path().read_dir()).flatten().flatten();
        let has_ending = |path: &Path| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes());
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| has_ending(path)).collect();
        paths.sort_unstable();
        paths
    }
}

/// Hands `flags`, which can hold no spaces, to any nvcc that `command` starts. Other compilers don't see them.
fn through_environment(mut command: Command, flags: &[OsString]) -> Command {
    let mut text = env::var_os(PREPEND_FLAGS).unwrap_or_default();
    for flag in flags {
        text.extend([OsStr::new(" "), flag]);
    }
    // ccache does not hash that variable, and would answer a build without custack with the silenced result.
    let mut namespace = env::var_os("CCACHE_NAMESPACE").unwrap_or_default();
    namespace.push("custack");
    command.env(PREPEND_FLAGS, text).env("CCACHE_NAMESPACE", namespace);
    command
}

/// Runs the command as it was given, and keeps what it prints.
pub fn repeat_unchanged(words: &[OsString]) -> io::Result<Output> {
    child::supervise(child::command(words).stdout(Stdio::piped()).stderr(Stdio::piped()))
}

/// Prints the stack warnings of a repeated run, or all of it if it failed. The rest was said the first time.
pub fn print_warnings(output: &Output) {
    let lines = [&output.stdout, &output.stderr].into_iter().flat_map(|text| text.split_inclusive(|&it| it == b'\n'));
    for line in lines.filter(|line| !output.status.success() || memmem::find(line, WARNING).is_some()) {
        // With standard error closed, the status still tells.
        let _ = io::stderr().write_all(line);
    }
}
