//! The user's statements that match nothing. Each is misspelt, or has outlived its code.

use custack_analysis::{FactId, FactUse, Settings};
use custack_model::names::{self, Pattern, printable};
use custack_model::{ClaimKind, Fact, FactSource, SourceLine};

use super::{Code, Finding, Label, Severity, words};

/// The finding for a statement, which may stand in a file.
pub fn finding(message: String, place: Option<SourceLine>) -> Finding {
    let label = |place| Label { place, text: "stated here".into(), inlined_at: Vec::new() };
    Finding { labels: place.into_iter().map(label).collect(), ..Finding::new(Code::Unused, Severity::Warning, message) }
}

/// One finding for each fact that applied to nothing.
pub fn facts(usage: &FactUse, settings: &Settings) -> Vec<Finding> {
    let describe = |(id, fact): (FactId, &Fact)| {
        let kind = fact.claim.kind();
        let (stated_as, place) = match &fact.source {
            // What a filter leaves out may be what the facts of the whole project match.
            FactSource::Config(_) if !settings.archs.is_empty() => return None,
            FactSource::Config(line) if kind == ClaimKind::ConstTable => ("const-tables".into(), Some(line.clone())),
            FactSource::Config(line) => (format!("[{}]", kind.name()), Some(line.clone())),
            _ => (format!("--{}", kind.name()), None),
        };
        let unmatched = |pattern: &Pattern, what: &str| {
            format!("`{pattern}` matches no {what}{}", nearest(pattern, usage.candidates.iter().map(String::as_str)))
        };
        let message = if usage.applied.contains(&id) {
            let mut targets = fact.claim.targets().iter().enumerate();
            let (_, missing) = targets.find(|(index, _)| !usage.found_targets.contains(&(id, *index)))?;
            unmatched(missing, "possible target, so the whole statement was not used")
        } else if usage.overridden.contains(&id) {
            format!("`{}` has no effect: another fact holds for everything that it matches", fact.subject)
        } else {
            let what = match kind {
                ClaimKind::Depth => "recursive function",
                ClaimKind::Alloca => "function that uses alloca",
                ClaimKind::Frame => "function that is missing from the input",
                ClaimKind::Calls => "function that calls a pointer",
                ClaimKind::ConstTable => "table that a call reads",
            };
            unmatched(&fact.subject, what)
        };
        Some(finding(format!("{stated_as}: {message}"), place))
    };
    settings.facts.iter().filter_map(describe).collect()
}

/// The end of a sentence about a pattern that matched none of `candidates`.
pub fn nearest<'a>(pattern: &Pattern, candidates: impl Iterator<Item = &'a str>) -> String {
    match &names::nearest(pattern, candidates)[..] {
        [] => String::new(),
        near => {
            let quoted = near.iter().map(|name| format!("`{}`", printable(name)));
            format!("; the nearest {} {}", words::verb(near.len(), "is", "are"), words::list(quoted, near.len()))
        }
    }
}
