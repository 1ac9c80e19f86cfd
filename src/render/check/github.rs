//! The verdict as workflow commands, which GitHub Actions shows on the lines of a pull request.

use std::io::{self, Write};

use custack_model::names::printable;
use custack_report::{Report, Severity};

use super::host::{CodeHost, problems, prose};
use super::text;

/// Writes one annotation for each finding, then the summary.
pub fn write(out: &mut impl Write, report: &Report, config: Option<&str>, host: &CodeHost) -> io::Result<()> {
    for (_, finding) in problems(report) {
        let level = if finding.severity == Severity::Error { "error" } else { "warning" };
        write!(out, "::{level} ")?;
        if let Some((path, line)) = host.lines(&finding).first() {
            let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            write!(out, "file={},line={line},", property(&printable(&path)))?;
        }
        writeln!(out, "title=custack {}::{}", finding.code, data(&prose(&finding)))?;
    }
    let mut summary = anstream::StripStream::new(Vec::new());
    text::write_summary(&mut summary, report, config)?;
    out.write_all(&summary.into_inner())
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
