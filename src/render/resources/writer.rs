//! Headings, sentences and tables, as a terminal's text or as Markdown.

use std::io::{self, Write};

use anstyle::Style;
use custack_model::names::printable;

use crate::render::table::{Table, code_span};

/// The rows of a table, unless the user asks for another number.
pub const USUAL_ROWS: usize = 30;

/// How much of a report to show, and how.
#[derive(Clone, Copy)]
pub struct View {
    /// Markdown, in place of a terminal's text.
    pub is_markdown: bool,
    /// The terminal's columns, if names may be clipped to fit.
    pub width: Option<usize>,
    /// The most rows in a table.
    pub top: usize,
    /// Whether template instances share a row.
    pub folds: bool,
}

pub struct Writer<W> {
    pub out: W,
    pub view: View,
    is_blank: bool,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, view: View) -> Self {
        Self { out, view, is_blank: true }
    }

    /// Text from the input, as it may stand in a heading or a sentence.
    pub fn name(&self, text: &str) -> String {
        if self.view.is_markdown { code_span(text) } else { printable(text).into_owned() }
    }

    pub fn heading(&mut self, level: usize, text: &str) -> io::Result<()> {
        let gap = if std::mem::take(&mut self.is_blank) { "" } else { "\n" };
        if self.view.is_markdown {
            return writeln!(self.out, "{gap}{} {text}", "#".repeat(level + 1));
        }
        let style = if level == 1 { Style::new().bold().underline() } else { Style::new().bold() };
        writeln!(self.out, "{gap}{style}{text}{style:#}")
    }

    pub fn say(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "{}{text}", if self.view.is_markdown { "\n" } else { "" })
    }

    /// The first rows, as many as a table shows.
    pub fn top<'r, R>(&self, rows: &'r [R]) -> &'r [R] {
        &rows[..rows.len().min(self.view.top)]
    }

    /// Writes a table that holds the [`top`](Self::top) of `total` rows.
    pub fn table<R>(&mut self, table: Table<R>, total: usize) -> io::Result<()> {
        if self.view.is_markdown {
            writeln!(self.out)?;
            table.write_markdown(&mut self.out)?;
        } else {
            table.write_text(&mut self.out, self.view.width)?;
        }
        match total.saturating_sub(self.view.top) {
            0 => Ok(()),
            more => self.say(&format!("… and {more} more: `--top N` shows them.")),
        }
    }
}

/// A figure that the input may not hold.
pub fn figure(value: Option<impl ToString>) -> String {
    value.map_or("?".into(), |value| value.to_string())
}

/// A figure that is mostly 0. Its column is left out if it always is.
pub fn unless_zero(value: u64) -> String {
    if value == 0 { String::new() } else { value.to_string() }
}
