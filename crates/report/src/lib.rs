//! The one [`Report`] that every command and format is a view of.
//!
//! A [`Collector`] turns each item of the input into a part that owns its data, so that the image can be dropped, and
//! joins the parts. Nothing here is put into words: a [`Diagnostic`] holds data.

mod account;
mod causes;
mod collect;
mod depth;
mod diagnostic;
pub mod diff;
pub mod fix;
pub mod graph;
mod item;
mod kernels;
mod key;
mod limit;
mod markers;
mod name;
mod options;
pub mod policy;
mod record;
mod report;
pub mod resources;
mod witness;

pub use account::{Account, InputError, LogSummary, NotAnalysed};
pub use causes::Causes;
pub use collect::{Collector, Part};
pub use depth::{Depth, ProvedDepth};
pub use diagnostic::{
    AcyclicReading, BaselineStatus, BudgetDetail, CauseDetail, Diagnostic, FalseAlarmReason, Figure, Kind, Label,
    LoggedWarnings, PathStep, Ruling, Severity, UnknownFigure, Unused,
};
pub use item::Item;
pub use kernels::{Kernels, Spread};
pub use limit::Limit;
pub use markers::MarkerFate;
pub use name::Name;
pub use options::{Detail, Options};
pub use record::{Basis, Cause, FunctionRecord, RecordId, Suppression};
pub use report::{NoBaseline, Report, Verdict};
pub use witness::Witness;
