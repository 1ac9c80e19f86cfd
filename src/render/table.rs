//! A table, aligned for a terminal or written as Markdown.

use std::io::{self, Write};

use anstyle::Style;
use custack_model::names::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: usize = 2;
/// Optional columns give way before the last one is clipped to less than this.
const LEAST_LAST_WIDTH: usize = 36;

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cells {
    /// Figures, aligned to the right.
    Figures,
    /// Our own words.
    Words,
    /// Names or paths from the input.
    Names,
}

struct Column {
    title: String,
    kind: Cells,
    cells: Vec<String>,
    width: usize,
    is_optional: bool,
}

/// A table of `rows`, built a column at a time. The last column is the one that is clipped to fit.
pub struct Table<'r, R> {
    rows: &'r [R],
    columns: Vec<Column>,
}

impl<'r, R> Table<'r, R> {
    /// A table with no columns yet.
    pub fn of(rows: &'r [R]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    /// Adds a column, unless all its cells are empty.
    pub fn column(&mut self, title: &str, kind: Cells, cell: impl Fn(&R) -> String) {
        self.add(title, kind, cell, false);
    }

    /// Likewise, but it is left out where the terminal is too narrow, the rightmost first.
    pub fn optional(&mut self, title: &str, kind: Cells, cell: impl Fn(&R) -> String) {
        self.add(title, kind, cell, true);
    }

    fn add(&mut self, title: &str, kind: Cells, cell: impl Fn(&R) -> String, is_optional: bool) {
        let cells: Vec<_> = self.rows.iter().map(|row| printable(&cell(row)).into_owned()).collect();
        if cells.iter().any(|cell| !cell.is_empty()) {
            let width = cells.iter().map(|cell| cell.width()).fold(title.width(), usize::max);
            self.columns.push(Column { title: title.into(), kind, cells, width, is_optional });
        }
    }

    /// Writes it in at most `width` columns if it can, and names the optional columns that did not fit.
    pub fn write_text(mut self, out: &mut impl Write, width: Option<usize>) -> io::Result<()> {
        let Some(last) = self.columns.pop() else { return Ok(()) };
        let room = |columns: &[Column]| {
            width.map_or(usize::MAX, |width| width.saturating_sub(columns.iter().map(|it| it.width + GAP).sum()))
        };
        let mut left_out = Vec::new();
        while room(&self.columns) < last.width.min(LEAST_LAST_WIDTH) {
            let Some(at) = self.columns.iter().rposition(|column| column.is_optional) else { break };
            left_out.insert(0, self.columns.remove(at).title);
        }
        let room = room(&self.columns).max(LEAST_LAST_WIDTH / 2);
        let line = |cell: &dyn Fn(&Column) -> &str| {
            let padded: String = self.columns.iter().map(|column| column.padded(cell(column))).collect();
            (padded + &clipped(cell(&last), room)).trim_end().to_owned()
        };
        let bold = Style::new().bold();
        writeln!(out, "{bold}{}{bold:#}", line(&|column| &column.title))?;
        (0..self.rows.len()).try_for_each(|row| writeln!(out, "{}", line(&|column| &column.cells[row])))?;
        if left_out.is_empty() { Ok(()) } else { writeln!(out, "A wider terminal shows {}.", left_out.join(", ")) }
    }

    /// Writes it whole.
    pub fn write_markdown(self, out: &mut impl Write) -> io::Result<()> {
        let mut line = |cell: &dyn Fn(&Column) -> String| {
            writeln!(out, "| {} |", self.columns.iter().map(cell).collect::<Vec<_>>().join(" | "))
        };
        line(&|column| column.title.clone())?;
        line(&|column| if column.kind == Cells::Figures { "--:" } else { "---" }.into())?;
        (0..self.rows.len()).try_for_each(|row| {
            line(&|column| match &column.cells[row] {
                name if column.kind == Cells::Names && !name.is_empty() => code_span(name).replace('|', r"\|"),
                cell => cell.clone(),
            })
        })
    }
}

impl Column {
    fn padded(&self, cell: &str) -> String {
        let padding = self.width - cell.width();
        let (before, after) = if self.kind == Cells::Figures { (padding, GAP) } else { (0, padding + GAP) };
        format!("{}{cell}{}", " ".repeat(before), " ".repeat(after))
    }
}

/// Text from the input as Markdown that only shows it.
pub fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", printable(text))
}

/// Drops a name's namespaces or a path's folders, outermost first, and then if need be its end.
fn clipped(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let scopes = &text[..text.find('<').unwrap_or(text.len())];
    let separator = if scopes.contains("::") { "::" } else { "/" };
    let mut rests = scopes.rmatch_indices(separator).map(|(at, _)| format!("…{}", &text[at..]));
    let shortest = rests.next().unwrap_or_else(|| text.into());
    if shortest.width() <= width {
        return rests.take_while(|rest| rest.width() <= width).last().unwrap_or(shortest);
    }
    let mut room = width - 1;
    let fits = |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|rest| room = rest).is_some();
    shortest.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table<'r>(rows: &'r [&str]) -> Table<'r, &'r str> {
        let mut table = Table::of(rows);
        table.column("bytes", Cells::Figures, |name| name.len().to_string());
        table.column("nothing", Cells::Words, |_| String::new());
        table.optional("letters", Cells::Figures, |name| name.chars().count().to_string());
        table.column("name", Cells::Names, |name| name.to_string());
        table
    }

    #[test]
    fn a_narrow_terminal_loses_optional_columns_then_namespaces_then_the_ends_of_names() {
        let mut out = anstream::StripStream::new(Vec::new());
        let names = ["a\u{1b}[2J", "library::detail::inner::kernel<a::b>", "ns::kernel<名前名前名前名前名前名前>"];
        table(&names).write_text(&mut out, Some(31)).unwrap();
        let expected = [
            "bytes  name",
            "    5  a\\u{1b}[2J",
            "   36  …::inner::kernel<a::b>",
            "   48  …::kernel<名前名前名前…",
            "A wider terminal shows letters.",
        ];
        assert_eq!(String::from_utf8(out.into_inner()).unwrap().lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn markdown_keeps_a_name_in_its_cell() {
        let mut out = Vec::new();
        table(&["a|`<b>`\n"]).write_markdown(&mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap().lines().last(), Some(r"| 8 | 8 | `` a\|`<b>`\n `` |"));
    }
}
