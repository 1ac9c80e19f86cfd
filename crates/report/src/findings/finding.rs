//! What custack has to say about one cause, in words that every format shares.

use std::fmt;

use custack_analysis::CauseKind;
use custack_model::SourceLine;
use serde::{Deserialize, Serialize};

/// The kind of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    /// A cycle of direct calls.
    Recursion,
    /// A cycle that closes only through a pointer or a virtual call.
    IndirectRecursion,
    /// The stack pointer moves by an amount known only at run time.
    Alloca,
    /// A call whose target is not in the input.
    UnresolvedCall,
    /// The compiler gave up, yet there is a bound.
    FalseAlarm,
    /// A kernel can need more than the driver will reserve.
    StackOverflow,
    /// A log holds the compiler's warning, and no code in the input explains it.
    CompilerWarning,
    /// Code that custack can't read.
    NotAnalysed,
    /// A kernel breaks a budget of `custack.toml`.
    Budget,
    /// A fact, an exception, a budget or a marker matches nothing.
    Unused,
}

impl Code {
    /// As it is written in output and in settings.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Recursion => "recursion",
            Self::IndirectRecursion => "indirect-recursion",
            Self::Alloca => "alloca",
            Self::UnresolvedCall => "unresolved-call",
            Self::FalseAlarm => "false-alarm",
            Self::StackOverflow => "stack-overflow",
            Self::CompilerWarning => "compiler-warning",
            Self::NotAnalysed => "not-analysed",
            Self::Budget => "budget",
            Self::Unused => "unused",
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl From<CauseKind> for Code {
    fn from(kind: CauseKind) -> Self {
        match kind {
            CauseKind::Recursion => Self::Recursion,
            CauseKind::IndirectRecursion => Self::IndirectRecursion,
            CauseKind::Alloca => Self::Alloca,
            CauseKind::MissingFunction | CauseKind::NoTarget => Self::UnresolvedCall,
            CauseKind::NotUnderstood => Self::NotAnalysed,
        }
    }
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It leaves no doubt about the bound: a false alarm, or a cause whose facts are stated.
    Note,
    /// A bound is unknown.
    Warning,
    /// A kernel can overflow its stack.
    Error,
}

/// A line of source that a finding points at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Label {
    /// The line.
    #[serde(flatten)]
    pub place: SourceLine,
    /// What happens there.
    pub text: String,
    /// The calls that the line is inlined at, innermost first.
    pub inlined_at: Vec<SourceLine>,
}

/// One further statement of a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    /// One word, such as `path`, `needs` or `help`.
    pub topic: &'static str,
    /// The statement, which may have several lines.
    pub text: String,
}

/// One cause, however many kernels, template instances and architectures share it.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Its kind.
    pub code: Code,
    /// How much it matters.
    pub severity: Severity,
    /// One sentence.
    pub message: String,
    /// The symbols at fault, without clone wrappers, from every instance. Sorted.
    pub functions: Vec<String>,
    /// The kernels that it concerns, as indices in [`Report::kernels`](super::Report::kernels).
    pub kernels: Vec<usize>,
    /// Where it is in the source. Empty without line information.
    pub labels: Vec<Label>,
    /// The details, for the worst of its kernels.
    pub notes: Vec<Note>,
}

impl Finding {
    /// A finding with no details yet.
    pub fn new(code: Code, severity: Severity, message: String) -> Self {
        Self { code, severity, message, functions: vec![], kernels: vec![], labels: vec![], notes: vec![] }
    }

    /// Adds a statement.
    pub fn note(&mut self, topic: &'static str, text: impl Into<String>) {
        self.notes.push(Note { topic, text: text.into() });
    }
}
