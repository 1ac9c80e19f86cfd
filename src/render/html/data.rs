//! What the page's scripts read. `page/src/types.d.ts` describes the same.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
use custack_analysis::Gpu;
use custack_model::names::{self, printable};
use custack_model::{Arch, Code};
use custack_report::{Diagnostic, FunctionRecord, RecordId, Report, Severity};
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde::Serialize;

use super::header::Header;
use super::tree::Tree;
use super::what_if::{Controls, Estimate, Whole};
use crate::render::resources::{self, SortKey};
use crate::render::{finding, source};
use crate::wording::{self, Label};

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
pub(super) struct Data<'d> {
    version: &'static str,
    header: Header,
    whole: Whole<'d>,
    sort: String,
    gpus: Vec<GpuData>,
    /// The name of the one that costs are given for at first.
    gpu: &'static str,
    findings: Vec<FindingData>,
    rows: Vec<RowData>,
    archs: Vec<Option<Arch>>,
    files: Vec<String>,
    /// Each name, with its symbol and the words that only its declaration spells out.
    names: Vec<(String, String, String)>,
    trees: Vec<Tree>,
    breakdowns: Vec<String>,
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

/// The indices of its name, file, architecture, tree, estimate and breakdown, its status, whether it is a kernel, whether it has a
/// bound, and its figures. Keys would treble the size of the page.
#[derive(Serialize)]
struct RowData(usize, usize, usize, Option<usize>, Option<usize>, Option<usize>, u8, u8, u8, [Option<u64>; 9]);

/// What is known of a row's stack.
#[derive(Clone, Copy)]
enum Status {
    Bounded,
    Unchecked,
    Unbounded,
    Overflows,
}

impl<'d> Data<'d> {
    pub fn new(page: Page, controls: &Controls, estimates: &'d IndexMap<Estimate, usize>) -> Self {
        let report = page.report;
        report.prepare_names();
        let order = page.sort.sorted(report, page.top);
        let (mut names, mut files, mut archs, mut trees) =
            (IndexSet::new(), IndexSet::new(), IndexSet::new(), IndexSet::new());
        let mut breakdowns = IndexSet::new();
        let mut rows = Vec::with_capacity(order.len());
        for ids in order.chunks(TREES_AT_ONCE) {
            let unfolded: Vec<_> =
                ids.par_iter().with_min_len(64).map(|&id| Tree::of(report, &report[id], controls)).collect();
            rows.extend(ids.iter().map(|&id| &report[id]).zip(unfolded).map(|(row, tree)| {
                RowData(
                    names.insert_full((row.name.shown(), row.name.symbol())).0,
                    files.insert_full(row.location.to_string()).0,
                    archs.insert_full(row.arch).0,
                    tree.map(|tree| trees.insert_full(tree).0),
                    controls.estimate(row).and_then(|estimate| estimates.get_index_of(&estimate)),
                    resources::memory_as_text(report, row).map(|text| breakdowns.insert_full(text).0),
                    status(row) as u8,
                    row.is_kernel.into(),
                    row.stack_bytes.is_some().into(),
                    figures(row),
                )
            }));
        }
        let row_of: BTreeMap<_, _> = order.iter().copied().zip(0..).collect();
        let described = report.settings.gpu.filter(|gpu| !Gpu::ALL.contains(gpu));
        let names = Vec::from_iter(names).into_par_iter().with_min_len(64);
        Self {
            version: env!("CARGO_PKG_VERSION"),
            header: Header::new(page.inputs, report, order.len()),
            whole: Whole::new(report, controls, estimates),
            sort: page.sort.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default(),
            gpus: described.iter().chain(Gpu::ALL).map(GpuData::new).collect(),
            gpu: report.limit.gpu.name,
            findings: report.diagnostics.iter().map(|it| FindingData::new(report, it, &row_of)).collect(),
            rows,
            archs: archs.into_iter().collect(),
            files: files.into_iter().collect(),
            names: names.map(|(name, symbol)| (shown(name), shown(symbol), unspelled_words(symbol))).collect(),
            trees: trees.into_iter().collect(),
            breakdowns: breakdowns.into_iter().collect(),
        }
    }
}

/// A browser acts on bidirectional characters, and hides control characters.
fn shown(text: &str) -> String {
    printable(text).into()
}

/// Such as `float` and `const`. With these a search finds any part of a declaration, which is too long to ship whole.
fn unspelled_words(symbol: &str) -> String {
    let declaration = names::full(symbol);
    let words: IndexSet<_> = declaration.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    words.into_iter().filter(|word| !symbol.contains(word)).collect::<Vec<_>>().join(" ")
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
        Self { name: gpu.name, stacks: gpu.resident_threads(), memory_gib: gpu.memory_gib }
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
