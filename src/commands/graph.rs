//! `custack graph`.

use std::io::Write;
use std::process::ExitCode;

use custack_report::graph::Choice;
use custack_report::resources::NamePool;

use super::error::{Error, Result, warn};
use super::options::{Inputs, Options};
use super::session::{self, Outcome, plain_stdout, stdout};
use crate::render::graph as render;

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
    options: Options,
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
    let (inputs, settings) = (&args.inputs.inputs, &args.options.settings()?);
    let folds = !settings.all && args.format != Format::Json;
    let top = args.top.map_or(if folds { USUAL_KERNELS } else { usize::MAX }, |top| top as usize);
    let choice = Choice { settings, top, folds, names: NamePool::new(settings) };
    let Outcome { value: parts, had_trouble } = session::visit(inputs, settings, |item| choice.part(item))?;
    let forest = choice.join(parts);
    if forest.order.is_empty() && !forest.not_analysed.is_empty() {
        return Err(Error::Message(render::gaps(&forest).join(" ")));
    }
    if forest.order.is_empty() && !settings.kernels.is_empty() {
        return Err(session::no_such_kernel(inputs, settings));
    }
    session::warn_of_unused_facts(&forest.fact_use, settings);
    let mut out: Box<dyn Write> =
        if args.format == Format::Text { Box::new(stdout()) } else { Box::new(plain_stdout()) };
    match args.format {
        Format::Text => render::text::write(&mut out, &forest, settings.all)?,
        Format::Json => render::json::write(&mut out, &forest)?,
        Format::Dot => {
            render::gaps(&forest).iter().for_each(warn);
            render::dot::write(&mut out, &forest)?;
        }
    }
    out.flush()?;
    Ok(Outcome { value: (), had_trouble }.status())
}
