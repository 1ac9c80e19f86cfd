//! The views of `custack resources`.

mod breakdown;
pub mod csv;
pub mod json;
mod order;
mod overview;
mod writer;

use std::io::{self, Write};

pub use breakdown::memory_as_text;
use custack_report::{FunctionRecord, Report};
pub use order::SortKey;
use writer::Writer;
pub use writer::{USUAL_ROWS, View};

use crate::wording::{self, verdict};

/// Writes the tables of the sorted `rows`, then the breakdowns, then what they leave out.
pub fn write(out: &mut impl Write, report: &Report, rows: &[&FunctionRecord], view: View) -> io::Result<()> {
    let mut page = Writer::new(out, view);
    let (kernels, functions) = rows.split_at(rows.partition_point(|row| row.is_kernel));
    overview::write(&mut page, report, kernels, functions)?;
    breakdown::write(&mut page, report, kernels)?;
    let gaps = [wording::gaps(report, |text| page.name(text)), verdict::log_caveats(report)].concat();
    if !gaps.is_empty() {
        page.heading(1, "Left out")?;
    }
    gaps.iter().try_for_each(|gap| page.say(gap))
}
