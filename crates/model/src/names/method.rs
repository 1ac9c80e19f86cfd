//! Which function of the source a symbol is, and what its overrides have in common.

use super::demangle::{Detail, INHERITING, VARIANTS, readable, twins};
use super::outline::{Name, Segment};
use super::wrappers::split_thunk;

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

/// What a virtual function shares with its overrides: its own name, its parameters and its qualifiers.
pub fn signature(symbol: &str) -> String {
    let text = readable(super::source_symbol(symbol), Detail::Declaration);
    let last = Name::parse(&text).segments.pop().unwrap_or_default();
    format!("{}({}){}", own_name(symbol), last.parameters.unwrap_or_default(), last.qualifiers)
}

/// Whether the function is a lambda, or is declared in one.
pub fn is_in_lambda(symbol: &str) -> bool {
    Name::parse(&readable(super::source_symbol(symbol), Detail::Name)).segments.iter().any(Segment::is_lambda)
}

/// Whether the function is an instance of a template, or is declared in one.
pub fn is_instance(symbol: &str) -> bool {
    Name::parse(&readable(super::source_symbol(symbol), Detail::Name)).segments.iter().any(|it| it.arguments.is_some())
}

/// Whether the function itself is one, and not a lambda in one or a namesake of its namespace. The tag that
/// makes it a constructor is the one that, if changed, makes it a destructor.
pub fn is_constructor_or_destructor(symbol: &str) -> bool {
    let tags = ["C1", "C2"].into_iter().flat_map(|tag| symbol.match_indices(tag).take(8));
    let changed = tags.map(|(at, _)| [&symbol[..at], "D", &symbol[at + 1..]].concat());
    changed.chain([symbol.into()]).any(|symbol| own_name(&symbol) == "~*")
}

/// Whether it is the constructor that `using Base::Base` gives a class. It has the name of the base's, which it calls.
pub fn is_inheriting_constructor(symbol: &str) -> bool {
    twins(symbol, INHERITING).next().is_some()
}

/// For the function that a pointer to a lambda leads to, the symbols that the lambda's `operator()` can have.
pub fn invoked_lambda(symbol: &str) -> Option<[String; 2]> {
    let (scope, rest) = symbol.rsplit_once("4_FUN").or_else(|| symbol.rsplit_once("8__invoke"))?;
    let mutable = format!("{scope}cl{rest}");
    // Any `N` may open the name of the lambda's class, and only the right one leaves the rest as it was.
    let wanted = format!("{} const", super::full(&mutable));
    let mut constant =
        scope.rmatch_indices('N').take(16).map(|(at, _)| format!("{}K{}", &mutable[..=at], &mutable[at + 1..]));
    Some([constant.find(|symbol| super::full(symbol) == wanted).unwrap_or_default(), mutable])
}

/// The same for all the symbols that one function of the source was compiled to: its thunks, its clones, and the
/// variants of a constructor or a destructor. Overloads, template instances and namesakes differ in it.
pub fn source_function(symbol: &str) -> String {
    let symbol = super::source_symbol(symbol);
    let target = split_thunk(symbol).map_or(symbol.into(), |(_, encoding)| format!("_Z{encoding}"));
    let has_variants = [VARIANTS, INHERITING, &[("D0", "D1")]].iter().any(|tags| twins(&target, tags).next().is_some());
    if has_variants { super::full(&target) } else { target }
}
