//! Turns analyses into findings: one for each cause, in words that every format shares.

mod causes;
mod compiler_warning;
mod describe;
mod false_alarm;
mod finding;
mod kernel;
mod limit;
mod logged;
mod markers;
pub mod not_analysed;
mod overflow;
pub(crate) mod pointers;
mod report;
mod survey;
pub mod unused;

pub(crate) use causes::TYPICAL_DEPTH;
pub use describe::Describer;
pub use finding::{Code, Finding, Label, Note, Severity};
pub use kernel::{Kernel, KernelCause};
pub use limit::{Limit, how_to_set_limit};
pub use logged::LogSummary;
pub use markers::MarkerUse;
pub use not_analysed::NotAnalysed;
pub use report::Report;
pub use survey::{Survey, Totals};

pub use crate::english as words;
