//! The difference between two builds, as text, Markdown and JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anstyle::AnsiColor;
use custack_analysis::Settings;
use custack_model::names::{self, printable};
use custack_report::diff::{Change, Diff, Figure, Kernel, Reason, Status};

use super::table::{Cells, Table, code_span};
use crate::wording::{english, stack};

/// The rows of each status that are shown without `--all`.
const MAX_ROWS: usize = 25;
/// The reasons of each row that are shown without `--all`.
const MAX_REASONS: usize = 4;
/// GitHub refuses a comment of more than 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;

/// The changes to one kernel that read the same on several architectures.
struct Row<'d> {
    change: &'d Change<'d>,
    name: String,
    archs: Vec<String>,
    /// By [`Figure::ALL`]. Empty where there is nothing to say.
    cells: Vec<String>,
}

fn title(figure: Figure) -> &'static str {
    match figure {
        Figure::Stack => "stack",
        Figure::PerLevel => "per level",
        Figure::Registers => "registers",
        Figure::SpillStores => "spill stores",
        Figure::SpillLoads => "spill loads",
        Figure::Shared => "shared",
    }
}

fn value(figure: Figure, kernel: &Kernel) -> String {
    figure.of(kernel).map_or_else(|least| stack::cell(None, least), |value| value.to_string())
}

fn cell(figure: Figure, change: &Change) -> String {
    match (change.old, change.new) {
        (Some(old), Some(new)) if figure.compare(old, new).is_ne() => {
            let both = figure.of(old).ok().zip(figure.of(new).ok());
            let step = both.map(|(old, new)| format!(" ({:+})", i128::from(new) - i128::from(old)));
            format!("{} → {}{}", value(figure, old), value(figure, new), step.unwrap_or_default())
        }
        (Some(only), None) | (None, Some(only))
            if figure == Figure::Stack || figure.of(only).is_ok_and(|it| it > 0) =>
        {
            value(figure, only)
        }
        _ => String::new(),
    }
}

fn rows<'d>(diff: &'d Diff, settings: &Settings) -> Vec<Row<'d>> {
    let (mut rows, mut alike) = (Vec::<Row>::new(), BTreeMap::new());
    for change in &diff.changes {
        let cells = Figure::ALL.map(|figure| cell(figure, change)).to_vec();
        let at = *alike.entry((change.key, change.status, cells.clone(), &change.reasons)).or_insert(rows.len());
        if at == rows.len() {
            let name = if settings.full_names { names::full(change.key) } else { change.name.into() };
            rows.push(Row { change, name, archs: Vec::new(), cells });
        }
        rows[at].archs.extend(change.arch.map(|arch| arch.to_string()));
    }
    tell_apart(&mut rows);
    rows
}

/// A snapshot has no symbols to take template arguments from, so kernels that share a name get digests.
fn tell_apart(rows: &mut [Row]) {
    let mut keys_by_name = BTreeMap::<_, BTreeSet<_>>::new();
    for row in &*rows {
        keys_by_name.entry(row.name.clone()).or_default().insert(row.change.key);
    }
    let mut suffixes = BTreeMap::new();
    for keys in keys_by_name.into_values().filter(|keys| keys.len() > 1).map(Vec::from_iter) {
        suffixes.extend(keys.iter().copied().zip(names::digest_suffixes(&keys)));
    }
    for row in rows {
        row.name.extend(suffixes.get(row.change.key).map(String::as_str));
    }
}

/// The first `most` rows of each status.
fn first<'r, 'd>(rows: &'r [Row<'d>], most: usize) -> Vec<&'r Row<'d>> {
    rows.chunk_by(|one, next| one.change.status == next.change.status).flat_map(|rows| rows.iter().take(most)).collect()
}

/// `quote` marks a name from the input.
fn reasons(row: &Row, settings: &Settings, quote: fn(&str) -> String) -> Vec<String> {
    let all = &row.change.reasons;
    let shown = if settings.all || all.len() <= MAX_REASONS + 1 { all.len() } else { MAX_REASONS };
    let rest = (shown < all.len()).then(|| format!("and {} more", all.len() - shown));
    all[..shown].iter().map(|reason| sentence(reason, quote)).chain(rest).collect()
}

fn sentence(reason: &Reason, quote: fn(&str) -> String) -> String {
    let size = |bytes: Option<u64>| bytes.map(|bytes| format!(" ({bytes} B)")).unwrap_or_default();
    match reason {
        Reason::NewCause(cause) => format!("new {} in {}", cause.code, quote(&cause.function)),
        Reason::CauseGone(cause) => format!("no more unbounded {} in {}", cause.code, quote(&cause.function)),
        Reason::Frame { function, old_bytes, new_bytes, holds } => {
            let held = english::list(holds.iter().map(|name| quote(name)), 3);
            let held = if holds.is_empty() { held } else { format!(", which also serves {held}") };
            format!("the frame of {}{held}: {old_bytes} → {new_bytes} B", quote(function))
        }
        Reason::Level { function, old_bytes: Some(old), new_bytes } => {
            format!("a level of {}: {old} → {new_bytes} B", quote(function))
        }
        Reason::Level { function, old_bytes: None, .. } => {
            format!("another overload or instance of {} has no bound", quote(function))
        }
        Reason::JoinedCycle { function, bytes } => {
            format!("{} has joined a recursion{}", quote(function), size(Some(*bytes)))
        }
        Reason::Depth { function, old, new } => format!("the depth of {}: {old} → {new}", quote(function)),
        Reason::NewCall { caller, callee, bytes } => {
            format!("new call from {} to {}{}", quote(caller), quote(callee), size(*bytes))
        }
        Reason::CallGone { caller, callee, bytes } => {
            format!("{} no longer calls {}{}", quote(caller), quote(callee), size(*bytes))
        }
        Reason::Path { function } => format!("the deepest path now goes through {}", quote(function)),
    }
}

/// `2 grew, 1 added, 40 unchanged`, with each architecture of a kernel counted apart.
pub fn summary(diff: &Diff) -> String {
    if diff.changes.is_empty() {
        return format!("no change in {}", english::count(diff.unchanged, "kernel"));
    }
    let count = |status: Status| (diff.changes.iter().filter(|it| it.status == status).count(), status.word());
    let counts = Status::ALL.map(count).into_iter().chain([(diff.unchanged, "unchanged")]);
    let counts: Vec<_> =
        counts.filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}")).collect();
    format!("kernels: {}", counts.join(", "))
}

fn gaps(diff: &Diff, quote: fn(&str) -> String) -> Option<String> {
    let files: std::collections::BTreeSet<_> = diff.not_analysed.iter().map(|gap| quote(&gap.file)).collect();
    (!files.is_empty())
        .then(|| format!("code in {} was not analysed; `custack explain` says why", english::list(files, 4)))
}

/// Writes nothing where nothing changed.
pub fn write_text(out: &mut impl Write, diff: &Diff, settings: &Settings) -> io::Result<()> {
    let quote = |name: &str| format!("`{}`", printable(name));
    let rows = rows(diff, settings);
    let shown = first(&rows, if settings.all { usize::MAX } else { MAX_ROWS });
    for row in &shown {
        let colour = match row.change.status {
            Status::Grew => AnsiColor::Red,
            Status::Shrank => AnsiColor::Green,
            Status::Added | Status::Removed => AnsiColor::Cyan,
        };
        let (style, word) = (colour.on_default().bold(), row.change.status.word());
        writeln!(out, "{style}{word:<7}{style:#}  {}  {}", printable(&row.name), row.archs.join(", "))?;
        let cells = Figure::ALL.into_iter().zip(&row.cells).filter(|(_, cell)| !cell.is_empty());
        let figures: Vec<_> = cells.map(|(figure, cell)| format!("{} {cell}", title(figure))).collect();
        let reasons = reasons(row, settings, quote).into_iter().map(|reason| format!("- {reason}"));
        for line in [figures.join(", ")].into_iter().chain(reasons).filter(|line| !line.is_empty()) {
            writeln!(out, "         {line}")?;
        }
    }
    if shown.len() < rows.len() {
        writeln!(out, "and {} more, which --all shows", rows.len() - shown.len())?;
    }
    if let Some(gaps) = gaps(diff, quote) {
        writeln!(out, "note: {gaps}")?;
    }
    if rows.is_empty() { Ok(()) } else { writeln!(out, "\n{}", summary(diff)) }
}

/// Writes a comment for a pull request.
pub fn write_markdown(out: &mut impl Write, diff: &Diff, settings: &Settings) -> io::Result<()> {
    writeln!(out, "**Stack and resources**, {}", summary(diff))?;
    let rows = rows(diff, settings);
    let mut most = if settings.all { usize::MAX } else { MAX_ROWS };
    let (table, shown) = loop {
        let shown = first(&rows, most);
        let table = markdown_table(&shown, settings)?;
        if settings.all || table.len() <= MAX_MARKDOWN_BYTES {
            break (table, shown.len());
        }
        most /= 2;
    };
    out.write_all(&table)?;
    if shown < rows.len() {
        writeln!(out, "\n{} not shown; `--all` shows them.", english::count(rows.len() - shown, "row"))?;
    }
    gaps(diff, code_span).map_or(Ok(()), |gaps| writeln!(out, "\nNote: {gaps}."))
}

fn markdown_table(rows: &[&Row], settings: &Settings) -> io::Result<Vec<u8>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let mut table = Table::of(rows);
    table.column("change", Cells::Words, |row| row.change.status.word().into());
    table.column("kernel", Cells::Names, |row| row.name.clone());
    table.column("arch", Cells::Words, |row| row.archs.join(", "));
    for (index, figure) in Figure::ALL.into_iter().enumerate() {
        table.column(title(figure), Cells::Figures, |row| row.cells[index].clone());
    }
    table.column("why", Cells::Words, |row| reasons(row, settings, code_span).join("<br>").replace('|', r"\|"));
    let mut text = b"\n".to_vec();
    table.write_markdown(&mut text)?;
    Ok(text)
}
