//! What is known of a program, and what a GPU measured, as kept in a folder of trials.
//!
//! Each trial is `NAME.cubin` and `NAME.trial.json`, and once measured `NAME.peaks.json`. Its kernel is
//! `probe(int *out, int n)`. The kernels `setup(int *out)` and `change(int *out)`, if it has them, run once before it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The symbol of the kernel under trial.
pub const KERNEL: &str = "_Z5probePii";

/// What is true of a program, however it is built.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// What kind of program it is.
    pub family: Family,
    /// nvcc flags besides those of the mode.
    pub flags: Vec<String>,
    /// The causes that no compiler can optimise away.
    pub causes: Vec<Cause>,
    /// For each NAME that calls through pointers, the NAMEs that those calls really reach.
    #[serde(default)]
    pub true_targets: BTreeMap<String, Vec<String>>,
    /// What the host does after those two kernels.
    pub host_copies: Vec<HostCopy>,
    /// The runs to measure.
    pub runs: Vec<Run>,
}

/// The kinds of program, which are counted apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Family {
    /// A call graph whose depths the user states.
    #[default]
    Calls,
    /// A recursion whose depth the code bounds.
    Bounded,
    /// The same with a flaw, which may leave it without a bound.
    NearlyBounded,
    /// A chain of objects.
    Objects,
}

/// A pointer that the host copies from one place on the GPU to another.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct HostCopy {
    /// Where it is read.
    pub from: Place,
    /// Where it is written.
    pub to: Place,
}

/// An address that the host knows.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// `None` stands for the kernels' `out`.
    pub variable: Option<String>,
    /// The bytes from its start.
    pub offset: u64,
}

/// A function that must be blamed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// The end of the cause's kind: `recursion` also admits `indirect-recursion`.
    pub kind: String,
    /// A part of the function's symbol.
    pub function: String,
}

/// Launches of the kernel that have one peak and one set of facts.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The launches, each of one thread.
    pub launches: Vec<Launch>,
    /// Flags for custack that hold for the run, and are enough for a bound unless that takes a proof.
    pub facts: Vec<String>,
    /// Fewer flags: one depth for each true cycle. A false cycle may leave them without a bound.
    pub few_facts: Vec<String>,
    /// Flags that limit several functions together, with no depth for any one.
    pub nesting_facts: Vec<String>,
    /// The bytes of the arrays that are live at once: a floor for the peak on any GPU.
    pub least_bytes: u64,
    /// The peak on record, for a run that checks the harness.
    pub recorded_peak: Option<u64>,
}

/// One launch of the kernel.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The kernel's argument.
    pub n: u32,
    /// What the global `trace` holds afterwards if the kernel took the intended path.
    pub trace: Option<u32>,
}

/// The two arguments that state a fact to custack.
pub(crate) fn fact(flag: &str, name: &str, value: usize) -> [String; 2] {
    [flag.to_owned(), format!("{name}={value}")]
}

/// The peak of each run in bytes, or why the trial could not be measured.
pub type Peaks = Result<Vec<u64>, String>;

/// The files of one trial.
pub struct Files {
    stem: PathBuf,
}

impl Files {
    /// The trial `name` in `folder`.
    pub fn new(folder: &Path, name: &str) -> Self {
        Self { stem: folder.join(name) }
    }

    /// The trials in `folder`, by name.
    pub fn list(folder: &Path) -> Result<Vec<Self>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
            names.extend(entry?.file_name().to_string_lossy().strip_suffix(".trial.json").map(str::to_owned));
        }
        names.sort();
        Ok(names.iter().map(|name| Self::new(folder, name)).collect())
    }

    pub(crate) fn source(&self) -> PathBuf {
        self.stem.with_added_extension("cu")
    }

    /// The linked machine code.
    pub fn cubin(&self) -> PathBuf {
        self.stem.with_added_extension("cubin")
    }

    pub(crate) fn trial(&self) -> PathBuf {
        self.stem.with_added_extension("trial.json")
    }

    pub(crate) fn peaks(&self) -> PathBuf {
        self.stem.with_added_extension("peaks.json")
    }
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let name = || path.display().to_string();
    serde_json::from_slice(&fs::read(path).with_context(name)?).with_context(name)
}

/// Writes the file whole or not at all, since its presence marks a step as done.
pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let partial = path.with_added_extension("partial");
    fs::write(&partial, serde_json::to_vec(value)?).with_context(|| partial.display().to_string())?;
    Ok(fs::rename(partial, path)?)
}
