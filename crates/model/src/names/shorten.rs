//! Names short enough to read.

use super::demangle::{Detail, leading_scopes, readable};
use super::functor;
use super::outline::{Name, Segment, is_hidden_namespace};

/// Longer lists of template arguments are elided.
const MAX_ARGUMENT_CHARS: usize = 32;
const MAX_NAME_CHARS: usize = 200;

/// The qualified name, without return type and parameters, and with long template arguments elided.
pub fn short(symbol: &str) -> String {
    let text = readable(symbol, Detail::Name);
    let name = Name::parse(&text);
    let scopes = leading_scopes(&text);
    let short = if text.starts_with("vtable for ") {
        format!("vtable for {}", brief(&name.segments))
    } else if !scopes.is_empty() && text.len() > MAX_NAME_CHARS / 2 {
        let scopes: Vec<_> = scopes.into_iter().filter(|scope| !is_hidden_namespace(scope)).collect();
        scopes.join("::") + "…"
    } else {
        let is_elided = functor::is_library(&name) || name.segments.last().is_some_and(has_long_arguments);
        is_elided
            .then(|| functor_of(&name))
            .flatten()
            .map_or_else(|| brief(&name.segments), |functor| around_functor(&name, &functor))
    };
    clipped(if short.is_empty() { text.into_owned() } else { short })
}

/// The user's lambda or functor, in a function that is given one.
pub fn user_functor(symbol: &str) -> Option<String> {
    functor_of(&Name::parse(&readable(symbol, Detail::Name)))
}

fn functor_of(name: &Name) -> Option<String> {
    // Kernels are never members, so in other frameworks only the arguments of the function itself are searched.
    let first = if functor::is_library(name) { 0 } else { name.segments.len().checked_sub(1)? };
    let functor = Name::parse(functor::find(&name.segments[first..], name.root())?);
    let is_lambda = functor.segments.last().is_some_and(Segment::is_lambda);
    let spell = |segment: &Segment| {
        // A framework's lambda may stand for a functor, which its function was given.
        match (is_lambda && has_long_arguments(segment)).then(|| functor::find(&[*segment], functor.root())).flatten() {
            Some(inner) => with_arguments(segment, &format!("… {} …", brief(&Name::parse(inner).segments))),
            None => brief(&[*segment]),
        }
    };
    Some(without_lambda_calls(&functor.segments.iter().map(spell).collect::<Vec<_>>().join("::")))
}

/// `{lambda#1}::{lambda#2}` for a lambda that stands in the call operator of another.
pub fn without_lambda_calls(name: &str) -> String {
    name.replace("}::operator()::{", "}::{")
}

fn has_long_arguments(segment: &Segment) -> bool {
    segment.arguments.is_some_and(|arguments| short_arguments(arguments).is_none())
}

/// The qualified name alone: the same for all instances of a template, their clones and their thunks.
pub fn qualified_name(symbol: &str) -> String {
    let text = readable(symbol, Detail::Name);
    let labels: Vec<_> = Name::parse(&text).segments.iter().map(Segment::label).collect();
    if labels.is_empty() { text.into_owned() } else { labels.join("::") }
}

pub(super) fn brief(segments: &[Segment]) -> String {
    let spell = |segment: &Segment| match segment.arguments {
        Some(arguments) => with_arguments(segment, short_arguments(arguments).as_deref().unwrap_or("…")),
        None => segment.label(),
    };
    segments.iter().map(spell).collect::<Vec<_>>().join("::")
}

pub(super) fn with_arguments(segment: &Segment, arguments: &str) -> String {
    let gap = if segment.name.ends_with('<') { " " } else { "" };
    format!("{}{gap}<{arguments}>", segment.label())
}

/// `cub::transform_kernel<… Functor …>`, without the inner namespaces of a well-known library.
fn around_functor(name: &Name, functor: &str) -> String {
    let last = name.segments.len() - 1;
    let (at, scopes) = if functor::is_library(name) {
        (name.segments.iter().position(|segment| segment.arguments.is_some()).unwrap_or_default(), 1)
    } else {
        (last, last)
    };
    let root = (at > 0).then(|| brief(&name.segments[..scopes]));
    let holder = with_arguments(&name.segments[at], &format!("… {functor} …"));
    let members = Some(brief(&name.segments[at + 1..])).filter(|members| !members.is_empty());
    [root, Some(holder), members].into_iter().flatten().collect::<Vec<_>>().join("::")
}

fn short_arguments(arguments: &str) -> Option<String> {
    // Hidden namespaces are long, but not this long.
    let tidied = (arguments.len() <= 16 * MAX_ARGUMENT_CHARS).then(|| tidy(arguments))?;
    (tidied.chars().count() <= MAX_ARGUMENT_CHARS).then_some(tidied)
}

/// A type or a list of types, without hidden namespaces.
pub(super) fn tidy(text: &str) -> String {
    let mut tidied = String::with_capacity(text.len());
    for part in text.replace("(anonymous namespace)::", "").split_inclusive("::") {
        let before = part.strip_suffix("::").unwrap_or_default();
        let start = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len();
        let is_hidden = start < before.len() && is_hidden_namespace(&before[start..]);
        tidied.push_str(if is_hidden { &part[..start] } else { part });
    }
    tidied.replace(" >", ">").trim().into()
}

fn clipped(name: String) -> String {
    match name.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}
