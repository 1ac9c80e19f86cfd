//! The one way from an input to a report.

use std::path::PathBuf;

use custack_analysis::Settings;
use custack_read::input::Scanned;
use custack_report::{Collector, Item, Options, Part, Report};

use crate::pipeline::Pipeline;

/// Analyses the device code in some files and folders, on all threads. `-` is standard input.
///
/// An input that can't be used does not end the analysis. It is listed in [`Report::account`], and the verdict is then
/// never safe.
pub fn analyse(inputs: &[PathBuf], options: &Options) -> Report {
    analyse_with(options, |pipeline, visit| vec![pipeline.run(inputs, visit)])
}

/// As [`analyse`], for one input in memory. `name` stands for its path.
pub fn analyse_bytes(name: &str, bytes: &[u8], options: &Options) -> Report {
    analyse_with(options, |pipeline, visit| vec![pipeline.run_bytes(name, bytes, visit)])
}

/// What the pipeline calls for each item.
pub type Visitor<'v> = &'v (dyn Fn(Item) -> Box<Part> + Sync);

/// As [`analyse`], for a caller that sets the pipeline up itself, or runs it several times.
pub fn analyse_with(options: &Options, scan: impl FnOnce(Pipeline, Visitor) -> Vec<Scanned<Box<Part>>>) -> Report {
    let settings = Settings { resources: options.needs_resources(), ..options.settings.clone() };
    let collector = Collector::new(options);
    collector.finish(scan(Pipeline::new(&settings), &|item| collector.part(item)))
}
