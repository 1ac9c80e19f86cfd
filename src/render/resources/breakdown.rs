//! One kernel in detail.

use std::io::{self, Write};

use custack_analysis::occupancy::{Limit, Occupancy};
use custack_model::{Purpose, SourceLine, Storage};
use custack_report::resources::{Breakdown, ModuleRecord, NamedVariable, StackUse, Traffic};
use custack_report::{FunctionRecord, Report};
use rustc_hash::FxHashSet;

use super::writer::{USUAL_ROWS, View, Writer, figure, unless_zero};
use crate::render::table::{Cells, Table};
use crate::wording::english::{count, list};
use crate::wording::stack::short_place;

/// Writes the breakdown of each kernel in the table, or where instances are folded that of the worst of each template.
pub(super) fn write(page: &mut Writer<impl Write>, report: &Report, kernels: &[&FunctionRecord]) -> io::Result<()> {
    let mut templates = FxHashSet::default();
    let detailed = kernels.iter().filter_map(|&row| Some((row, row.breakdown.as_deref()?)));
    let chosen: Vec<_> =
        detailed.clone().filter(|(row, _)| !page.view.folds || templates.insert(row.name.kernel_template())).collect();
    let shown = page.top(&chosen);
    for &(row, breakdown) in shown {
        page.heading(
            1,
            &format!(
                "{} on {}, in {}",
                page.name(row.name.shown()),
                figure(row.arch),
                page.name(&row.location.to_string())
            ),
        )?;
        write_stack(page, row, &breakdown.stack)?;
        write_memory(page, report, row, breakdown)?;
    }
    match detailed.count() - shown.len() {
        0 => Ok(()),
        more => {
            page.say(&format!("\n{more} more matched: pick one with `--arch` or its symbol, or see each with `--all`."))
        }
    }
}

/// All of a kernel's breakdown but its stack, as plain text. For one that was not named, only its use of local memory.
pub fn memory_as_text(report: &Report, row: &FunctionRecord) -> Option<String> {
    let view = View { is_markdown: false, width: None, top: USUAL_ROWS, folds: false };
    let mut page = Writer::new(anstream::StripStream::new(Vec::new()), view);
    let breakdown = row.breakdown.as_ref()?;
    if report.settings.kernels.is_empty() {
        write_traffic(&mut page, breakdown).ok()?;
    } else {
        write_memory(&mut page, report, row, breakdown).ok()?;
    }
    String::from_utf8(page.out.into_inner()).ok()
}

fn write_memory(
    page: &mut Writer<impl Write>,
    report: &Report,
    row: &FunctionRecord,
    breakdown: &Breakdown,
) -> io::Result<()> {
    write_traffic(page, breakdown)?;
    write_variables(page, row, breakdown, report.module_of(row))?;
    write_occupancy(page, row, breakdown)
}

fn write_stack(page: &mut Writer<impl Write>, row: &FunctionRecord, parts: &[StackUse]) -> io::Result<()> {
    let total = match (row.stack_bytes, row.least_bytes()) {
        (Some(bound), _) => format!("{bound} bytes"),
        (_, Some(least)) => format!("at least {least} bytes"),
        _ => "not analysed".into(),
    };
    page.heading(2, &format!("Stack: {total}"))?;
    if parts.iter().all(|part| part.frame_bytes == Some(0) && remark(part).is_empty()) {
        return Ok(());
    }
    let mut table = Table::of(page.top(parts));
    table.column("frame", Cells::Figures, |part| figure(part.frame_bytes));
    table
        .column("deepest path", Cells::Figures, |part| part.running_bytes.map(|it| it.to_string()).unwrap_or_default());
    table.column("note", Cells::Words, remark);
    table.column("function", Cells::Names, |part| part.name.shown().into());
    page.table(table, parts.len())
}

fn remark(part: &StackUse) -> String {
    let remarks = [(part.recursive, "recursive"), (part.alloca, "alloca")];
    remarks.iter().filter(|(applies, _)| *applies).map(|(_, remark)| *remark).collect::<Vec<_>>().join(", ")
}

fn write_traffic(page: &mut Writer<impl Write>, breakdown: &Breakdown) -> io::Result<()> {
    let lines = match breakdown.local_traffic.as_deref() {
        None => return page.heading(2, "Local memory: unknown without machine code that custack decodes"),
        Some([]) => return page.heading(2, "Local memory: no loads or stores"),
        Some(lines) => lines,
    };
    page.heading(2, "Local memory: the bytes that each line's instructions move")?;
    let mut table = Table::of(page.top(lines));
    table.column("stores", Cells::Figures, |line| unless_zero(line.store_bytes));
    table.column("loads", Cells::Figures, |line| unless_zero(line.load_bytes));
    table.column("for", Cells::Words, |line| purpose(line.purpose).into());
    table.column("in a loop", Cells::Words, |line| line.in_loop.map_or("?", |it| if it { "yes" } else { "" }).into());
    let place = |line: &Option<SourceLine>| line.as_ref().map(short_place).unwrap_or_default();
    table.column("line", Cells::Names, |line| place(&line.source));
    table.optional("inlined at", Cells::Names, |line| place(&line.inlined_at));
    table.column("function", Cells::Names, |line| line.function.shown().into());
    page.table(table, lines.len())?;

    let any = |test: fn(&Traffic) -> bool| lines.iter().any(|line| test(line));
    if any(|line| line.purpose == Purpose::Unrecorded) {
        page.say("This code doesn't tell spills from arrays. CUDA 12.9 and later mark the spills.")?;
    }
    if any(|line| line.source.is_some()) { Ok(()) } else { page.say("Build with -lineinfo to see the lines.") }
}

fn purpose(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Spill => "spill",
        Purpose::SharedSpill => "spill to smem",
        Purpose::Save => "saved register",
        Purpose::Data => "array or object",
        Purpose::Unrecorded => "spill or array",
    }
}

/// A variable, or some bytes that no variable accounts for.
struct Share<'v> {
    memory: &'static str,
    bytes: u64,
    name: &'v str,
}

fn write_variables(
    page: &mut Writer<impl Write>,
    row: &FunctionRecord,
    breakdown: &Breakdown,
    module: Option<&ModuleRecord>,
) -> io::Result<()> {
    let Some(module) = module else { return Ok(()) };
    let resources = &row.resources;
    let variables = module.variables.as_deref().unwrap_or_default();
    let of = |storage| variables.iter().filter(move |variable| variable.storage == storage);
    let declared = resources.declared_shared_bytes().unwrap_or(0);
    let is_unnamed = declared > 0 && breakdown.shared_variables.is_empty();
    let banks =
        |banks: &mut dyn Iterator<Item = (u32, u64)>| banks.map(|(_, bytes)| bytes).fold(0, u64::saturating_add);

    let mut own = shares("shared", breakdown.shared_variables.iter(), declared, "(padding, or unnamed)");
    own.push(Share { memory: "shared", bytes: resources.reserved_shared_bytes, name: "(the driver's)" });
    let parameters = resources.constant_banks.get(0).unwrap_or(0);
    let literals = banks(&mut resources.constant_banks.iter()) - parameters;
    own.push(Share { memory: "constant", bytes: parameters, name: "(parameters, and the driver's)" });
    own.push(Share { memory: "constant", bytes: literals, name: "(the compiler's literals and tables)" });
    write_shares(page, "Memory of the kernel", own)?;
    if is_unnamed {
        page.say("Build with -lineinfo, or with PTX in the fatbin, to see the shared variables.")?;
    }

    let constant_bytes = banks(&mut module.memory.constant_banks.iter());
    let mut common = shares("constant", of(Storage::Constant), constant_bytes, "(addresses, and padding)");
    common.extend(shares(
        "global",
        of(Storage::Global),
        module.memory.global_bytes.unwrap_or(0),
        "(padding, or unnamed)",
    ));
    common.sort_by_key(|share| std::cmp::Reverse(share.bytes));
    write_shares(page, "Memory of its module", common)
}

/// The variables, and what they leave of `total`.
fn shares<'v>(
    memory: &'static str,
    variables: impl Iterator<Item = &'v NamedVariable>,
    total: u64,
    rest: &'static str,
) -> Vec<Share<'v>> {
    let mut shares: Vec<_> = variables.map(|it| Share { memory, bytes: it.bytes, name: it.name.shown() }).collect();
    let bytes = shares.iter().fold(total, |left, share| left.saturating_sub(share.bytes));
    shares.push(Share { memory, bytes, name: rest });
    shares
}

fn write_shares(page: &mut Writer<impl Write>, title: &str, mut shares: Vec<Share>) -> io::Result<()> {
    shares.retain(|share| share.bytes > 0);
    if shares.is_empty() {
        return Ok(());
    }
    page.heading(2, title)?;
    let mut table = Table::of(page.top(&shares));
    table.column("bytes", Cells::Figures, |share| share.bytes.to_string());
    table.column("memory", Cells::Words, |share| share.memory.into());
    table.column("variable", Cells::Names, |share| share.name.into());
    page.table(table, shares.len())
}

fn write_occupancy(page: &mut Writer<impl Write>, row: &FunctionRecord, breakdown: &Breakdown) -> io::Result<()> {
    if let Some(occupancy) = &row.occupancy {
        let Occupancy { block_size, blocks, warps, max_warps, .. } = **occupancy;
        page.heading(2, &format!("Occupancy: {:.0}% with {block_size} threads a block", occupancy.percent()))?;
        let held = match blocks {
            0 => "The launch fails".into(),
            _ => format!("An SM holds {} ({warps} of {max_warps} warps)", count(blocks as usize, "block")),
        };
        page.say(&format!("{held}, limited by {}.", limits(occupancy)))?;
        return next_step(occupancy).map_or(Ok(()), |step| page.say(&format!("Next step: {step}.")));
    }
    if breakdown.occupancy_by_block_size.is_empty() {
        return Ok(());
    }
    page.heading(2, "Occupancy: give `--block-size` for yours")?;
    let mut table = Table::of(&breakdown.occupancy_by_block_size);
    table.column("block", Cells::Figures, |occupancy| occupancy.block_size.to_string());
    table.column("occ", Cells::Figures, |occupancy| format!("{:.0}%", occupancy.percent()));
    table.column("limited by", Cells::Words, limits);
    table.column("next step", Cells::Words, |occupancy| next_step(occupancy).unwrap_or_default());
    page.table(table, 0)
}

fn limits(occupancy: &Occupancy) -> String {
    let words = |limit: &Limit| match limit {
        Limit::LaunchBound => "its launch bounds",
        Limit::Registers => "registers",
        Limit::SharedMemory => "shared memory",
        Limit::Barriers => "barriers",
        Limit::VirtualResources => "tensor memory",
        Limit::Warps => "places for warps",
        Limit::Blocks => "places for blocks",
    };
    // At full occupancy the other limits don't matter.
    let limits = if occupancy.warps == occupancy.max_warps { &[Limit::Warps][..] } else { &occupancy.limited_by };
    list(limits.iter().map(words), limits.len())
}

fn next_step(occupancy: &Occupancy) -> Option<String> {
    let step = occupancy.next_step?;
    let registers = (step.shed_registers > 0).then(|| count(step.shed_registers as usize, "register"));
    let bytes =
        (step.shed_shared_bytes > 0).then(|| count(step.shed_shared_bytes as usize, "byte") + " of shared memory");
    let amounts: Vec<_> = registers.into_iter().chain(bytes).collect();
    Some(format!("shed {} for {:.0}%", amounts.join(" and "), occupancy.percent_with(step.blocks)))
}
