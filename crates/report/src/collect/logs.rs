//! The functions of a build log, and their join with the code that was given beside it.

use std::collections::BTreeSet;
use std::mem::discriminant;
use std::sync::Arc;

use custack_analysis::occupancy::Occupancy;
use custack_analysis::{Settings, StackUsage};
use custack_model::log::{Figures, Log, Record, ResourceError, Tool};
use custack_model::{CompilerStack, ConstantBanks, ImageLocation, ModuleMemory, Resources, names};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::account::LogSummary;
use crate::diagnostic::{Diagnostic, Kind};
use crate::name::{self, NamePool};
use crate::options::Options;
use crate::record::{Basis, FunctionRecord, RecordId};
use crate::resources::ModuleRecord;

/// How many functions' figures are shown for a log with no warning.
const NOTABLE_FUNCTIONS: usize = 8;

/// A log, reduced to what the user asked for.
pub struct Logged {
    pub summary: LogSummary,
    /// One for each kernel and architecture, then the device functions.
    pub records: Vec<Record>,
    pub modules: Vec<ModuleRecord>,
    pub resource_errors: Vec<ResourceError>,
    pub omitted_instances: Vec<(Arc<str>, usize)>,
}

impl Logged {
    pub fn new(location: Arc<ImageLocation>, mut log: Log, settings: &Settings) -> Self {
        log.records.retain(|record| settings.wants_arch(record.arch) && settings.wants_kernel(&record.symbol));
        let mut notable: Vec<_> = log.records.iter().filter(|record| record.figures != Figures::default()).collect();
        notable.sort_by_key(|record| std::cmp::Reverse(record.figures.frame_bytes.max(record.figures.stack_bytes)));
        let is_used = |module: &&Figures| module.global_bytes > Some(0) || !module.constant_banks.is_empty();
        let summary = LogSummary {
            location: location.clone(),
            notable: notable.into_iter().take(NOTABLE_FUNCTIONS).cloned().collect(),
            module: log.modules.iter().filter(is_used).max_by_key(|module| module.global_bytes).cloned(),
            unattributed_lines: log.unattributed_lines,
            omitted_blocks: log.omitted_blocks,
        };
        let modules = log.modules.iter().map(|figures| ModuleRecord {
            location: location.clone(),
            arch: None,
            memory: ModuleMemory { global_bytes: figures.global_bytes, constant_banks: banks(figures) },
            variables: None,
        });
        let uses_stack = |it: &Record| it.figures.frame_bytes != Some(0) || it.figures.spill_store_bytes != Some(0);
        let mut functions: Vec<_> = log.records.extract_if(.., |record| !record.is_kernel).collect();
        functions.retain(|function| settings.all || !settings.kernels.is_empty() || uses_stack(function));
        let mut records = merged(log.records);
        records.append(&mut functions);
        let mut resource_errors = log.resource_errors;
        resource_errors.retain(|error| error.kernel.as_ref().is_none_or(|kernel| settings.wants_kernel(kernel)));
        Self { summary, records, resource_errors, modules: modules.collect(), omitted_instances: log.omitted_instances }
    }

    /// One diagnostic for each kind of resource that code needed too much of.
    pub fn refusals(&self, names: &NamePool) -> Vec<Diagnostic> {
        let mut by_resource: Vec<Vec<ResourceError>> = Vec::new();
        for error in &self.resource_errors {
            match by_resource
                .iter_mut()
                .find(|errors| discriminant(&errors[0].resource) == discriminant(&error.resource))
            {
                Some(errors) => errors.push(error.clone()),
                None => by_resource.push(vec![error.clone()]),
            }
        }
        let diagnostic = |errors: Vec<ResourceError>| {
            let mut functions = errors.iter().filter_map(|error| Some(names.get(error.kernel.as_ref()?))).collect();
            name::sort_and_dedup(&mut functions);
            Diagnostic { functions, ..Diagnostic::new(Kind::ResourceLimit(self.summary.location.clone(), errors)) }
        };
        by_resource.into_iter().map(diagnostic).collect()
    }

    /// The report's record for one of the log's. A log proves no bound.
    pub fn function_record(&self, record: &Record, options: &Options, names: &NamePool) -> FunctionRecord {
        let (figures, is_warned) = (&record.figures, record.warnings > 0);
        let mut resources = Resources {
            registers: figures.registers,
            frame_bytes: figures.frame_bytes.map(u64::from),
            spill_store_bytes: figures.spill_store_bytes.map(u64::from),
            spill_load_bytes: figures.spill_load_bytes.map(u64::from),
            shared_bytes: figures.shared_bytes.map(u64::from),
            local_bytes: figures.local_bytes.map(u64::from),
            constant_banks: banks(figures),
            barriers: figures.barriers,
            ..Resources::default()
        };
        if let Some(arch) = record.arch.filter(|_| record.tool == Tool::Nvlink) {
            resources.note_linked(arch);
        }
        // ptxas leaves a figure of 0 out of its line with the registers.
        let launched = Resources { shared_bytes: resources.shared_bytes.or(Some(0)), ..resources.clone() };
        let launch = record.arch.zip(options.detail.resources).filter(|_| record.is_kernel);
        let compiler_stack = match figures.stack_bytes {
            _ if is_warned => CompilerStack::Unknown,
            Some(bytes) => CompilerStack::Bytes(bytes.into()),
            None => CompilerStack::Absent,
        };
        let reserved_at_launch = compiler_stack.bytes().max(resources.frame_bytes).unwrap_or(0);
        // Beside a warning, the compiler's total leaves a part out, so it is only the least.
        let least = figures.stack_bytes.filter(|_| is_warned).max(figures.frame_bytes);
        FunctionRecord {
            location: self.summary.location.clone(),
            name: names.get(&record.symbol),
            arch: record.arch,
            basis: if record.tool == Tool::Nvlink { Basis::NvlinkLog } else { Basis::PtxasLog },
            provenance: Arc::default(),
            is_kernel: record.is_kernel,
            compiler_stack,
            stack_bytes: None,
            usage: StackUsage { min_bytes: least.map_or(0, u64::from), formulas: Vec::new() },
            usage_without_proofs: None,
            reserved_at_launch,
            available_bytes: reserved_at_launch.max(options.settings.limit()),
            causes: Arc::default(),
            resources,
            markers: Box::default(),
            cloned_into: None,
            occupancy: launch.and_then(|(arch, launch)| Occupancy::of(arch, &launched, launch)).map(Box::new),
            module: None,
            breakdown: None,
            call_graph: None,
        }
    }

    /// Leaves out the kernels that the code accounts for, and tells each diagnostic which of the warnings are its.
    pub fn join(&mut self, code: &mut [FunctionRecord], diagnostics: &mut [Diagnostic]) {
        let is_demangled = self.records.iter().any(|record| record.symbol.contains('('));
        let mut namesakes: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, kernel) in code.iter().enumerate().filter(|(_, record)| record.is_kernel) {
            let symbol = kernel.name.symbol();
            for name in
                [Some(identity(symbol)), is_demangled.then(|| identity(&names::full(symbol)))].into_iter().flatten()
            {
                namesakes.entry(name).or_default().push(RecordId(index));
            }
        }
        if namesakes.is_empty() {
            return;
        }
        let explained: FxHashSet<_> = diagnostics.iter().flat_map(|it| it.kernels.iter().copied()).collect();
        let mut lines = FxHashMap::default();
        self.records.retain(|record| {
            let mut same = namesakes.get(&identity(&record.symbol)).cloned().unwrap_or_default();
            same.retain(|id| record.arch.is_none() || record.arch == code[id.0].arch);
            if record.warnings > 0 {
                same.retain(|id| explained.contains(id));
                for &id in &same {
                    lines.entry(id).or_insert(record.line);
                    if code[id.0].compiler_stack == CompilerStack::Absent {
                        code[id.0].compiler_stack = CompilerStack::Unknown;
                    }
                }
            }
            same.is_empty()
        });
        for diagnostic in diagnostics {
            let own: BTreeSet<_> = diagnostic.kernels.iter().filter_map(|id| lines.get(id).copied()).collect();
            if !own.is_empty() {
                diagnostic.log_lines.push((self.summary.location.clone(), own.into_iter().collect()));
            }
        }
    }
}

fn banks(figures: &Figures) -> ConstantBanks {
    figures.constant_banks.iter().map(|&(bank, bytes)| (bank, bytes.into())).collect()
}

/// The same for a log and a binary that were built in different folders, or demangled by different tools.
fn identity(symbol: &str) -> String {
    names::stable_key(symbol).replace(' ', "")
}

/// ptxas knows a kernel's own frame, and nvlink its whole stack.
fn merged(records: Vec<Record>) -> Vec<Record> {
    let mut by_symbol: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for record in records {
        by_symbol.entry(record.symbol.clone()).or_insert_with(|| Vec::with_capacity(1)).push(record);
    }
    let mut kernels: Vec<Record> = Vec::with_capacity(by_symbol.len());
    for mut records in by_symbol.into_values() {
        let first_arch = records.iter().find_map(|record| record.arch);
        let only_arch = first_arch.filter(|&first| records.iter().all(|it| it.arch.is_none_or(|arch| arch == first)));
        records.sort_by_key(|it| std::cmp::Reverse((it.warnings > 0, it.tool == Tool::Nvlink, it.figures.frame_bytes)));
        let first = kernels.len();
        for record in records {
            let record = Record { arch: record.arch.or(only_arch), ..record };
            match kernels[first..].iter_mut().find(|kernel| is_same_build(kernel, &record)) {
                Some(kernel) => complete(kernel, record),
                None => kernels.push(record),
            }
        }
    }
    kernels.sort_by(|a, b| (a.line, a.arch, &a.symbol).cmp(&(b.line, b.arch, &b.symbol)));
    kernels
}

/// One tool gives other figures for the same name only to another build of it, or to a namesake in another file.
fn is_same_build(one: &Record, other: &Record) -> bool {
    let both_have_figures = one.figures.registers.and(other.figures.registers).is_some();
    one.arch == other.arch && (one.tool != other.tool || !both_have_figures || one.figures == other.figures)
}

fn complete(kernel: &mut Record, other: Record) {
    kernel.warnings += other.warnings;
    kernel.is_error |= other.is_error;
    kernel.figures.fill(&other.figures);
    if kernel.listed.count == 0 {
        kernel.listed = other.listed;
    }
}
