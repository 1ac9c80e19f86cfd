//! A diagnostic in words.

use custack_model::{Code, SourceLine};
use custack_report::{Severity, Witness};
use serde::Serialize;

/// A diagnostic in words, in the shape of its JSON.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// One sentence.
    pub message: String,
    /// The symbols at fault.
    pub functions: Vec<String>,
    /// Indices in a document's list of kernels, which the format that has such a list fills in.
    pub kernels: Vec<usize>,
    pub labels: Vec<Label>,
    pub notes: Vec<Note>,
}

/// A line of source, and what happens there.
#[derive(Clone, Debug, Serialize)]
pub struct Label {
    #[serde(flatten)]
    pub place: SourceLine,
    pub text: String,
    pub inlined_at: Vec<SourceLine>,
    /// Who names the file, which decides whether it may be quoted.
    #[serde(skip)]
    pub named_by: NamedBy,
}

#[derive(Clone, Copy, Debug)]
pub enum NamedBy {
    /// It is the user's own `custack.toml`.
    User,
    /// A binary, which may be a stranger's.
    Binary(Witness),
}

/// One further statement of a finding.
#[derive(Clone, Debug, Serialize)]
pub struct Note {
    /// One word, such as `path`, `needs` or `help`.
    pub topic: &'static str,
    /// It may have several lines, so text from the input is escaped before it goes in.
    pub text: String,
}

impl Finding {
    pub fn note(&mut self, topic: &'static str, text: impl Into<String>) {
        self.notes.push(Note { topic, text: text.into() });
    }
}
