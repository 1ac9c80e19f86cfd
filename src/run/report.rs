//! What a run found, in the shape of its JSON.

use custack_model::{Arch, ClaimKind, Code};
use serde::Serialize;

use crate::wording::Finding;

/// What `custack run` reports.
#[derive(Debug, Serialize)]
pub struct RunReport {
    /// The program's exit status, or 128 plus the signal that ended it.
    pub exit_status: u8,
    /// The GPUs that kernels ran on.
    pub gpus: Vec<Gpu>,
    /// The limit that the program sets, if it sets one.
    pub program_limit_bytes: Option<u64>,
    /// Every kernel that was launched, the deepest first.
    pub kernels: Vec<KernelRun>,
    /// The limit to set.
    pub advice: Advice,
    /// Where the run contradicts `custack.toml` or a marker, or could not put them to the test.
    pub differences: Vec<Difference>,
    /// Why some processes, or some of their work, were not measured.
    pub troubles: Vec<String>,
    /// What else bears on the result.
    pub notes: Vec<String>,
}

impl RunReport {
    /// Whether a launch was measured, no kernel is known or feared to overflow, and all that was stated of them held.
    pub fn passed(&self) -> bool {
        let is_sound = |kernel: &KernelRun| {
            kernel.overflow.is_none() && !kernel.unmeasured.iter().any(|it| it.gap.may_hide_overflow())
        };
        self.kernels.iter().any(|kernel| kernel.measured_launches > 0)
            && self.kernels.iter().all(is_sound)
            && self.differences.is_empty()
    }
}

/// Something that was stated, and that the run does not bear out.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// What is at odds.
    pub code: DifferenceCode,
    /// One sentence.
    pub message: String,
    /// The lines of `custack.toml` that may be at fault.
    pub stated: Vec<String>,
}

/// The kinds of [`Difference`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DifferenceCode {
    /// A peak is above the bound under the facts and markers.
    StaleFact,
    /// The program does not have the limit that is stated.
    StackLimit,
    /// A launch whose bound rests on facts gave no peak.
    Unconfirmed,
}

/// A GPU, and what the advice does to its memory.
#[derive(Debug, Serialize)]
pub struct Gpu {
    /// As the driver gives it.
    pub name: String,
    /// Its architecture.
    pub arch: Arch,
    /// The memory that the stacks take without custack.
    pub stack_memory_bytes: u64,
    /// What they take under the advised limit.
    pub advised_stack_memory_bytes: Option<u64>,
}

/// The launches of one kernel of one image.
#[derive(Debug, Serialize)]
pub struct KernelRun {
    /// The mangled name. Null for the row of all graph launches.
    pub symbol: Option<String>,
    /// The readable name.
    pub name: String,
    /// The architecture of its code.
    pub arch: Arch,
    /// All its launches.
    pub launches: u64,
    /// Those that gave a peak.
    pub measured_launches: u64,
    /// The deepest byte that a thread wrote in any of those.
    pub peak_bytes: Option<u64>,
    /// Why the others gave none.
    pub unmeasured: Vec<Unmeasured>,
    /// Set if a launch used more stack than it gets without custack.
    pub overflow: Option<Overflow>,
    /// The highest limit that a launch had under custack.
    pub measuring_limit_bytes: u64,
    /// The static bound, if it has one without any facts.
    pub stack_bytes: Option<u64>,
    /// The bound that the markers in its source give it, where it needs them.
    pub marked_stack_bytes: Option<u64>,
    /// The bound that those and the facts of `custack.toml` give it, where they make a difference.
    pub stated_stack_bytes: Option<u64>,
    /// The static need, as in `144 + 96 × depth`. Null if its image could not be analysed.
    pub formula: Option<String>,
    /// What `explain` says of it, if it has no static bound or went wrong.
    pub findings: Vec<Finding>,
    /// Each cause of those findings in a line, with its code.
    #[serde(skip)]
    pub causes: Vec<(Code, String)>,
    /// The facts of `custack.toml` that bound those causes, each in a line.
    #[serde(skip)]
    pub stated_facts: Vec<String>,
    /// The facts under which the static bound just covers the peak.
    pub implied: Vec<ImpliedFact>,
    /// Whether the peak singles those facts out. If not, others would cover it as well.
    pub implied_is_unique: bool,
    /// The stack that it needs for this input: its bound under the advice's facts, and no less than its peak.
    pub needs_bytes: Option<u64>,
}

impl KernelRun {
    /// What a sentence calls it.
    pub fn subject(&self) -> String {
        self.symbol.as_ref().map_or("a graph".into(), |_| format!("`{}`", self.name))
    }
}

/// A launch that outgrew its own stack.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Overflow {
    /// What it used.
    pub peak_bytes: u64,
    /// What it gets without custack.
    pub available_bytes: u64,
}

/// A line of `custack.toml`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ImpliedFact {
    /// Its table.
    pub kind: ClaimKind,
    /// The function.
    pub name: String,
    /// The depth, or the bytes.
    pub value: u64,
}

/// What the run as a whole asks for.
#[derive(Debug, Serialize)]
pub struct Advice {
    /// The limit that covers every kernel for this input. Null if some kernel's need stayed unknown.
    pub limit_bytes: Option<u64>,
    /// The limit that the kernels whose need is known ask for.
    pub at_least_bytes: u64,
    /// The names of the kernels whose need stayed unknown.
    pub unknown: Vec<String>,
    /// Whether the advice rests on some of the launches of a kernel with no static bound, and not on all.
    pub sampled: bool,
    /// How this program sets the limit.
    pub how: Option<String>,
    /// The lines for `custack.toml`. Empty if there is nothing to record.
    pub config: String,
}

/// The launches that gave no peak for one reason.
#[derive(Debug, Serialize)]
pub struct Unmeasured {
    /// Why.
    #[serde(flatten)]
    pub gap: Gap,
    /// How many.
    pub launches: u64,
}

/// Why a launch gave no peak.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, thiserror::Error)]
#[serde(tag = "reason", content = "error", rename_all = "kebab-case")]
pub enum Gap {
    #[error("the kernel failed ({0})")]
    Failed(String),
    #[error("threads reached the end of the painted stack, and may have gone further: raise --stack-limit")]
    Full,
    #[error("the paint was lost, as when the driver moves the stacks or every thread fills its own")]
    PaintLost,
    #[error("part of the GPU is withheld from this context, so some thread slots could not be painted")]
    Uncovered,
    #[error("the GPU was still busy after --timeout; a kernel that waits for later work can't be measured")]
    TimedOut,
    #[error("a call that measuring needs failed ({0})")]
    Unmeasurable(String),
    #[error("the driver refused the launch ({0})")]
    Refused(String),
    #[error("it can launch from the device, and the device runtime writes to the far end of the stack")]
    DeviceLaunch,
    #[error("another stream was being captured, which waiting for the GPU would have broken")]
    DuringCapture,
    #[error("its context is shared with graphics (CiG), where a launch may be only recorded")]
    Graphics,
    #[error("recorded into a graph, whose launches are measured as a whole")]
    Captured,
    #[error("past --max-launches")]
    Capped,
    #[error("not selected by --kernel")]
    NotSelected,
}

impl Gap {
    /// Whether such a launch may have gone deeper than any stack that it had.
    pub fn may_hide_overflow(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Full | Self::PaintLost)
    }

    /// Whether the user asked for it.
    pub fn is_by_request(&self) -> bool {
        matches!(self, Self::Capped | Self::NotSelected)
    }

    /// Whether the kernel ran at all.
    pub fn ran(&self) -> bool {
        !matches!(self, Self::Refused(_) | Self::Captured)
    }
}
