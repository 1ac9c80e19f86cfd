//! Runs `custack run`, and looks into its JSON.

use std::process::{Command, Output};

use serde_json::Value;

/// `custack run FLAGS -- PROGRAM`.
pub fn command(flags: &[&str], program: &Command) -> Command {
    let mut command = super::custack(["run"]);
    command.args(flags).arg("--").arg(program.get_program()).args(program.get_args());
    command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

/// What the program printed, and the report.
pub fn run(flags: &[&str], program: &Command) -> (Output, Value) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.json");
    let flags = [flags, &["--format", "json", "--output", path.to_str().unwrap()]].concat();
    let output = command(&flags, program).output().unwrap();
    let report = std::fs::read(&path).unwrap_or_else(|error| panic!("{error}: {output:?}"));
    (output, serde_json::from_slice(&report).unwrap())
}

/// The row of the kernel with this name.
pub fn kernel<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut rows = report["kernels"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

/// Why some of a kernel's launches gave no peak.
pub fn reasons(kernel: &Value) -> Vec<&str> {
    kernel["unmeasured"].as_array().unwrap().iter().map(|gap| gap["reason"].as_str().unwrap()).collect()
}
