//! The integration tests, in one binary. Their inputs are in `tests/fixtures`.
//!
//! Plain `cargo test` runs those that need nothing but Rust. The others are marked `#[ignore]` with what they need:
//! `scripts/test` runs them too, but for the modules `gpu` and `corpus`, which run only by name.

mod account;
mod advice;
mod agreement;
mod bound;
mod browser;
mod cases;
mod check;
mod config;
mod corpus;
mod coverage;
mod decoder;
mod depth;
mod diff;
mod doc;
mod explain;
#[cfg(target_os = "linux")]
mod fix;
mod flow;
mod front_ends;
mod gpu;
mod graph;
mod input;
mod input_damage;
mod lifter;
mod log_reader;
mod logs;
mod markers;
mod names;
mod occupancy;
mod packages;
mod pointers;
mod precedence;
mod ptx;
mod ptx_reader;
mod quoting;
mod resources;
#[cfg(target_os = "linux")]
mod run;
mod shell;
mod soundness;
mod stack_arguments;
mod subjects;
mod support;
#[cfg(unix)]
mod wrap;
