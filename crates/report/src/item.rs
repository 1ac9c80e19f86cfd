//! One piece of the input.

use custack_analysis::AnalysedModule;
use custack_model::log::Log;
use custack_model::{Arch, ImageLocation};
use custack_read::input::Unreadable;

/// What the input holds.
pub enum Item<'i, 'a> {
    /// Code, with its analysis.
    Code(&'i AnalysedModule<'a>),
    /// A build log.
    Log(ImageLocation, Log),
    /// An image that can't be read, and why.
    Unreadable(ImageLocation, Option<Arch>, Unreadable),
}
