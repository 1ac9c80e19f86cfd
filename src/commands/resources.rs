//! `custack resources`.

use std::process::ExitCode;

use custack_analysis::occupancy::{Launch, MAX_BLOCK_SIZE};
use custack_model::names::printable;
use custack_report::{Detail, Options};

use super::error::{Result, warn};
use super::options::{Inputs, SharedArgs};
use super::session::{self, print};
use crate::render::html;
use crate::render::resources::{self as render, SortKey, USUAL_ROWS, View};
use crate::wording::{self, verdict};

#[derive(clap::Args)]
#[command(mut_arg("all", |all| all.help("List every function, unfolded, and with --kernel each breakdown")))]
#[command(mut_arg("gpu", |gpu| gpu.hide(true)), mut_arg("stack_limit", |limit| limit.hide(true)))]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// What makes a kernel the worst, and so the first
    #[arg(long, value_enum, value_name = "FIGURE", default_value_t)]
    sort: SortKey,
    /// Only the first N rows [default: 30 in a table; all in JSON, CSV and HTML]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Give each instance of a template a row of its own
    #[arg(long)]
    no_fold: bool,
    /// The threads in a block, such as 256 or 16x16, for occupancy [default: the kernel's __launch_bounds__]
    #[arg(long, value_name = "THREADS", value_parser = block_size)]
    block_size: Option<u32>,
    /// The dynamic shared memory of a block, for occupancy
    #[arg(long, value_name = "BYTES", default_value_t, value_parser = super::options::bytes)]
    dynamic_shared: u64,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// Aligned tables
    #[default]
    Text,
    /// One document, for programs
    Json,
    /// A line for each function, for spreadsheets
    Csv,
    /// The same tables as text, for a pull request
    #[value(alias = "md")]
    Markdown,
    /// One page for a browser, with the findings and a drawing of each stack
    Html,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (inputs, top) = (&args.inputs.inputs, args.top.map(|top| top as usize));
    let launch = Launch { block_size: args.block_size, dynamic_shared_bytes: args.dynamic_shared };
    let detail = if args.format == Format::Html {
        html::detail(launch)
    } else {
        Detail { resources: Some(launch), ..Detail::default() }
    };
    let report = &session::report(inputs, &Options { settings: args.shared.settings()?, detail, policy: None })?;
    let rows = |top| Vec::from_iter(args.sort.sorted(report, top).into_iter().map(|id| &report[id]));
    let view = View {
        is_markdown: args.format == Format::Markdown,
        width: session::terminal_width().filter(|_| !report.settings.full_names),
        top: top.unwrap_or(if report.settings.all { usize::MAX } else { USUAL_ROWS }),
        folds: !args.no_fold && !report.settings.all,
    };
    print(args.format == Format::Text, |out| match args.format {
        Format::Text | Format::Markdown => render::write(out, report, &rows(None), view),
        Format::Html => html::write(out, html::Page { inputs, report, sort: args.sort, top }),
        Format::Json => render::json::write(out, report, &rows(top)),
        Format::Csv => {
            wording::gaps(report, |text| printable(text).into())
                .iter()
                .chain(&verdict::log_caveats(report))
                .for_each(warn);
            render::csv::write(out, report, &rows(top))
        }
    })?;
    Ok(session::status(report))
}

fn block_size(text: &str) -> Result<u32, String> {
    let threads = text.split(['x', ',']).try_fold(1_u32, |all, side| all.checked_mul(side.trim().parse().ok()?));
    let valid = threads.filter(|threads| (1..=MAX_BLOCK_SIZE).contains(threads));
    valid.ok_or_else(|| format!("a block has 1 to {MAX_BLOCK_SIZE} threads, written as 256 or 16x16"))
}
