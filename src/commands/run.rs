//! `custack run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use custack_model::names::Pattern;

use super::error::{Error, Result};
use super::options::ConfigArgs;

#[derive(clap::Args)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Args {
    /// Measure only the kernels that match; may be repeated
    #[arg(long = "kernel", value_name = "PATTERN")]
    kernels: Vec<Pattern>,
    /// Measure only the first N launches of each kernel [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_launches: Option<u32>,
    /// The stack limit to measure under [default: what an eighth of the free GPU memory allows, up to 65536]
    #[arg(long, value_name = "BYTES", value_parser = stack_limit)]
    stack_limit: Option<u32>,
    /// Exit with 1 if a kernel overflows without custack, or the run does not bear out custack.toml or a marker
    #[arg(long)]
    deny: bool,
    /// How long to wait for a kernel before letting the program go on without measuring it
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// NVIDIA's CUPTI library [default: searched for]
    #[arg(long, value_name = "FILE", env = "CUSTACK_CUPTI")]
    cupti: Option<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Write the report to this file, or `-` for standard output [default: standard error]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// List the kernels that use no stack too, however many
    #[arg(long)]
    all: bool,
    /// Show names whole, with their template arguments and parameters
    #[arg(long)]
    full_names: bool,
    #[command(flatten)]
    config: ConfigArgs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Args) -> Result<ExitCode> {
    Err(Error::Message("`custack run` works only on Linux".into()))
}

#[cfg(target_os = "linux")]
pub fn run(args: &Args) -> Result<ExitCode> {
    use std::io::Write;

    use custack_model::names::printable;

    use super::error::{EXIT_ERROR, complain};
    use crate::{render, run};

    // Made first, so that a bad path does not cost a whole run.
    let file = args.output.as_deref().filter(|path| *path != "-").map(super::output::PendingFile::new).transpose()?;
    let config = args.config.load()?;
    let options = run::Options {
        facts: config.facts().into_iter().collect(),
        stated_limit: config.stack_limit(),
        kernels: args.kernels.clone(),
        max_launches: args.max_launches,
        stack_limit: args.stack_limit,
        timeout: std::time::Duration::from_secs(args.timeout),
        full_names: args.full_names,
        cupti: args.cupti.clone(),
        on_trouble: |reason| complain(printable(reason)),
    };
    let mut command = std::process::Command::new(&args.program[0]);
    command.args(&args.program[1..]);
    let report =
        run::measure(command, &options).map_err(|reason| Error::Message(printable(&reason.to_string()).into()))?;

    let mut bytes = Vec::new();
    match args.format {
        Format::Text => render::run::write_text(&mut bytes, &report, args.all)?,
        Format::Json => render::json::write_document(&mut bytes, &report)?,
    }
    let written = match (file, &args.output) {
        (Some(file), _) => file.finish(&anstream::adapter::strip_bytes(&bytes).into_vec()),
        (None, Some(_)) => anstream::stdout().write_all(&bytes).map_err(Error::from),
        (None, None) => anstream::stderr().write_all(&bytes).map_err(Error::from),
    };
    let own_status = written.map_or_else(Error::report, |()| ExitCode::SUCCESS);
    Ok(match report.exit_status {
        0 if !report.troubles.is_empty() => EXIT_ERROR.into(),
        0 if args.deny && !report.passed() => ExitCode::FAILURE,
        0 => own_status,
        status => status.into(),
    })
}

fn stack_limit(text: &str) -> std::result::Result<u32, String> {
    let limit = u32::try_from(super::options::stack_limit(text)?).ok();
    limit.filter(|&limit| limit > 0).ok_or("nothing can be measured under a limit of 0".into())
}
