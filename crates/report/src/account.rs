//! What became of each input, image and kernel.

use std::collections::BTreeMap;
use std::sync::Arc;

use custack_model::log::{Figures, Record};
use custack_model::names::Pattern;
use custack_model::{Arch, ImageLocation};

/// How much code there was, and what of it was not analysed. Nothing is called safe unless this is whole.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Account {
    /// The kernels that were asked for, by architecture.
    pub kernels: BTreeMap<Option<Arch>, usize>,
    /// Those of them that only a log tells of.
    pub logged_kernels: usize,
    /// Those of them that have no bound.
    pub unbounded_kernels: usize,
    /// The device functions that are defined.
    pub functions: usize,
    /// What became of each image.
    pub images: custack_read::input::Account,
    /// The files of folders that showed no device code.
    pub skipped_files: usize,
    /// The images and logs that were read.
    pub items: usize,
    /// The newest architecture of the PTX that was not assembled, whose sizes are only the least.
    pub ptx_arch: Option<Arch>,
    /// The images that were not analysed.
    pub not_analysed: Vec<NotAnalysed>,
    /// The named inputs that could not be used.
    pub errors: Vec<InputError>,
    /// The `--kernel` patterns that match nothing.
    pub unmatched_kernels: Vec<Pattern>,
    /// What was passed over with nothing lost, such as a link loop. Each names its file.
    pub notes: Vec<String>,
}

/// An image that was not analysed.
#[derive(Clone, Debug)]
pub struct NotAnalysed {
    /// Where it is.
    pub location: ImageLocation,
    /// What it is for.
    pub arch: Option<Arch>,
    /// Why, as a sentence that starts with "it".
    pub reason: String,
    /// How many kernels it has, where it could be read that far.
    pub kernels: Option<usize>,
}

/// Why an input that the user named could not be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum InputError {
    /// The file could not be read, or holds no device code.
    #[error(transparent)]
    File(#[from] custack_read::input::Error),
    /// The file is one image, which can't be read.
    #[error("{}: {}", .0.location, .0.reason)]
    Image(NotAnalysed),
}

/// What is left to say of a log once its kernels are in the report.
#[derive(Clone, Debug)]
pub struct LogSummary {
    /// Where the log is.
    pub location: Arc<ImageLocation>,
    /// The functions with the largest frames.
    pub notable: Vec<Record>,
    /// The largest figures of a whole module.
    pub module: Option<Figures>,
    /// Lines of figures that could belong to more than one function, or to none.
    pub unattributed_lines: u64,
    /// Blocks of figures without a warning that were passed over, to bound the memory.
    pub omitted_blocks: u64,
}

impl Account {
    /// The kernels that were asked for, of every architecture.
    pub fn kernel_count(&self) -> usize {
        self.kernels.values().sum()
    }

    /// Whether something that the user named could not be used or found.
    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty() || !self.unmatched_kernels.is_empty()
    }

    pub(crate) fn count_kernels(&mut self, arch: Option<Arch>, kernels: usize) {
        if kernels > 0 {
            *self.kernels.entry(arch).or_default() += kernels;
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (arch, kernels) in other.kernels {
            self.count_kernels(arch, kernels);
        }
        self.unbounded_kernels += other.unbounded_kernels;
        self.functions += other.functions;
        self.items += other.items;
        self.ptx_arch = self.ptx_arch.max(other.ptx_arch);
        self.not_analysed.extend(other.not_analysed);
        self.errors.extend(other.errors);
    }
}
