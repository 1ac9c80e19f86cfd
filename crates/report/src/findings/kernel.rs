//! What is known of one kernel in one image.

use custack_analysis::{AnalysedModule, Settings, StackUsage};
use custack_model::{Arch, CompilerStack, FunctionId, ImageLocation, ModuleKind, names};
use serde::Serialize;

use super::Code;

/// A cause that a kernel reaches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KernelCause {
    /// Its kind.
    pub kind: Code,
    /// The symbols of the cycle, or of the function at fault, without clone wrappers. Kernels share the list.
    pub functions: std::sync::Arc<[String]>,
    /// Whether the user's facts bound it.
    pub stated: bool,
}

/// One kernel in one image.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Where the image is.
    pub origin: ImageLocation,
    /// Its mangled name.
    pub symbol: String,
    /// What the image is for.
    pub arch: Option<Arch>,
    /// What the image is.
    pub kind: ModuleKind,
    /// What the compiler says of its stack.
    pub compiler_stack: CompilerStack,
    /// custack's bound under the user's facts.
    pub stack_bytes: Option<u64>,
    /// What it needs, as far as that is known.
    pub need: StackUsage,
    /// What the driver reserves for it however low the limit is.
    pub reserved_at_launch: u64,
    /// What leaves its stack without a bound, or would without the user's facts.
    pub causes: Vec<KernelCause>,
}

impl Kernel {
    /// The kernel, without its causes.
    pub fn new(unit: &AnalysedModule, id: FunctionId) -> Self {
        Self {
            origin: unit.origin(id).clone(),
            symbol: unit.module[id].symbol.to_string(),
            arch: unit.module.arch,
            kind: unit.module.kind,
            compiler_stack: unit.module[id].compiler_stack,
            stack_bytes: unit.analysis.bound(id),
            need: unit.analysis.need(id),
            reserved_at_launch: unit.reserved_at_launch(id),
            causes: Vec::new(),
        }
    }

    /// The stack that it is sure to get under the user's limit.
    pub fn available_bytes(&self, settings: &Settings) -> u64 {
        self.reserved_at_launch.max(settings.limit())
    }

    /// Whether its bound, or else what it needs without recursing, is above that.
    pub fn overflows(&self, settings: &Settings) -> bool {
        self.need.min_bytes > self.available_bytes(settings)
    }

    /// The stack limit that it needs the program to set, as far as that is known. 0 where the driver sees to it.
    pub fn limit_needed(&self) -> u64 {
        if self.need.min_bytes > self.reserved_at_launch { self.need.min_bytes } else { 0 }
    }
}

/// The sorted symbols of `functions`, without clone wrappers.
pub(super) fn symbols(unit: &AnalysedModule, functions: &[FunctionId]) -> Vec<String> {
    let mut symbols: Vec<_> =
        functions.iter().map(|&id| names::strip_clone_prefix(&unit.module[id].symbol).to_owned()).collect();
    symbols.sort_unstable();
    symbols.dedup();
    symbols
}
