//! Code that custack could not analyse.

use std::collections::{BTreeMap, BTreeSet};

use custack_model::{Arch, CompilerStack, ImageLocation, ModuleKind};

use super::{Code, Finding, Kernel, Severity, words};

/// An image that was not analysed.
#[derive(Clone, Debug)]
pub struct NotAnalysed {
    /// Where it is.
    pub origin: ImageLocation,
    /// What it is for.
    pub arch: Option<Arch>,
    /// Why, as a sentence that starts with "it".
    pub reason: String,
    /// How many kernels it has, where it could be read that far.
    pub kernels: Option<usize>,
}

impl NotAnalysed {
    pub(crate) fn undecoded(origin: ImageLocation, arch: Option<Arch>, kernels: usize) -> Self {
        let reason = match arch {
            Some(Arch { sm: ..50, .. }) => "it is for an architecture before sm_50, which custack does not decode",
            _ => "it is for an architecture that this release of custack does not know",
        };
        Self { origin, arch, reason: reason.into(), kernels: Some(kernels) }
    }
}

/// One finding for each reason. `explained` are the findings so far.
pub fn findings(images: &[NotAnalysed], kernels: &[Kernel], explained: &[Finding]) -> Vec<Finding> {
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for image in images {
        by_reason.entry(&image.reason).or_default().push(image);
    }
    let finding = |(reason, images): (&String, Vec<&NotAnalysed>)| {
        let archs: BTreeSet<_> = images.iter().filter_map(|image| image.arch).collect();
        let kernel_count: Option<usize> = images.iter().map(|image| image.kernels).sum();
        let (number, noun) = kernel_count.map_or((images.len(), "image"), |number| (number, "kernel"));
        let for_archs = if archs.is_empty() { String::new() } else { format!(" for {}", words::list(&archs, 6)) };
        let message =
            format!("{}{for_archs} {} not analysed", words::count(number, noun), words::verb(number, "was", "were"));
        let mut finding = Finding::new(Code::NotAnalysed, Severity::Warning, message);
        let files: BTreeSet<_> = images.iter().map(|image| image.origin.to_string()).collect();
        finding.note("code", format!("in {}", words::list(&files, 2)));
        finding.note("why", reason.as_str());
        if kernel_count.is_some() {
            let is_here = |kernel: &Kernel| {
                kernel.kind == ModuleKind::Undecoded && kernel.arch.is_some_and(|it| archs.contains(&it))
            };
            finding.kernels = (0..kernels.len()).filter(|&index| is_here(&kernels[index])).collect();
            finding.note("note", compiler_account(&finding.kernels, kernels, explained));
        }
        finding
    };
    by_reason.into_iter().map(finding).collect()
}

/// Says how many of the `undecoded` kernels the compiler gave up on, and whether their cause is known from elsewhere.
fn compiler_account(undecoded: &[usize], kernels: &[Kernel], explained: &[Finding]) -> String {
    let symbol = |&index: &usize| kernels[index].symbol.as_str();
    let unknown = undecoded.iter().filter(|&&index| kernels[index].compiler_stack == CompilerStack::Unknown);
    let unknown: Vec<_> = unknown.map(symbol).collect();
    let known: BTreeSet<_> = explained.iter().flat_map(|finding| &finding.kernels).map(symbol).collect();
    let gave_up = format!("the compiler gave up on {} of them", unknown.len());
    match unknown.iter().filter(|symbol| known.contains(*symbol)).count() {
        _ if unknown.is_empty() => "the compiler recorded a stack size for each, which custack can't check".into(),
        0 => gave_up,
        same if same == unknown.len() => format!("{gave_up}: the same kernels as are explained above"),
        same => format!("{gave_up}, of which {same} are the same kernels as are explained above"),
    }
}
