//! Finds the compiler in a command, behind whatever launches it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::args::{NVCC_QUOTES, option_with_value, split};

/// The variable from which nvcc takes its first options, however it is started.
pub const PREPEND_FLAGS: &str = "NVCC_PREPEND_FLAGS";
/// Likewise its last.
pub const APPEND_FLAGS: &str = "NVCC_APPEND_FLAGS";

/// A compiler that takes options of ours, with its place among the words of the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// NVIDIA's.
    Nvcc(usize),
    /// LLVM's.
    Clang(usize),
    /// Any other program, which may be a script that runs nvcc.
    Other,
}

impl Compiler {
    /// The compiler that `command` shows.
    pub fn of(command: &[OsString]) -> Self {
        let find = |name| (0..command.len()).find(|&at| is_named(&command[at], name) && is_run(command, at));
        find("nvcc").map(Self::Nvcc).or_else(|| find("clang").map(Self::Clang)).unwrap_or(Self::Other)
    }

    /// Whether it is nvcc.
    pub fn is_nvcc(self) -> bool {
        matches!(self, Self::Nvcc(_))
    }

    /// Its arguments, with those that nvcc takes from variables. For an unknown compiler, the launchers' are among them.
    pub fn arguments(self, command: &[OsString], variable: impl Fn(&str) -> OsString) -> Vec<OsString> {
        let own = match self {
            Self::Nvcc(at) | Self::Clang(at) => command[at + 1..].to_vec(),
            Self::Other => command.windows(2).flat_map(|pair| spelled_out(&pair[0], &pair[1])).collect(),
        };
        let flags = |name| split(variable(name).as_encoded_bytes(), NVCC_QUOTES);
        [flags(PREPEND_FLAGS), own, flags(APPEND_FLAGS)].concat()
    }

    /// The value that a launcher such as `env` gives to a variable.
    pub fn assigned(command: &[OsString], name: &str) -> Option<OsString> {
        command.iter().rev().find_map(|word| Some(word.to_str()?.strip_prefix(name)?.strip_prefix('=')?.into()))
    }

    /// The ptxas beside nvcc. A script of that name has none.
    pub fn ptxas(self, command: &[OsString]) -> Option<PathBuf> {
        let Self::Nvcc(at) = self else { return None };
        let nvcc = Path::new(&command[at]);
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = if is_bare(nvcc) { env::split_paths(&path).collect() } else { vec![PathBuf::new()] };
        let nvcc = folders.iter().find_map(|folder| folder.join(nvcc).canonicalize().ok())?;
        Some(nvcc.with_file_name(format!("ptxas{}", env::consts::EXE_SUFFIX))).filter(|ptxas| ptxas.is_file())
    }
}

/// Whether `word` is a compiler that shows in its options when it makes device code.
pub fn is_host_compiler(word: &Path) -> bool {
    ["cc", "c++", "gcc", "g++", "clang"].iter().any(|name| is_named(word.as_os_str(), name))
}

/// Whether `word` is the program `name`, perhaps with `++` or a version.
fn is_named(word: &OsStr, name: &str) -> bool {
    let file = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    let version = file.trim_end_matches(env::consts::EXE_SUFFIX).strip_prefix(name);
    version.is_some_and(|version| !version.contains(char::is_alphabetic))
}

fn is_bare(program: &Path) -> bool {
    program.components().count() == 1
}

/// Whether the word at `at` is a program followed by its arguments, and no value of an option or of a launcher.
fn is_run(command: &[OsString], at: usize) -> bool {
    let program = Path::new(&command[at]);
    let is_value = at > 0 && option_with_value(command[at - 1].as_encoded_bytes()).is_some();
    let is_argument =
        |next: &OsString| matches!(next.as_encoded_bytes(), [b'-' | b'@', ..]) || Path::new(next).extension().is_some();
    at == 0 || (!is_value && (is_bare(program) || program.is_file()) && command.get(at + 1).is_none_or(is_argument))
}

/// Whether `word` is a whole command, as after `sh -c` or `env -S`.
pub fn is_command_line(previous: &OsStr, word: &OsStr) -> bool {
    let (option, bytes) = (previous.as_encoded_bytes(), word.as_encoded_bytes());
    let follows_flag = option.starts_with(b"-") && option_with_value(option).is_none() && !bytes.starts_with(b"-");
    follows_flag && bytes.contains(&b' ') && !Path::new(word).exists()
}

/// What `word` adds to the arguments of a compiler that may stand anywhere before it.
fn spelled_out(previous: &OsStr, word: &OsStr) -> Vec<OsString> {
    if is_named(previous, "cmake") && word == "-E" {
        Vec::new()
    } else if is_command_line(previous, word) {
        let without_operators =
            word.as_encoded_bytes().iter().map(|byte| if b";&|()".contains(byte) { b' ' } else { *byte });
        split(&without_operators.collect::<Vec<_>>(), b"\"'")
    } else {
        vec![word.into()]
    }
}
