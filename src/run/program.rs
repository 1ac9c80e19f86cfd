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
use custack_inject::{LIBRARY, SignalRelay, check_loadable};

/// The driver loads the library that this names into every process that starts CUDA.
const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// How often to look for new processes and for the program's end.
const POLL: Duration = Duration::from_millis(10);

/// Runs `command` to its end. `serve` gets each process's connection, on a thread of its own, and reads it to its end.
///
/// The error says why the program could not be started.
pub fn supervise(mut command: Command, serve: impl Fn(&UnixStream) + Sync) -> Result<ExitStatus, String> {
    if LIBRARY.is_empty() {
        return Err("this build of custack has no `run`: NVIDIA's driver needs a build for glibc".into());
    }
    if std::env::var_os(INJECTION_VARIABLE).is_some_and(|path| !path.is_empty()) {
        return Err(format!("{INJECTION_VARIABLE} is set, and the driver loads only one tool: unset it"));
    }
    let unusable = |error: &dyn std::fmt::Display| {
        format!("cannot unpack the measuring library in {} ({error}): set TMPDIR", std::env::temp_dir().display())
    };
    // No other user may swap the library, or talk to the socket.
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("custack").permissions(private).tempdir().map_err(|e| unusable(&e))?;
    let (library, socket) = (folder.path().join("libcustack_inject.so"), folder.path().join("socket"));
    fs::write(&library, LIBRARY).map_err(|error| unusable(&error))?;
    check_loadable(&library).map_err(|error| unusable(&error))?;
    let listener = UnixListener::bind(&socket).map_err(|error| unusable(&error))?;
    listener.set_nonblocking(true).map_err(|error| unusable(&error))?;

    let name = command.get_program().display().to_string();
    command.env(INJECTION_VARIABLE, &library).env(SOCKET_VARIABLE, &socket);
    let (child, _relay) = SignalRelay::spawn(&mut command).map_err(|error| format!("cannot run {name}: {error}"))?;
    serve_until_exit(child, &listener, &serve).map_err(|error| format!("cannot wait for {name}: {error}"))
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
