//! Runs commands for their time and memory, and prints tables.

use std::fmt;
use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Runs are repeated until they have taken this long for each command, or [`MOST_RUNS`] are done.
pub const PATIENCE: Duration = Duration::from_secs(2);
const MOST_RUNS: usize = 101;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub peak_mib: f64,
}

impl Cost {
    pub fn time(self) -> String {
        match self.seconds {
            1.0.. => format!("{:.2} s", self.seconds),
            _ => format!("{:.1} ms", self.seconds * 1000.0),
        }
    }
}

impl fmt::Display for Cost {
    /// As two cells of a table.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} | {:.0} MiB", self.time(), self.peak_mib)
    }
}

/// The custack under test: this build, or the one that `CUSTACK_BINARY` names.
pub fn custack(args: &[&str], inputs: &[&Path]) -> Command {
    let binary = std::env::var_os("CUSTACK_BINARY").unwrap_or(env!("CARGO_BIN_EXE_custack").into());
    let mut command = Command::new(binary);
    command.args(args).args(inputs).current_dir(std::env::temp_dir());
    command
}

/// Brings a file into the cache.
pub fn warm(path: &Path) {
    if path.is_file() {
        io::copy(&mut File::open(path).unwrap(), &mut io::sink()).unwrap();
    }
}

/// The median cost of each command. They take turns, so that a change in the machine's load falls on all alike.
pub fn costs<const N: usize>(least_runs: usize, commands: [&dyn Fn() -> Command; N]) -> [Cost; N] {
    let (start, mut runs) = (Instant::now(), Vec::new());
    while runs.len() < least_runs || (runs.len() < MOST_RUNS && start.elapsed() < PATIENCE * N as u32) {
        runs.push(commands.map(|command| run(command())));
    }
    std::array::from_fn(|index| {
        let mut seconds: Vec<_> = runs.iter().map(|run| run[index].seconds).collect();
        seconds.sort_by(f64::total_cmp);
        let peak_mib = runs.iter().map(|run| run[index].peak_mib).fold(0.0, f64::max);
        Cost { seconds: seconds[(seconds.len() - 1) / 2], peak_mib }
    })
}

/// Panics unless the command did its job, since a quick failure would look like speed.
#[allow(unsafe_code, clippy::zombie_processes)]
fn run(mut command: Command) -> Cost {
    let mut messages = tempfile::tempfile().unwrap();
    command.stdout(Stdio::null()).stderr(messages.try_clone().unwrap());
    let start = Instant::now();
    let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let mut status = -1;
    // SAFETY: all zeros are a valid `rusage`, both pointers outlive the call, and nothing else waits for the child.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
        usage
    };
    let seconds = start.elapsed().as_secs_f64();
    // `check` exits with 1 when it has findings.
    let highest_status = i32::from(command.get_args().next().is_some_and(|first| first == "check"));
    if !libc::WIFEXITED(status) || libc::WEXITSTATUS(status) > highest_status {
        messages.rewind().unwrap();
        panic!("{command:?} failed with wait status {status}\n{}", io::read_to_string(messages).unwrap());
    }
    Cost { seconds, peak_mib: usage.ru_maxrss as f64 / 1024.0 }
}

/// Starts a Markdown table. All columns but the first hold figures.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}
