//! The report of `custack resources`, for people and for spreadsheets.

mod breakdown;
mod csv;
mod json;
mod overview;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::Style;
use custack_model::names::printable;
use custack_report::findings::NotAnalysed;
use custack_report::findings::words::{count, list};
use custack_report::resources::Report;
pub use json::write_json;
pub(super) use overview::file_name;

pub use self::csv::write_csv;
use super::table::{Table, code_span};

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

/// Writes the tables, then the breakdowns.
pub fn write(out: &mut impl Write, report: &Report, view: View) -> io::Result<()> {
    let mut page = Page { out, view, is_blank: true };
    overview::write(&mut page, report)?;
    breakdown::write(&mut page, report)?;
    let gaps: Vec<_> = gaps(report, |text| page.name(text)).collect();
    if !gaps.is_empty() {
        page.heading(1, "Left out")?;
    }
    gaps.iter().try_for_each(|gap| page.say(gap))
}

/// As plain text, each breakdown without its stack, by the index of its row.
pub(super) fn breakdowns(report: &Report) -> io::Result<BTreeMap<usize, String>> {
    let view = View { is_markdown: false, width: None, top: USUAL_ROWS, folds: false };
    let mut texts = BTreeMap::new();
    for (index, row) in report.functions.iter().enumerate() {
        let Some(breakdown) = &row.breakdown else { continue };
        let mut page = Page { out: anstream::StripStream::new(Vec::new()), view, is_blank: true };
        breakdown::write_memory(&mut page, report, row, breakdown)?;
        texts.insert(index, String::from_utf8_lossy(&page.out.into_inner()).into_owned());
    }
    Ok(texts)
}

/// What the rows leave out, one sentence for each reason. `quote` is for text from the input.
pub fn gaps(report: &Report, quote: impl Fn(&str) -> String) -> impl Iterator<Item = String> {
    unread(&report.not_analysed, quote).chain(report.notes.iter().cloned())
}

/// The images that were not read, one sentence for each reason.
pub(super) fn unread(images: &[NotAnalysed], quote: impl Fn(&str) -> String) -> impl Iterator<Item = String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for image in images {
        by_reason.entry(&image.reason).or_default().push(image.origin.to_string());
    }
    let sentence = move |(reason, mut files): (&String, Vec<String>)| {
        let images = count(files.len(), "image");
        files.dedup();
        format!("{images} in {}: {}", list(files.iter().map(|file| quote(file)), 2), quote(reason))
    };
    by_reason.into_iter().map(sentence)
}

struct Page<W> {
    out: W,
    view: View,
    is_blank: bool,
}

impl<W: Write> Page<W> {
    /// Text from the input, as it may stand in a heading or a sentence.
    fn name(&self, text: &str) -> String {
        if self.view.is_markdown { code_span(text) } else { printable(text).into_owned() }
    }

    fn heading(&mut self, level: usize, text: &str) -> io::Result<()> {
        let gap = if std::mem::take(&mut self.is_blank) { "" } else { "\n" };
        if self.view.is_markdown {
            return writeln!(self.out, "{gap}{} {text}", "#".repeat(level + 1));
        }
        let style = if level == 1 { Style::new().bold().underline() } else { Style::new().bold() };
        writeln!(self.out, "{gap}{style}{text}{style:#}")
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "{}{text}", if self.view.is_markdown { "\n" } else { "" })
    }

    /// The first rows, as many as a table shows.
    fn top<'r, R>(&self, rows: &'r [R]) -> &'r [R] {
        &rows[..rows.len().min(self.view.top)]
    }

    /// Writes a table that holds the [`top`](Self::top) of `total` rows.
    fn table<R>(&mut self, table: Table<R>, total: usize) -> io::Result<()> {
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
fn figure(value: Option<impl ToString>) -> String {
    value.map_or("?".into(), |value| value.to_string())
}

/// A figure that is mostly 0. Its column is left out if it always is.
fn unless_zero(value: u64) -> String {
    if value == 0 { String::new() } else { value.to_string() }
}
