//! Runs a program with the injected library, and serves each of its processes that starts CUDA.

use std::fs::{self, Permissions};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use custack_inject::protocol::SOCKET_VARIABLE;
use custack_inject::{LIBRARY, check_loadable};
use tempfile::TempDir;

use super::error::RunError;
use crate::signal_relay::SignalRelay;

/// The driver loads the library that this names into every process that starts CUDA.
const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
const LIBRARY_FILE: &str = "libcustack_inject.so";
const SOCKET_FILE: &str = "socket";
/// How often to look for new processes and for the program's end.
const POLL: Duration = Duration::from_millis(10);

/// Runs `command` to its end. `serve` gets each process's connection, on a thread of its own, and reads it to its end.
pub fn supervise(mut command: Command, serve: impl Fn(&UnixStream) + Sync) -> Result<ExitStatus, RunError> {
    if LIBRARY.is_empty() {
        return Err(RunError::NoLibrary);
    }
    if std::env::var_os(INJECTION_VARIABLE).is_some_and(|path| !path.is_empty()) {
        return Err(RunError::OtherTool(INJECTION_VARIABLE));
    }
    let (folder, listener) = unpack().map_err(RunError::TemporaryFolder)?;
    command.env(INJECTION_VARIABLE, folder.path().join(LIBRARY_FILE));
    command.env(SOCKET_VARIABLE, folder.path().join(SOCKET_FILE));
    let name = command.get_program().display().to_string();
    let (child, _relay) = SignalRelay::spawn(&mut command).map_err(|error| RunError::Start(name.clone(), error))?;
    serve_until_exit(child, &listener, &serve).map_err(|error| RunError::Wait(name, error))
}

/// A folder with the library and a socket. No other user may swap the one, or talk to the other.
fn unpack() -> io::Result<(TempDir, UnixListener)> {
    let folder = tempfile::Builder::new().prefix("custack").permissions(Permissions::from_mode(0o700)).tempdir()?;
    let library = folder.path().join(LIBRARY_FILE);
    fs::write(&library, LIBRARY)?;
    check_loadable(&library).map_err(io::Error::other)?;
    let listener = UnixListener::bind(folder.path().join(SOCKET_FILE))?;
    listener.set_nonblocking(true)?;
    Ok((folder, listener))
}

fn serve_until_exit(
    mut child: Child,
    listener: &UnixListener,
    serve: &(impl Fn(&UnixStream) + Sync),
) -> io::Result<ExitStatus> {
    thread::scope(|scope| {
        let mut connections = Vec::new();
        let status = loop {
            for connection in listener.incoming().map_while(Result::ok).map(Arc::new) {
                connections.push(Arc::downgrade(&connection));
                scope.spawn(move || serve(&connection));
            }
            match child.try_wait().transpose() {
                Some(status) => break status,
                None => thread::sleep(POLL),
            }
        };
        // A process that outlives the program must not hold up the report. What it has sent is still read.
        for connection in connections.iter().filter_map(Weak::upgrade) {
            let _ = connection.shutdown(Shutdown::Both);
        }
        status
    })
}
