//! A folder in which custack runs, and the builds of `scene.cu`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{cubin, custack, repo, stderr};

/// `scene.cu` with these macros, linked from relocatable code, where each function has a frame of its own.
pub fn scene(macros: &[&str]) -> PathBuf {
    scene_as("13.5/sm_90/rdc", macros)
}

pub fn scene_as(build: &str, macros: &[&str]) -> PathBuf {
    let flags: Vec<_> = macros.iter().map(|name| format!("-D{name}")).chain(["-lineinfo".into()]).collect();
    cubin(&repo("tests/fixtures/builds/scene.cu"), build, &flags.iter().map(String::as_str).collect::<Vec<_>>())
}

pub struct Project(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new(config: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.configure(config);
        project
    }

    pub fn configure(&self, config: &str) {
        fs::write(self.path("custack.toml"), config).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, line: &str, inputs: &[&Path]) -> Command {
        let mut command = custack(line.split(' '));
        command.args(inputs).current_dir(&self.0).env_remove("GITHUB_WORKSPACE");
        command
    }

    pub fn run(&self, line: &str, inputs: &[&Path]) -> Ran {
        let output = self.command(line, inputs).output().unwrap();
        let stdout = String::from_utf8(output.stdout.clone()).unwrap();
        Ran { status: output.status.code().unwrap(), stdout, stderr: stderr(&output) }
    }

    pub fn json(&self, line: &str, inputs: &[&Path]) -> Value {
        self.run(&format!("{line} --format json"), inputs).json()
    }

    /// The codes that fail a check, which must agree with its exit status.
    pub fn failures(&self, flags: &str, input: &Path) -> Vec<String> {
        let ran = self.run(format!("check --format json {flags}").trim(), &[input]);
        let codes = strings(&ran.json()["findings"], "code");
        assert_eq!((ran.status, &ran.json()["passed"]), (i32::from(!codes.is_empty()), &codes.is_empty().into()));
        codes
    }
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }
}

/// One field of each element.
pub fn strings(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|element| element[field].as_str().unwrap().into()).collect()
}

pub fn allow(finding: &str, function: &str) -> String {
    format!("[[allow]]\nfinding = '{finding}'\nfunction = '{function}'\nreason = 'the tree is shallow'\n")
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
