//! Tells how much stack each CUDA kernel needs, and why when the compiler can't.
//!
//! A [`pipeline::Pipeline`] finds the device code in some files and hands each piece, analysed, to a closure. A
//! [`findings::Survey`] of each, joined in a [`findings::Report`], is what `custack explain` prints:
//!
//! ```
//! use custack_analysis::Settings;
//! use custack_report::findings::{Code, Report, Survey};
//! use custack::pipeline::Pipeline;
//!
//! let mut settings = Settings::default();
//! settings.facts = [custack_model::Fact::stated("bvh::traverse".parse()?, custack_model::Claim::Depth(32))].into_iter().collect();
//! let scanned = Pipeline::new(&settings).run(&["examples/bvh.cubin".into()], |item| Survey::of(item, &settings));
//! assert!(scanned.errors.is_empty());
//!
//! let report = Report::new(scanned.results, &settings);
//! assert_eq!(report.findings[0].code, Code::Recursion);
//! assert_eq!(report.kernels[0].stack_bytes, Some(report.limit.bytes));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For the call graph itself, match on the [`pipeline::Item`] and use its [`analysis::AnalysedModule`].

pub mod commands;
pub mod glossary;
pub mod pipeline;
pub mod render;
#[cfg(target_os = "linux")]
pub mod run;
pub mod wrap;
