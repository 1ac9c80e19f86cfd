//! `custack doc`

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::Style;
use custack_model::names;

use super::error::{Error, Result};
use crate::glossary::{self, Block, Term};

/// Longer lines of prose are hard to read.
const MAX_WIDTH: usize = 100;
const BOLD: Style = Style::new().bold();

#[derive(clap::Args)]
pub struct Args {
    /// A finding's code, a figure such as `cmem[2]`, or a whole line of `ptxas -v`. Without it, all terms are listed
    #[arg(value_name = "TERM")]
    words: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let width = super::session::terminal_width().unwrap_or(MAX_WIDTH);
    let mut page = Page { out: anstream::stdout().lock(), width: width.min(MAX_WIDTH) };
    if args.words.is_empty() {
        page.index()?;
        return Ok(ExitCode::SUCCESS);
    }
    let asked = args.words.join(" ");
    let terms = glossary::find(&asked);
    if terms.is_empty() {
        return Err(unknown(&asked));
    }
    for (index, term) in terms.into_iter().enumerate() {
        page.term(term, index == 0)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn unknown(asked: &str) -> Error {
    let scored = glossary::terms().flat_map(Term::names).map(|name| (strsim::jaro_winkler(asked, name), name));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map(|(_, name)| format!("did you mean `{name}`? ")).unwrap_or_default();
    Error::Message(format!("`{}` is not a known term: {hint}`custack doc` lists them", names::printable(asked)))
}

struct Page<W> {
    out: W,
    width: usize,
}

impl<W: Write> Page<W> {
    fn index(&mut self) -> io::Result<()> {
        let indent = glossary::terms().map(|term| term.name().len()).max().unwrap_or(0) + 4;
        for page in &glossary::PAGES {
            writeln!(self.out, "{BOLD}{}{BOLD:#}", page.title)?;
            for term in page.terms() {
                write!(self.out, "  {:1$}", term.name(), indent - 2)?;
                self.wrapped(&term.summary(), indent)?;
            }
            writeln!(self.out)?;
        }
        writeln!(self.out, "`custack doc TERM` gives an example and the remedy.")
    }

    fn term(&mut self, term: Term, is_first: bool) -> io::Result<()> {
        let gap = if is_first { "" } else { "\n" };
        writeln!(self.out, "{gap}{BOLD}{}{BOLD:#}", term.name())?;
        for block in term.blocks() {
            writeln!(self.out)?;
            match block {
                Block::Paragraph(text) => self.wrapped(text, 0)?,
                Block::Code(_, code) => code.lines().try_for_each(|line| writeln!(self.out, "    {line}"))?,
            }
        }
        Ok(())
    }

    /// Writes prose from column `indent`, where the cursor already is.
    fn wrapped(&mut self, text: &str, indent: usize) -> io::Result<()> {
        let mut column = indent;
        for word in text.split_whitespace() {
            let length = word.chars().count();
            if column > indent && column + 1 + length > self.width {
                write!(self.out, "\n{:indent$}", "")?;
                column = indent;
            }
            let space = if column > indent { " " } else { "" };
            write!(self.out, "{space}{word}")?;
            column += space.len() + length;
        }
        writeln!(self.out)
    }
}
