//! Turns the written kernels of `tests/fixtures/cases` and `tests/fixtures/tricks` into trials. Their recorded peaks check the harness itself.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::compile::Build;
use crate::trial::{self, Launch, Run, Trial};

/// The values of `n` at which cases are measured.
const SIZES: [u32; 2] = [3, 20];

/// An entry of `expected.json`.
#[derive(Deserialize)]
pub struct Case {
    #[serde(skip)]
    source: String,
    #[serde(default)]
    assume: Vec<String>,
    /// By build, then by `n`.
    #[serde(default)]
    measured: BTreeMap<String, BTreeMap<u32, u64>>,
}

/// The cases of a folder, by name.
pub fn read(folder: &Path) -> Result<BTreeMap<String, Case>> {
    let mut cases: BTreeMap<String, Case> = trial::load(&folder.join("expected.json"))?;
    for (name, case) in &mut cases {
        case.source = fs::read_to_string(folder.join(format!("{name}.cu")))?;
    }
    Ok(cases)
}

impl Case {
    /// The case's source, and what is true of this build of it.
    pub fn trial(&self, build: Build) -> (String, Trial) {
        let run = |n: u32| Run {
            launches: vec![Launch { n, trace: None }],
            facts: self.assume.iter().map(|flag| fill(flag, n)).collect(),
            recorded_peak: self.measured.get(&build.to_string()).and_then(|peaks| peaks.get(&n).copied()),
            ..Run::default()
        };
        (self.source.clone(), Trial { runs: SIZES.map(run).into(), ..Trial::default() })
    }
}

/// Works out the `{n}`, `{16*n}` or `{n+1}` that ends a flag.
fn fill(flag: &str, n: u32) -> String {
    let Some((head, term)) = flag.strip_suffix('}').and_then(|rest| rest.rsplit_once('{')) else { return flag.into() };
    let (factor, addend) = term.split_once('n').unwrap_or_default();
    let (factor, addend) = (factor.trim_end_matches('*').parse().unwrap_or(1), addend.parse().unwrap_or(0));
    format!("{head}{}", factor * n + addend)
}
