//! `custack explain`.

use std::io::Write;
use std::process::ExitCode;

use custack_report::findings::Report;

use super::error::{Error, Result};
use super::html::{self, TableOptions};
use super::options::{Inputs, Options};
use super::session::{self, plain_stdout, stdout};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// Findings as a compiler prints them
    #[default]
    Text,
    /// One document, for programs
    Json,
    /// One page for a browser, with every kernel and a drawing of its stack
    Html,
    /// Only the stack limit to set, in bytes
    Limit,
    /// A C header that defines CUSTACK_STACK_LIMIT as that
    Header,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let settings = args.options.settings()?;
    if let Format::Html = args.format {
        return html::run(&args.inputs.inputs, settings, TableOptions::default());
    }
    let outcome = session::report(&args.inputs.inputs, &settings)?;
    let report = &outcome.value;
    let mut out: Box<dyn Write> = match args.format {
        Format::Text => Box::new(stdout()),
        _ => Box::new(plain_stdout()),
    };
    match args.format {
        Format::Text => render::text::write(&mut out, report, &settings)?,
        Format::Json => render::json::write(&mut out, report, &settings)?,
        Format::Html => unreachable!("a page needs more than this report"),
        Format::Limit => render::limit::write_number(&mut out, sure_limit(report, outcome.had_trouble)?)?,
        Format::Header => render::limit::write_header(&mut out, sure_limit(report, outcome.had_trouble)?)?,
    }
    out.flush()?;
    Ok(outcome.status())
}

/// A build must never be handed a limit that may be too low.
fn sure_limit(report: &Report, had_trouble: bool) -> Result<u64> {
    if report.limit.is_complete && !had_trouble {
        let fits = report.limit.bytes <= custack_analysis::MAX_LIMIT;
        return if fits { Ok(report.limit.bytes) } else { Err(Error::Message(report.limit.advice())) };
    }
    for finding in
        report.findings.iter().filter(|finding| finding.severity == custack_report::findings::Severity::Warning)
    {
        render::finding::write(&mut anstream::stderr(), finding)?;
    }
    Err(Error::Message("there is no limit to give until every kernel has a bound".into()))
}
