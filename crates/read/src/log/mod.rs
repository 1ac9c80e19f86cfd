//! Reads what ptxas and nvlink printed, from a build log of any size.
//!
//! `lines` cleans the text, `messages` mends wrapped lines, `grammar` reads each message,
//! `job` works out which function a figure belongs to, and `table` folds the repeats.

mod build_step;
mod claims;
mod cursor;
mod grammar;
mod job;
mod lines;
mod messages;
mod resource_error;
mod symbol;
mod table;

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use custack_model::log::Log;
use job::Job;
pub use table::Keep;
use table::Table;

/// What to say of a text that [`Log::is_empty`].
pub const NO_MESSAGES: &str = "it is text with no device code, no stack warning and no figures of ptxas or nvlink \
    (a build prints those with -Xptxas -v, on standard error)";

/// Reads a log to its end. Text that is no message of ptxas or nvlink is passed over.
pub fn read(input: impl BufRead, keep: Keep) -> io::Result<Log> {
    let mut table = Table::new(keep);
    let mut jobs = BTreeMap::<u16, Job>::new();
    messages::for_each(input, |message, place| jobs.entry(place.job).or_default().take(message, place, &mut table))?;
    for job in jobs.values_mut() {
        job.flush(&mut table);
    }
    Ok(table.finish())
}
