//! The figures of one function, and of one module.

use std::sync::{Arc, OnceLock};

use custack_analysis::occupancy::Occupancy;
use custack_model::{Arch, ImageLocation, ModuleMemory, Resources, Storage, names};
use serde::Serialize;
use serde::ser::SerializeMap;

use super::Breakdown;

/// A symbol. A library repeats it for each architecture, so rows share it, and it is demangled when first shown.
#[derive(Debug)]
pub struct Name {
    symbol: Arc<str>,
    is_full: bool,
    shown: OnceLock<String>,
    template: OnceLock<String>,
}

impl Name {
    pub(super) fn new(symbol: Arc<str>, is_full: bool) -> Self {
        Self { symbol, is_full, shown: OnceLock::new(), template: OnceLock::new() }
    }

    /// As the input has it.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// For people. It may hold control characters.
    pub fn shown(&self) -> &str {
        self.shown.get_or_init(|| if self.is_full { names::full(&self.symbol) } else { names::short(&self.symbol) })
    }

    /// What it has in common with the other instances of its template.
    pub fn template(&self) -> &str {
        self.template.get_or_init(|| names::qualified_name(&self.symbol))
    }
}

impl Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("symbol", self.symbol())?;
        map.serialize_entry("name", self.shown())?;
        map.end()
    }
}

/// What a row's figures were read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Machine code that is ready to load.
    Linked,
    /// Machine code whose registers and shared memory may still grow at the device link.
    Relocatable,
    /// A cubin whose instructions custack does not decode.
    Undecoded,
    /// PTX, which has no registers or frames yet.
    Ptx,
    /// What ptxas printed.
    PtxasLog,
    /// What nvlink printed.
    NvlinkLog,
}

/// One function of one image. `None` is "the input doesn't say".
#[derive(Debug, Serialize)]
pub struct Row {
    /// Where its image was found.
    #[serde(flatten, serialize_with = "file_and_member")]
    pub origin: Arc<ImageLocation>,
    /// Its symbol and name.
    #[serde(flatten)]
    pub name: Arc<Name>,
    /// The architecture.
    pub arch: Option<Arch>,
    /// Whether the host can launch it.
    pub kernel: bool,
    /// For a device function that was copied into a kernel, that kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloned_into: Option<Arc<Name>>,
    /// What the figures were read from.
    pub basis: Basis,
    /// The compiler's figures.
    #[serde(flatten)]
    pub resources: Resources,
    /// custack's bound on the stack of the function and its callees, under the stated facts.
    pub stack_bytes: Option<u64>,
    /// Where there is no bound, the stack that is needed without any recursion, `alloca` or missing callee.
    pub least_stack_bytes: Option<u64>,
    /// The compiler's figure for the stack.
    pub compiler_stack_bytes: Option<u64>,
    /// Whether the stack has no bound for a cause that `explain` gives, rather than for want of machine code.
    pub unbounded: bool,
    /// For a kernel whose block size is known.
    pub occupancy: Option<Box<Occupancy>>,
    /// The index of its image in [`Report::modules`](super::Report::modules).
    pub module: Option<usize>,
    /// For a kernel that was asked for by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breakdown: Option<Box<Breakdown>>,
}

impl Row {
    /// The best figure that there is for the stack, whether it is a bound or not.
    pub fn any_stack_bytes(&self) -> Option<u64> {
        self.stack_bytes.or(self.least_stack_bytes).or(self.compiler_stack_bytes)
    }

    /// Spill stores and loads together.
    pub fn spill_bytes(&self) -> Option<u64> {
        Some(self.resources.spill_store_bytes?.saturating_add(self.resources.spill_load_bytes?))
    }
}

/// What the kernels of one image share.
#[derive(Debug, Serialize)]
pub struct ModuleRow {
    /// Where its image was found.
    #[serde(flatten, serialize_with = "file_and_member")]
    pub origin: Arc<ImageLocation>,
    /// Where the image starts in its file or member, if that holds more than the image.
    pub offset: Option<u64>,
    /// The architecture.
    pub arch: Option<Arch>,
    /// Global and constant memory.
    #[serde(flatten)]
    pub memory: ModuleMemory,
    /// Its variables, largest first, where one of its kernels has a breakdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variables: Option<Vec<NamedVariable>>,
}

/// A variable that takes room on the GPU.
#[derive(Debug, Serialize)]
pub struct NamedVariable {
    /// Its symbol and name.
    #[serde(flatten)]
    pub name: Arc<Name>,
    /// Where it lives.
    pub storage: Storage,
    /// Its size.
    pub bytes: u64,
}

fn file_and_member<S: serde::Serializer>(origin: &ImageLocation, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("input", Some(&origin.input)), ("member", origin.member.as_ref())])
}
