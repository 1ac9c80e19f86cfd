//! The tables of kernels, device functions and modules.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use custack_analysis::occupancy::{Limit, Occupancy};
use custack_model::ConstantBanks;
use custack_report::resources::ModuleRecord;
use custack_report::{Basis, FunctionRecord, Report};

use super::order::{Folded, fold};
use super::writer::{Writer, figure, unless_zero};
use crate::render::table::{Cells, Table};
use crate::wording::english::{count, on_arch};
use crate::wording::stack;

/// Whether a row needs a note, and the note.
type Note = (fn(&FunctionRecord) -> bool, &'static str);

const NOTES: [Note; 10] = [
    (|row| row.is_unbounded(), "≥ no bound: `custack explain` says why."),
    (|row| stack(row).ends_with('*'), "* the compiler's figure, unchecked: it can leave out recursion and alloca."),
    (
        |row| row.spill_bytes().is_none() && matches!(row.basis, Basis::Linked | Basis::Relocatable),
        "? spills: this toolkit didn't mark them. CUDA 12.9 and later do.",
    ),
    (|row| row.basis == Basis::Undecoded, "? custack does not decode the instructions of every architecture."),
    (
        |row| row.basis == Basis::Ptx,
        "? PTX has no registers or spills yet, and ≥ its least stack. Compile it to a cubin.",
    ),
    (|row| row.basis.is_log() && stack(row) == "?", "? the log doesn't say."),
    (|row| row.is_kernel && row.basis == Basis::Relocatable, "The device link can raise registers and shared memory."),
    (|row| row.resources.reserved_shared_bytes > 0, "smem includes 1024 bytes that are the driver's, as in cuobjdump."),
    (assumes_no_dynamic_shared, "Occupancy assumes no dynamic shared memory; `--dynamic-shared BYTES` states it."),
    (
        |row| row.is_kernel && row.module.is_some() && row.occupancy.is_none() && row.breakdown.is_none(),
        "`--block-size N` adds occupancy, and `--kernel NAME` a breakdown.",
    ),
];

fn assumes_no_dynamic_shared(row: &FunctionRecord) -> bool {
    let by_block_size = row.breakdown.iter().flat_map(|breakdown| &breakdown.occupancy_by_block_size);
    let mut shown = row.occupancy.as_deref().into_iter().chain(by_block_size);
    row.provenance.launch.is_none() && shown.any(|occupancy| occupancy.dynamic_shared_bytes == 0)
}

pub(super) fn write(
    page: &mut Writer<impl Write>,
    report: &Report,
    kernels: &[&FunctionRecord],
    functions: &[&FunctionRecord],
) -> io::Result<()> {
    if kernels.is_empty() {
        page.heading(1, "No kernels")?;
    }
    let mut shown = write_rows(page, report, kernels, "kernel")?;
    // A breakdown lists its callees and its module's variables.
    if kernels.iter().all(|kernel| kernel.breakdown.is_none()) {
        shown.extend(write_rows(page, report, functions, "device function")?);
        write_modules(page, &report.modules)?;
    }
    let notes: Vec<_> = NOTES.iter().filter(|(applies, _)| shown.iter().any(|row| applies(row))).collect();
    if !notes.is_empty() && !page.view.is_markdown {
        page.say("")?;
    }
    let escape = if page.view.is_markdown { r"\*" } else { "*" };
    notes.into_iter().try_for_each(|(_, note)| page.say(&note.replace('*', escape)))
}

/// Returns the rows that it showed.
fn write_rows<'r>(
    page: &mut Writer<impl Write>,
    report: &Report,
    rows: &[&'r FunctionRecord],
    noun: &str,
) -> io::Result<Vec<&'r FunctionRecord>> {
    let Some(first) = rows.first() else { return Ok(Vec::new()) };
    let all = if page.view.folds { fold(rows) } else { rows.iter().map(|&row| Folded { row, count: 1 }).collect() };
    let shown = page.top(&all);
    let mut table = Table::of(shown);
    let sole_arch = first.arch.filter(|_| rows.iter().all(|row| row.arch == first.arch));
    if sole_arch.is_none() {
        table.column("arch", Cells::Words, |it| figure(it.row.arch));
    }
    add_figures(&mut table, shown, first.is_kernel);
    if first.is_kernel {
        table.column("reserves", Cells::Figures, |it| stack::memory_cell(it.row, report.settings.gpu));
    }
    if rows
        .iter()
        .any(|row| (&row.location.input, &row.location.member) != (&first.location.input, &first.location.member))
    {
        table.optional("input", Cells::Names, |it| it.row.location.file_name().into());
    }
    table.column("worst of", Cells::Figures, |it| if it.count > 1 { it.count.to_string() } else { String::new() });
    table.column(noun, Cells::Names, |it| it.row.title());

    page.heading(1, &(count(rows.len(), noun) + &on_arch(sole_arch)))?;
    page.table(table, all.len())?;
    Ok(shown.iter().map(|it| it.row).collect())
}

fn add_figures<'r>(table: &mut Table<Folded<'r>>, shown: &[Folded<'r>], are_kernels: bool) {
    if are_kernels {
        table.column("regs", Cells::Figures, |it| figure(it.row.resources.registers));
    }
    table.column("frame", Cells::Figures, |it| figure(it.row.resources.frame_bytes));
    table.column("stack", Cells::Figures, |it| stack(it.row));
    table.column("spill st/ld", Cells::Figures, |it| spills(it.row));
    if !are_kernels {
        return;
    }
    table.column("smem", Cells::Figures, |it| figure(it.row.resources.shared_bytes));
    table.column("lmem", Cells::Figures, |it| unless_zero(it.row.resources.local_bytes.unwrap_or(0)));
    let occupancy =
        |it: &Folded, cell: fn(&Occupancy) -> String| it.row.occupancy.as_deref().map(cell).unwrap_or_default();
    table.column("occ", Cells::Figures, |it| occupancy(it, |occupancy| format!("{:.0}%", occupancy.percent())));
    table.optional("limit", Cells::Words, |it| occupancy(it, short_limits));
    table.optional("block", Cells::Figures, |it| occupancy(it, |occupancy| occupancy.block_size.to_string()));
    table.optional("bars", Cells::Figures, |it| figure(it.row.resources.barriers));
    add_banks(table, shown, |it| &it.row.resources.constant_banks);
}

fn add_banks<R>(table: &mut Table<R>, rows: &[R], banks: impl Fn(&R) -> &ConstantBanks) {
    let numbers: BTreeSet<_> = rows.iter().flat_map(|row| banks(row).iter()).map(|(bank, _)| bank).collect();
    for bank in numbers {
        table.optional(&format!("cmem[{bank}]"), Cells::Figures, |row| unless_zero(banks(row).get(bank).unwrap_or(0)));
    }
}

fn write_modules(page: &mut Writer<impl Write>, modules: &[ModuleRecord]) -> io::Result<()> {
    /// They matter less than the kernels.
    const FEWER: usize = 4;
    let bytes = |module: &ModuleRecord| {
        let banks = module.memory.constant_banks.iter().map(|(_, bytes)| bytes);
        banks.chain(module.memory.global_bytes).fold(0, u64::saturating_add)
    };
    let mut with_memory: Vec<_> = modules.iter().filter(|module| bytes(module) > 0).collect();
    if with_memory.is_empty() {
        return Ok(());
    }
    with_memory.sort_by_key(|module| Reverse(bytes(module)));
    let shown = &with_memory[..with_memory.len().min(page.view.top.div_ceil(FEWER))];
    let mut table = Table::of(shown);
    table.column("arch", Cells::Words, |module| module.arch.map(String::from).unwrap_or_default());
    table.column("gmem", Cells::Figures, |module| figure(module.memory.global_bytes));
    add_banks(&mut table, shown, |module| &module.memory.constant_banks);
    table.column("module", Cells::Names, |module| match module.location.offset {
        Some(offset) => format!("{} at {offset:#x}", module.location),
        None => module.location.to_string(),
    });
    let largest =
        if shown.len() < with_memory.len() { format!(", the {} largest", shown.len()) } else { String::new() };
    page.heading(1, &format!("{} with global or constant memory{largest}", count(with_memory.len(), "module")))?;
    page.table(table, 0)
}

/// Where custack has not read the code, the compiler's figure is better than none.
fn stack(row: &FunctionRecord) -> String {
    match row.compiler_stack.bytes() {
        Some(bytes) if !row.basis.has_calls() => format!("{bytes}*"),
        None if !row.basis.has_calls() && !row.is_unbounded() => "?".into(),
        _ => stack::cell(row.stack_bytes, row.least_bytes()),
    }
}

fn spills(row: &FunctionRecord) -> String {
    match (row.resources.spill_store_bytes, row.resources.spill_load_bytes) {
        (Some(0), Some(0)) => "0".into(),
        (None, None) => "?".into(),
        (stores, loads) => format!("{}/{}", figure(stores), figure(loads)),
    }
}

/// What can be changed comes first, so the first limit tells most.
fn short_limits(occupancy: &Occupancy) -> String {
    let word = |limit: &Limit| match limit {
        Limit::LaunchBound => "bounds",
        Limit::Registers => "regs",
        Limit::SharedMemory => "smem",
        Limit::Barriers => "bars",
        Limit::VirtualResources => "tmem",
        Limit::Warps => "warps",
        Limit::Blocks => "blocks",
    };
    let limits = occupancy.limited_by.iter().filter(|_| occupancy.warps < occupancy.max_warps);
    limits.take(2).map(word).collect::<Vec<_>>().join("+")
}
