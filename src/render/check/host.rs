//! What the formats for a code host share: paths from the checkout's root, and findings as plain text.

use std::path::{Path, PathBuf};

use custack_model::SourceLine;
use custack_model::names::printable;
use custack_report::{Diagnostic, Report};

use crate::wording::{self, Finding};

/// Where a code host takes paths to start from.
pub struct CodeHost {
    source_root: PathBuf,
}

impl CodeHost {
    pub fn new(source_root: &Path) -> Self {
        Self { source_root: source_root.canonicalize().unwrap_or(source_root.into()) }
    }

    /// A path from the source root, or else a whole one.
    pub(super) fn path(&self, path: &str) -> PathBuf {
        let path = std::fs::canonicalize(path).unwrap_or(path.into());
        path.strip_prefix(&self.source_root).map_or(path.clone(), Path::to_owned)
    }

    /// The finding's lines. Those below the source root come first, since a code host shows no others.
    pub(super) fn lines(&self, finding: &Finding) -> Vec<(PathBuf, u64)> {
        let places = finding.labels.iter().flat_map(|label| [&label.place].into_iter().chain(&label.inlined_at));
        let mut lines: Vec<(PathBuf, u64)> = Vec::new();
        for SourceLine { file, line } in places.filter(|place| place.line > 0) {
            lines.extend(Some((self.path(file), *line)).filter(|line| !lines.contains(line)));
        }
        lines.sort_by_key(|(path, _)| path.has_root());
        lines
    }
}

/// What a person should act on: what fails, then what is unused.
pub fn problems(report: &Report) -> impl Iterator<Item = (&Diagnostic, Finding)> {
    let failures = report.failures().map(|it| (it, wording::describe_failure(report, it)));
    failures.chain(report.unused.iter().map(|it| (it, wording::describe(report, it))))
}

/// The finding's message and notes, as lines of plain text.
pub fn prose(finding: &Finding) -> String {
    let notes = finding.notes.iter().map(|note| format!("{}: {}", note.topic, note.text)).collect::<Vec<_>>();
    let lines = [&*finding.message].into_iter().chain(notes.iter().flat_map(|note| note.split('\n')));
    lines.map(printable).collect::<Vec<_>>().join("\n")
}
