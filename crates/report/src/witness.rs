//! What can show that a file on this machine is the source that a binary names.

use std::time::SystemTime;

use custack_model::FileStamp;

/// What is known of a source file from the build. By default nothing is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Witness {
    /// What the binary records of the file.
    pub stamp: Option<FileStamp>,
    /// When the binary was last written. A copy or a download renews this.
    pub written_at: Option<SystemTime>,
    /// Whether the user's own build has just made the binary.
    pub is_own_build: bool,
}
