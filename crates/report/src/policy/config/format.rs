//! The keys of `custack.toml`. Their comments become the descriptions in its JSON schema.

use std::collections::BTreeMap;

use custack_model::Code;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::bytes::Bytes;
use super::values::{ArchName, Filled, Name, OneOrMany, PathGlob, Percent, Positive};

/// The findings that an exception can accept.
pub const ALLOWABLE: [Code; 8] = [
    Code::Recursion,
    Code::IndirectRecursion,
    Code::Alloca,
    Code::UnresolvedCall,
    Code::StackOverflow,
    Code::FalseAlarm,
    Code::CompilerWarning,
    Code::NotAnalysed,
];

/// Values keyed by the name of a function.
pub type ByName<T> = BTreeMap<Spanned<Name>, T>;

/// What a CUDA program promises about its stack, and what its kernels may use.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "custack.toml")]
pub struct File {
    /// The version of this format. A file without one has version 1.
    #[schemars(range(min = 1, max = 1))]
    pub version: Option<u32>,
    /// The bytes of stack that the program sets with cudaLimitStackSize. The default is 1024.
    #[schemars(with = "Option<Bytes>")]
    pub stack_limit: Option<Spanned<Bytes>>,
    /// The GPU for which the memory cost of a limit is given, such as "h100" or "sm_86, 38 SMs, 8 GB".
    #[schemars(with = "Option<String>")]
    pub gpu: Option<Spanned<String>>,
    /// Tables of function pointers that keep their initialisers.
    #[schemars(with = "Vec<Name>")]
    pub const_tables: Vec<Spanned<Name>>,
    /// For a recursive function, the most times that it is on the stack at once.
    #[schemars(with = "BTreeMap<String, Positive>")]
    pub depth: ByName<Positive>,
    /// For a method and its overrides, the most times that they are on the stack at once, in all.
    #[schemars(with = "BTreeMap<String, Positive>")]
    pub nesting: ByName<Positive>,
    /// For a function that calls alloca, the most bytes that one call of it asks for.
    #[schemars(with = "BTreeMap<String, Bytes>")]
    pub alloca: ByName<Bytes>,
    /// For a function that is not in the input, the most bytes of stack that it and its callees use.
    #[schemars(with = "BTreeMap<String, Bytes>")]
    pub frame: ByName<Bytes>,
    /// For a function that calls through pointers, every function that those calls can reach.
    #[schemars(with = "BTreeMap<String, Vec<Name>>")]
    pub calls: ByName<Vec<Spanned<Name>>>,
    /// Findings that are accepted.
    #[schemars(with = "Vec<Exception>")]
    pub allow: Vec<Spanned<Exception>>,
    /// What kernels may use. A kernel must keep to every budget that matches it.
    #[schemars(with = "Vec<Budget>")]
    pub budget: Vec<Spanned<Budget>>,
}

/// Accepts a finding.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Exception {
    /// The code of the finding. "recursion" also accepts "indirect-recursion".
    #[serde(alias = "code")]
    #[schemars(with = "String", extend("enum" = ALLOWABLE))]
    pub finding: Code,
    /// The function at fault; for "stack-overflow", "false-alarm" and "compiler-warning", the kernel.
    pub function: Option<Name>,
    /// For "not-analysed": a glob for the end of the path of the file, or of its member in an archive.
    pub input: Option<PathGlob>,
    /// The architectures that this holds for. The default is all.
    #[serde(default)]
    pub arch: OneOrMany<ArchName>,
    /// Why it is safe.
    pub reason: Filled,
}

/// Bounds what kernels use. A figure that is not known breaks its budget.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Budget {
    /// The kernels that this holds for. The default is all.
    #[serde(default)]
    pub kernel: OneOrMany<Name>,
    /// Kernels that it does not hold for.
    #[serde(default)]
    pub except: OneOrMany<Name>,
    /// The architectures that it holds for. The default is all.
    #[serde(default)]
    pub arch: OneOrMany<ArchName>,
    /// The most bytes of stack for each thread.
    #[schemars(with = "Option<Bytes>")]
    pub stack: Option<Spanned<Bytes>>,
    /// The most registers for each thread.
    #[schemars(with = "Option<u64>")]
    pub registers: Option<Spanned<u64>>,
    /// The most bytes of spill stores, and of spill loads.
    #[schemars(with = "Option<Bytes>")]
    pub spills: Option<Spanned<Bytes>>,
    /// The most bytes of static shared memory for each block.
    #[schemars(with = "Option<Bytes>")]
    pub shared: Option<Spanned<Bytes>>,
    /// The least theoretical occupancy, in per cent.
    #[schemars(with = "Option<Percent>")]
    pub occupancy: Option<Spanned<Percent>>,
    /// The threads in a block, for the occupancy.
    #[schemars(range(min = 1, max = 1024))]
    pub block_size: Option<u32>,
    /// The bytes of dynamic shared memory for each block, for the occupancy.
    pub dynamic_shared: Option<Bytes>,
    /// Why the budget is there. It is printed when the budget is broken.
    pub reason: Option<Filled>,
}
