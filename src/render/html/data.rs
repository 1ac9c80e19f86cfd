//! What the page's scripts read. `page/src/types.d.ts` describes the same.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
use custack_analysis::{DEFAULT_LIMIT, Gpu, MAX_LIMIT};
use custack_model::names::printable;
use custack_model::{Arch, Code};
use custack_report::{Diagnostic, FunctionRecord, RecordId, Report, Severity};
use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Serialize;

use super::tree::Tree;
use crate::render::resources::{self, SortKey};
use crate::render::{finding, source};
use crate::wording::{self, Label, verdict};

/// Trees are unfolded so many at a time, since most turn out to be alike and are dropped.
const TREES_AT_ONCE: usize = 4096;

/// What a page shows.
#[derive(Clone, Copy)]
pub struct Page<'p> {
    /// As the user named them.
    pub inputs: &'p [PathBuf],
    pub report: &'p Report,
    /// What the table is sorted by at first.
    pub sort: SortKey,
    /// The most rows that it has.
    pub top: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data {
    version: &'static str,
    inputs: Vec<String>,
    verdict: (&'static str, String),
    notes: Vec<String>,
    limit: u64,
    max_limit: u64,
    sort: String,
    gpus: Vec<GpuData>,
    findings: Vec<FindingData>,
    rows: Vec<RowData>,
    /// Each architecture, with the GPU to give costs for.
    archs: Vec<(Option<Arch>, &'static str)>,
    files: Vec<String>,
    /// Each name, with its symbol.
    names: Vec<(String, String)>,
    trees: Vec<Tree>,
    /// By row.
    breakdowns: BTreeMap<usize, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GpuData {
    name: &'static str,
    /// The stacks that the driver sets aside.
    stacks: u64,
    memory_gib: u64,
}

#[derive(Serialize)]
struct FindingData {
    code: Code,
    severity: Severity,
    message: String,
    meaning: Option<String>,
    labels: Vec<LabelData>,
    notes: Vec<(&'static str, String)>,
    rows: Vec<usize>,
}

#[derive(Serialize)]
struct LabelData {
    place: String,
    source: Option<String>,
    text: String,
}

/// The indices of its name, file, architecture and tree, its status, whether it is a kernel, whether it has a
/// bound, and its figures. Keys would treble the size of the page.
#[derive(Serialize)]
struct RowData(usize, usize, usize, Option<usize>, u8, u8, u8, [Option<u64>; 9]);

/// What is known of a row's stack.
#[derive(Clone, Copy)]
enum Status {
    Bounded,
    Unchecked,
    Unbounded,
    Overflows,
}

impl Data {
    pub fn new(page: Page) -> Self {
        let report = page.report;
        report.prepare_names();
        let order = page.sort.sorted(report, page.top);
        let (mut names, mut files, mut archs, mut trees) =
            (IndexSet::new(), IndexSet::new(), IndexSet::new(), IndexSet::new());
        let mut rows = Vec::with_capacity(order.len());
        for ids in order.chunks(TREES_AT_ONCE) {
            let unfolded: Vec<_> = ids.par_iter().with_min_len(64).map(|&id| Tree::of(report, &report[id])).collect();
            rows.extend(ids.iter().map(|&id| &report[id]).zip(unfolded).map(|(row, tree)| {
                RowData(
                    names.insert_full((row.name.shown(), row.name.symbol())).0,
                    files.insert_full(row.location.to_string()).0,
                    archs.insert_full(row.arch).0,
                    tree.map(|tree| trees.insert_full(tree).0),
                    status(row) as u8,
                    row.is_kernel.into(),
                    row.stack_bytes.is_some().into(),
                    figures(row),
                )
            }));
        }
        let row_of: BTreeMap<_, _> = order.iter().copied().zip(0..).collect();
        let gpu = |arch: Option<Arch>| report.settings.gpu.or(arch.map(Gpu::typical)).unwrap_or(report.limit.gpu).name;
        let advice = (report.limit.least_bytes > report.settings.limit().max(DEFAULT_LIMIT))
            .then(|| wording::advice(report.limit));
        Self {
            version: env!("CARGO_PKG_VERSION"),
            inputs: page.inputs.iter().map(|input| shown(&input.to_string_lossy())).collect(),
            verdict: (verdict::word(report.verdict()), verdict::reason(report)),
            notes: advice.into_iter().chain(verdict::caveats(report)).collect(),
            limit: report.settings.limit(),
            max_limit: MAX_LIMIT,
            sort: page.sort.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default(),
            gpus: Gpu::ALL.iter().map(GpuData::new).collect(),
            findings: report.diagnostics.iter().map(|it| FindingData::new(report, it, &row_of)).collect(),
            rows,
            archs: archs.into_iter().map(|arch| (arch, gpu(arch))).collect(),
            files: files.into_iter().collect(),
            names: names.into_iter().map(|(name, symbol)| (shown(name), shown(symbol))).collect(),
            trees: trees.into_iter().collect(),
            breakdowns: order
                .iter()
                .enumerate()
                .filter_map(|(row, &id)| Some((row, resources::memory_as_text(report, &report[id])?)))
                .collect(),
        }
    }
}

/// A browser acts on bidirectional characters, and hides control characters.
fn shown(text: &str) -> String {
    printable(text).into()
}

fn status(row: &FunctionRecord) -> Status {
    match row.stack_bytes {
        _ if row.overflows() => Status::Overflows,
        Some(_) => Status::Bounded,
        None if row.is_unbounded() => Status::Unbounded,
        None => Status::Unchecked,
    }
}

fn figures(row: &FunctionRecord) -> [Option<u64>; 9] {
    let resources = &row.resources;
    let banks = resources.constant_banks.iter().map(|(_, bytes)| bytes).reduce(u64::saturating_add);
    [
        row.least_bytes(),
        row.compiler_stack.bytes(),
        resources.frame_bytes,
        row.spill_bytes(),
        resources.registers.map(u64::from),
        resources.shared_bytes,
        banks,
        resources.barriers.map(u64::from),
        row.occupancy.as_ref().map(|occupancy| occupancy.percent().round() as u64),
    ]
}

impl GpuData {
    fn new(gpu: &Gpu) -> Self {
        Self { name: gpu.name, stacks: gpu.reserved_bytes(DEFAULT_LIMIT) / DEFAULT_LIMIT, memory_gib: gpu.memory_gib }
    }
}

impl FindingData {
    fn new(report: &Report, diagnostic: &Diagnostic, row_of: &BTreeMap<RecordId, usize>) -> Self {
        let finding = wording::describe(report, diagnostic);
        let lines = |text: &str| text.split('\n').map(printable).collect::<Vec<_>>().join("\n");
        let inlined = finding.labels.first().filter(|label| !label.inlined_at.is_empty());
        let inlined = inlined.map(|label| ("inlined", finding::inlining(label)));
        Self {
            code: finding.code,
            severity: finding.severity,
            message: shown(&finding.message),
            meaning: crate::glossary::find(finding.code.into()).first().map(|term| term.summary()),
            labels: finding.labels.iter().map(LabelData::new).collect(),
            notes: inlined.into_iter().chain(finding.notes.iter().map(|it| (it.topic, lines(&it.text)))).collect(),
            rows: diagnostic.kernels.iter().filter_map(|kernel| row_of.get(kernel).copied()).collect(),
        }
    }
}

impl LabelData {
    fn new(label: &Label) -> Self {
        let text = source::read(label).unwrap_or_default();
        Self {
            place: format!("{}:{}", source::shown_path(&label.place.file), label.place.line),
            source: source::span_of_line(&text, label.place.line).map(|line| shown(&text[line].replace('\t', " "))),
            text: shown(&label.text),
        }
    }
}
