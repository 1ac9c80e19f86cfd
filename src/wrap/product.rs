//! Analyses the device code that one command has finished.

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use custack_model::names::printable;
use custack_model::{CompilerStack, ModuleKind};
use custack_read::input::{self, Cause, Content};
use custack_report::policy::{Policy, Verdict};
use memchr::memmem;

use super::compile::Compilation;
use super::job::{Job, Phase};
use super::output::Output;
use crate::pipeline::{Item, Pipeline};

/// What a command has made.
pub struct Product {
    /// The policy's verdict on what could be read.
    pub verdict: Verdict,
    /// Why the rest could not be judged.
    pub errors: Vec<String>,
}

impl Product {
    /// Analyses what `compilation` has finished.
    pub fn of(job: &Job, compilation: &Compilation, outputs: &[Output], policy: Policy) -> Self {
        let unjudged = |reason| Self { verdict: policy.judge(Vec::new()), errors: Vec::from_iter(reason) };
        let is_cuda = job.is_cuda || compilation.ran_nvcc();
        // A cache may leave a file alone that is up to date.
        let is_output = |output: &&Output| {
            output.is_written()
                || (job.is_cuda && job.compiler.is_nvcc() && output.path.is_file() && !output.is_stream())
        };
        let files: Vec<_> = outputs.iter().filter(is_output).map(|output| output.path.clone()).collect();
        if !is_cuda && (files.is_empty() || job.is_host_link) {
            return unjudged(None);
        }
        if let Some(obstacle) = &job.obstacle {
            return unjudged(Some(obstacle.to_string()));
        }
        if files.is_empty() {
            return unjudged(Some(match outputs.iter().find(|output| output.is_stream()) {
                Some(stream) => format!("{} is not a regular file", printable(&stream.path.to_string_lossy())),
                None => "the command does not name the file that it wrote".into(),
            }));
        }
        // A script may add -rdc, and the device link is the place to judge such code.
        if job.may_hide_options && !job.links() && files.iter().all(|file| is_relocatable(file)) {
            return unjudged(None);
        }
        // A fault in custack must not leave the build an output that nothing has judged.
        panic::catch_unwind(AssertUnwindSafe(|| Self::read(job, compilation, &files, policy)))
            .unwrap_or_else(|_| unjudged(Some("it met a fault of its own".into())))
    }

    fn read(job: &Job, compilation: &Compilation, files: &[PathBuf], policy: Policy) -> Self {
        let pipeline = Pipeline::new(policy.settings);
        let review = |item: Item| match item {
            Item::Log(..) => None,
            item => Some(policy.review(item)),
        };
        let scans = match Finished::of(job, compilation, files) {
            Finished::Files(files) => vec![pipeline.run(&files, review)],
            Finished::Fatbins(fatbins) => {
                let name = files[0].to_string_lossy();
                fatbins.iter().map(|bytes| pipeline.run_bytes(&name, bytes, review)).collect()
            }
        };
        let is_harmless = |cause: &Cause| match cause {
            // nvcc gives every source a fatbin, so here the code is in a form that custack does not see.
            Cause::NoDeviceCode(_) => {
                !(job.compiler.is_nvcc() && job.compiles_cuda && matches!(job.phase, Phase::Compile(_)))
            }
            Cause::WrongKind | Cause::Empty => !job.is_cuda,
            _ => false,
        };
        let errors = scans.iter().flat_map(|scan| &scan.errors).filter(|error| !is_harmless(&error.cause));
        let errors = errors.map(ToString::to_string).collect();
        Self { verdict: policy.judge(scans.into_iter().flat_map(|scan| scan.results).flatten().collect()), errors }
    }

    /// Whether the compiler may have had a warning that no finding stands for.
    pub fn may_hide_a_warning(&self) -> bool {
        let report = &self.verdict.report;
        let mut undecoded = report.kernels.iter().filter(|kernel| kernel.kind == ModuleKind::Undecoded);
        !self.errors.is_empty()
            || report.not_analysed.iter().any(|image| image.kernels.is_none())
            || undecoded.any(|kernel| kernel.compiler_stack == CompilerStack::Unknown)
    }

    /// Whether a finding that is not accepted stands for a warning of the compiler's.
    pub fn replaces_a_warning(&self) -> bool {
        let report = &self.verdict.report;
        let mut kernels = report.findings.iter().flat_map(|finding| &finding.kernels);
        kernels.any(|&kernel| report.kernels[kernel].compiler_stack == CompilerStack::Unknown)
    }
}

/// Where the code is that a command has finished.
///
/// A program also holds the code of its objects and libraries, which was judged when it was compiled or is not the
/// user's own. nvcc's intermediate fatbins hold only what is new.
enum Finished {
    Files(Vec<PathBuf>),
    Fatbins(Vec<Vec<u8>>),
}

impl Finished {
    fn of(job: &Job, compilation: &Compilation, files: &[PathBuf]) -> Self {
        // The device link passes over PTX, which the driver links when the program runs.
        if let Phase::DeviceLink(_) = job.phase {
            let passed_over = job.link_inputs.iter().filter(|input| has_relocatable_ptx(input));
            return Self::Files(files.iter().chain(passed_over).cloned().collect());
        }
        let kept = compilation.intermediates(if job.is_relocatable { "_dlink.fatbin" } else { ".fatbin" });
        match kept.iter().map(fs::read).collect::<Result<Vec<_>, _>>() {
            Ok(fatbins) if !fatbins.is_empty() && !has_relocatable_ptx(&files[0]) => Self::Fatbins(fatbins),
            _ => Self::Files(files.to_vec()),
        }
    }
}

/// Whether `file` names the section that nvcc puts relocatable code in.
fn is_relocatable(file: &Path) -> bool {
    fs::read(file).is_ok_and(|bytes| memmem::find(&bytes, b"\0__nv_relfatbin\0").is_some())
}

/// Whether `file` has relocatable code, and PTX with no machine code beside it.
fn has_relocatable_ptx(file: &Path) -> bool {
    let is_ptx = |image: input::Image| matches!(image.content, Content::Ptx(_));
    is_relocatable(file) && input::scan(&[file.into()], &input::Options::default(), is_ptx).results.contains(&true)
}
