//! `custack man`: one manual page for all commands.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_mangen::Man;

use super::Cli;
use super::error::Result;

const EXIT_STATUS: &str = ".SH \"EXIT STATUS\"\n\
    .TP\n0\nThe job was done.\n\
    .TP\n1\n\\fBcheck\\fR or \\fBwrap\\fR has findings that fail.\n\
    .TP\n2\ncustack could not do the job.\n\
    .PP\n\\fBwrap\\fR and \\fBrun\\fR pass on the status of a child that fails.\n";

pub fn run() -> Result<ExitCode> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let (page, mut out) = (Man::new(cli.clone()), io::stdout().lock());
    page.render_title(&mut out)?;
    page.render_name_section(&mut out)?;
    page.render_synopsis_section(&mut out)?;
    page.render_description_section(&mut out)?;
    page.render_options_section(&mut out)?;
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        writeln!(out, ".SH \"CUSTACK {}\"\n{}", command.get_name().to_uppercase(), section(command)?)?;
    }
    out.write_all(EXIT_STATUS.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// A command's own page, with its headings turned into paragraph breaks.
fn section(command: &clap::Command) -> io::Result<String> {
    let (page, mut text) = (Man::new(command.clone()), Vec::new());
    page.render_synopsis_section(&mut text)?;
    page.render_description_section(&mut text)?;
    page.render_options_section(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    Ok(text.lines().map(|line| if line.starts_with(".SH") { ".PP" } else { line }).collect::<Vec<_>>().join("\n"))
}
