//! What custack has to say about one cause, as data. It is put into words when it is rendered.

use std::sync::Arc;

use custack_analysis::{Likelihood, Shortfall};
use custack_model::log::{Record, ResourceError};
use custack_model::names::Pattern;
use custack_model::{Code, Fact, ImageLocation, Marker, SourceLine};
use serde::Serialize;

use crate::account::NotAnalysed;
use crate::graph::TargetEvidence;
use crate::kernels::Kernels;
use crate::markers::MarkerFate;
use crate::name::{self, Name};
use crate::record::{Cause, FunctionRecord, RecordId, Suppression};
use crate::witness::Witness;

/// One cause, however many kernels, template instances and architectures share it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What it is, with the details for the worst of its kernels.
    pub kind: Kind,
    /// The functions at fault, from every instance, sorted by symbol.
    pub functions: Vec<Arc<Name>>,
    /// The kernels that it concerns.
    pub kernels: Kernels,
    /// Where it is in the source. Empty without line information.
    pub labels: Vec<Label>,
    /// The lines of each log at which the compiler warned of those kernels.
    pub log_lines: Vec<(Arc<ImageLocation>, Vec<u64>)>,
    /// What the policy makes of it, if there is one.
    pub ruling: Option<Ruling>,
    /// Each place in a module that shows it.
    pub(crate) instances: Vec<Instance>,
}

/// One of the things that a diagnostic stands for.
#[derive(Clone, Debug)]
pub(crate) struct Instance {
    /// Where it is a cause that lacks a fact.
    pub open_cause: Option<Arc<Cause>>,
    /// The index in the report of its module's first record.
    pub first_record: usize,
    /// The kernels that reach it, counted from there. Instances with the same kernels share the list.
    pub records: Arc<[usize]>,
}

impl Instance {
    pub fn kernels(&self) -> impl Iterator<Item = RecordId> {
        self.records.iter().map(|index| RecordId(self.first_record + index))
    }
}

/// The kinds of diagnostic.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant's comment names its fields")]
pub enum Kind {
    /// Something leaves a stack without a fixed size.
    Cause(Box<CauseDetail>),
    /// The compiler gave up on `kernel`, which has a bound along `path`. `closing` is the caller and callee that close
    /// a cycle in the compiler's view.
    FalseAlarm {
        kernel: Box<FunctionRecord>,
        reason: FalseAlarmReason,
        closing: Option<[Arc<Name>; 2]>,
        path: Vec<PathStep>,
    },
    /// `kernel` needs more along `path` than it gets. `toolkit` is the release that compiled it.
    Overflow { kernel: Box<FunctionRecord>, path: Vec<PathStep>, toolkit: Option<String> },
    /// The compiler will not count this kernel's stack, and there is only PTX to size it by.
    OnlyPtx(Box<FunctionRecord>),
    /// Logs hold warnings that no code in the input explains.
    CompilerWarning(LoggedWarnings),
    /// This log has these errors for one kind of resource.
    ResourceLimit(Arc<ImageLocation>, Vec<ResourceError>),
    /// These images were not analysed, all for one reason.
    NotAnalysed(Vec<NotAnalysed>),
    /// A check saw no kernel's code.
    NoKernelCode,
    /// Kernels break one bound of one budget.
    Budget(BudgetDetail),
    /// A statement matches nothing.
    Unused(Box<Unused>),
}

/// A cause, as one kernel meets it.
#[derive(Clone, Debug)]
pub struct CauseDetail {
    /// The kernel that it costs the most.
    pub kernel: FunctionRecord,
    /// The cause.
    pub cause: Arc<Cause>,
    /// The calls from the kernel to the cause, and once round it if it is a cycle.
    pub path: Vec<PathStep>,
    /// The callers on that way round. The one that closes it comes last.
    pub cycle_path: Vec<Arc<Name>>,
    /// How sure the least sure call of the way round is.
    pub likelihood: Likelihood,
    /// The targets of the indirect call that closes it, by their evidence. In each list, the one that closes it is first.
    pub targets: Vec<(TargetEvidence, Vec<Arc<Name>>)>,
    /// Whether that call reads a vtable.
    pub is_virtual: bool,
    /// What would make that call harmless.
    pub acyclic_reading: Option<AcyclicReading>,
    /// Whether it is a recursion that an optimised build would not have.
    pub is_debug_only: bool,
    /// The table that must be rewritten for the cycle to close.
    pub rewritten_table: Option<Arc<Name>>,
    /// The instruction at fault, for a cause that is no cycle.
    pub address: Option<u64>,
    /// The release of the toolkit that compiled it.
    pub toolkit: Option<String>,
}

/// The likeliest way for a cycle through a pointer to be false.
#[derive(Clone, Debug)]
pub struct AcyclicReading {
    /// The subject of a fact about the call that closes it.
    pub subject: String,
    /// Patterns for the targets that don't lead back.
    pub targets: Vec<String>,
    /// Whether the targets differ in their parameters, and the code records none for the call.
    pub lacks_prototypes: bool,
    /// Whether the code has yet to be linked, so that its pointers were not followed.
    pub is_unlinked: bool,
}

/// A function on a path of calls.
#[derive(Clone, Debug)]
pub struct PathStep {
    /// The function.
    pub name: Arc<Name>,
    /// What it adds to the stack. `None` if it is not in the input.
    pub frame_bytes: Option<u64>,
    /// The first few lines at which it can call the next one.
    pub call_sites: Vec<SourceLine>,
    /// Whether that call goes through a pointer.
    pub is_indirect: bool,
}

/// Why the cycle that the compiler sees is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FalseAlarmReason {
    /// The pointer is a constant.
    ConstantPointer,
    /// The call reads another slot of the vtable.
    VirtualSlot,
    /// The facts rule it out.
    StatedTargets,
    /// None of the call's possible targets leads back.
    OtherTargets,
    /// The kernel makes no indirect call.
    NoIndirectCall,
}

/// The warnings that only logs tell of.
#[derive(Clone, Debug)]
pub struct LoggedWarnings {
    /// One for each kernel and architecture.
    pub records: Vec<Record>,
    /// How many more were only counted, by the symbol of a kept instance of their template.
    pub omitted_instances: Vec<(Arc<str>, usize)>,
    /// Whether binaries came with the logs.
    pub has_code: bool,
}

/// A bound of a budget, and the kernels' figures.
#[derive(Clone, Debug)]
pub struct BudgetDetail {
    /// What is bounded.
    pub figure: Figure,
    /// The bound.
    pub allowed: u64,
    /// The figure of each of the diagnostic's kernels. The worst is first.
    pub used: Vec<Result<u64, UnknownFigure>>,
    /// Why the budget is there.
    pub reason: Option<String>,
}

/// What a budget can bound. It displays as its key in `custack.toml`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "the keys of a budget are documented")]
pub enum Figure {
    Stack,
    Registers,
    Spills,
    Shared,
    Occupancy,
}

/// Why a figure that a budget bounds is not known.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message is its documentation")]
pub enum UnknownFigure {
    #[error("it is only PTX: check code that is compiled for a GPU")]
    OnlyPtx,
    #[error("it has no bound: `custack explain` tells what to state")]
    NoBound,
    #[error("the toolkit did not mark spills; 12.9 and later do")]
    UnmarkedSpills,
    #[error("it can grow at the device link: check the linked code")]
    Unlinked,
    #[error("the input does not record it")]
    NotRecorded,
    #[error("the kernel has no __launch_bounds__: give the budget a `block-size`")]
    NoBlockSize,
    #[error("the architecture's limits are not known")]
    UnknownArch,
}

/// A statement that is misspelt, or has outlived its code. `nearest` are names that would have matched.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant's comment names its fields")]
pub enum Unused {
    /// The subject of `fact` matches nothing, or else this one of its targets does.
    Fact { fact: Fact, target: Option<Box<Pattern>>, nearest: Vec<String> },
    /// Other facts hold for everything that it matches.
    OverriddenFact(Fact),
    /// Its subject has no code of its own, and was inlined into the functions of these symbols.
    InlinedFact(Fact, Vec<String>),
    /// It does not cover all of the function of this symbol.
    PartialFact(Fact, String, Shortfall),
    /// A marker in the function of this qualified name.
    Marker(String, Marker, MarkerFate),
    /// An exception for the function or input `subject`. `has_other_finding` if that has one of another code or
    /// architecture.
    Exception { code: Code, subject: String, has_other_finding: bool, nearest: Vec<String> },
    /// A budget, or one `kernel` pattern of it, matches no kernel. It may be for some architectures only.
    Budget { kernel: Option<Pattern>, has_archs: bool, nearest: Vec<String> },
}

/// How much a diagnostic matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It leaves no doubt about the bound: a false alarm, or a cause that facts bound.
    Note,
    /// A bound is unknown.
    Warning,
    /// A kernel can overflow its stack, breaks a budget, or was not built.
    Error,
}

/// A line that a diagnostic points at.
#[derive(Clone, Debug)]
pub struct Label {
    /// The line.
    pub place: SourceLine,
    /// The calls that the line is inlined at, innermost first.
    pub inlined_at: Vec<SourceLine>,
    /// The function that a call on the line can reach.
    pub callee: Option<Arc<Name>>,
    /// For the file of `place`, and then for each of `inlined_at`. Empty if no binary names them.
    pub witnesses: Vec<Witness>,
}

/// What a policy makes of a diagnostic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    /// It fails the build, for these of its kernels.
    Fails(Arc<[(RecordId, BaselineStatus)]>),
    /// It is a false alarm, or facts bound it.
    Harmless,
    /// These accept it for all its kernels.
    Accepted(Vec<Suppression>),
    /// It would fail but for the baseline.
    InBaseline,
}

/// How a failure compares with the baseline. An amount of `None` is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BaselineStatus {
    /// The policy has no baseline.
    NoBaseline,
    /// The baseline does not have it.
    New,
    /// A level of recursion grew from one size to another.
    LevelGrew(u64, u64),
    /// The frame of a function in a cycle did.
    FrameGrew(u64, u64),
    /// The amount at issue went from one figure to a worse one.
    AmountGrew(Option<u64>, Option<u64>),
    /// What is allowed went from one figure to a stricter one.
    AllowanceShrank(u64, u64),
    /// The baseline has it, and it is no worse.
    Known,
}

impl Label {
    /// A line of `custack.toml`.
    pub(crate) fn in_config(place: SourceLine) -> Self {
        Self { place, inlined_at: Vec::new(), callee: None, witnesses: Vec::new() }
    }
}

impl Diagnostic {
    pub(crate) fn new(kind: Kind) -> Self {
        Self {
            kind,
            functions: vec![],
            kernels: Kernels::default(),
            labels: vec![],
            log_lines: vec![],
            ruling: None,
            instances: vec![],
        }
    }

    /// Its code.
    pub fn code(&self) -> Code {
        match &self.kind {
            Kind::Cause(detail) => detail.cause.code(),
            Kind::FalseAlarm { .. } => Code::FalseAlarm,
            Kind::Overflow { .. } => Code::StackOverflow,
            Kind::CompilerWarning(_) => Code::CompilerWarning,
            Kind::OnlyPtx(_) | Kind::NotAnalysed(_) | Kind::NoKernelCode => Code::NotAnalysed,
            Kind::ResourceLimit(..) => Code::ResourceLimit,
            Kind::Budget(_) => Code::Budget,
            Kind::Unused(_) => Code::Unused,
        }
    }

    /// How much it matters, whatever a policy makes of it.
    pub fn severity(&self) -> Severity {
        match &self.kind {
            Kind::Cause(detail) if !detail.cause.is_open() => Severity::Note,
            Kind::FalseAlarm { .. } => Severity::Note,
            Kind::Overflow { .. } | Kind::ResourceLimit(..) | Kind::Budget(_) => Severity::Error,
            _ => Severity::Warning,
        }
    }

    /// Whether a policy has ruled that it fails the build.
    pub fn fails(&self) -> bool {
        matches!(self.ruling, Some(Ruling::Fails(_)))
    }

    /// The name that it goes by while its lines and figures change.
    pub fn culprit(&self) -> &str {
        name::culprit(&self.functions)
    }
}
