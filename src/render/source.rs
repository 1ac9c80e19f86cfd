//! Reads the source that a finding quotes.
//!
//! A binary can name any path, and its report may be shared. So only source files are quoted, and only where something
//! shows that the binary was built from them as they are now.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use custack_model::FileStamp;
use custack_report::Witness;

use crate::wording::{Label, NamedBy};

/// A larger source file is named but not quoted.
const MAX_SOURCE_BYTES: u64 = 32 << 20;
/// The languages that are compiled for a GPU.
const SOURCE_EXTENSIONS: &str =
    "c c++ cc cpp cu cuf cuh cxx f f03 f08 f90 f95 h h++ hh hpp hxx inl ipp jl ptx py rs tcc tpp";
/// The extensions that only code for a GPU has, and the words that mark it in other files.
const GPU_EXTENSIONS: &str = "cu cuf cuh ptx";
const GPU_WORDS: &str =
    "__device__,__global__,KOKKOS_,omp target,pragma acc,!$acc,cuda.jit,triton.jit,@wp.,@cuda,ptx-kernel";
/// A checkout or a copy writes a source and its binary in any order, and some file systems round their times.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

/// Why a label's file is not quoted.
#[derive(PartialEq)]
pub enum NotQuoted {
    Unavailable,
    ChangedSinceBuild,
}

/// The text of the file that `label` points into.
pub fn read(label: &Label) -> Result<String, NotQuoted> {
    // The name that counts is that of the file itself, not that of a link to it.
    let path = fs::canonicalize(&label.place.file).map_err(|_| NotQuoted::Unavailable)?;
    // A device or a pipe could block for ever.
    let file =
        path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_SOURCE_BYTES).ok_or(NotQuoted::Unavailable)?;
    let mut bytes = Vec::new();
    let read = File::open(&path).and_then(|file| custack_read::input::decoded(file).read_to_end(&mut bytes));
    let text = read.map(|_| String::from_utf8_lossy(&bytes).into_owned()).map_err(|_| NotQuoted::Unavailable)?;
    let NamedBy::Binary(witness) = label.named_by else { return Ok(text) };
    // Only someone who has seen a file knows its stamp. Without one, anybody could have named it.
    let is_gpu_code = || has_extension(&path, GPU_EXTENSIONS) || GPU_WORDS.split(',').any(|word| text.contains(word));
    let is_named_rightly =
        witness.stamp.is_some() || (is_gpu_code() && (witness.is_own_build || is_in_checkout(&path)));
    match has_changed(&file, witness).filter(|_| has_extension(&path, SOURCE_EXTENSIONS) && is_named_rightly) {
        Some(false) => Ok(text),
        Some(true) => Err(NotQuoted::ChangedSinceBuild),
        None => Err(NotQuoted::Unavailable),
    }
}

/// None if nothing tells.
fn has_changed(file: &Metadata, witness: Witness) -> Option<bool> {
    let modified = file.modified().ok()?;
    Some(match witness.stamp {
        Some(stamp) => {
            stamp != FileStamp { modified: modified.duration_since(UNIX_EPOCH).ok()?.as_secs(), bytes: file.len() }
        }
        None => modified.duration_since(witness.written_at?).is_ok_and(|later| later > CLOCK_SLACK),
    })
}

/// Whether it lies in the Git checkout that holds the working folder, or with none below that folder.
fn is_in_checkout(path: &Path) -> bool {
    fs::canonicalize(".").is_ok_and(|folder| {
        path.starts_with(folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(&folder))
    })
}

fn has_extension(path: &Path, list: &str) -> bool {
    path.extension().is_some_and(|extension| list.split(' ').any(|known| extension.eq_ignore_ascii_case(known)))
}

/// The bytes of a line, without its indentation.
pub fn span_of_line(source: &str, line: u64) -> Option<Range<usize>> {
    let mut lines = source.split_inclusive('\n');
    let start: usize = lines.by_ref().take(usize::try_from(line).ok()?.checked_sub(1)?).map(str::len).sum();
    let text = lines.next()?;
    let indented = start + text.len() - text.trim_start().len();
    (!text.trim().is_empty()).then(|| indented..start + text.trim_end().len())
}

/// A path to show: escaped, and from the working folder if it lies below that.
pub fn shown_path(path: &str) -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    let below = Path::new(path).strip_prefix(&folder).ok().filter(|_| folder.parent().is_some());
    custack_model::names::printable(&below.map_or(path.into(), Path::to_string_lossy)).into_owned()
}
