//! The verdict of `check`, one file for each format.

pub mod github;
pub mod json;
pub mod sarif;
pub mod text;

use std::path::{Path, PathBuf};

use custack_analysis::Settings;
use custack_model::SourceLine;
use custack_report::findings::Finding;
use custack_report::policy::Verdict;

/// What `check` has to say.
#[derive(Clone, Copy)]
pub struct Check<'c> {
    /// The findings.
    pub verdict: &'c Verdict,
    /// What they hold for.
    pub settings: &'c Settings,
    /// Whether some input could not be used.
    pub had_trouble: bool,
    /// Whether accepted findings are told too.
    pub verbose: bool,
    /// Where to put a finding that has no file of its own.
    pub first_input: &'c str,
    /// The folder that a code host takes paths to start from. It is canonical.
    pub source_root: &'c Path,
}

impl<'c> Check<'c> {
    /// Whether the build may go on.
    pub fn passed(self) -> bool {
        self.verdict.report.findings.is_empty() && !self.had_trouble
    }

    /// What a person should act on.
    fn problems(self) -> impl Iterator<Item = &'c Finding> {
        self.verdict.report.findings.iter().chain(&self.verdict.unused)
    }

    /// A path from the source root, or else a whole one.
    fn path(self, path: &str) -> PathBuf {
        let path = std::fs::canonicalize(path).unwrap_or(path.into());
        path.strip_prefix(self.source_root).map_or(path.clone(), Path::to_owned)
    }

    /// The finding's lines. Those below the source root come first, since a code host shows no others.
    fn lines(self, finding: &Finding) -> Vec<(PathBuf, u64)> {
        let places = finding.labels.iter().flat_map(|label| [&label.place].into_iter().chain(&label.inlined_at));
        let mut lines: Vec<(PathBuf, u64)> = Vec::new();
        for SourceLine { file, line } in places.filter(|place| place.line > 0) {
            lines.extend(Some((self.path(file), *line)).filter(|line| !lines.contains(line)));
        }
        lines.sort_by_key(|(path, _)| path.has_root());
        lines
    }
}

/// The finding's message and notes, as lines of plain text.
fn prose(finding: &Finding) -> String {
    let notes = finding.notes.iter().map(|note| format!("{}: {}", note.topic, note.text));
    let text: Vec<_> = [finding.message.clone()].into_iter().chain(notes).collect();
    text.iter().flat_map(|text| text.split('\n')).map(custack_model::names::printable).collect::<Vec<_>>().join("\n")
}
