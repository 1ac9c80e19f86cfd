//! Which function of the source a symbol is, and what its overrides have in common.

use super::demangle::{Detail, readable};
use super::outline::Name;

/// The name that a method shares with its overrides, without its class. As a pattern it matches them all, so for a
/// destructor it is `~*`.
pub fn own_name(symbol: &str) -> String {
    match Name::parse(&readable(symbol, Detail::Name)).segments.last() {
        Some(last) if last.name.starts_with('~') => "~*".into(),
        last => last.map(|last| last.label()).unwrap_or_default(),
    }
}

/// The same for all the symbols that one function of the source was compiled to: its thunks, its clones, and the
/// variants of a constructor or a destructor. Overloads and template instances mostly differ in it.
pub fn source_function(symbol: &str) -> String {
    let text = readable(super::source_symbol(symbol), Detail::Declaration);
    let segments = Name::parse(&text).segments;
    segments
        .iter()
        .flat_map(|it| [it.name, it.arguments.unwrap_or_default(), it.parameters.unwrap_or_default()])
        .collect()
}
