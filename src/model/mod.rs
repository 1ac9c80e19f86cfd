//! What every reader produces and the analysis consumes: functions, their frames and their calls.

mod arch;

pub use arch::Arch;
