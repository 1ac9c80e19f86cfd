//! Tells how much stack each CUDA kernel needs, and why when the compiler can't.
//!
//! [`analyse`] reads some files, and returns the [`Report`] that every command of `custack` is a view of:
//!
//! ```
//! use custack::{Claim, Code, Fact, Options, Verdict};
//!
//! let mut options = Options::default();
//! options.settings.facts = [Fact::stated("bvh::traverse".parse()?, Claim::Depth(32))].into_iter().collect();
//! let report = custack::analyse(&["examples/bvh.cubin".into()], &options);
//!
//! assert_eq!(report.verdict(), Verdict::Unsafe);
//! assert_eq!(report.diagnostics[0].code(), Code::Recursion);
//! assert_eq!(report.records[0].stack_bytes, report.limit.bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analyse;
mod commands;
mod fix;
mod glossary;
mod pipeline;
mod render;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod signal_relay;
mod wording;
mod wrap;

pub use analyse::{analyse, analyse_bytes};
#[doc(hidden)]
pub use commands::main;
pub use custack_analysis::{Facts, Gpu, Settings, StackUsage};
pub use custack_model::names::Pattern;
pub use custack_model::{Arch, Claim, Code, CompilerStack, Fact, FactSource, ImageLocation};
pub use custack_report::policy::{Baseline, Config, Policy};
pub use custack_report::{
    Account, Cause, Detail, Diagnostic, FunctionRecord, Kind, Limit, Name, Options, RecordId, Report, Severity, Verdict,
};
pub use render::text::write as write_text;
