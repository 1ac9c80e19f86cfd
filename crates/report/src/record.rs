//! All that is known of one function in one image.

use std::collections::BTreeSet;
use std::sync::Arc;

use custack_analysis::occupancy::Occupancy;
use custack_analysis::{CauseKind, CycleId, Gpu, StackUsage};
use custack_model::names::FrontEnd;
use custack_model::{Arch, ClaimKind, Code, CompilerStack, ImageLocation, Marker, Provenance, Resources, names};
use serde::Serialize;

use crate::causes::Causes;
use crate::depth::Depth;
use crate::graph::Root;
use crate::key::Key;
use crate::name::Name;
use crate::resources::Breakdown;

/// A record's place in its [`Report`](crate::Report).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId(pub(crate) usize);

/// One kernel, or one device function, in one image.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionRecord {
    /// Where its image was found.
    pub location: Arc<ImageLocation>,
    /// Its symbol and name.
    pub name: Arc<Name>,
    /// What its image is for.
    pub arch: Option<Arch>,
    /// What its figures were read from.
    pub basis: Basis,
    /// What is known of its image from outside the code.
    pub provenance: Arc<Provenance>,
    /// Whether the host can launch it.
    pub is_kernel: bool,
    /// What the compiler says of its stack.
    pub compiler_stack: CompilerStack,
    /// custack's bound on the stack of the function and its callees, under the facts.
    pub stack_bytes: Option<u64>,
    /// What it needs, as far as that is known.
    pub usage: StackUsage,
    /// The same without the depths that were proved, where that differs.
    pub usage_without_proofs: Option<Box<StackUsage>>,
    /// What the driver reserves for it however low the limit is.
    pub reserved_at_launch: u64,
    /// What it is sure to get under the program's limit.
    pub available_bytes: u64,
    /// What leaves its stack without a bound, or would without the facts.
    pub causes: Arc<Causes>,
    /// The compiler's other figures.
    pub resources: Resources,
    /// The markers in its own source.
    pub markers: Box<[Marker]>,
    /// For a device function that was copied into a kernel, that kernel.
    pub cloned_into: Option<Arc<Name>>,
    /// For a kernel whose block size is known.
    pub occupancy: Option<Box<Occupancy>>,
    /// The index of its image in [`Report::modules`](crate::Report::modules).
    pub module: Option<u32>,
    /// Where its stack and memory go, on request.
    pub breakdown: Option<Arc<Breakdown>>,
    /// What it calls, on request.
    pub call_graph: Option<Root>,
}

/// What a record's figures were read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Machine code that is ready to load.
    Linked,
    /// Machine code whose registers and shared memory may still grow at the device link.
    Relocatable,
    /// A cubin whose instructions custack does not decode.
    Undecoded,
    /// PTX, which has no registers yet, and only the least frames.
    Ptx,
    /// What ptxas printed.
    PtxasLog,
    /// What nvlink printed.
    NvlinkLog,
}

/// A reason that a stack has no fixed size. The records that reach it share it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Cause {
    /// What it is.
    pub kind: CauseKind,
    /// The functions of the cycle, or the function at fault, sorted by symbol.
    pub functions: Vec<Arc<Name>>,
    /// The functions that still lack a fact. With none, the cause is bounded.
    pub unstated: Vec<Arc<Name>>,
    /// The facts that together bound it, each with the NAME to state it for. All but [`ClaimKind::Calls`] take a number.
    pub remedies: BTreeSet<(ClaimKind, String)>,
    /// Its term in the formulas, for a cycle.
    pub cycle: Option<CycleId>,
    /// What a level of that cycle adds, while its depth is not stated.
    pub bytes_per_level: u64,
    /// What the code says of its depth.
    pub depth: Depth,
    /// The exceptions and markers that together accept all of it.
    pub suppressions: Vec<Suppression>,
}

/// What accepts a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suppression {
    /// The `[[allow]]` at this index, with its reason.
    Exception(usize, String),
    /// A marker in the function of this qualified name.
    Marker(String, Marker),
}

impl Basis {
    /// Whether the function's calls were read.
    pub fn has_calls(self) -> bool {
        matches!(self, Self::Linked | Self::Relocatable | Self::Ptx)
    }

    /// Whether the figures come from a build log.
    pub fn is_log(self) -> bool {
        matches!(self, Self::PtxasLog | Self::NvlinkLog)
    }
}

impl Cause {
    /// The code of its finding.
    pub fn code(&self) -> Code {
        self.kind.code()
    }

    /// What tells it from the causes in other overloads and instances, from one build to the next.
    pub(crate) fn stable_key(&self) -> Key {
        self.functions[0].stable_key()
    }

    /// Whether a fact of this kind is among those that are missing.
    pub fn lacks(&self, kind: ClaimKind) -> bool {
        self.remedies.iter().any(|(missing, _)| *missing == kind)
    }

    /// Whether a fact is still missing.
    pub fn is_open(&self) -> bool {
        !self.unstated.is_empty()
    }
}

impl FunctionRecord {
    /// What made it. A kernel's own symbol can be plain where those of its callees tell.
    pub fn front_end(&self) -> FrontEnd {
        let own = Some(names::front_end(self.name.symbol())).filter(|named| *named != FrontEnd::Cuda);
        own.or_else(|| self.causes.front_end()).or(self.provenance.front_end).unwrap_or(FrontEnd::Cuda)
    }

    /// What tells it from other builds of the same kernel in a cache.
    pub fn variant(&self) -> Option<&str> {
        Some(&self.provenance.launch.as_ref()?.variant)
    }

    /// Its name for a table, with its variant.
    pub fn title(&self) -> String {
        self.variant().map_or_else(|| self.name.shown().into(), |variant| format!("{} ({variant})", self.name.shown()))
    }

    /// The causes that no fact bounds.
    pub fn open_causes(&self) -> impl Iterator<Item = &Cause> {
        self.causes.open.iter().map(Arc::as_ref)
    }

    /// What it needs before any unstated recursion, alloca or missing callee. `None` where the input doesn't tell.
    pub fn least_bytes(&self) -> Option<u64> {
        (self.basis.has_calls() || self.usage.min_bytes > 0).then_some(self.usage.min_bytes)
    }

    /// Whether it has no bound for a cause that has a finding, rather than for want of machine code.
    pub fn is_unbounded(&self) -> bool {
        if self.basis.has_calls() { self.open_causes().next().is_some() } else { self.compiler_gave_up() }
    }

    /// Whether its formulas give a bound once the depths are known.
    pub fn lacks_only_depths(&self) -> bool {
        matches!(self.basis, Basis::Linked | Basis::Relocatable) && !self.causes.lacks_more_than_depths
    }

    /// Whether the compiler said that its stack size cannot be statically determined.
    pub fn compiler_gave_up(&self) -> bool {
        self.compiler_stack == CompilerStack::Unknown
    }

    /// Whether it is a kernel whose bound, or else what it needs without recursing, is above what it gets.
    pub fn overflows(&self) -> bool {
        self.is_kernel && self.basis.has_calls() && self.usage.min_bytes > self.available_bytes
    }

    /// The stack limit that it needs the program to set, as far as that is known. 0 where the driver sees to it.
    pub fn limit_needed(&self) -> u64 {
        let relies_on_limit =
            self.is_kernel && self.basis.has_calls() && self.usage.min_bytes > self.reserved_at_launch;
        if relies_on_limit { self.usage.min_bytes } else { 0 }
    }

    /// The stack that every thread must have once this kernel runs, whether the driver or the limit provides it.
    pub fn held_bytes(&self) -> u64 {
        self.usage.min_bytes.max(self.reserved_at_launch)
    }

    /// The GPU to give its costs for: the one that the user chose, or else a typical one of its architecture.
    pub fn gpu(&self, chosen: Option<Gpu>) -> Gpu {
        chosen.unwrap_or(Gpu::typical(self.arch.unwrap_or(Arch::new(90))))
    }

    /// The memory that such stacks take on that GPU.
    pub fn reserved_memory(&self, chosen: Option<Gpu>) -> u64 {
        self.gpu(chosen).reserved_bytes(self.held_bytes())
    }

    /// Spill stores and loads together.
    pub fn spill_bytes(&self) -> Option<u64> {
        Some(self.resources.spill_store_bytes?.saturating_add(self.resources.spill_load_bytes?))
    }

    /// The causes that only a proof bounds.
    pub fn proved_causes(&self) -> impl ExactSizeIterator<Item = &Cause> {
        self.causes.proved.iter().map(Arc::as_ref)
    }

    /// What it would be known to need if no depth were proved.
    pub fn unproved_usage(&self) -> &StackUsage {
        self.usage_without_proofs.as_deref().unwrap_or(&self.usage)
    }

    /// Where one recursion makes it overflow: the start of the shrinking argument above which it does.
    pub fn overflows_above(&self) -> Option<i128> {
        let first = self.proved_causes().next().filter(|_| self.overflows() && self.stack_bytes.is_some())?;
        let levels = self.unproved_usage().depth_covered_by(self.available_bytes)?;
        let is_alone = self.proved_causes().all(|cause| cause.cycle == first.cycle);
        first.depth.proved().filter(|_| is_alone)?.proof.start_that_exceeds(levels)
    }
}
