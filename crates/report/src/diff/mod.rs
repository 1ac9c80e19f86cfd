//! What changed from one build to the next, and which function did it.

mod capture;
mod change;
mod pair;
mod reason;
mod snapshot;

pub use capture::{Camera, bytes_per_level, culprit, file_name};
pub use change::{Change, Diff, Figure, Status};
pub use pair::counterparts;
pub use reason::Reason;
pub use snapshot::{Cause, Function, Gap, Id, Kernel, Snapshot, Step, is_zero};
