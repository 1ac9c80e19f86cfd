//! Where code came from.

use std::ops::RangeInclusive;

use serde::Serialize;

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct SourceLine {
    /// The path as the compiler recorded it.
    pub file: String,
    /// Counted from 1.
    pub line: u64,
}

impl SourceLine {
    /// Whether the file seems to be a header of a library, rather than the user's own. It only chooses among lines to show.
    pub fn is_in_library(&self) -> bool {
        const FOLDERS: [&str; 9] =
            ["include", "third_party", "3rdparty", "extern", "external", "vendor", "_deps", "tpls", "site-packages"];
        self.file.split(['/', '\\']).any(|folder| FOLDERS.contains(&folder))
    }
}

/// The last part of a path, which may have been written on another system.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// What a source file was like when it was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    /// When it was last written, in seconds since 1970.
    pub modified: u64,
    /// Its size.
    pub bytes: u64,
}

/// Line information, which a reader may leave unparsed until it is asked for.
pub trait SourceMap {
    /// The line of a code address, then each line that it was inlined at. Empty where none is recorded.
    fn locate(&self, address: u64) -> Vec<SourceLine>;

    /// What is recorded of a file that [`Self::locate`] names.
    fn stamp(&self, _file: &str) -> Option<FileStamp> {
        None
    }

    /// The symbols of the inlined functions that the code at an address was written in, innermost first. Empty for a
    /// function's own code, and `None` where inlining is not recorded. Optimised code may be given to the wrong function.
    fn inlined_functions(&self, _address: u64) -> Option<Vec<String>> {
        None
    }

    /// The same where it is certain: in code that was not optimised.
    fn proved_inlining(&self, _address: u64) -> Option<Vec<String>> {
        None
    }

    /// The first and the last line of the function that has this address, in code that was not optimised.
    fn body(&self, _address: u64) -> Option<RangeInclusive<SourceLine>> {
        None
    }

    /// The types that a `-G` build records. They are read anew at each call.
    fn types(&self) -> Option<DeclaredTypes> {
        None
    }
}

/// What the types of the source say of pointers, by symbol.
#[derive(Debug, Default)]
pub struct DeclaredTypes {
    /// Whether a variable is made of `const` function pointers.
    pub is_constant_table: rustc_hash::FxHashMap<String, bool>,
    /// For each parameter of a function: whether it points to a struct of numbers that is no raw storage.
    pub points_to_data: rustc_hash::FxHashMap<String, Vec<bool>>,
    /// The names of the class of a method and of all its bases.
    pub classes: rustc_hash::FxHashMap<String, Vec<String>>,
}
