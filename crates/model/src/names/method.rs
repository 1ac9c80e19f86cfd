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

/// The types of a function's parameters, which its overrides share too.
pub fn parameters(symbol: &str) -> String {
    let text = readable(super::source_symbol(symbol), Detail::Declaration);
    Name::parse(&text).segments.last().and_then(|last| last.parameters).unwrap_or_default().to_owned()
}

/// For the function that a pointer to a lambda leads to, the symbol of the lambda's `operator()`, which it calls.
pub fn invoked_lambda(symbol: &str) -> Option<String> {
    let (scope, parameters) = symbol.rsplit_once("4_FUNE").or_else(|| symbol.rsplit_once("8__invokeE"))?;
    Some(format!("{scope}clE{parameters}"))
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
