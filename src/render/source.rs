//! Reads the source that a finding quotes.
//!
//! A binary can name any path, and its report may be shared. So only source files are quoted, and only those that
//! have not changed since the build, whose lines would no longer be the ones meant.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use crate::wording::{Label, NamedBy};

/// A larger source file is named but not quoted.
const MAX_SOURCE_BYTES: u64 = 32 << 20;
/// The languages that are compiled for a GPU.
const SOURCE_EXTENSIONS: &str =
    "c c++ cc cpp cu cuf cuh cxx f f03 f08 f90 f95 h h++ hh hpp hxx inl ipp jl ptx py rs tcc tpp";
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
    if let NamedBy::Binary(built_at) = label.named_by {
        let times = built_at.zip(file.modified().ok()).filter(|_| is_source(&path));
        let (built_at, modified) = times.ok_or(NotQuoted::Unavailable)?;
        if modified.duration_since(built_at).is_ok_and(|later| later > CLOCK_SLACK) {
            return Err(NotQuoted::ChangedSinceBuild);
        }
    }
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| custack_read::input::decoded(file).read_to_end(&mut bytes));
    read.map(|_| String::from_utf8_lossy(&bytes).into_owned()).map_err(|_| NotQuoted::Unavailable)
}

fn is_source(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| SOURCE_EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)))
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
