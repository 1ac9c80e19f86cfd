//! The command line: one file for each command.

mod check;
mod completions;
mod demangle;
mod diff;
mod doc;
mod embedded_files;
mod error;
mod explain;
mod fix;
mod graph;
mod man;
mod options;
mod output;
mod resources;
mod run;
mod session;
mod wrap;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tells how much stack each CUDA kernel needs, and why when the compiler can't.
#[derive(Parser)]
#[command(name = "custack", version, after_help = "With no command, `custack INPUT...` explains.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Tells why a stack is unknown, whether that is harmful, and what limit to set
    Explain(Box<explain::Args>),
    /// Writes each kernel's bound into the binary, so that the driver gives it that stack
    Fix(Box<fix::Args>),
    /// Shows where each kernel's registers, stack, spills, shared and constant memory go
    Resources(Box<resources::Args>),
    /// Draws who calls whom, with which frames
    Graph(Box<graph::Args>),
    /// Fails if a stack is unknown or too large, or a kernel breaks a budget of custack.toml
    Check(Box<check::Args>),
    /// Tells which kernels grew, shrank, came or went between two builds, and why
    Diff(Box<diff::Args>),
    /// Runs a compiler, and prints custack's findings in place of its stack warning
    Wrap(Box<wrap::Args>),
    /// Prints custack.h, whose macros state a function's depth in its source
    Header,
    /// Prints a CMake module that runs every compile and link through `custack wrap`
    Cmake,
    /// Runs a program, and measures how deep each of its kernels really goes (needs a GPU)
    Run(run::Args),
    /// Prints the JSON schema of custack.toml, for editors
    Schema,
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
    custack_read::input::survive_shrinking_files();
    let outcome = match Cli::parse_from(with_default_command(std::env::args_os().collect())).command {
        Command::Explain(args) => explain::run(&args),
        Command::Fix(args) => fix::run(&args),
        Command::Resources(args) => resources::run(&args),
        Command::Graph(args) => graph::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Wrap(args) => wrap::run(&args),
        Command::Header => embedded_files::run(embedded_files::HEADER),
        Command::Cmake => embedded_files::run(embedded_files::CMAKE_MODULE),
        Command::Run(args) => run::run(&args),
        Command::Schema => embedded_files::run(&custack_report::policy::config::schema()),
        Command::Demangle(args) => demangle::run(&args),
        Command::Doc(args) => doc::run(&args),
        Command::Completions(args) => completions::run(&args),
        Command::Man => man::run(),
    };
    outcome.unwrap_or_else(error::Error::report)
}

/// `custack INPUT...` stands for `custack explain INPUT...`.
fn with_default_command(mut args: Vec<OsString>) -> Vec<OsString> {
    let is_own =
        |word: &str| Command::has_subcommand(word) || matches!(word, "help" | "-h" | "--help" | "-V" | "--version");
    if args.get(1).is_some_and(|first| !first.to_str().is_some_and(is_own)) {
        args.insert(1, "explain".into());
    }
    args
}
