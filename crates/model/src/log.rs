//! What a build log says. It has figures and warnings, but no calls.

use std::sync::Arc;

use super::Arch;

/// The messages of ptxas and nvlink in one log, with repeats folded.
#[derive(Debug, Default)]
pub struct Log {
    /// In the order of their first lines.
    pub records: Vec<Record>,
    /// The limits that code went over, so that it was not built.
    pub resource_errors: Vec<ResourceError>,
    /// The figures of whole modules: global and constant memory.
    pub modules: Vec<Figures>,
    /// Lines of figures that could belong to more than one function, or to none.
    pub unattributed_lines: u64,
    /// Blocks without a warning that were not kept, to bound the memory.
    pub omitted_blocks: u64,
    /// Warned kernels that were not kept either: how many, by the symbol of a kept instance of their template.
    pub omitted_instances: Vec<(Arc<str>, usize)>,
}

impl Log {
    /// Whether the text says nothing about any function.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
            && self.resource_errors.is_empty()
            && self.modules.is_empty()
            && self.unattributed_lines == 0
    }
}

/// A kernel or a file that ptxas or nvlink refused, since it needs too much of something.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResourceError {
    /// None if the limit is on the whole file.
    pub kernel: Option<Arc<str>>,
    /// What it needs too much of.
    pub resource: Resource,
    /// What it needs and what it may have, in bytes or registers. None where the log doesn't say.
    pub used_and_limit: Option<(u64, u64)>,
    /// The line that first says so, from 1.
    pub line: u64,
}

/// What a kernel has a limited amount of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// Static shared memory.
    Shared,
    /// Local memory, which holds the frame.
    Local,
    /// Constant memory.
    Constant,
    /// The constants that ptxas itself moves to constant memory.
    OptimizerConstants,
    /// The kernel's parameters.
    Parameters,
    /// Registers, of which this function needs more than the kernel that calls it may have.
    Registers(Arc<str>),
}

/// What one tool said about one function.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// As the log spells it, with eaten underscores put back.
    pub symbol: Arc<str>,
    /// `None` where the log doesn't say.
    pub arch: Option<Arch>,
    /// Who printed it.
    pub tool: Tool,
    /// Whether the log shows it to be a kernel.
    pub is_kernel: bool,
    /// The figures that are surely this function's.
    pub figures: Figures,
    /// How often its stack size "cannot be statically determined".
    pub warnings: u64,
    /// Whether that warning was turned into an error, so that nothing was written.
    pub is_error: bool,
    /// For a kernel, the device functions that were listed with it.
    pub listed: Listed,
    /// The file that was being built, where the log proves it.
    pub output: Option<Arc<str>>,
    /// The line that first names it, from 1.
    pub line: u64,
}

/// The program that printed a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tool {
    /// The assembler.
    #[default]
    Ptxas,
    /// The device linker.
    Nvlink,
    /// The driver's JIT, or a paste that lost its prefixes.
    Unnamed,
}

/// The figures of a function or module. `None` is "the log doesn't say".
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Figures {
    /// Registers for each thread.
    pub registers: Option<u32>,
    /// Named barriers.
    pub barriers: Option<u32>,
    /// "stack frame": the function's own.
    pub frame_bytes: Option<u32>,
    /// ptxas's "cumulative stack size" or nvlink's "stack". Beside a warning it is not a bound.
    pub stack_bytes: Option<u32>,
    /// "spill stores".
    pub spill_store_bytes: Option<u32>,
    /// "spill loads".
    pub spill_load_bytes: Option<u32>,
    /// "smem".
    pub shared_bytes: Option<u32>,
    /// "lmem".
    pub local_bytes: Option<u32>,
    /// "gmem".
    pub global_bytes: Option<u64>,
    /// "cmem", as pairs of bank and bytes.
    pub constant_banks: Vec<(u32, u32)>,
}

impl Figures {
    /// Takes from `other` the figures that are missing here.
    pub fn fill(&mut self, other: &Self) {
        self.registers = self.registers.or(other.registers);
        self.barriers = self.barriers.or(other.barriers);
        self.frame_bytes = self.frame_bytes.or(other.frame_bytes);
        self.stack_bytes = self.stack_bytes.or(other.stack_bytes);
        self.spill_store_bytes = self.spill_store_bytes.or(other.spill_store_bytes);
        self.spill_load_bytes = self.spill_load_bytes.or(other.spill_load_bytes);
        self.shared_bytes = self.shared_bytes.or(other.shared_bytes);
        self.local_bytes = self.local_bytes.or(other.local_bytes);
        self.global_bytes = self.global_bytes.or(other.global_bytes);
        if self.constant_banks.is_empty() {
            self.constant_banks.clone_from(&other.constant_banks);
        }
    }
}

/// Device functions that ptxas listed with a kernel. The log doesn't say who calls whom.
#[derive(Clone, Debug, Default)]
pub struct Listed {
    /// How many there were.
    pub count: u32,
    /// The few with the largest frames, largest first.
    pub largest: Vec<(Arc<str>, Option<u32>)>,
}

impl Listed {
    const KEPT: usize = 4;

    /// Counts a function, and keeps it if its frame is among the largest.
    pub fn add(&mut self, symbol: &Arc<str>, frame_bytes: Option<u32>) {
        self.count = self.count.saturating_add(1);
        let rank = self.largest.partition_point(|(_, larger)| *larger >= frame_bytes);
        if rank < Self::KEPT {
            self.largest.truncate(Self::KEPT - 1);
            self.largest.insert(rank, (symbol.clone(), frame_bytes));
        }
    }
}
