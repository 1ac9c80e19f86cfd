//! A finding as a compiler would print it, with its lines of source.

use std::fs::File;
use std::io::{self, Read, Write};

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};
use custack_model::SourceLine;
use custack_model::names::printable;
use custack_report::findings::{Finding, Label, Severity};

/// A larger source file is named but not quoted.
const MAX_SOURCE_BYTES: u64 = 32 << 20;
/// The frames of one label's inlining that are shown.
const MAX_INLINED_FRAMES: usize = 4;

/// Writes the finding and a blank line. The styles are ANSI codes, which `out` should strip unless it is a terminal.
pub fn write(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let level = match finding.severity {
        Severity::Note => Level::NOTE,
        Severity::Warning => Level::WARNING,
        Severity::Error => Level::ERROR,
    };
    let title = level.primary_title(printable(&finding.message)).id(finding.code.as_str());
    let mut elements = snippets(&finding.labels);
    if let Some(label) = finding.labels.first().filter(|label| !label.inlined_at.is_empty()) {
        elements.push(note("inlined", &inlining(label)));
    }
    elements.extend(finding.notes.iter().map(|it| note(it.topic, &it.text)));
    writeln!(out, "{}\n", Renderer::styled().render(&[title.elements(elements)]))
}

fn note<'a>(topic: &'static str, text: &str) -> Element<'a> {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    Level::NOTE.with_name(topic).message(lines.join("\n")).into()
}

pub(super) fn inlining(label: &Label) -> String {
    let place = |at: &SourceLine| format!("at {}:{}", printable(&shortened(&at.file)), at.line);
    let mut places: Vec<_> = label.inlined_at.iter().map(place).collect();
    if places.len() > MAX_INLINED_FRAMES {
        let left_out = MAX_INLINED_FRAMES - 2..places.len() - 1;
        let summary = format!("at {} more places", left_out.len());
        places.splice(left_out, [summary]);
    }
    places.join("\n")
}

/// One snippet for each run of labels in one file. A file that is not at hand gets only its name and line.
fn snippets<'a>(labels: &[Label]) -> Vec<Element<'a>> {
    let mut elements = Vec::new();
    for labels in labels.chunk_by(|one, next| one.place.file == next.place.file) {
        let path = printable(&shortened(&labels[0].place.file)).into_owned();
        let source = read_source(&labels[0].place.file).unwrap_or_default();
        let mut annotations = Vec::new();
        for label in labels {
            match span_of_line(&source, label.place.line) {
                Some(span) => {
                    annotations.push(AnnotationKind::Primary.span(span).label(printable(&label.text).into_owned()))
                }
                None => elements.push(Origin::path(path.clone()).line(label.place.line as usize).into()),
            }
        }
        if !annotations.is_empty() {
            elements.push(Snippet::source(source).path(path).annotations(annotations).into());
        }
    }
    elements
}

/// The text of a line, if its file is at hand.
pub(super) fn source_line(place: &SourceLine) -> Option<String> {
    let source = read_source(&place.file)?;
    Some(source[span_of_line(&source, place.line)?].into())
}

/// The path comes from the input, so only a regular file is opened: a device or a pipe could block for ever.
fn read_source(path: &str) -> Option<String> {
    std::fs::metadata(path).ok().filter(|file| file.is_file() && (1..=MAX_SOURCE_BYTES).contains(&file.len()))?;
    let mut bytes = Vec::new();
    custack_read::input::decoded(File::open(path).ok()?.take(MAX_SOURCE_BYTES)).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The bytes of a line, without its indentation.
fn span_of_line(source: &str, line: u64) -> Option<std::ops::Range<usize>> {
    let mut lines = source.split_inclusive('\n');
    let start: usize = lines.by_ref().take(usize::try_from(line).ok()?.checked_sub(1)?).map(str::len).sum();
    let text = lines.next()?;
    let indented = start + text.len() - text.trim_start().len();
    (!text.trim().is_empty()).then(|| indented..start + text.trim_end().len())
}

/// A path below the working folder is shown from there.
pub fn shortened(path: &str) -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    let below = std::path::Path::new(path).strip_prefix(&folder).ok().filter(|_| folder.parent().is_some());
    below.map_or(path.into(), |relative| relative.to_string_lossy().into_owned())
}
