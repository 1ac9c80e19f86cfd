//! Runs a command so that its caller can't tell that custack stands between them.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode, ExitStatus, Output};

/// The command that `words` spell. There must be at least one.
pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Becomes `command`, where the system allows it. Otherwise waits for it.
pub fn hand_over(mut command: Command) -> io::Result<ExitStatus> {
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    command.status()
}

/// Runs `command` to its end, and meanwhile passes on the signals that would end this process.
pub fn supervise(command: &mut Command) -> io::Result<Output> {
    #[cfg(target_os = "linux")]
    let (child, _relay) = crate::signal_relay::SignalRelay::spawn_relaying_all(command)?;
    #[cfg(not(target_os = "linux"))]
    let child = command.spawn()?;
    child.wait_with_output()
}

/// Ends as the child did: by its signal, which make and shells look for, or with its exit status.
#[allow(unsafe_code)]
pub fn end_like(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        // SAFETY: neither call touches memory, and the default action needs no handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    // An `ExitCode` has too few bits for a status on Windows.
    match status.code().map_or(Ok(1), u8::try_from) {
        Ok(code) => ExitCode::from(code),
        Err(_) => std::process::exit(status.code().unwrap_or(1)),
    }
}
