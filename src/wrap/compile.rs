//! Runs the compiler, with its stack warning or without.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::{env, fs};

use memchr::memmem;
use tempfile::{NamedTempFile, TempDir};

use super::compiler::{APPEND_FLAGS, Compiler, PREPEND_FLAGS};
use super::job::{Job, Listing};
use super::{child, steps};

/// Under `-Werror` the warning leaves no output to judge, so filtering its text would not do.
const SUPPRESS: &str = "-suppress-stack-size-warning";
/// How the compiler's warning ends.
const WARNING: &[u8] = b"cannot be statically determined";
/// What has clang suppress the warning. It may run no ptxas, and would then call the option unused.
const CLANG_FLAGS: [&str; 4] = ["--start-no-unused-arguments", "-Xcuda-ptxas", SUPPRESS, "--end-no-unused-arguments"];
/// The variable that names the file in which clang lists its steps.
const CLANG_STEPS: &str = "CC_PRINT_PROC_STAT_FILE";

/// A finished run of the command.
pub struct Compilation {
    /// How it ended.
    pub status: ExitStatus,
    /// The files that its steps put device code into, as far as they were listed.
    pub products: Vec<PathBuf>,
    /// Where nvcc was asked to keep its intermediate files.
    scratch: Option<TempDir>,
}

impl Compilation {
    /// Runs `words`, and with `suppress` hides the stack warning.
    pub fn run(words: &[OsString], job: &Job, suppress: bool) -> io::Result<Self> {
        // Where no temporary file can be made, the output alone is judged.
        let folder = folder_without_spaces();
        let parent = folder.clone().or_else(|| job.compiler.is_nvcc().then(env::temp_dir));
        let scratch = parent.filter(|_| suppress && job.needs_intermediates).and_then(|it| TempDir::new_in(it).ok());
        let is_alone = matches!(job.compiler, Compiler::Nvcc(0) | Compiler::Clang(0));
        // Not in a folder of its own: nvcc must be able to create it where a launcher gives it another /tmp.
        let list = folder.filter(|_| !is_alone).and_then(|it| NamedTempFile::with_prefix_in("custack", it).ok());
        let list = list.map(NamedTempFile::into_temp_path);
        let mut flags: Vec<OsString> = Vec::new();
        if suppress {
            flags.push(format!("-Xptxas={SUPPRESS}").into());
            flags.extend((job.links() || job.may_hide_options).then(|| format!("-Xnvlink={SUPPRESS}").into()));
        }
        if let Some(folder) = &scratch {
            flags.extend(["--keep".into(), "--keep-dir".into(), folder.path().into()]);
        }
        let with = |at: usize, flags: &[OsString]| child::command(&[&words[..=at], flags, &words[at + 1..]].concat());
        let mut command = match job.compiler {
            Compiler::Nvcc(at) => with(at, &flags),
            Compiler::Clang(at) if suppress && job.cuda_sources > 0 => with(at, &CLANG_FLAGS.map(OsString::from)),
            _ => child::command(words),
        };
        if job.compiler == Compiler::Other && suppress {
            add_flags(&mut command, PREPEND_FLAGS, &flags);
            // ccache does not hash that variable, and would answer a build without custack with the silenced result.
            let mut namespace = env::var_os("CCACHE_NAMESPACE").unwrap_or_default();
            namespace.push("custack");
            command.env("CCACHE_NAMESPACE", namespace);
        }
        if let Some(list) = &list {
            if job.listing == Listing::Always || (job.listing == Listing::UnlessKept && scratch.is_none()) {
                // A script that sets one of the variables seldom sets both.
                for variable in [PREPEND_FLAGS, APPEND_FLAGS] {
                    add_flags(&mut command, variable, &["--time".into(), list.into()]);
                }
            }
            if env::var_os(CLANG_STEPS).is_none() {
                command.env("CC_PRINT_PROC_STAT", "1").env(CLANG_STEPS, list);
            }
        }
        let status = child::supervise(&mut command)?.status;
        let products = steps::products(&list.and_then(|list| fs::read(list).ok()).unwrap_or_default());
        Ok(Self { status, products, scratch })
    }

    /// Whether nvcc's intermediate files show that it made device code.
    pub fn has_kept_code(&self) -> bool {
        let has = |ending| !self.intermediates(ending).is_empty();
        // `-ptx` keeps only the source as preprocessed for the device. `-M` also keeps the host's.
        has(".fatbin") || has(".ptx") || (has(".cpp1.ii") && !has(".cpp4.ii"))
    }

    /// The files that nvcc has kept, whose names have this ending.
    pub fn intermediates(&self, ending: &str) -> Vec<PathBuf> {
        let entries = self.scratch.iter().flat_map(|folder| folder.path().read_dir()).flatten().flatten();
        let has_ending = |path: &Path| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes());
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| has_ending(path)).collect();
        paths.sort_unstable();
        paths
    }
}

/// A folder for temporary files that nvcc's variables can name. They know no quotes.
fn folder_without_spaces() -> Option<PathBuf> {
    let mut folders = [env::temp_dir(), "/tmp".into()].into_iter().filter_map(|folder| path::absolute(folder).ok());
    folders.find(|folder| folder.is_dir() && !folder.to_string_lossy().contains(char::is_whitespace))
}

/// Hands `flags`, which can hold no spaces, to any nvcc that `command` starts. Other compilers don't see them.
fn add_flags(command: &mut Command, variable: &str, flags: &[OsString]) {
    let assigned = command.get_envs().find(|(name, _)| *name == variable).and_then(|(_, value)| value);
    let mut text = assigned.map(OsString::from).or_else(|| env::var_os(variable)).unwrap_or_default();
    for flag in flags {
        text.extend([OsStr::new(" "), flag]);
    }
    command.env(variable, text);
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
