//! Worst first, with template instances folded.

use std::cmp::Reverse;

use custack_analysis::Gpu;
use custack_report::{FunctionRecord, RecordId, Report};
use indexmap::IndexMap;
use rayon::prelude::*;

/// What makes a row the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SortKey {
    /// The whole stack; those with no bound come first
    #[default]
    Stack,
    /// The GPU memory that the stacks take
    Memory,
    /// The function's own frame
    Frame,
    /// Spill stores and loads
    #[value(alias = "spill")]
    Spills,
    /// Registers
    #[value(alias = "regs")]
    Registers,
    /// Static shared memory
    #[value(alias = "smem")]
    Shared,
    /// The function's own constant banks
    #[value(alias = "cmem")]
    Constant,
    /// Named barriers
    Barriers,
    /// Occupancy, lowest first
    Occupancy,
    /// The name, from A to Z
    Name,
}

impl SortKey {
    /// The first `top` records: kernels before device functions, and the worst first. Those that are alike stay in
    /// the input's order.
    pub fn sorted(self, report: &Report, top: Option<usize>) -> Vec<RecordId> {
        let mut ids: Vec<_> = report.iter().map(|(id, _)| id).collect();
        if self == Self::Name {
            report.prepare_names();
            ids.sort_by_key(|&id| (!report[id].is_kernel, report[id].name.shown(), report[id].arch));
        } else {
            let keys = [self, Self::Stack, Self::Spills, Self::Registers, Self::Shared];
            ids.sort_by_cached_key(|&id| {
                Reverse((report[id].is_kernel, keys.map(|key| key.badness(&report[id], report.settings.gpu))))
            });
        }
        ids.truncate(top.unwrap_or(usize::MAX));
        ids
    }

    /// 0 stands for an unknown figure, which comes last.
    fn badness(self, row: &FunctionRecord, gpu: Option<Gpu>) -> u64 {
        const UNBOUNDED: u64 = 1 << 62;
        let resources = &row.resources;
        let stack = row.stack_bytes.or(row.least_bytes().max(row.compiler_stack.bytes()));
        let figure = match self {
            Self::Stack if row.is_unbounded() => Some(UNBOUNDED.saturating_add(stack.unwrap_or(0))),
            Self::Stack => stack,
            Self::Memory => Some(row.reserved_memory(gpu)),
            Self::Frame => resources.frame_bytes,
            Self::Spills => row.spill_bytes(),
            Self::Registers => resources.registers.map(u64::from),
            Self::Shared => resources.shared_bytes,
            Self::Constant => resources.constant_banks.iter().map(|(_, bytes)| bytes).reduce(u64::saturating_add),
            Self::Barriers => resources.barriers.map(u64::from),
            Self::Occupancy => row.occupancy.as_ref().map(|occupancy| ((100.0 - occupancy.percent()) * 100.0) as u64),
            Self::Name => None,
        };
        figure.map_or(0, |figure| figure.saturating_add(1))
    }
}

/// The first of the rows that share a template, an architecture and a variant.
#[derive(Clone, Copy)]
pub struct Folded<'r> {
    /// That row.
    pub row: &'r FunctionRecord,
    /// How many rows it stands for.
    pub count: usize,
}

/// Folds sorted rows. Each keeps the place, and the figures, of its worst instance.
pub fn fold<'r>(rows: &[&'r FunctionRecord]) -> Vec<Folded<'r>> {
    rows.par_iter().with_min_len(64).for_each(|row| _ = row.name.kernel_template());
    let mut folded = IndexMap::new();
    for &row in rows {
        folded
            .entry((row.name.kernel_template(), row.arch, row.variant()))
            .or_insert(Folded { row, count: 0 })
            .count += 1;
    }
    folded.into_values().collect()
}
