//! `--format html`, which `explain` and `resources` share.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use custack_analysis::Settings;
use custack_analysis::occupancy::Launch;
use custack_report::findings::Survey;
use custack_report::resources::{self, Collector, SortKey};

use super::error::Result;
use super::session::{self, Outcome, plain_stdout};
use crate::pipeline::Item;
use crate::render::html::{self, Page, Trees};

/// What `resources` can ask of the table.
#[derive(Clone, Copy, Default)]
pub struct TableOptions {
    pub launch: Launch,
    pub sort: SortKey,
    pub top: Option<usize>,
}

pub fn run(inputs: &[PathBuf], settings: Settings, table: TableOptions) -> Result<ExitCode> {
    let settings = &Settings { resources: true, ..settings };
    let collector = Collector::new(settings, table.launch);
    let Outcome { value: parts, had_trouble } = session::visit(inputs, settings, |item| {
        let trees =
            if let Item::Code(unit) = item { Trees::of(unit, settings, &collector.names) } else { Trees::default() };
        (trees, collector.part(&item), Survey::of(item, settings))
    })?;
    let (trees, rows, surveys): (Vec<_>, Vec<_>, Vec<_>) = parts.into_iter().collect();
    let findings = session::conclude(Outcome { value: surveys, had_trouble }, inputs, settings)?;
    let mut rows = resources::Report::new(rows, table.sort);
    let resources = rows.first(table.top);
    let mut out = plain_stdout();
    let page =
        Page { inputs, settings, findings: &findings.value, resources, sort: table.sort, trees: &trees, had_trouble };
    html::write(&mut out, page)?;
    out.flush()?;
    Ok(findings.status())
}
