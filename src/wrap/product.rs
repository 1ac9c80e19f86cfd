//! Analyses the device code that one command has finished.

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use custack_read::input::Cause;
use custack_report::{Basis, Options, Report};

use super::compile::Compilation;
use super::job::{Job, Phase};
use super::link::{Linkage, has_relocatable_ptx};
use super::output::Output;
use super::written::{Written, name};
use crate::analyse::{analyse, analyse_with};
use crate::fix::FixError;
use crate::pipeline::Pipeline;

/// What a command has made.
pub struct Product {
    /// The files that the compiler has written.
    pub written: Written,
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
        let mut product =
            Self { written: Written::default(), report: analyse(&[], options), errors: Vec::new(), fix_error: None };
        // A fault in custack must not leave the build an output that nothing has judged.
        if panic::catch_unwind(AssertUnwindSafe(|| product.judge(job, compilation, outputs, options))).is_err() {
            product.errors.push("it met a fault of its own".into());
        }
        product
    }

    fn judge(&mut self, job: &Job, compilation: &Compilation, outputs: &[Output], options: &Options) {
        self.written = Written::of(job, outputs, compilation);
        self.errors.extend(self.written.gap(outputs));
        let has_code = !self.written.code.is_empty() || !self.written.opaque.is_empty();
        if let Some(obstacle) = job.obstacle.as_ref().filter(|_| has_code || !self.errors.is_empty()) {
            self.errors = vec![obstacle.to_string()];
            return;
        }
        if !has_code {
            return;
        }
        // nvcc gives every source a fatbin, so without one the code is in a form that custack does not see.
        let needs_fatbin = job.compiler.is_nvcc() && job.cuda_sources > 0 && matches!(job.phase, Phase::Compile(_));
        let is_harmless = |cause: &Cause| matches!(cause, Cause::NoDeviceCode(_)) && !needs_fatbin;
        let kept = self.kept_fatbins(job, compilation);
        let files = if kept.is_some() { Vec::new() } else { self.files_to_read(job) };
        let has_whole_link = job.links() || files.iter().any(|file| Linkage::of(file).is_some_and(|it| it.is_whole()));
        self.report = analyse_with(options, |pipeline, visit| {
            let pipeline = Pipeline { ptxas: job.ptxas.as_deref(), has_whole_link, ..pipeline };
            let mut scans = match &kept {
                None => vec![pipeline.run(&files, visit)],
                Some((file, fatbins)) => {
                    fatbins.iter().map(|bytes| pipeline.run_bytes(&file.to_string_lossy(), bytes, visit)).collect()
                }
            };
            for scan in &mut scans {
                scan.errors.retain(|error| !is_harmless(&error.cause));
            }
            scans
        });
        self.errors.extend(self.report.account.errors.iter().map(ToString::to_string));
    }

    /// The one output, and nvcc's intermediate fatbins for it, which hold only what is new.
    ///
    /// A program also holds the code of its objects and libraries, which was judged when it was compiled or is not the
    /// user's own.
    fn kept_fatbins(&self, job: &Job, compilation: &Compilation) -> Option<(PathBuf, Vec<Vec<u8>>)> {
        let [file] = self.written.files().collect::<Vec<_>>()[..] else { return None };
        let kept = compilation.intermediates(if job.is_relocatable { "_dlink.fatbin" } else { ".fatbin" });
        let fatbins = kept.iter().map(fs::read).collect::<Result<Vec<_>, _>>().ok()?;
        let is_all = !fatbins.is_empty() && compilation.products.len() <= 1 && !has_relocatable_ptx(file);
        is_all.then(|| (file.clone(), fatbins))
    }

    /// The outputs, and the inputs whose PTX a device link has passed over, since the driver links that at run time.
    fn files_to_read(&mut self, job: &Job) -> Vec<PathBuf> {
        let Written { code, opaque, .. } = &self.written;
        self.errors.extend(opaque.iter().map(|file| format!("{} is no file of code that custack reads", name(file))));
        let mut files = code.clone();
        for file in code {
            let inputs = job.link_inputs.iter().filter(|input| *input != file);
            let (objects, missing) = match Linkage::of(file) {
                Some(linkage) if linkage.has_device_link() && !linkage.is_program => linkage.objects(inputs),
                // A cubin or a fatbin does not list its modules.
                _ if matches!(job.phase, Phase::DeviceLink("cubin" | "fatbin")) => (inputs.collect(), 0),
                _ => continue,
            };
            if missing > job.cuda_sources {
                self.errors
                    .push(format!("{} links a module that is in none of the inputs that were found", name(file)));
            }
            files.extend(objects.into_iter().filter(|input| has_relocatable_ptx(input)).cloned());
        }
        files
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
