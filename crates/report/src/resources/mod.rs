//! Where each kernel's registers, stack, shared and constant memory go.

mod breakdown;
mod collect;
mod order;
mod pool;
mod row;

pub use breakdown::{Breakdown, StackUse, Traffic};
pub use collect::Collector;
use custack_analysis::FactUse;
pub use order::{Folded, SortKey, fold};
pub use pool::NamePool;
use rayon::prelude::*;
pub use row::{Basis, ModuleRow, Name, NamedVariable, Row};

use crate::findings::NotAnalysed;

/// All that `custack resources` shows.
#[derive(Debug, Default)]
pub struct Report {
    /// The kernels, then the device functions.
    pub functions: Vec<Row>,
    /// The images that hold them.
    pub modules: Vec<ModuleRow>,
    /// The images that could not be read.
    pub not_analysed: Vec<NotAnalysed>,
    /// What else is missing, as sentences that name no part of the input.
    pub notes: Vec<String>,
    /// Which of the user's facts applied.
    pub fact_use: FactUse,
}

impl Report {
    /// Joins the parts, which are in the order of the inputs, and sorts the rows.
    pub fn new(parts: impl IntoIterator<Item = Self>, key: SortKey) -> Self {
        let mut report = Self::default();
        for Self { functions, modules, not_analysed, notes, fact_use } in parts {
            let first = report.modules.len();
            report
                .functions
                .extend(functions.into_iter().map(|row| Row { module: row.module.map(|at| first + at), ..row }));
            report.modules.extend(modules);
            report.not_analysed.extend(not_analysed);
            report.notes.extend(notes);
            report.fact_use.merge(fact_use);
        }
        key.sort(&mut report.functions);
        report
    }

    /// The kernels, and the device functions.
    pub fn split(&self) -> (&[Row], &[Row]) {
        self.functions.split_at(self.functions.partition_point(|row| row.kernel))
    }

    /// Keeps only the first `count` rows, if a count is given.
    pub fn first(&mut self, count: Option<usize>) -> &Self {
        self.functions.truncate(count.unwrap_or(usize::MAX));
        self
    }

    /// Demangles on all threads, for a format that shows every name.
    pub fn prepare_names(&self) {
        self.functions.par_iter().with_min_len(64).for_each(|row| _ = row.name.shown());
    }

    /// The module that holds a function, where the input tells.
    pub fn module_of(&self, row: &Row) -> Option<&ModuleRow> {
        self.modules.get(row.module?)
    }
}
