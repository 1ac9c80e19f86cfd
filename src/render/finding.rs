//! A finding as a compiler would print it, with its lines of source.

use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};
use custack_model::SourceLine;
use custack_model::names::printable;
use custack_report::Severity;

use super::source::{self, NotQuoted, shown_path};
use crate::wording::{Finding, Label};

/// The frames of one label's inlining that are shown.
const MAX_INLINED_FRAMES: usize = 4;

/// Writes the finding and a blank line. The styles are ANSI codes, which `out` should strip unless it is a terminal.
pub fn write(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let level = match finding.severity {
        Severity::Note => Level::NOTE,
        Severity::Warning => Level::WARNING,
        Severity::Error => Level::ERROR,
    };
    let title = level.primary_title(printable(&finding.message)).id(finding.code.to_string());
    let mut elements = snippets(&finding.labels);
    if let Some(label) = finding.labels.iter().find(|label| !label.inlined_at.is_empty()) {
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
    let place = |at: &SourceLine| format!("at {}:{}", shown_path(&at.file), at.line);
    let mut places: Vec<_> = label.inlined_at.iter().map(place).collect();
    if places.len() > MAX_INLINED_FRAMES {
        let left_out = MAX_INLINED_FRAMES - 2..places.len() - 1;
        let summary = format!("at {} more places", left_out.len());
        places.splice(left_out, [summary]);
    }
    places.join("\n")
}

/// One snippet for each run of labels in one file. A file that is not quoted gets only its name and line.
fn snippets<'a>(labels: &[Label]) -> Vec<Element<'a>> {
    let mut elements = Vec::new();
    for labels in labels.chunk_by(|one, next| one.place.file == next.place.file) {
        let (path, text) = (shown_path(&labels[0].place.file), source::read(&labels[0]));
        let mut annotations = Vec::new();
        for label in labels {
            match source::span_of_line(text.as_deref().unwrap_or_default(), label.place.line) {
                Some(span) => annotations.push(AnnotationKind::Primary.span(span).label(label.text.clone())),
                None => elements.push(Origin::path(path.clone()).line(label.place.line as usize).into()),
            }
        }
        match text {
            Ok(text) if !annotations.is_empty() => {
                elements.push(Snippet::source(text).path(path).annotations(annotations).into())
            }
            Err(NotQuoted::ChangedSinceBuild) => {
                elements.push(note("note", &format!("{path} has changed since the build")))
            }
            _ => {}
        }
    }
    elements
}
