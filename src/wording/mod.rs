//! Puts a report into the English that every format shares.

mod budget;
mod causes;
mod compiler_warning;
mod depth;
mod describe;
pub mod english;
mod false_alarm;
mod finding;
pub mod fix;
pub mod front_end;
mod limit;
mod not_analysed;
mod resource_error;
pub mod stack;
mod unused;
pub mod verdict;

pub use causes::{evidence, subject};
pub use describe::{describe, describe_failure, describe_in_build};
pub use finding::{Finding, Label, NamedBy};
pub use front_end::how_to_set_limit;
pub use limit::{advice, memory_notes};
pub use not_analysed::gaps;
pub use unused::nearest;
