//! Worst first, with template instances folded.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Row;

/// What makes a row the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SortKey {
    /// The whole stack; those with no bound come first
    #[default]
    Stack,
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
    /// Puts kernels before device functions, and the worst first. Rows that are alike stay in the input's order.
    pub(super) fn sort(self, rows: &mut [Row]) {
        if self == Self::Name {
            rows.par_iter().for_each(|row| _ = row.name.shown());
            rows.sort_by_cached_key(|row| (!row.kernel, row.name.shown().to_owned(), row.arch));
        } else {
            let ties = [Self::Stack, Self::Spills, Self::Registers, Self::Shared];
            rows.sort_by_cached_key(|row| Reverse((row.kernel, self.badness(row), ties.map(|tie| tie.badness(row)))));
        }
    }

    /// 0 stands for an unknown figure, which comes last.
    fn badness(self, row: &Row) -> u64 {
        const UNBOUNDED: u64 = 1 << 62;
        let resources = &row.resources;
        let figure = match self {
            Self::Stack if row.unbounded => Some(UNBOUNDED.saturating_add(row.any_stack_bytes().unwrap_or(0))),
            Self::Stack => row.any_stack_bytes(),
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

/// The first of the rows that share a template and an architecture.
#[derive(Clone, Copy)]
pub struct Folded<'r> {
    /// That row.
    pub row: &'r Row,
    /// How many rows it stands for.
    pub count: usize,
}

/// Folds sorted rows. Each keeps the place, and the figures, of its worst instance.
pub fn fold(rows: &[Row]) -> Vec<Folded<'_>> {
    rows.par_iter().with_min_len(64).for_each(|row| _ = row.name.template());
    let mut places = FxHashMap::default();
    let mut folded = Vec::new();
    for row in rows {
        let place = *places.entry((row.name.template(), row.arch)).or_insert_with(|| {
            folded.push(Folded { row, count: 0 });
            folded.len() - 1
        });
        folded[place].count += 1;
    }
    folded
}
