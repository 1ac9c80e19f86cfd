//! One line for each function. An empty cell is a figure that the input doesn't hold.

use std::collections::BTreeSet;
use std::io::{self, Write};

use custack_model::names::printable;
use custack_report::{Basis, FunctionRecord, Report};

type Column = (&'static str, fn(&FunctionRecord) -> String);

const COLUMNS: [Column; 17] = [
    ("input", |row| text(&row.location.to_string())),
    ("symbol", |row| text(row.name.symbol())),
    ("name", |row| text(row.name.shown())),
    ("arch", |row| cell(row.arch)),
    ("kernel", |row| row.is_kernel.to_string()),
    ("registers", |row| cell(row.resources.registers)),
    ("frame_bytes", |row| cell(row.resources.frame_bytes)),
    ("stack_bytes", |row| cell(row.stack_bytes)),
    ("least_stack_bytes", |row| cell(row.least_bytes())),
    ("compiler_stack_bytes", |row| cell(row.compiler_stack.bytes())),
    ("spill_store_bytes", |row| cell(row.resources.spill_store_bytes)),
    ("spill_load_bytes", |row| cell(row.resources.spill_load_bytes)),
    ("shared_bytes", |row| cell(row.resources.shared_bytes)),
    ("reserved_shared_bytes", |row| row.resources.reserved_shared_bytes.to_string()),
    ("barriers", |row| cell(row.resources.barriers)),
    ("block_size", |row| cell(row.occupancy.as_ref().map(|occupancy| occupancy.block_size))),
    ("occupancy_percent", |row| cell(row.occupancy.as_ref().map(|occupancy| format!("{:.1}", occupancy.percent())))),
];

/// The banks that nvcc uses always have a column, so that the columns stay put.
const USUAL_BANKS: [u32; 4] = [0, 2, 3, 4];

/// Writes every row. A bank's column holds the kernel's own bytes, or else its module's.
pub fn write(out: &mut impl Write, report: &Report, rows: &[&FunctionRecord]) -> io::Result<()> {
    report.prepare_names();
    let own = rows.iter().map(|row| &row.resources.constant_banks);
    let used = own.chain(report.modules.iter().map(|module| &module.memory.constant_banks)).flat_map(|it| it.iter());
    let others: BTreeSet<_> = used.map(|(bank, _)| bank).filter(|bank| !USUAL_BANKS.contains(bank)).collect();
    let banks: Vec<_> = USUAL_BANKS.into_iter().chain(others).collect();

    let mut writer = csv::Writer::from_writer(out);
    let titles = COLUMNS.iter().map(|(title, _)| *title).chain(["module_global_bytes"]).map(String::from);
    writer.write_record(titles.chain(banks.iter().map(|bank| format!("cmem{bank}_bytes")))).map_err(into_io)?;
    for row in rows {
        let memory = report.module_of(row).map(|module| &module.memory);
        let is_complete = row.is_kernel && matches!(row.basis, Basis::Linked | Basis::Relocatable | Basis::Undecoded);
        let bank = |&bank: &u32| {
            let bytes = row.resources.constant_banks.get(bank).or_else(|| memory?.constant_banks.get(bank));
            cell(bytes.or(is_complete.then_some(0)))
        };
        let cells = COLUMNS.iter().map(|(_, cell)| cell(row)).chain([cell(memory.and_then(|it| it.global_bytes))]);
        writer.write_record(cells.chain(banks.iter().map(bank))).map_err(into_io)?;
    }
    writer.flush()
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A spreadsheet would run a cell that starts like a formula.
fn text(text: &str) -> String {
    let quote = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{quote}{}", printable(text))
}

/// Keeps the kind of the error, by which a closed pipe is known.
fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
