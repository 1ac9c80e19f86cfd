//! Baselines: what they hold, their file, and how a build is set against one.

mod entry;
mod file;
mod matcher;

pub use entry::Baseline;
pub(super) use entry::BaselineEntry;
pub use file::is_baseline;
pub(super) use matcher::BaselineMatcher;
