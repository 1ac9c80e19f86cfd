//! `custack explain`.

use std::process::ExitCode;

use custack_analysis::MAX_LIMIT;
use custack_report::{Options, Report, Severity};

use super::error::{Error, Result};
use super::options::{Inputs, SharedArgs};
use super::session::{self, print};
use crate::render::one_line::{self, Dialect};
use crate::render::{self, html};
use crate::wording;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    shared: SharedArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// Findings as a compiler prints them
    #[default]
    Text,
    /// One line a finding, as GCC prints it, for editors
    Gcc,
    /// The same as Visual Studio prints it
    Msvc,
    /// One document, for programs
    Json,
    /// One page for a browser, with every kernel and a drawing of its stack
    Html,
    /// A custack.toml with every fact that is missing, each with N for its number
    Config,
    /// Only the stack limit to set, in bytes
    Limit,
    /// A C header that defines CUSTACK_STACK_LIMIT as that
    Header,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let inputs = &args.inputs.inputs;
    let detail = if args.format == Format::Html { html::detail(Default::default()) } else { Default::default() };
    let report = &session::report(inputs, &Options { settings: args.shared.settings()?, detail, policy: None })?;
    let is_for_a_build = matches!(args.format, Format::Limit | Format::Header);
    let limit = if is_for_a_build { sure_limit(report)? } else { report.limit.least_bytes };
    print(args.format == Format::Text, |out| match args.format {
        Format::Text => render::text::write(out, report),
        Format::Gcc => one_line::write_report(out, Dialect::Gcc, report),
        Format::Msvc => one_line::write_report(out, Dialect::Msvc, report),
        Format::Json => render::json::write(out, report),
        Format::Html => html::write(out, html::Page { inputs, report, sort: Default::default(), top: None }),
        Format::Config => render::config::write(out, report),
        Format::Limit => render::limit::write_number(out, limit),
        Format::Header => render::limit::write_header(out, limit),
    })?;
    Ok(session::status(report))
}

/// The limit, or else an error after the findings that stand in its way.
fn sure_limit(report: &Report) -> Result<u64> {
    match report.limit.bytes() {
        Some(bytes) if bytes <= MAX_LIMIT => Ok(bytes),
        Some(_) => Err(Error::Message(wording::advice(report.limit))),
        None => {
            for diagnostic in report.diagnostics.iter().filter(|it| it.severity() == Severity::Warning) {
                render::finding::write(&mut anstream::stderr(), &wording::describe(report, diagnostic))?;
            }
            Err(Error::Message("there is no limit to give until every kernel has a bound".into()))
        }
    }
}
