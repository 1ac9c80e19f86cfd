//! Views of a report. `text`, `json`, `html`, `config` and `limit` are those of `explain`; the other commands have a file or a
//! folder each, with one renderer for each format.

pub mod check;
pub mod config;
pub mod diff;
pub mod finding;
pub mod fix;
pub mod graph;
pub mod html;
pub mod json;
pub mod limit;
mod logs;
pub mod one_line;
pub mod resources;
#[cfg(target_os = "linux")]
pub mod run;
pub mod source;
mod table;
pub mod text;
