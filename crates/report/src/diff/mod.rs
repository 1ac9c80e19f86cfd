//! What changed from one build to the next, and which function did it.

mod capture;
mod change;
mod pair;
mod reason;
mod short_name;
mod snapshot;

pub use crate::key::Key;
pub use change::{Change, Diff, Figure, Status};
pub(crate) use pair::counterparts;
pub use reason::Reason;
pub use short_name::ShortName;
pub(crate) use snapshot::is_zero;
pub use snapshot::{Cause, Function, Gap, Id, Kernel, Snapshot, Step};
