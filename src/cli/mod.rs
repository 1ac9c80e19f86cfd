//! The command line: one file for each command.

mod demangle;
mod error;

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
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome: error::Result<ExitCode> = match Cli::parse().command {
        Some(Command::Demangle(args)) => demangle::run(&args),
        None => Err(error::Error::Message("no command was given".into())),
    };
    outcome.unwrap_or_else(error::Error::report)
}
