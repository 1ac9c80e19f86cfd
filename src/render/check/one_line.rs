//! The rulings with one line for each finding, for editors.

use std::io::{self, Write};

use custack_report::Report;

use super::host::problems;
use super::text;
use crate::render::one_line::{self, Dialect};

/// Writes what fails and what is unused, then the summary.
pub fn write(out: &mut impl Write, report: &Report, config: Option<&str>, dialect: Dialect) -> io::Result<()> {
    for (diagnostic, finding) in problems(report) {
        one_line::write(out, dialect, &finding, one_line::input(report, diagnostic))?;
    }
    text::write_summary(out, report, config)
}
