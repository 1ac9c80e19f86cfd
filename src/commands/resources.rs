//! `custack resources`.

use std::io::Write;
use std::process::ExitCode;

use custack_analysis::Settings;
use custack_analysis::occupancy::{Launch, MAX_BLOCK_SIZE};
use custack_report::resources::{Collector, Report, SortKey};

use super::error::Result;
use super::html::{self, TableOptions};
use super::options::{Inputs, Options};
use super::session::{self, Outcome, plain_stdout, stdout};
use crate::render::resources::{self as render, USUAL_ROWS, View};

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
    #[arg(long, value_name = "BYTES", default_value_t)]
    dynamic_shared: u64,
    #[command(flatten)]
    options: Options,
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
    let settings = Settings { resources: true, ..args.options.settings()? };
    let launch = Launch { block_size: args.block_size, dynamic_shared_bytes: args.dynamic_shared };
    let top = args.top.map(|top| top as usize);
    if args.format == Format::Html {
        return html::run(&args.inputs.inputs, settings, TableOptions { launch, sort: args.sort, top });
    }
    let Outcome { value: mut report, had_trouble } = report(args, &settings, launch)?;
    let mut out: Box<dyn Write> =
        if args.format == Format::Text { Box::new(stdout()) } else { Box::new(plain_stdout()) };
    match args.format {
        Format::Text | Format::Markdown => {
            let view = View {
                is_markdown: args.format == Format::Markdown,
                width: session::terminal_width().filter(|_| !settings.full_names),
                top: top.unwrap_or(if settings.all { usize::MAX } else { USUAL_ROWS }),
                folds: !args.no_fold && !settings.all,
            };
            render::write(&mut out, &report, view)?;
        }
        Format::Html => unreachable!("a page needs more than this report"),
        Format::Json => render::write_json(&mut out, report.first(top))?,
        Format::Csv => {
            render::gaps(&report, str::to_owned).for_each(super::error::warn);
            render::write_csv(&mut out, report.first(top))?;
        }
    }
    out.flush()?;
    Ok(Outcome { value: (), had_trouble }.status())
}

fn report(args: &Args, settings: &Settings, launch: Launch) -> Result<Outcome<Report>> {
    let collector = Collector::new(settings, launch);
    let Outcome { value: parts, had_trouble } =
        session::visit(&args.inputs.inputs, settings, |item| collector.part(&item))?;
    let report = Report::new(parts, args.sort);
    if report.functions.is_empty() && !settings.kernels.is_empty() {
        return Err(session::no_such_kernel(&args.inputs.inputs, settings));
    }
    session::warn_of_unused_facts(&report.fact_use, settings);
    Ok(Outcome { value: report, had_trouble })
}

fn block_size(text: &str) -> Result<u32, String> {
    let threads = text.split(['x', ',']).try_fold(1_u32, |all, side| all.checked_mul(side.trim().parse().ok()?));
    let valid = threads.filter(|threads| (1..=MAX_BLOCK_SIZE).contains(threads));
    valid.ok_or_else(|| format!("a block has 1 to {MAX_BLOCK_SIZE} threads, written as 256 or 16x16"))
}
