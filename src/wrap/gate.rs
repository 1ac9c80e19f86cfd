//! Decides whether a build step passes, and leaves no output of one that doesn't.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use custack_model::names::printable;
use custack_report::Options;
use custack_report::fix::FixPlan;

use super::compile::{self, Compilation};
use super::compiler::Compiler;
use super::job::Job;
use super::output::Output;
use super::product::Product;
use crate::analyse::analyse;
use crate::fix::{self, FixError, Patches};

/// One build step, and the rules that it is held to.
pub struct Gate<'g> {
    /// The command.
    pub words: &'g [OsString],
    /// What it does.
    pub job: &'g Job,
    /// The facts, and what is accepted.
    pub options: &'g Options,
    /// Whether anything else fails the step, even without `-Werror`.
    pub deny: bool,
    /// Whether the kernels that have a bound get it written into the output.
    pub fix: bool,
}

/// How a step ends.
pub enum Ending {
    /// As the compiler did.
    Compiler(ExitStatus),
    /// custack fails it.
    Rejected {
        /// Whether an output was deleted.
        deleted: bool,
    },
}

/// What keeps the gate from doing its work.
#[derive(Debug, thiserror::Error)]
pub enum GateError {
    /// The command did not start.
    #[error("cannot run {}: {}", printable(&.0.to_string_lossy()), .1)]
    Run(OsString, io::Error),
    /// A rejected output is still there.
    #[error("cannot delete {}: {}", printable(&.0.to_string_lossy()), .1)]
    Delete(OsString, io::Error),
    /// An output that was built again could not be fixed again.
    #[error(transparent)]
    Fix(#[from] FixError),
}

impl Gate<'_> {
    /// Runs the step. `tell` is given what it made, and whether that fails it.
    pub fn run(&self, tell: impl FnOnce(&Product, bool)) -> Result<Ending, GateError> {
        let job = self.job;
        let cannot_run = |error| GateError::Run(self.words[0].clone(), error);
        let mut outputs: Vec<_> = job.outputs.iter().map(|path| Output::watch(path)).collect();
        let can_judge = job.obstacle.is_none() && !outputs.is_empty() && !outputs.iter().any(Output::is_stream);
        let suppress = can_judge && job.is_repeatable;
        let compilation = Compilation::run(self.words, job, suppress).map_err(cannot_run)?;
        let mut status = compilation.status;
        if !status.success() {
            return Ok(Ending::Compiler(status));
        }
        let mut product = Product::of(job, &compilation, &outputs, self.options);
        let mut is_fixed = false;
        if self.fix && !FixPlan::of(&product.report).raises.is_empty() {
            let files = [&product.written.code[..], &product.written.opaque].concat();
            let fixed = self.fix(&files).and_then(|()| self.fix(&compilation.intermediates(".fatbin")));
            is_fixed = fixed.is_ok();
            match fixed {
                Ok(()) => product = Product::of(job, &compilation, &outputs, self.options),
                Err(error) => product.fix_error = Some(error),
            }
        }
        drop(compilation);
        outputs
            .retain(|output| job.compiler != Compiler::Other || product.written.files().any(|it| *it == output.path));

        let is_clean = product.errors.is_empty() && product.fix_error.is_none() && product.report.passed();
        let mut fails = !is_clean && (self.deny || job.is_strict);
        let hides_a_warning = suppress && product.may_hide_a_warning();
        // A script may add -Werror of its own, which only the compiler's warning can bring to light.
        let may_be_strict = suppress && !fails && job.may_hide_options && product.replaces_a_warning();
        let mut deleted = false;
        let mut repeated = None;
        if hides_a_warning || may_be_strict {
            // If the second run is cut short, the build must not find the output of the first.
            deleted = delete(&outputs)?;
            let output = compile::repeat_unchanged(self.words).map_err(cannot_run)?;
            status = output.status;
            fails |= may_be_strict && status.code().is_some_and(|code| code != 0);
            if is_fixed && !fails && status.success() {
                self.fix(&product.written.code)?;
            }
            repeated = hides_a_warning.then_some(output);
        }
        // Before anything is printed, which can block or end the process.
        if fails {
            deleted |= delete(&outputs)?;
        }
        tell(&product, fails);
        if let Some(output) = repeated {
            compile::print_warnings(&output);
        }
        Ok(if fails { Ending::Rejected { deleted } } else { Ending::Compiler(status) })
    }

    /// A kernel without a bound does not hold up the others here: its finding decides whether the step fails.
    fn fix(&self, files: &[PathBuf]) -> Result<(), FixError> {
        let report = analyse(files, &fix::options(self.options.settings.clone()));
        Patches::in_place(&FixPlan::of(&report).edits())?.write()
    }
}

/// Returns whether there was anything to delete.
fn delete(outputs: &[Output]) -> Result<bool, GateError> {
    outputs.iter().try_fold(false, |deleted, output| {
        Ok(output.delete().map_err(|error| GateError::Delete(output.path.clone().into(), error))? || deleted)
    })
}
