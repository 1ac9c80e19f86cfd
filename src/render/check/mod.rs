//! The rulings of `check`, one file for each format.

pub mod github;
mod host;
pub mod json;
pub mod one_line;
pub mod sarif;
pub mod text;

pub use host::CodeHost;
