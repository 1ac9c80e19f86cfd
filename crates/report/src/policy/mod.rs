//! Decides which diagnostics fail a build: by `custack.toml`, the markers in the source, and a baseline.

mod baseline;
mod budget;
pub mod config;
mod error;
mod judge;
mod rules;
mod suppression;
mod unused;

pub use baseline::{Baseline, is_baseline};
pub(crate) use budget::BudgetViolation;
pub use config::Config;
pub use error::FileError;
pub(crate) use judge::{judge, not_analysed};
pub use rules::Policy;
pub(crate) use rules::PolicyUse;
pub(crate) use unused::unused;
