//! `custack graph`.

use std::process::ExitCode;

use custack_report::graph::RootSelector;
use custack_report::{Detail, Options};

use super::error::{Error, Result, warn};
use super::options::{Inputs, SharedArgs};
use super::session::{self, print};
use crate::render::graph::view::Drawing;
use crate::render::graph::{dot, json, text};

/// The kernels that are drawn, unless the user asks for another number.
const USUAL_KERNELS: usize = 10;

#[derive(clap::Args)]
#[command(mut_arg("all", |all| all.help("Draw every kernel and every call")), mut_arg("gpu", |gpu| gpu.hide(true)))]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Only the N deepest kernels [default: 10; all in JSON]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// A tree for each kernel
    #[default]
    Text,
    /// A graph for Graphviz: pipe it to `dot -Tsvg`
    Dot,
    /// One document, for programs
    Json,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let settings = args.shared.settings()?;
    let folds = !settings.all && args.format != Format::Json;
    let top = args.top.map_or(if folds { USUAL_KERNELS } else { usize::MAX }, |top| top as usize);
    let selector = RootSelector { top, folds };
    let detail = Detail { graphs: Some(selector), ..Detail::default() };
    let report = &session::report(&args.inputs.inputs, &Options { settings, detail, policy: None })?;
    let drawing = Drawing { report, roots: selector.choose(&report.records, &report.settings) };
    if drawing.roots.is_empty() && !report.account.not_analysed.is_empty() {
        return Err(Error::Message(drawing.gaps().join(" ")));
    }
    print(args.format == Format::Text, |out| match args.format {
        Format::Text => text::write(out, &drawing),
        Format::Json => json::write(out, &drawing),
        Format::Dot => {
            drawing.gaps().iter().for_each(warn);
            dot::write(out, &drawing)
        }
    })?;
    Ok(session::status(report))
}
