//! Sorts out the files that a command has written by what they hold, and matches them with what it ran.

use std::path::{Path, PathBuf};

use custack_model::names::printable;
use custack_read::cubin;
use custack_read::input::{self, Cause, Content, Image};

use super::compile::Compilation;
use super::compiler::Compiler;
use super::job::{Job, Phase};
use super::link::Linkage;
use super::output::Output;

/// The files that the compiler has written. A launcher's own, such as the log of `time -o`, are not among them.
#[derive(Default)]
pub struct Written {
    /// Those that hold code which may be finished and new.
    pub code: Vec<PathBuf>,
    /// Those that may embed it in a form that custack can't read, as `nvcc -cuda` does.
    pub opaque: Vec<PathBuf>,
    /// Those with nothing to judge: host code, and code that leaves the stack to a device link.
    exempt: Vec<PathBuf>,
    /// The links that only took in finished code.
    host_links: Vec<PathBuf>,
    /// A file that device code went into, and that is none of these.
    unnamed: Option<PathBuf>,
    /// Whether something shows that there should be a file of code.
    is_due: bool,
}

/// What a file holds. Of several images, the one that is latest here decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    NoCode,
    Exempt,
    Code,
}

impl Written {
    /// Sorts out the `outputs` of `job`.
    pub fn of(job: &Job, outputs: &[Output], compilation: &Compilation) -> Self {
        let mut products = compilation.products.clone();
        let files: Vec<_> = outputs.iter().filter(|it| it.is_written()).map(|it| &it.path).collect();
        let is_missing = job.must_write && outputs.last().is_some_and(|it| !it.is_written() && !it.is_stream());
        let is_due = job.is_cuda || is_missing || compilation.has_kept_code();
        let may_be_new = is_due || job.names_source || !products.is_empty();
        let (mut written, mut unclaimed) = (Self { is_due, ..Self::default() }, 0);
        for &file in &files {
            let product = products.iter().position(|product| product.canonicalize().ok() == file.canonicalize().ok());
            let is_product = product.map(|at| products.remove(at)).is_some();
            let linkage = Linkage::of(file);
            let is_link = linkage.as_ref().is_some_and(|linkage| linkage.is_program) || job.phase == Phase::Link;
            let inputs = job.link_inputs.iter().filter(|input| !files.contains(input));
            if is_link && !may_be_new && !linkage.as_ref().is_some_and(|it| it.has_new_device_link(inputs)) {
                written.host_links.push(file.clone());
                continue;
            }
            let (holds, may_be_product) = Holds::of(file, linkage, job);
            unclaimed += usize::from(may_be_product && !is_product);
            match holds {
                Holds::Code => written.code.push(file.clone()),
                Holds::Exempt => written.exempt.push(file.clone()),
                Holds::NoCode if is_product || (job.is_cuda && job.compiler != Compiler::Other) => {
                    written.opaque.push(file.clone());
                }
                Holds::NoCode => {}
            }
        }
        // A script may compile under a temporary name, and move the result to the output.
        let (present, gone): (Vec<_>, Vec<_>) = products.into_iter().partition(|product| product.exists());
        written.unnamed = present.into_iter().chain(gone.into_iter().skip(unclaimed)).next();
        written
    }

    /// All that may hold device code which the command has made.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.code.iter().chain(&self.opaque).chain(&self.exempt)
    }

    /// Why some of the device code that the command has made is in none of these files.
    pub fn gap(&self, outputs: &[Output]) -> Option<String> {
        let is_empty = self.files().chain(&self.host_links).next().is_none();
        if self.unnamed.is_none() && !(is_empty && self.is_due) {
            return None;
        }
        let unwritten = outputs.iter().rfind(|output| !output.is_written());
        Some(match (unwritten, &self.unnamed) {
            (Some(output), _) if output.is_stream() => format!("{} is not a regular file", name(&output.path)),
            (_, Some(file)) if file.exists() && outputs.iter().all(|output| output.path != *file) => {
                format!("the command does not name {}, which it wrote", name(file))
            }
            (Some(output), _) if is_empty => format!("the command did not write {} in this folder", name(&output.path)),
            _ => "the command does not name the file that it wrote".into(),
        })
    }
}

impl Holds {
    /// What `file` holds, and whether some of that may be device code.
    fn of(file: &Path, linkage: Option<Linkage>, job: &Job) -> (Self, bool) {
        if linkage.as_ref().is_some_and(Linkage::is_whole) {
            return (Self::Code, true);
        }
        let scanned = input::scan(&[file.into()], &input::Options::default(), |image| Self::of_image(&image, job));
        let is_binary =
            linkage.is_some() || scanned.errors.iter().any(|it| !matches!(it.cause, Cause::WrongKind | Cause::Empty));
        // With nvcc, the analysis tells whether a fatbin is missing.
        let is_host_code =
            !job.compiler.is_nvcc() && scanned.errors.iter().all(|it| matches!(it.cause, Cause::NoDeviceCode(_)));
        match scanned.results.into_iter().max() {
            None if is_binary => (if is_host_code { Self::Exempt } else { Self::Code }, false),
            holds => (holds.unwrap_or(Self::NoCode), holds > Some(Self::NoCode)),
        }
    }

    fn of_image(image: &Image, job: &Job) -> Self {
        let is_relocatable = match &image.content {
            Content::Log(_) => return Self::NoCode,
            _ if image.selection.is_relocatable => true,
            // Only the command can tell that a device link is to come for code that stands alone.
            Content::Cubin(bundle) => job.is_relocatable && cubin::relocatable_arch(bundle.cubin, image.arch).is_some(),
            Content::Unreadable(_) => job.is_relocatable && !job.links(),
            Content::Ptx(_) => false,
        };
        if is_relocatable { Self::Exempt } else { Self::Code }
    }
}

/// A path as messages give it.
pub fn name(path: &Path) -> String {
    printable(&path.to_string_lossy()).to_string()
}
