//! One file for each format of output.

pub mod check;
pub mod diff;
pub mod finding;
pub mod graph;
pub mod html;
pub mod json;
pub mod limit;
pub mod resources;
#[cfg(target_os = "linux")]
pub mod run;
pub mod table;
pub mod text;

use custack_analysis::Settings;
use custack_report::findings::Kernel;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// The name to show for each kernel. A symbol is demangled once, though most stand in an image for each architecture.
fn names(kernels: &[&Kernel], settings: &Settings) -> Vec<String> {
    let mut names: FxHashMap<_, _> = kernels.iter().map(|kernel| (kernel.symbol.as_str(), String::new())).collect();
    names.par_iter_mut().for_each(|(symbol, name)| *name = settings.name(symbol));
    kernels.iter().map(|kernel| names[kernel.symbol.as_str()].clone()).collect()
}
