//! The user's statements that match nothing. Each is misspelt, or has outlived its code.

use custack_analysis::{FactId, FactUse, Settings};
use custack_model::SourceLine;
use custack_model::names::{self, Pattern, printable};

use super::{Code, Finding, Label, Severity, words};

/// The finding for a statement, which may stand in a file.
pub fn finding(message: String, place: Option<SourceLine>) -> Finding {
    let label = |place| Label { place, text: "stated here".into(), inlined_at: Vec::new() };
    Finding { labels: place.into_iter().map(label).collect(), ..Finding::new(Code::Unused, Severity::Warning, message) }
}

/// One finding for each fact that applied to nothing.
pub fn facts(usage: &FactUse, settings: &Settings) -> Vec<Finding> {
    // What a filter leaves out may be what the facts of the whole project match.
    let is_in_scope = |id: &FactId| settings.archs.is_empty() || !settings.facts.places.contains_key(id);
    let describe = |(id, pattern): (FactId, &Pattern)| {
        let (flag, key, subject) = match id {
            FactId::Depth(_) => ("--depth", "[depth]", "recursive function"),
            FactId::Alloca(_) => ("--alloca", "[alloca]", "function that uses alloca"),
            FactId::Frame(_) => ("--frame", "[frame]", "function that is missing from the input"),
            FactId::Caller(_) => ("--calls", "[calls]", "function that calls a pointer"),
            FactId::Target(caller, _) if !usage.matched.contains(&FactId::Caller(caller)) => return None,
            FactId::Target(..) => ("--calls", "[calls]", "possible target, so the whole statement was not used"),
            FactId::ConstTable(_) => ("--const-table", "const-tables", "table that a call reads"),
        };
        let place = settings.facts.places.get(&id).cloned();
        let others = nearest(pattern, usage.candidates.iter().map(String::as_str));
        let source = if place.is_some() { key } else { flag };
        Some(finding(format!("{source}: `{pattern}` matches no {subject}{others}"), place))
    };
    let unused = settings.facts.patterns().filter(|(id, _)| !usage.matched.contains(id) && is_in_scope(id));
    unused.filter_map(describe).collect()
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
