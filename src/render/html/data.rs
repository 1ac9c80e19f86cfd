//! What the page's scripts read. `page/src/types.d.ts` describes the same.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::io;

use clap::ValueEnum;
use custack_analysis::{DEFAULT_LIMIT, Gpu, MAX_LIMIT};
use custack_model::names::printable;
use custack_model::{Arch, ImageLocation};
use custack_report::findings::{Finding, Label, Severity};
use custack_report::resources::Row;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Page;
use super::tree::Tree;
use crate::render::{finding, resources, text};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data<'p> {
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
    trees: Vec<&'p Tree>,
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
    code: &'static str,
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

/// Numbers things in the order that they are first met.
struct Numbering<T> {
    numbers: FxHashMap<T, usize>,
    items: Vec<T>,
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { numbers: FxHashMap::default(), items: Vec::new() }
    }

    fn of(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() - 1
        })
    }
}

/// Finds the row of a kernel that another report names.
struct RowFinder<'p>(FxHashMap<(&'p ImageLocation, &'p str, Option<Arch>), usize>);

impl<'p> RowFinder<'p> {
    fn new(rows: &'p [Row]) -> Self {
        Self(rows.iter().map(|row| (&*row.origin, row.name.symbol(), row.arch)).zip(0..).collect())
    }

    fn find(&self, origin: &ImageLocation, symbol: &str, arch: Option<Arch>) -> Option<usize> {
        self.0.get(&(origin, symbol, arch)).copied()
    }
}

impl<'p> Data<'p> {
    pub fn new(page: Page<'p>) -> io::Result<Self> {
        let Page { settings, findings, resources: report, .. } = page;
        report.prepare_names();
        let finder = RowFinder::new(report.split().0);
        let row_of_kernel: Vec<_> =
            findings.kernels.iter().map(|kernel| finder.find(&kernel.origin, &kernel.symbol, kernel.arch)).collect();

        let mut statuses: Vec<_> = report.functions.iter().map(status).collect();
        let overflowing = findings.kernels.iter().zip(&row_of_kernel).filter(|(kernel, _)| kernel.overflows(settings));
        overflowing.filter_map(|(_, row)| *row).for_each(|row| statuses[row] = Status::Overflows);
        let trees_by_row = trees_by_row(page, &finder);

        let (mut names, mut files) = (Numbering::new(), Numbering::new());
        let (mut archs, mut trees) = (Numbering::new(), Numbering::new());
        let rows = report.functions.iter().zip(statuses).zip(trees_by_row).map(|((row, status), tree)| {
            RowData(
                names.of((row.name.shown(), row.name.symbol())),
                files.of((&row.origin.input, &row.origin.member)),
                archs.of(row.arch),
                tree.map(|tree| trees.of(tree)),
                status as u8,
                row.kernel.into(),
                row.stack_bytes.is_some().into(),
                figures(row),
            )
        });
        let gpu = |arch: Option<Arch>| settings.gpu.or(arch.map(Gpu::typical)).unwrap_or(findings.limit.gpu).name;
        let file = |(input, member): (&_, &Option<_>)| {
            ImageLocation { input: Clone::clone(input), member: member.clone(), ..ImageLocation::default() }.to_string()
        };
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            inputs: page.inputs.iter().map(|input| shown(&input.to_string_lossy())).collect(),
            verdict: verdict(page),
            notes: notes(page),
            limit: settings.limit(),
            max_limit: MAX_LIMIT,
            sort: page.sort.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default(),
            gpus: Gpu::ALL.iter().map(GpuData::new).collect(),
            findings: findings.findings.iter().map(|finding| FindingData::new(finding, &row_of_kernel)).collect(),
            rows: rows.collect(),
            archs: archs.items.into_iter().map(|arch| (arch, gpu(arch))).collect(),
            files: files.items.into_iter().map(file).collect(),
            names: names.items.into_iter().map(|(name, symbol)| (shown(name), shown(symbol))).collect(),
            trees: trees.items,
            breakdowns: resources::breakdowns(report)?,
        })
    }
}

/// A browser acts on bidirectional characters, and hides control characters.
fn shown(text: &str) -> String {
    printable(text).into()
}

fn trees_by_row<'p>(page: Page<'p>, finder: &RowFinder) -> Vec<Option<&'p Tree>> {
    let mut by_row = vec![None; page.resources.functions.len()];
    for trees in page.trees {
        for (origin, name, tree) in &trees.kernels {
            finder.find(origin, name.symbol(), trees.arch).into_iter().for_each(|row| by_row[row] = Some(&**tree));
        }
    }
    by_row
}

/// A page is read far from the terminal that showed the errors, so it must not call a part of the input safe.
fn verdict(page: Page) -> (&'static str, String) {
    match text::verdict(page.findings, page.settings) {
        (_, word, text) if page.had_trouble => (
            if word == "safe" { "unknown" } else { word },
            format!("some input could not be read; of the rest, {text}"),
        ),
        (_, word, text) => (word, text),
    }
}

fn notes(page: Page) -> Vec<String> {
    let Page { findings, resources, .. } = page;
    let advice = (findings.limit.bytes > page.settings.limit().max(DEFAULT_LIMIT)).then(|| findings.limit.advice());
    advice.into_iter().chain(resources.notes.iter().cloned()).collect()
}

fn status(row: &Row) -> Status {
    match row.stack_bytes {
        Some(_) => Status::Bounded,
        None if row.unbounded => Status::Unbounded,
        None => Status::Unchecked,
    }
}

fn figures(row: &Row) -> [Option<u64>; 9] {
    let resources = &row.resources;
    let banks = resources.constant_banks.iter().map(|(_, bytes)| bytes).reduce(u64::saturating_add);
    [
        row.stack_bytes.or(row.least_stack_bytes),
        row.compiler_stack_bytes,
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
    fn new(finding: &Finding, row_of_kernel: &[Option<usize>]) -> Self {
        let lines = |text: &str| text.split('\n').map(printable).collect::<Vec<_>>().join("\n");
        let inlined = finding.labels.first().filter(|label| !label.inlined_at.is_empty());
        let inlined = inlined.map(|label| ("inlined", finding::inlining(label)));
        Self {
            code: finding.code.as_str(),
            severity: finding.severity,
            message: shown(&finding.message),
            meaning: crate::glossary::find(finding.code.as_str()).first().map(|term| term.summary()),
            labels: finding.labels.iter().map(LabelData::new).collect(),
            notes: inlined.into_iter().chain(finding.notes.iter().map(|it| (it.topic, lines(&it.text)))).collect(),
            rows: finding.kernels.iter().filter_map(|&kernel| row_of_kernel[kernel]).collect(),
        }
    }
}

impl LabelData {
    fn new(label: &Label) -> Self {
        Self {
            place: format!("{}:{}", printable(&finding::shortened(&label.place.file)), label.place.line),
            source: finding::source_line(&label.place).map(|line| shown(&line.replace('\t', " "))),
            text: shown(&label.text),
        }
    }
}
