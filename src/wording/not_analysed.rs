//! Words for code that custack could not analyse, or not to the end.

use std::collections::BTreeSet;

use custack_model::names::printable;
use custack_report::{FunctionRecord, Kind, NotAnalysed, RecordId, Report};

use super::english;
use super::finding::Finding;

/// `images` share one reason, and `kernels` are those of theirs that have a record.
pub fn describe_images(finding: &mut Finding, report: &Report, images: &[NotAnalysed], kernels: &[RecordId]) {
    let archs: BTreeSet<_> = images.iter().filter_map(|image| image.arch).collect();
    let kernel_count: Option<usize> = images.iter().map(|image| image.kernels).sum();
    let (number, noun) = kernel_count.map_or((images.len(), "image"), |number| (number, "kernel"));
    let for_archs = if archs.is_empty() { String::new() } else { format!(" for {}", english::list(&archs, 6)) };
    finding.message =
        format!("{}{for_archs} {} not analysed", english::count(number, noun), english::verb(number, "was", "were"));
    finding.note("code", format!("in {}", files(images, str::to_owned)));
    finding.note("why", printable(&images[0].reason));
    if kernel_count.is_some() {
        finding.note("note", compiler_account(report, kernels));
    }
}

fn files(images: &[NotAnalysed], quote: impl Fn(&str) -> String) -> String {
    let files: BTreeSet<_> = images.iter().map(|image| image.location.to_string()).collect();
    english::list(files.iter().map(|file| quote(file)), 2)
}

/// Says how many of the `undecoded` kernels the compiler gave up on, and whether their cause is known from elsewhere.
fn compiler_account(report: &Report, undecoded: &[RecordId]) -> String {
    let symbol = |&id: &RecordId| report[id].name.symbol();
    let unknown: Vec<_> = undecoded.iter().filter(|&&id| report[id].compiler_gave_up()).map(symbol).collect();
    let explained = report.diagnostics.iter().filter(|diagnostic| !matches!(diagnostic.kind, Kind::NotAnalysed(_)));
    let known: BTreeSet<_> = explained.flat_map(|diagnostic| &diagnostic.kernels).map(symbol).collect();
    let gave_up = format!("the compiler gave up on {} of them", unknown.len());
    match unknown.iter().filter(|symbol| known.contains(*symbol)).count() {
        _ if unknown.is_empty() => "the compiler recorded a stack size for each, which custack can't check".into(),
        0 => gave_up,
        same if same == unknown.len() => format!("{gave_up}: the same kernels as are explained above"),
        same => format!("{gave_up}, of which {same} are the same kernels as are explained above"),
    }
}

pub fn describe_ptx(finding: &mut Finding, kernel: &FunctionRecord) {
    let (least, available) = (kernel.usage.min_bytes, kernel.available_bytes);
    finding.message =
        format!("`{}` is only PTX, so it may need more than the {available} bytes that it will get", kernel.name);
    finding.note(
        "why",
        format!("the driver will not find its stack size, and PTX tells only that it is at least {least} bytes"),
    );
    finding.note("help", "put a ptxas that takes this PTX on PATH, or name it in CUSTACK_PTXAS");
}

pub fn describe_no_code(finding: &mut Finding, report: &Report) {
    if report.logs.is_empty() {
        finding.message = "the input has no kernel, so nothing was checked".into();
    } else {
        finding.message = "a log can't show that a stack is safe".into();
        finding.note("why", "it names no calls, and most releases of ptxas miss some recursion and alloca");
    }
    finding.note("help", "check the program that the build made, or the objects that hold its kernels");
}

/// What a table or a drawing leaves out, a sentence for each reason. `quote` is for text from the input.
pub fn gaps(report: &Report, quote: impl Fn(&str) -> String) -> Vec<String> {
    let mut gaps = Vec::new();
    for diagnostic in &report.diagnostics {
        if let Kind::NotAnalysed(images) = &diagnostic.kind {
            gaps.push(format!(
                "{} in {}: {}",
                english::count(images.len(), "image"),
                files(images, &quote),
                quote(&images[0].reason)
            ));
        }
    }
    gaps
}
