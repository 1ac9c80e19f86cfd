//! Analyses the device code that one command has finished.

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use custack_model::names::printable;
use custack_read::input::{self, Cause, Content};
use custack_report::{Basis, Options, Report};
use memchr::memmem;

use super::compile::Compilation;
use super::job::{Job, Phase};
use super::output::Output;
use crate::analyse::{analyse, analyse_with};
use crate::fix::FixError;
use crate::pipeline::Pipeline;

/// What a command has made.
pub struct Product {
    /// What could be read, with the policy's rulings.
    pub report: Report,
    /// Why the rest could not be judged.
    pub errors: Vec<String>,
    /// Why its bounds could not be written into it.
    pub fix_error: Option<FixError>,
}

impl Product {
    /// Analyses what `compilation` has finished.
    pub fn of(job: &Job, compilation: &Compilation, outputs: &[Output], options: &Options) -> Self {
        let unjudged = |reason| Self { report: analyse(&[], options), errors: Vec::from_iter(reason), fix_error: None };
        let is_cuda = job.is_cuda || compilation.ran_nvcc();
        let files: Vec<_> = outputs.iter().filter(|it| it.is_made_by(job)).map(|it| it.path.clone()).collect();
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
        panic::catch_unwind(AssertUnwindSafe(|| Self::read(job, compilation, &files, options)))
            .unwrap_or_else(|_| unjudged(Some("it met a fault of its own".into())))
    }

    fn read(job: &Job, compilation: &Compilation, files: &[PathBuf], options: &Options) -> Self {
        let is_harmless = |cause: &Cause| match cause {
            // nvcc gives every source a fatbin, so here the code is in a form that custack does not see.
            Cause::NoDeviceCode(_) => {
                !(job.compiler.is_nvcc() && job.compiles_cuda && matches!(job.phase, Phase::Compile(_)))
            }
            Cause::WrongKind | Cause::Empty => !job.is_cuda,
            _ => false,
        };
        let report = analyse_with(options, |pipeline, visit| {
            let pipeline = Pipeline { ptxas: job.ptxas.as_deref(), has_whole_link: job.links(), ..pipeline };
            let mut scans = match Finished::of(job, compilation, files) {
                Finished::Files(files) => vec![pipeline.run(&files, visit)],
                Finished::Fatbins(fatbins) => {
                    let name = files[0].to_string_lossy();
                    fatbins.iter().map(|bytes| pipeline.run_bytes(&name, bytes, visit)).collect()
                }
            };
            for scan in &mut scans {
                scan.errors.retain(|error| !is_harmless(&error.cause));
            }
            scans
        });
        Self { errors: report.account.errors.iter().map(ToString::to_string).collect(), report, fix_error: None }
    }

    /// Whether the compiler may have had a warning that no finding stands for.
    pub fn may_hide_a_warning(&self) -> bool {
        !self.errors.is_empty()
            || self.report.account.not_analysed.iter().any(|image| image.kernels.is_none())
            || self.report.records.iter().any(|kernel| kernel.basis == Basis::Undecoded && kernel.compiler_gave_up())
    }

    /// Whether a finding that is not accepted stands for a warning of the compiler's.
    pub fn replaces_a_warning(&self) -> bool {
        self.report
            .failures()
            .flat_map(|failure| &failure.kernels)
            .any(|&kernel| self.report[kernel].compiler_gave_up())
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
