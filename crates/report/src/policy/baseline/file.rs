//! The stored form of a baseline: JSON with one record a line, so that a change to it can be reviewed.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use custack_model::Arch;
use custack_read::input::decoded;
use rayon::slice::ParallelSliceMut;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::entry::{Baseline, BaselineEntry};
use crate::diff::{Function, Gap, Id, Kernel, Key};
use crate::policy::error::FileError;

const KIND: &str = "custack-baseline";
/// Raised when a field goes away or changes its meaning. Every earlier version must still be read.
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 2 << 30;
/// As it is written, a baseline says what it is within this many bytes.
const HEAD_BYTES: u64 = 1024;

#[derive(Deserialize)]
struct Header {
    schema_version: u32,
}

#[derive(Deserialize)]
struct Document {
    findings: Vec<BaselineEntry>,
    not_analysed: BTreeSet<Gap>,
    kernels: Vec<Keyed<Key, Kernel>>,
    functions: Vec<Keyed<Key, Function>>,
}

/// The key comes last, since it is long and is not what a reviewer reads.
#[derive(Serialize, Deserialize)]
struct Keyed<K, T> {
    arch: Option<Arch>,
    #[serde(flatten)]
    value: T,
    key: K,
}

/// Whether the file says that it is a baseline, be it sound or not. A pipe is not opened, so that it stays unread.
pub fn is_baseline(path: &Path) -> bool {
    // A tool that sorts the keys of JSON moves the kind to the end.
    let says_so = |head: Vec<u8>| {
        names_its_kind(&head)
            || (head.trim_ascii_start().starts_with(b"{")
                && read(path, MAX_BYTES).is_ok_and(|all| names_its_kind(&all)))
    };
    path.is_file() && read(path, HEAD_BYTES).is_ok_and(says_so)
}

fn names_its_kind(text: &[u8]) -> bool {
    memchr::memmem::find(text, format!("\"{KIND}\"").as_bytes()).is_some()
}

fn read(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoded(fs::File::open(path)?).take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Baseline {
    /// Reads the file. An error names it.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let in_file = |cause: String| FileError::new(&path.to_string_lossy(), cause);
        if fs::metadata(path).is_ok_and(|file| file.len() > MAX_BYTES) {
            return Err(in_file(format!("it is larger than the limit of {} GiB", MAX_BYTES >> 30)));
        }
        let text = read(path, MAX_BYTES).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => in_file("there is no such baseline; --update-baseline writes one".into()),
            _ => in_file(error.to_string()),
        })?;
        Self::parse(&text).map_err(in_file)
    }

    /// As [`Self::load`], for the file's text. The error is the cause alone.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        if !names_its_kind(text) {
            return Err("it is not a baseline; `custack check --update-baseline` writes those".into());
        }
        let damaged = |error| match memchr::memmem::find(text, b"<<<<<<<") {
            Some(_) => "the baseline holds a merge conflict; --update-baseline writes it afresh".into(),
            None => format!("the baseline is damaged: {error}"),
        };
        let version = serde_json::from_slice::<Header>(text).map_err(damaged)?.schema_version;
        if version != VERSION {
            return Err(format!(
                "the baseline has version {version}, and this release of custack reads version {VERSION}"
            ));
        }
        let document: Document = serde_json::from_slice(text).map_err(damaged)?;
        let mut baseline = Self::default();
        baseline.snapshot.not_analysed = document.not_analysed;
        document.findings.into_iter().for_each(|entry| baseline.record(entry));
        document.kernels.into_iter().for_each(|it| baseline.snapshot.add_kernel((it.key, it.arch), it.value));
        document.functions.into_iter().for_each(|it| baseline.snapshot.add_function((it.key, it.arch), it.value));
        Ok(baseline)
    }

    /// Writes the file's text.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{{\n  \"kind\": \"{KIND}\",\n  \"schema_version\": {VERSION}")?;
        write_list(out, "findings", self.entries.values().collect::<BTreeSet<_>>())?;
        write_list(out, "not_analysed", &self.snapshot.not_analysed)?;
        write_list(out, "kernels", by_name(&self.snapshot.kernels, |kernel| &kernel.name))?;
        write_list(out, "functions", by_name(&self.snapshot.functions, |function| &function.name))?;
        writeln!(out, "\n}}")
    }
}

fn by_name<T: Sync>(records: &FxHashMap<Id, T>, name: fn(&T) -> &str) -> Vec<Keyed<&str, &T>> {
    let mut records: Vec<_> =
        records.iter().map(|((key, arch), value)| Keyed { arch: *arch, value, key: &**key }).collect();
    // This is where most names are first demangled.
    records.par_sort_unstable_by_key(|record| (name(record.value), record.key, record.arch));
    records
}

fn write_list(out: &mut impl Write, name: &str, records: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
    write!(out, ",\n  \"{name}\": [")?;
    for (index, record) in records.into_iter().enumerate() {
        write!(out, "{}\n    ", if index > 0 { "," } else { "" })?;
        serde_json::to_writer(&mut *out, &record)?;
    }
    write!(out, "\n  ]")
}
