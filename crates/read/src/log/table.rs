//! The records of a log, each once, and the warnings that wait for theirs.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use custack_model::log::{Figures, Log, Record, ResourceError, Tool};
use custack_model::{Arch, names};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// Memory for the records that the caller can do without.
const SPARE_BYTES: usize = 16 << 20;
/// Memory for warned kernels, where the caller can do with one instance of each template.
const WARNED_BYTES: usize = 32 << 20;
const MAX_MODULES: usize = 1024;
const MAX_RESOURCE_ERRORS: usize = 1024;

/// Which functions the caller needs.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    /// Every function.
    All,
    /// Kernels that were warned about. The rest are kept while memory allows, then only counted.
    Warned,
    /// Likewise, and once memory runs short, further instances of a warned template are only counted too.
    Templates,
}

/// What makes two records the same.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    symbol: Arc<str>,
    arch: Option<Arch>,
    tool: Tool,
    is_kernel: bool,
    is_warned: bool,
    figures: Figures,
}

pub struct Table {
    log: Log,
    indices: FxHashMap<Key, usize>,
    symbols: FxHashSet<Arc<str>>,
    /// A warning comes before its kernel's block, and without `-v` there is no block.
    warnings: FxHashMap<Arc<str>, Vec<Record>>,
    /// The last remark, which the next may complete.
    remark: Option<Record>,
    spare_bytes: usize,
    warned_bytes: usize,
    /// By template: the instance that was kept, and the hashes of those that were not.
    overflow: BTreeMap<String, (Arc<str>, FxHashSet<u64>)>,
}

impl Table {
    pub fn new(keep: Keep) -> Self {
        Self {
            log: Log::default(),
            indices: FxHashMap::default(),
            symbols: FxHashSet::default(),
            warnings: FxHashMap::default(),
            remark: None,
            spare_bytes: if matches!(keep, Keep::All) { usize::MAX } else { SPARE_BYTES },
            warned_bytes: if matches!(keep, Keep::Templates) { WARNED_BYTES } else { usize::MAX },
            overflow: BTreeMap::new(),
        }
    }

    pub fn warn(&mut self, mut warning: Record) {
        if !self.symbols.contains(&warning.symbol) && !self.admit(&warning.symbol) {
            return;
        }
        warning.symbol = self.intern(&warning.symbol);
        let waiting = self.warnings.entry(squeezed(&warning.symbol)).or_insert_with(|| Vec::with_capacity(1));
        match waiting.iter_mut().find(|other| (other.tool, other.arch) == (warning.tool, warning.arch)) {
            Some(same) => absorb(same, &warning),
            None => waiting.push(warning),
        }
    }

    /// Whether there is room for one more warned kernel. If not, it is counted with its template.
    fn admit(&mut self, symbol: &Arc<str>) -> bool {
        self.warned_bytes = self.warned_bytes.saturating_sub(cost(symbol));
        if self.warned_bytes > 0 {
            return true;
        }
        // A kernel is no member of a class, so its template's name is all before the first arguments.
        let template = Some(names::leading_scopes(symbol).join("::")).filter(|scopes| !scopes.is_empty());
        let template = template.unwrap_or_else(|| names::qualified_name(symbol));
        let (kept, omitted) = self.overflow.entry(template).or_insert_with(|| (symbol.clone(), FxHashSet::default()));
        if kept != symbol {
            omitted.insert(FxBuildHasher.hash_one(symbol));
        }
        kept == symbol
    }

    /// The kernel, with the warning that was printed for this compilation of it.
    pub fn with_warning(&mut self, mut kernel: Record) -> Record {
        let key = squeezed(&kernel.symbol);
        let Some(waiting) = self.warnings.get_mut(&key) else { return kernel };
        let Some(at) = waiting.iter().position(|warning| is_about(warning, &kernel)) else { return kernel };
        let warning = &mut waiting[at];
        (kernel.warnings, kernel.is_error, kernel.line) = (1, warning.is_error, warning.line);
        warning.warnings -= 1;
        waiting.retain(|warning| warning.warnings > 0);
        if waiting.is_empty() {
            self.warnings.remove(&key);
        }
        kernel
    }

    pub fn remark(&mut self, remark: Record) {
        if let Some(last) = &mut self.remark
            && last.symbol == remark.symbol
            && (last.figures.spill_store_bytes, remark.figures.frame_bytes) == (None, None)
        {
            return last.figures.fill(&remark.figures);
        }
        if let Some(last) = self.remark.replace(remark) {
            self.add(last);
        }
    }

    pub fn add(&mut self, mut record: Record) {
        let Record { arch, tool, is_kernel, .. } = record;
        let (figures, is_warned) = (record.figures.clone(), record.warnings > 0);
        let mut key = Key { symbol: record.symbol.clone(), arch, tool, is_kernel, is_warned, figures };
        if let Some(&index) = self.indices.get(&key) {
            return absorb(&mut self.log.records[index], &record);
        }
        let cost = cost(&record.symbol);
        if self.spare_bytes < cost && !self.symbols.contains(&record.symbol) {
            self.log.omitted_blocks += 1;
            return;
        }
        self.spare_bytes = self.spare_bytes.saturating_sub(cost);
        record.symbol = self.intern(&record.symbol);
        key.symbol = record.symbol.clone();
        for (symbol, _) in &mut record.listed.largest {
            *symbol = self.intern(symbol);
        }
        self.indices.insert(key, self.log.records.len());
        self.log.records.push(record);
    }

    pub fn add_module(&mut self, figures: Figures) {
        if self.log.modules.len() < MAX_MODULES && !self.log.modules.contains(&figures) {
            self.log.modules.push(figures);
        }
    }

    pub fn refuse(&mut self, error: ResourceError) {
        let errors = &mut self.log.resource_errors;
        let is_repeat = |known: &ResourceError| {
            (&known.kernel, &known.resource, known.used_and_limit)
                == (&error.kernel, &error.resource, error.used_and_limit)
        };
        if errors.len() < MAX_RESOURCE_ERRORS && !errors.iter().any(is_repeat) {
            errors.push(error);
        }
    }

    pub fn count_unattributed(&mut self, lines: usize) {
        self.log.unattributed_lines += lines as u64;
    }

    fn intern(&mut self, symbol: &Arc<str>) -> Arc<str> {
        self.symbols.get(symbol).cloned().unwrap_or_else(|| {
            self.symbols.insert(symbol.clone());
            symbol.clone()
        })
    }

    pub fn finish(mut self) -> Log {
        if let Some(last) = self.remark.take() {
            self.add(last);
        }
        let Self { mut log, warnings, overflow, .. } = self;
        log.omitted_instances = overflow.into_values().map(|(kept, omitted)| (kept, omitted.len())).collect();
        let mut by_symbol = FxHashMap::<Arc<str>, Vec<Record>>::default();
        for record in log.records.drain(..) {
            by_symbol.entry(squeezed(&record.symbol)).or_insert_with(|| Vec::with_capacity(1)).push(record);
        }
        for (symbol, warnings) in warnings {
            let records = by_symbol.entry(symbol).or_default();
            for warning in warnings {
                place_warning(warning, records);
            }
        }
        log.records.extend(by_symbol.into_values().flat_map(without_repeated_remarks));
        log.records.sort_by(|a, b| (a.line, &a.symbol).cmp(&(b.line, &b.symbol)));
        log
    }
}

/// A demangled name without its spaces, since wrapping drops a different one in each line.
pub fn squeezed(symbol: &Arc<str>) -> Arc<str> {
    if symbol.contains(' ') { symbol.replace(' ', "").into() } else { symbol.clone() }
}

/// What a record takes, with the slack of the collections that hold it.
fn cost(symbol: &str) -> usize {
    2 * (size_of::<Record>() + size_of::<Key>()) + symbol.len()
}

fn absorb(record: &mut Record, repeat: &Record) {
    record.warnings += repeat.warnings;
    record.is_error |= repeat.is_error;
}

fn is_about(warning: &Record, kernel: &Record) -> bool {
    (warning.tool == kernel.tool || warning.tool == Tool::Unnamed)
        && warning.arch.is_none_or(|it| kernel.arch == Some(it))
}

/// A warning that no block followed repeats an earlier one, was printed late, or stands alone.
fn place_warning(warning: Record, records: &mut Vec<Record>) {
    let mut kernels: Vec<_> = records.iter_mut().filter(|it| it.is_kernel && is_about(&warning, it)).collect();
    let is_alone = kernels.len() == 1;
    match kernels.iter_mut().find(|kernel| is_alone || kernel.warnings > 0) {
        Some(kernel) => absorb(kernel, &warning),
        None => records.push(warning),
    }
}

/// With `-v`, a block says all that a remark on spills or local memory does.
fn without_repeated_remarks(mut records: Vec<Record>) -> Vec<Record> {
    let said = |figures: &Figures| [figures.frame_bytes, figures.spill_store_bytes, figures.spill_load_bytes];
    let is_block = |record: &Record| record.arch.is_some() || record.is_kernel;
    let mut covered = FxHashSet::default();
    for [frame, stores, loads] in records.iter().filter(|record| is_block(record)).map(|it| said(&it.figures)) {
        covered.extend([[frame, stores, loads], [frame, None, None], [None, stores, loads]]);
    }
    records.retain(|record| is_block(record) || !covered.contains(&said(&record.figures)));
    records
}
