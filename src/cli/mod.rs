//! The command line: one file for each command.

mod completions;
mod demangle;
mod doc;
mod error;
mod man;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tells how much stack each CUDA kernel needs, and why when the compiler can't.
#[derive(Parser)]
#[command(name = "custack", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Prints symbols as short readable names, or does so to the symbols in a text
    Demangle(demangle::Args),
    /// Explains a finding, or a figure that ptxas or nvlink prints
    Doc(doc::Args),
    /// Prints a completion script for a shell
    Completions(completions::Args),
    /// Prints the manual page: read it with `custack man | man -l -`
    Man,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome: error::Result<ExitCode> = match Cli::parse().command {
        Some(Command::Demangle(args)) => demangle::run(&args),
        Some(Command::Doc(args)) => doc::run(&args),
        Some(Command::Completions(args)) => completions::run(&args),
        Some(Command::Man) => man::run(),
        None => Err(error::Error::Message("no command was given".into())),
    };
    outcome.unwrap_or_else(error::Error::report)
}
