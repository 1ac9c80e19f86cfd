//! Builds trials with the pinned toolkits.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};

use crate::measure::{PAINTER, STACK_BYTES};
use crate::trial::{self, Files, Trial};

/// The modes of a [`Build`].
pub const MODES: [&str; 3] = ["release", "debug", "rdc"];

/// One way to compile a source.
#[derive(Clone, Copy)]
pub struct Build<'a> {
    /// A version that `scripts/toolkit` knows.
    pub toolkit: &'a str,
    /// Such as `sm_90`.
    pub arch: &'a str,
    /// One of [`MODES`].
    pub mode: &'a str,
}

impl fmt::Display for Build<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}/{}", self.toolkit, self.arch, self.mode)
    }
}

impl Build<'_> {
    /// Adds a trial to `folder`, or brings its facts up to date and keeps its cubin and peaks.
    pub fn add_trial(self, folder: &Path, name: &str, source: &str, trial: &Trial) -> Result<()> {
        let files = Files::new(folder, &format!("{name}.{self}").replace('/', "."));
        if !files.trial().exists() {
            self.compile(&files, source, &trial.flags)?;
        }
        let changed = fs::read_to_string(files.source())? != source;
        ensure!(!changed, "{} was built from another source: use a new folder", files.cubin().display());
        trial::save(&files.trial(), trial)
    }

    /// Adds the kernel that paints the stacks to `folder`.
    pub fn add_painter(self, folder: &Path) -> Result<()> {
        // With more registers its threads would not fill a multiprocessor.
        let flags = ["-maxrregcount=32".into(), format!("-DSTACK_BYTES={STACK_BYTES}")];
        Self { mode: "release", ..self }.compile(&Files::new(folder, PAINTER), include_str!("paint.cu"), &flags)
    }

    /// Those of a trial's `flags` that go with this mode.
    pub fn usable_flags<'a>(mode: &str, flags: &'a [String]) -> Vec<&'a str> {
        // ptxas refuses to optimise code that it must also describe to a debugger.
        flags.iter().map(String::as_str).filter(|flag| mode != "debug" || *flag != "-Xptxas=-O1").collect()
    }

    fn compile(self, files: &Files, source: &str, flags: &[String]) -> Result<()> {
        fs::write(files.source(), source)?;
        let bin = PathBuf::from(stdout(Command::new(repo("scripts/toolkit")).arg(self.toolkit))?.trim());
        let arch = format!("-arch={}", self.arch);
        // The 12.0 front end loops for ever on some uses of alloca.
        let mut nvcc = Command::new("timeout");
        nvcc.arg("60").arg(bin.join("nvcc"));
        nvcc.args([&arch, "-cubin", "-w"]).arg(files.source());
        nvcc.args(
            ["tests/fixtures/cases", "tests/fixtures/tricks"].map(|headers| format!("-I{}", repo(headers).display())),
        );
        nvcc.args(Self::usable_flags(self.mode, flags)).args((self.mode == "debug").then_some("-G"));
        if self.mode != "rdc" {
            return stdout(nvcc.arg("-o").arg(files.cubin())).map(drop);
        }
        let unlinked = tempfile::Builder::new().suffix(".cubin").tempfile()?;
        stdout(nvcc.args(["-rdc=true", "-o"]).arg(unlinked.path()))?;
        stdout(Command::new(bin.join("nvlink")).arg(arch).arg(unlinked.path()).arg("-o").arg(files.cubin())).map(drop)
    }
}

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// What a command that must succeed prints.
pub(crate) fn stdout(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("{command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
