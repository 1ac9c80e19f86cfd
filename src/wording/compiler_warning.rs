//! Words for the warnings that only a log tells of. It says what the log proves, and guesses no cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use custack_analysis::Settings;
use custack_model::log::{Record, Tool};
use custack_model::names::{self, printable, shell_quote};
use custack_report::LoggedWarnings;
use rayon::prelude::*;

use super::english;
use super::finding::Finding;

/// Without `--all`, more rows than this are only counted.
const MAX_ROWS: usize = 40;
/// A library's kernel gets a row for each of the user's functors, up to this many.
const MAX_FUNCTOR_ROWS: usize = 8;
/// Rows whose device functions are named, and files that a command names.
const MAX_DETAILS: usize = 3;

/// The instances of one kernel template.
struct Row<'r> {
    name: String,
    template: String,
    records: Vec<&'r Record>,
    /// Instances that were counted and not kept.
    omitted: usize,
}

pub fn describe(finding: &mut Finding, warnings: &LoggedWarnings, settings: &Settings) {
    let warned: Vec<_> = warnings.records.iter().collect();
    let rows = rows(&warned, warnings, settings);
    let count: usize = rows.iter().map(Row::instances).sum();
    let tools: BTreeSet<_> = warned.iter().map(|record| tool_name(record.tool)).collect();
    let subject = match &rows[..] {
        [only] if count == 1 => format!("`{}`", only.name),
        _ => english::count(count, "kernel"),
    };
    finding.message = format!("{} could not determine the stack size of {subject}", english::list(tools, 3));
    finding.note(english::verb(count, "kernel", "kernels"), table(&rows, settings));
    for (topic, text) in proofs(&rows, &warned, settings) {
        finding.note(topic, text);
    }
    finding.note("help", next_step(&rows, &warned, warnings.has_code));
    let silencers = suppression_flags(warned.iter().copied());
    finding
        .note("help", format!("{silencers} silences it for every kernel;\n`custack wrap` can do so for chosen ones"));
}

fn tool_name(tool: Tool) -> &'static str {
    match tool {
        Tool::Ptxas => "ptxas",
        Tool::Nvlink => "nvlink",
        Tool::Unnamed => "the compiler",
    }
}

fn rows<'r>(warned: &[&'r Record], warnings: &LoggedWarnings, settings: &Settings) -> Vec<Row<'r>> {
    let key = |record: &&Record| (names::qualified_name(&record.symbol), names::user_functor(&record.symbol));
    let keys: Vec<_> = warned.par_iter().map(key).collect();
    let mut templates: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for ((template, functor), &record) in keys.into_iter().zip(warned) {
        let functor = functor.map(|functor| names::qualified_name(&functor));
        templates.entry(template).or_default().entry(functor).or_default().push(record);
    }
    let mut omitted: BTreeMap<_, usize> = BTreeMap::new();
    for (symbol, count) in &warnings.omitted_instances {
        *omitted.entry(names::qualified_name(symbol)).or_default() += count;
    }
    let mut rows = Vec::new();
    for (template, functors) in templates {
        let omitted = omitted.get(&template).copied().unwrap_or(0);
        let groups: Vec<_> = functors.into_values().collect();
        let groups = if groups.len() > MAX_FUNCTOR_ROWS || omitted > 0 { vec![groups.concat()] } else { groups };
        rows.extend(groups.into_iter().map(|records| Row::new(template.clone(), records, omitted, settings)));
    }
    rows.sort_by_cached_key(|row| (Reverse((row.frame(), row.instances())), row.records[0].line));
    rows
}

impl<'r> Row<'r> {
    fn new(template: String, records: Vec<&'r Record>, omitted: usize, settings: &Settings) -> Self {
        let first = settings.name(&records[0].symbol);
        let is_shared = |record: &&Record| record.symbol == records[0].symbol || settings.name(&record.symbol) == first;
        let name = if omitted == 0 && records.iter().all(is_shared) {
            first
        } else {
            let functors =
                records.iter().map(|it| names::user_functor(&it.symbol).map(|it| names::qualified_name(&it)));
            let mut functors = functors.take_while(|_| omitted == 0);
            match functors.next().flatten().filter(|first| functors.all(|other| other.as_ref() == Some(first))) {
                Some(functor) => format!("{template}<… {functor} …>"),
                None => format!("{template}<…>"),
            }
        };
        Self { name: printable(&name).into(), template, records, omitted }
    }

    fn instances(&self) -> usize {
        self.records.iter().map(|record| &record.symbol).collect::<BTreeSet<_>>().len() + self.omitted
    }

    fn frame(&self) -> Option<u32> {
        self.records.iter().filter_map(|record| record.figures.frame_bytes).max()
    }

    fn describe(&self) -> String {
        let archs: BTreeSet<_> = self.records.iter().filter_map(|record| record.arch).collect();
        let is_uniform = self.records.iter().all(|it| it.figures.frame_bytes == self.records[0].figures.frame_bytes);
        let details = [
            Some(self.instances()).filter(|&count| count > 1).map(|count| english::count(count, "instance")),
            (!archs.is_empty()).then(|| english::list(&archs, 3)),
            self.frame().map(|bytes| format!("own frame {}{bytes} B", if is_uniform { "" } else { "up to " })),
            Some(format!("line {}", self.records.iter().map(|record| record.line).min().unwrap_or(0))),
        ];
        format!("{} ({})", self.name, details.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }

    fn listed(&self, settings: &Settings) -> Option<String> {
        let listed = &self.records.iter().max_by_key(|record| record.listed.count)?.listed;
        let function = |(symbol, frame): &(std::sync::Arc<str>, Option<u32>)| {
            format!(
                "`{}`{}",
                printable(&settings.name(symbol)),
                frame.map(|bytes| format!(" {bytes} B")).unwrap_or_default()
            )
        };
        let mut functions: Vec<_> = listed.largest.iter().map(function).collect();
        let more = listed.count as usize - functions.len();
        functions.extend((more > 0).then(|| format!("{more} more")));
        (listed.count > 0).then(|| format!("with `{}`: {}", self.name, english::list(functions, usize::MAX - 1)))
    }
}

fn table(rows: &[Row], settings: &Settings) -> String {
    let shown = if settings.all { rows.len() } else { rows.len().min(MAX_ROWS) };
    let mut lines: Vec<_> = rows[..shown].iter().map(Row::describe).collect();
    if shown < rows.len() {
        lines.push(format!("and {}, which --all lists", english::count(rows.len() - shown, "more template")));
    }
    if let omitted @ 1.. = rows.iter().map(|row| row.omitted).sum::<usize>() {
        lines.push(format!("to save memory, {omitted} instances were only counted; --all keeps them"));
    }
    lines.join("\n")
}

/// What follows from the log alone, by topic.
fn proofs(rows: &[Row], warned: &[&Record], settings: &Settings) -> impl Iterator<Item = (&'static str, String)> {
    let limit = settings.limit();
    let frame = rows[0].frame().map(|bytes| {
        format!(
            "\"{bytes} bytes stack frame\" is the kernel's own frame, without those of the functions that it calls;\n\
             it is their total that is unknown, so the two messages agree"
        )
    });
    let total = warned.iter().max_by_key(|record| record.figures.stack_bytes).and_then(|record| {
        let words = if record.tool == Tool::Nvlink { "stack" } else { "bytes cumulative stack size" };
        let bytes = record.figures.stack_bytes?;
        Some(format!("\"{bytes} {words}\" leaves out the part that could not be sized, so it is no bound"))
    });
    let listed: Vec<_> = rows.iter().filter_map(|row| row.listed(settings)).take(MAX_DETAILS).collect();
    let listed = (!listed.is_empty()).then(|| listed.join("\n") + "\n(a log doesn't say which of them calls which)");
    let past: Vec<_> = rows.iter().filter(|row| row.frame().is_some_and(|bytes| u64::from(bytes) >= limit)).collect();
    let risk = match past[..] {
        [] => format!(
            "each thread gets {limit} bytes, or the kernel's own frame if that is larger; a launch that needs more\n\
             ends in error 700 (illegal address), so the warning may be harmful"
        ),
        [worst, ..] => format!(
            "the own frame of {} already fills the limit of {limit} ({} bytes); the driver makes room for\n\
             that frame alone, so the first call that uses any stack overflows it",
            english::list(past.iter().map(|row| format!("`{}`", row.name)), 1),
            worst.frame().unwrap_or(0),
        ),
    };
    let notes = [("frame", frame), ("total", total), ("listed", listed), ("risk", Some(risk))];
    notes.into_iter().filter_map(|(topic, text)| Some((topic, text?)))
}

/// The command that finds the cause.
fn next_step(rows: &[Row], warned: &[&Record], has_code: bool) -> String {
    let outputs: Option<BTreeSet<_>> = warned.iter().map(|record| record.output.as_deref()).collect();
    let outputs = outputs.filter(|outputs| outputs.len() <= MAX_DETAILS);
    // A path that starts with a dash would be taken for an option.
    let operand = |path: &&str| shell_quote(&format!("{}{path}", if path.starts_with('-') { "./" } else { "" }));
    let inputs = outputs.as_ref().map_or(".".into(), |paths| paths.iter().map(operand).collect::<Vec<_>>().join(" "));
    let templates: BTreeSet<_> = rows.iter().map(|row| &row.template).collect();
    let is_brief = templates.len() <= MAX_DETAILS && templates.iter().all(|it| it.len() < 100 && !it.starts_with('-'));
    let filters = templates.iter().filter(|_| is_brief).map(|name| format!(" --kernel {}", shell_quote(name)));
    let lead = match suppression_flags(warned.iter().copied().filter(|record| record.is_error)) {
        flags if !flags.is_empty() => format!("as an error it left no output; build with\n  {flags}\nand then"),
        _ if has_code => "the code given beside the log doesn't explain it; after the log's own build,".into(),
        _ => "a log can't show the cause, but the built code does:".into(),
    };
    format!("{lead} in the build folder, run\n  custack explain {inputs}{}", filters.collect::<String>())
}

/// nvcc's flags against the warnings of these records.
fn suppression_flags<'r>(records: impl Iterator<Item = &'r Record>) -> String {
    let tools: BTreeSet<_> = records.map(|it| if it.tool == Tool::Nvlink { "nvlink" } else { "ptxas" }).collect();
    tools.iter().map(|tool| format!("-X{tool} -suppress-stack-size-warning")).collect::<Vec<_>>().join(" ")
}
