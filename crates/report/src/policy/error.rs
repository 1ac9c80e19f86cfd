//! Why `custack.toml` or a baseline can't be used.

use std::fmt;

use custack_model::names::printable;

/// A file of the policy that can't be used.
#[derive(Debug, thiserror::Error)]
pub struct FileError {
    /// Its path.
    pub file: String,
    /// The number and the text of the line at fault, if one is.
    pub line: Option<(u64, String)>,
    /// What is wrong.
    pub cause: String,
}

impl FileError {
    pub(super) fn new(file: &str, cause: impl ToString) -> Self {
        Self { file: file.into(), line: None, cause: cause.to_string() }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, cause) = (printable(&self.file), printable(&self.cause));
        match &self.line {
            Some((number, text)) => write!(f, "{file}:{number}: {cause}\n    {}", printable(text)),
            None => write!(f, "{file}: {cause}"),
        }
    }
}
