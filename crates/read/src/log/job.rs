//! Gathers the lines of one build job into records. Other jobs' lines may be mixed in.

use std::collections::BTreeMap;

use custack_model::Arch;
use custack_model::log::{Figures, Listed, Record, ResourceError, Tool};

use super::claims::Claims;
use super::grammar::Message;
use super::messages::Place;
use super::table::{Table, squeezed};

/// Records that are held while a line is awaited.
const MAX_BATCH: usize = 1024;

/// A kind of line that names no function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Awaited {
    Frame,
    Usage,
    LinkedUsage(Option<Arch>),
}

#[derive(Default)]
pub struct Job {
    /// The records that later lines can still add to.
    batch: Vec<Record>,
    claims: BTreeMap<Awaited, Claims>,
    /// The kernels in the batch whose `Function properties` line is still to come.
    announced: Vec<usize>,
    last_named: Option<usize>,
    /// Under -G and -rdc, the module's device functions come before its kernels.
    module_functions: Listed,
    has_entry_lines: bool,
    has_interleaved: bool,
}

impl Job {
    pub fn take(&mut self, message: Message, place: &Place, table: &mut Table) {
        let record = |symbol| Record { symbol, line: place.line, output: place.output.clone(), ..Record::default() };
        if self.batch.len() >= MAX_BATCH {
            self.flush(table);
        }
        match message {
            Message::Warning { symbol, target, tool, is_error } => {
                table.warn(Record { arch: target, tool, is_kernel: true, warnings: 1, is_error, ..record(symbol) });
            }
            Message::Module(figures) => {
                self.flush_if_settled(table);
                self.module_functions = Listed::default();
                table.add_module(figures);
            }
            Message::Entry { symbol, arch } => self.entry(Record { arch, is_kernel: true, ..record(symbol) }, table),
            Message::Properties(symbol) => self.properties(record(symbol)),
            Message::Frame(figures) => self.answer(Awaited::Frame, figures, table),
            Message::Usage(figures) => self.usage(figures, table),
            Message::Linked { symbol, target } => {
                self.flush_if_settled(table);
                let kernel = Record { arch: target, tool: Tool::Nvlink, is_kernel: true, ..record(symbol) };
                self.open(table.with_warning(kernel), Awaited::LinkedUsage(target));
            }
            Message::LinkedUsage { figures, target } => self.answer(Awaited::LinkedUsage(target), figures, table),
            Message::Refusal(error) => table.refuse(ResourceError { line: place.line, ..error }),
            Message::Remark { symbol, figures } => table.remark(Record { figures, ..record(symbol) }),
        }
    }

    fn entry(&mut self, mut kernel: Record, table: &mut Table) {
        self.has_entry_lines = true;
        self.has_interleaved |= !self.is_settled(Awaited::Usage);
        if !self.has_interleaved && !self.batch.iter().any(|record| record.is_kernel) {
            for function in &mut self.batch {
                function.arch = kernel.arch;
                self.module_functions.add(&function.symbol, function.figures.frame_bytes);
            }
        }
        self.flush_if_settled(table);
        kernel.listed = if self.has_interleaved { Listed::default() } else { self.module_functions.clone() };
        self.announced.push(self.batch.len());
        self.open(table.with_warning(kernel), Awaited::Usage);
    }

    fn properties(&mut self, function: Record) {
        let is_namesake = |record: &usize| {
            let symbol = &self.batch[*record].symbol;
            *symbol == function.symbol || (symbol.contains('(') && squeezed(symbol) == squeezed(&function.symbol))
        };
        // One kernel can be under way for several architectures. Then all of them wait, from the first such line on.
        let kernels: Vec<_> = self.announced.extract_if(.., |record| is_namesake(record)).collect();
        let is_under_way = self.claims.get(&Awaited::Usage).is_some_and(|it| it.waiting().iter().any(is_namesake));
        self.last_named = kernels.first().copied().filter(|_| kernels.len() == 1);
        if kernels.is_empty() && (!is_under_way || self.is_settled(Awaited::Frame)) {
            return self.open(function, Awaited::Frame);
        }
        for kernel in kernels {
            self.claims.entry(Awaited::Frame).or_default().wait(kernel);
        }
    }

    fn usage(&mut self, figures: Figures, table: &mut Table) {
        // A paste may start below the `Compiling entry function` line. Only a kernel has a line of usage.
        if let (false, [kernel]) = (self.has_entry_lines, &mut self.batch[..]) {
            kernel.is_kernel = true;
            kernel.figures.fill(&figures);
            *kernel = table.with_warning(std::mem::take(kernel));
            return self.flush(table);
        }
        self.answer(Awaited::Usage, figures, table);
    }

    fn open(&mut self, record: Record, awaited: Awaited) {
        self.last_named = Some(self.batch.len());
        self.claims.entry(awaited).or_default().wait(self.batch.len());
        self.batch.push(record);
    }

    fn answer(&mut self, awaited: Awaited, figures: Figures, table: &mut Table) {
        let claims = self.claims.entry(awaited).or_default();
        table.count_unattributed(claims.answer(figures, self.last_named, &mut self.batch));
    }

    fn is_settled(&self, awaited: Awaited) -> bool {
        self.claims.get(&awaited).is_none_or(Claims::is_settled)
    }

    fn flush_if_settled(&mut self, table: &mut Table) {
        if self.claims.values().all(Claims::is_settled) {
            self.flush(table);
        }
    }

    /// Hands the batch to the table, giving up on any line that it still awaits.
    pub fn flush(&mut self, table: &mut Table) {
        for claims in self.claims.values_mut() {
            table.count_unattributed(claims.give_up(&mut self.batch));
        }
        self.list_functions();
        self.announced.clear();
        self.last_named = None;
        self.batch.drain(..).for_each(|record| table.add(record));
    }

    /// In a whole-program build, each kernel is followed by its own copies of the functions that it needs.
    fn list_functions(&mut self) {
        let is_sequential = !self.has_interleaved;
        let mut kernels = self.batch.iter().filter(|record| record.is_kernel);
        let (first, is_alone) = (kernels.next().map(|kernel| kernel.arch), kernels.clone().next().is_none());
        let is_one_arch = kernels.all(|kernel| Some(kernel.arch) == first);
        for block in self.batch.chunk_by_mut(|_, next| !next.is_kernel) {
            let [kernel, functions @ ..] = block else { continue };
            for function in functions.iter_mut().filter(|_| kernel.is_kernel && kernel.tool == Tool::Ptxas) {
                if is_sequential || is_one_arch {
                    function.arch = kernel.arch;
                }
                if is_sequential || is_alone {
                    kernel.listed.add(&function.symbol, function.figures.frame_bytes);
                }
            }
        }
    }
}
