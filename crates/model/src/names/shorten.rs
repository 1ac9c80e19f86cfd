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
        functor_of(&name).map_or_else(|| brief(&name.segments), |functor| around_functor(&name, &functor))
    };
    clipped(if short.is_empty() { text.into_owned() } else { short })
}

/// The user's lambda or functor, where the short name is named after one.
pub fn user_functor(symbol: &str) -> Option<String> {
    functor_of(&Name::parse(&readable(symbol, Detail::Name)))
}

fn functor_of(name: &Name) -> Option<String> {
    let text = if functor::is_library(name) {
        functor::find(&name.segments, name.root())
    } else {
        elided_functor(name.segments.last()?, name)
    }?;
    // A framework's lambda may stand for a functor, which its function was given.
    let functor = Name::parse(text);
    let is_lambda = functor.segments.last().is_some_and(Segment::is_lambda);
    let spell = |segment: &Segment| match elided_functor(segment, &functor).filter(|_| is_lambda) {
        Some(inner) => with_arguments(segment, &format!("… {} …", brief(&Name::parse(inner).segments))),
        None => brief(&[*segment]),
    };
    Some(functor.segments.iter().map(spell).collect::<Vec<_>>().join("::"))
}

/// The functor among the arguments of one segment of `name`, if they are too long to show.
fn elided_functor<'a>(segment: &Segment<'a>, name: &Name) -> Option<&'a str> {
    short_arguments(segment.arguments?).is_none().then(|| functor::find(&[*segment], name.root()))?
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
