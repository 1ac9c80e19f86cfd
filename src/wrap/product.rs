//! Analyses the device code that one run of nvcc has finished.

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use custack_model::{CompilerStack, ModuleKind};
use custack_read::input::Cause;
use custack_report::policy::{Policy, Verdict};

use super::Job;
use crate::pipeline::{Item, Pipeline};

/// What a run of nvcc has made.
pub struct Product {
    /// The policy's verdict on what could be read.
    pub verdict: Verdict,
    /// Why files could not be read. Each names its file.
    pub errors: Vec<String>,
}

impl Product {
    /// Whether the compiler may have had a warning that no finding stands for.
    pub fn may_hide_a_warning(&self) -> bool {
        let report = &self.verdict.report;
        let mut undecoded = report.kernels.iter().filter(|kernel| kernel.kind == ModuleKind::Undecoded);
        !self.errors.is_empty()
            || report.not_analysed.iter().any(|image| image.kernels.is_none())
            || undecoded.any(|kernel| kernel.compiler_stack == CompilerStack::Unknown)
    }
}

/// Analyses the fatbins among the job's `intermediates`, or without any its outputs.
///
/// A program also holds the code of its objects and libraries, which was judged when it was compiled or is not the
/// user's own.
pub fn analyse(job: &Job, intermediates: Option<&Path>, policy: Policy) -> Product {
    // A fault in custack must not leave the build an output that nothing has judged.
    panic::catch_unwind(AssertUnwindSafe(|| read(job, intermediates, policy))).unwrap_or_else(|_| Product {
        verdict: policy.judge(Vec::new()),
        errors: vec!["it met a fault of its own".into()],
    })
}

fn read(job: &Job, intermediates: Option<&Path>, policy: Policy) -> Product {
    let (pipeline, review) = (Pipeline::new(policy.settings), |item: Item| policy.review(item));
    let name = job.outputs[0].to_string_lossy();
    let scans = match intermediates.and_then(|folder| fatbins(job, folder)).filter(|fatbins| !fatbins.is_empty()) {
        Some(fatbins) => fatbins.iter().map(|bytes| pipeline.run_bytes(&name, bytes, review)).collect(),
        None => vec![pipeline.run(&job.outputs, review)],
    };
    let errors = scans.iter().flat_map(|scan| &scan.errors).filter(|it| !matches!(it.cause, Cause::NoDeviceCode(_)));
    let errors = errors.map(ToString::to_string).collect();
    Product { verdict: policy.judge(scans.into_iter().flat_map(|scan| scan.results).collect()), errors }
}

fn fatbins(job: &Job, folder: &Path) -> Option<Vec<Vec<u8>>> {
    let ending = if job.is_relocatable { "_dlink.fatbin" } else { ".fatbin" };
    let paths = fs::read_dir(folder).ok()?.map(|entry| Some(entry.ok()?.path()));
    let mut paths = paths.collect::<Option<Vec<PathBuf>>>()?;
    paths.retain(|path| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()));
    paths.sort_unstable();
    paths.iter().map(|path| fs::read(path).ok()).collect()
}
