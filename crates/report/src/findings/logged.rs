//! The kernels of a build log, and their join with the code that was given beside it.

use std::collections::BTreeMap;
use std::sync::Arc;

use custack_analysis::{Settings, StackUsage};
use custack_model::log::{Figures, Log, Record, Tool};
use custack_model::{CompilerStack, ImageLocation, ModuleKind, names};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Kernel, Totals, compiler_warning, words};

/// How many functions' figures are shown for a log with no warning.
const NOTABLE_FUNCTIONS: usize = 8;

/// What is left to say of a log once its kernels are in the report.
#[derive(Clone, Debug)]
pub struct LogSummary {
    /// Where the log is.
    pub origin: ImageLocation,
    /// The functions with the largest frames.
    pub notable: Vec<Record>,
    /// The largest figures of a whole module.
    pub module: Option<Figures>,
    /// Lines of figures that could belong to more than one function, or to none.
    pub unattributed_lines: u64,
    /// Blocks of figures without a warning that were passed over, to bound the memory.
    pub omitted_blocks: u64,
}

/// A log, reduced to what the user asked for.
pub(super) struct Logged {
    pub summary: LogSummary,
    /// One for each kernel and architecture.
    pub kernels: Vec<Record>,
    pub omitted_instances: Vec<(Arc<str>, usize)>,
}

/// Adds the logs' kernels and their finding to those of the code.
///
/// Beside code, a log counts only for the warnings that the code leaves unexplained.
pub(super) fn add_to_report(
    mut logs: Vec<Logged>,
    kernels: &mut Vec<Kernel>,
    findings: &mut Vec<Finding>,
    totals: &mut Totals,
    settings: &Settings,
) -> Vec<LogSummary> {
    let has_code = totals.all_kernels() > 0;
    if has_code {
        logs.iter_mut().for_each(|log| log.join(kernels, findings));
    }
    let mut finding = compiler_warning::finding(&logs, has_code, settings);
    let mut count = |arch, number| {
        *totals.kernels.entry(arch).or_default() += number;
        totals.unbounded_kernels += number;
    };
    for log in &mut logs {
        for record in std::mem::take(&mut log.kernels) {
            if record.warnings > 0 || !has_code {
                count(record.arch, 1);
            }
            if let (Some(finding), 1..) = (&mut finding, record.warnings) {
                finding.kernels.push(kernels.len());
            }
            if record.warnings > 0 || settings.all {
                kernels.push(log.row(&record));
            }
        }
        log.omitted_instances.iter().for_each(|&(_, number)| count(None, number));
    }
    findings.extend(finding);
    logs.into_iter().map(|log| log.summary).collect()
}

impl Logged {
    pub fn new(origin: ImageLocation, mut log: Log, settings: &Settings) -> Self {
        let is_wanted =
            |it: &Record| if it.is_kernel { settings.wants_kernel(&it.symbol) } else { settings.kernels.is_empty() };
        log.records.retain(|record| settings.wants_arch(record.arch) && is_wanted(record));
        let mut notable: Vec<_> = log.records.iter().filter(|record| record.figures != Figures::default()).collect();
        notable.sort_by_key(|record| std::cmp::Reverse(record.figures.frame_bytes.max(record.figures.stack_bytes)));
        let is_used = |module: &Figures| module.global_bytes > Some(0) || !module.constant_banks.is_empty();
        let summary = LogSummary {
            origin,
            notable: notable.into_iter().take(NOTABLE_FUNCTIONS).cloned().collect(),
            module: log.modules.into_iter().filter(is_used).max_by_key(|module| module.global_bytes),
            unattributed_lines: log.unattributed_lines,
            omitted_blocks: log.omitted_blocks,
        };
        log.records.retain(|record| record.is_kernel);
        Self { summary, kernels: merged(log.records), omitted_instances: log.omitted_instances }
    }

    /// The report's row for one of its kernels. A log proves no bound, and no more of the need than the own frame.
    fn row(&self, record: &Record) -> Kernel {
        let frame = record.figures.frame_bytes.map_or(0, u64::from);
        let compiler_stack = match (record.warnings, record.figures.stack_bytes) {
            (0, Some(bytes)) => CompilerStack::Bytes(bytes.into()),
            (0, None) => CompilerStack::Absent,
            _ => CompilerStack::Unknown,
        };
        Kernel {
            origin: self.summary.origin.clone(),
            symbol: record.symbol.to_string(),
            arch: record.arch,
            kind: ModuleKind::Log,
            compiler_stack,
            stack_bytes: None,
            need: StackUsage { min_bytes: frame, ..StackUsage::default() },
            reserved_at_launch: compiler_stack.bytes().unwrap_or(0).max(frame),
            causes: Vec::new(),
        }
    }

    /// Leaves out the kernels that the code accounts for, and tells each finding which of the log's warnings are its.
    fn join(&mut self, code: &mut [Kernel], findings: &mut [Finding]) {
        let is_demangled = self.kernels.iter().any(|record| record.symbol.contains('('));
        let mut namesakes: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, kernel) in code.iter().enumerate() {
            let spellings =
                [Some(identity(&kernel.symbol)), is_demangled.then(|| identity(&names::full(&kernel.symbol)))];
            spellings.into_iter().flatten().for_each(|name| namesakes.entry(name).or_default().push(index));
        }
        let explained: FxHashSet<_> = findings.iter().flat_map(|finding| finding.kernels.iter().copied()).collect();
        let mut lines = FxHashMap::default();
        self.kernels.retain(|record| {
            let namesakes = namesakes.get(&identity(&record.symbol)).into_iter().flatten().copied();
            let mut same =
                namesakes.filter(|&index| record.arch.is_none() || record.arch == code[index].arch).peekable();
            if record.warnings == 0 {
                return same.peek().is_none();
            }
            let same: Vec<_> = same.filter(|index| explained.contains(index)).collect();
            for &index in &same {
                lines.entry(index).or_insert(record.line);
                if code[index].compiler_stack == CompilerStack::Absent {
                    code[index].compiler_stack = CompilerStack::Unknown;
                }
            }
            same.is_empty()
        });
        for finding in findings {
            let mut own: Vec<_> = finding.kernels.iter().filter_map(|index| lines.get(index)).collect();
            own.sort_unstable();
            own.dedup();
            if !own.is_empty() {
                let warnings = words::verb(own.len(), "warning at line", "warnings at lines");
                finding.note("log", format!("the {warnings} {} of {}", words::list(own, 3), self.summary.origin));
            }
        }
    }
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
    let mut kernels = Vec::with_capacity(by_symbol.len());
    for mut records in by_symbol.into_values() {
        let first_arch = records.iter().find_map(|record| record.arch);
        let only_arch = first_arch.filter(|&first| records.iter().all(|it| it.arch.is_none_or(|arch| arch == first)));
        records.sort_by_key(|it| std::cmp::Reverse((it.warnings > 0, it.tool == Tool::Nvlink, it.figures.frame_bytes)));
        let mut by_arch: BTreeMap<_, Record> = BTreeMap::new();
        for record in records {
            let arch = record.arch.or(only_arch);
            match by_arch.get_mut(&arch) {
                Some(kernel) => complete(kernel, record),
                None => drop(by_arch.insert(arch, Record { arch, ..record })),
            }
        }
        kernels.extend(by_arch.into_values());
    }
    kernels.sort_by(|a, b| (a.line, a.arch, &a.symbol).cmp(&(b.line, b.arch, &b.symbol)));
    kernels
}

fn complete(kernel: &mut Record, other: Record) {
    kernel.warnings += other.warnings;
    kernel.is_error |= other.is_error;
    kernel.figures.frame_bytes = kernel.figures.frame_bytes.or(other.figures.frame_bytes);
    if kernel.listed.count == 0 {
        kernel.listed = other.listed;
    }
}
