//! Finds and reads `custack.toml`.

#![expect(clippy::mutable_key_type, reason = "a name is ordered by its text, not by the cache in its glob")]

mod bytes;
mod format;
mod values;

use std::fmt::Display;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use bytes::Bytes;
use custack_analysis::occupancy::MAX_BLOCK_SIZE;
use custack_analysis::{Gpu, MAX_LIMIT};
use custack_model::names::Pattern;
use custack_model::{Claim, Code, Fact, FactSource, SourceLine};
use format::{ALLOWABLE, File};
pub(crate) use format::{Budget, Exception};
use serde::Deserialize;
use toml::Spanned;
use values::Name;

use super::error::FileError;

/// The name that is looked for.
pub const FILE_NAME: &str = "custack.toml";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 4 << 20;
const TOP_LEVEL_KEYS: [&str; 4] = ["version", "stack-limit", "gpu", "const-tables"];

/// A project's settings. The default is that of a project with no such file.
#[derive(Debug, Default)]
pub struct Config {
    /// The GPU that it names.
    pub gpu: Option<Gpu>,
    path: String,
    /// The offsets of the text's line feeds.
    line_ends: Vec<usize>,
    file: File,
}

/// What is wrong with the text, and where.
struct Fault(Option<Range<usize>>, String);

fn fault<T>(value: &Spanned<T>, message: impl Display) -> Fault {
    Fault(Some(value.span()), message.to_string())
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        let message =
            error.message().replacen("unknown field", "unknown key", 1).replacen("missing field", "missing key", 1);
        let misplaced = TOP_LEVEL_KEYS.iter().find(|key| message.starts_with(&format!("unknown key `{key}`")));
        Self(error.span(), misplaced.map_or(message, |key| misplaced_key(key)))
    }
}

fn misplaced_key(key: &str) -> String {
    format!("`{key}` must stand above the first [table]")
}

/// The nearest `custack.toml` in `folder` or above it.
pub fn find(folder: &Path) -> Option<PathBuf> {
    // A link that leads nowhere is found too, so that it is an error rather than a build with no policy.
    folder.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.symlink_metadata().is_ok())
}

/// The JSON schema of the file.
pub fn schema() -> String {
    // Editors know draft 7 best.
    let schema = schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<File>();
    format!("{:#}\n", schema.as_value())
}

impl Config {
    /// Reads the file. An error names it, and the line if there is one.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let (name, mut bytes) = (path.to_string_lossy(), Vec::new());
        let read = fs::File::open(path)
            .and_then(|file| custack_read::input::decoded(file).take(MAX_BYTES + 1).read_to_end(&mut bytes));
        match read {
            Ok(length) if length as u64 <= MAX_BYTES => Self::parse(&name, &String::from_utf8_lossy(&bytes)),
            Ok(_) => Err(FileError::new(&name, format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20))),
            Err(error) => Err(FileError::new(&name, error)),
        }
    }

    /// As [`Self::load`], for the text of the file at `path`.
    pub fn parse(path: &str, text: &str) -> Result<Self, FileError> {
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let mut config = Self { path: path.into(), line_ends, ..Self::default() };
        let Err(Fault(span, message)) = config.read(text) else { return Ok(config) };
        let Some(SourceLine { line, .. }) = span.map(|span| config.place_at(span.start)) else {
            return Err(FileError::new(path, message));
        };
        let source: String = text.lines().nth(line as usize - 1).unwrap_or_default().trim().chars().take(120).collect();
        let hint =
            if source.contains(['“', '”', '‘', '’']) { " (TOML takes only straight quotes)" } else { "" };
        Err(FileError { line: Some((line, source)), ..FileError::new(path, message + hint) })
    }

    fn read(&mut self, text: &str) -> Result<(), Fault> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<Spanned<u32>>,
        }
        // First, since a later version's keys are unknown here.
        if let Some(version) = toml::from_str::<Versioned>(text)?.version.filter(|it| *it.get_ref() != VERSION) {
            return Err(fault(&version, format!("this release of custack reads only version {VERSION} of the format")));
        }
        self.file = toml::from_str(text)?;
        let File { gpu, stack_limit, depth, nesting, alloca, frame, calls, allow, budget, .. } = &self.file;
        self.gpu = gpu.as_ref().map(|name| name.get_ref().parse().map_err(|error| fault(name, error))).transpose()?;
        if let Some(limit) = stack_limit.as_ref().filter(|limit| limit.get_ref().0 > MAX_LIMIT) {
            return Err(fault(limit, format!("the driver allows at most {MAX_LIMIT} bytes")));
        }
        let mut names = depth.keys().chain(nesting.keys()).chain(alloca.keys()).chain(frame.keys()).chain(calls.keys());
        if let Some(name) = names.find(|name| matches!(&*pattern(name).to_string(), "stack-limit" | "const-tables")) {
            return Err(fault(name, misplaced_key(&pattern(name).to_string())));
        }
        allow.iter().try_for_each(|entry| entry.get_ref().check().map_err(|message| fault(entry, message)))?;
        budget.iter().try_for_each(|entry| entry.get_ref().check().map_err(|message| fault(entry, message)))
    }

    pub(super) fn place_at(&self, offset: usize) -> SourceLine {
        SourceLine { file: self.path.clone(), line: self.line_ends.partition_point(|&end| end < offset) as u64 + 1 }
    }

    pub(super) fn place<T>(&self, value: &Spanned<T>) -> SourceLine {
        self.place_at(value.span().start)
    }

    pub(super) fn exceptions(&self) -> &[Spanned<Exception>] {
        &self.file.allow
    }

    pub(crate) fn budgets(&self) -> &[Spanned<Budget>] {
        &self.file.budget
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&str> {
        Some(self.path.as_str()).filter(|path| !path.is_empty())
    }

    /// The stack limit that the program sets.
    pub fn stack_limit(&self) -> Option<u64> {
        self.file.stack_limit.as_ref().map(|limit| limit.get_ref().0)
    }

    /// Its facts, in the order of their lines.
    pub fn facts(&self) -> Vec<Fact> {
        let File { depth, nesting, alloca, frame, calls, const_tables, .. } = &self.file;
        let mut claims = Vec::new();
        claims.extend(depth.iter().map(|(name, depth)| (name, Claim::Depth(depth.get().into()))));
        claims.extend(nesting.iter().map(|(name, total)| (name, Claim::Nesting(total.get().into()))));
        claims.extend(alloca.iter().map(|(name, &bytes)| (name, Claim::Alloca(bytes.0))));
        claims.extend(frame.iter().map(|(name, &bytes)| (name, Claim::Frame(bytes.0))));
        claims.extend(calls.iter().map(|(name, to)| (name, Claim::Calls(to.iter().map(pattern).cloned().collect()))));
        claims.extend(const_tables.iter().map(|name| (name, Claim::ConstTable)));
        claims.sort_by_key(|(name, _)| name.span().start);
        let fact = |(name, claim)| Fact {
            subject: pattern(name).clone(),
            claim,
            source: FactSource::Config(self.place(name)),
        };
        claims.into_iter().map(fact).collect()
    }
}

fn pattern(name: &Spanned<Name>) -> &Pattern {
    &name.get_ref().0
}

impl Exception {
    fn check(&self) -> Result<(), String> {
        match (self.finding, &self.function, &self.input) {
            (code, ..) if !ALLOWABLE.contains(&code) => {
                Err(format!("`{code}` can't be allowed: change the entry that raises it"))
            }
            (_, Some(_), None) | (Code::NotAnalysed, None, Some(_)) => Ok(()),
            (Code::NotAnalysed, ..) => Err("this exception takes either `input` or `function`".into()),
            (_, _, Some(_)) => Err("`input` goes only with \"not-analysed\"; name the `function`".into()),
            (_, None, None) => Err("missing key `function`".into()),
        }
    }
}

impl Budget {
    fn check(&self) -> Result<(), String> {
        let has_bound =
            self.registers.is_some() || [&self.stack, &self.spills, &self.shared].iter().any(|it| it.is_some());
        match (&self.occupancy, self.block_size, self.dynamic_shared) {
            (None, None, None) if !has_bound => {
                Err("this budget sets none of stack, registers, spills, shared and occupancy".into())
            }
            (None, Some(_), _) | (None, _, Some(_)) => {
                Err("`block-size` and `dynamic-shared` go only with `occupancy`".into())
            }
            (_, Some(size), _) if !(1..=MAX_BLOCK_SIZE).contains(&size) => {
                Err(format!("`block-size` is from 1 to {MAX_BLOCK_SIZE}"))
            }
            _ => Ok(()),
        }
    }
}
