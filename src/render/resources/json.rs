//! The report, for programs.

use std::io::{self, Write};

use custack_report::resources::{ModuleRow, Report, Row};
use serde::Serialize;

use crate::render::json::{Image, SCHEMA_VERSION, image};

#[derive(Serialize)]
struct Document<'r> {
    schema_version: u32,
    functions: &'r [Row],
    modules: &'r [ModuleRow],
    not_analysed: Vec<Image<'r>>,
    notes: &'r [String],
}

/// Writes the report as one JSON document.
pub fn write_json(out: &mut impl Write, report: &Report) -> io::Result<()> {
    report.prepare_names();
    let Report { functions, modules, not_analysed, notes, .. } = report;
    let not_analysed = not_analysed.iter().map(image).collect();
    let document = Document { schema_version: SCHEMA_VERSION, functions, modules, not_analysed, notes };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}
