//! What the user asks of a run.

use std::path::PathBuf;
use std::time::Duration;

use custack_analysis::Facts;
use custack_model::names::Pattern;

/// What to measure, and how.
pub struct Options {
    /// Only these kernels are measured; empty means all.
    pub kernels: Vec<Pattern>,
    /// The most launches of one kernel to measure.
    pub max_launches: Option<u32>,
    /// The limit to measure under, in place of what the free memory comfortably allows.
    pub stack_limit: Option<u32>,
    /// The facts of `custack.toml`, which the run puts to the test.
    pub facts: Facts,
    /// The limit that `custack.toml` says the program sets.
    pub stated_limit: Option<u64>,
    /// How long to wait for a kernel before giving up on measuring it.
    pub timeout: Duration,
    /// Whether names are shown whole.
    pub full_names: bool,
    /// The CUPTI library, in place of a search.
    pub cupti: Option<PathBuf>,
    /// Hears of each trouble at once, since the program may have hours to run.
    pub on_trouble: fn(&str),
}
