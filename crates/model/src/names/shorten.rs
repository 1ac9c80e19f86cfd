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
        functor::find(&name).map_or_else(|| brief(&name.segments), |functor| around_functor(&name, &functor))
    };
    clipped(if short.is_empty() { text.into_owned() } else { short })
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

/// `cub::transform_kernel<… Functor …>`: the library's inner namespaces tell the user nothing.
fn around_functor(name: &Name, functor: &str) -> String {
    let at = name.segments.iter().position(|segment| segment.arguments.is_some()).unwrap_or_default();
    let root = (at > 0).then(|| name.root().to_owned());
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
