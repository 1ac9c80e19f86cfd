//! Symbols to source text, with the demangler's misprints mended.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use super::demangle_timeout::{guarded, recursion_limit};
use super::outline::{Name, ends_in_operator};
use super::{MAX_SYMBOL_BYTES, wrappers};

/// Back-references let a short symbol stand for a text of any length.
const MAX_TEXT_BYTES: usize = 4 << 20;
/// A real symbol has a few places that look like one tag. Each is tried by demangling the whole.
const MAX_TAG_PLACES: usize = 256;
/// The tags of the variants of a constructor or destructor, each with a twin's.
const VARIANTS: &[(&str, &str)] = &[("C1", "C2"), ("C1", "C9"), ("C2", "C1"), ("C2", "C9"), ("D1", "D2"), ("D2", "D1")];
/// Those of an inheriting constructor.
pub(super) const INHERITING: &[(&str, &str)] = &[("CI1", "CI2"), ("CI2", "CI1")];
/// The node of a name that is declared in a default argument.
const IN_DEFAULT_ARGUMENT: &str = "Default(";

/// How much of a function's declaration to print.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Detail {
    /// The qualified name of the function, or of a thunk's target.
    Name,
    Declaration,
}

/// The whole declaration, as `c++filt` would print it. What can't be demangled is only unwrapped.
pub fn full(symbol: &str) -> String {
    readable(symbol, Detail::Declaration).into_owned()
}

/// The other symbols of a constructor or destructor: each has one for a whole object and one for a base. For a
/// constructor that delegates, nvcc may put the body in a third.
pub fn twin_symbols(symbol: &str) -> impl Iterator<Item = String> {
    twins(symbol, VARIANTS)
}

/// The symbols that differ from this one in one of these `tags`. The letters may as well be part of a name, and changing
/// those changes what the symbol demangles to.
pub(super) fn twins(symbol: &str, tags: &'static [(&str, &str)]) -> impl Iterator<Item = String> {
    let twins = tags.iter().flat_map(move |&(tag, other)| with_tag_changed(symbol, tag, other));
    twins.filter(move |twin| full(twin) == full(symbol))
}

/// The symbol with `other` in one place where `tag` may be that of a constructor or destructor, for each such place.
pub(super) fn with_tag_changed(symbol: &str, tag: &'static str, other: &'static str) -> impl Iterator<Item = String> {
    let sides = symbol.match_indices(tag).map(move |(at, _)| (&symbol[..at], &symbol[at + tag.len()..]));
    // The name ends there, or goes on with an ABI tag, template arguments or the base that it is inherited from.
    let sides = sides.filter(move |(_, after)| tag.starts_with("CI") || after.starts_with(['E', 'B', 'I']));
    sides.take(MAX_TAG_PLACES).map(move |(before, after)| [before, other, after].concat())
}

/// Whether the symbol tells one of its names from a namesake in a way that is not printed, as it does the second local
/// class `Job` of a function.
pub(super) fn has_unprinted_scope(symbol: &str) -> bool {
    let has = |symbol: &str| Some(has_node(&parse(symbol)?, &["Discriminator(", IN_DEFAULT_ARGUMENT]));
    symbol.get(2..).is_some_and(|rest| rest.contains('Z')) && guarded(symbol, has).unwrap_or(true)
}

/// The demangler shows its syntax tree only through `Debug`.
fn has_node(tree: &Symbol<&str>, nodes: &[&str]) -> bool {
    let tree = format!("{tree:?}");
    nodes.iter().any(|node| tree.contains(node))
}

/// Whether a word of some text has the look of a mangled or wrapped symbol. It may still fail to demangle.
pub fn is_mangled(word: &str) -> bool {
    const STARTS: [&str; 6] = ["_Z", "Z", "_R", "__omp_offloading_", "__nv_static_", "$__internal_"];
    STARTS.iter().any(|start| word.starts_with(start)) || (word.starts_with('$') && word.contains("$_Z"))
}

/// Puts back the first and last underscore of a symbol, which Markdown takes for emphasis.
pub fn restore_underscores(symbol: &str) -> Cow<'_, str> {
    if symbol.starts_with("omp_offloading_") {
        return format!("__{symbol}").into();
    }
    if !matches!(symbol.as_bytes(), [b'Z', b'N' | b'L' | b'Z' | b'S' | b'1'..=b'9', _, _, ..]) {
        return symbol.into();
    }
    let mut candidates = [format!("_{symbol}"), format!("_{symbol}_")].into_iter();
    let parses = |candidate: &String| guarded(candidate, |candidate| parse(candidate).map(drop)).is_some();
    candidates.find(parses).map_or(symbol.into(), Cow::Owned)
}

pub(super) fn readable(symbol: &str, detail: Detail) -> Cow<'_, str> {
    let bare = wrappers::strip_clone_prefix(symbol);
    demangle(&restore_underscores(bare), detail).map_or(bare.into(), Cow::Owned)
}

fn demangle(symbol: &str, detail: Detail) -> Option<String> {
    if symbol.len() > MAX_SYMBOL_BYTES {
        return None;
    }
    if let Some((function, line, tail)) = wrappers::split_openmp(symbol) {
        let function = cpp(function, detail).unwrap_or_else(|| function.into());
        return Some(format!("{function}::{{target region at line {line}{tail}}}"));
    }
    if let Some((start, _)) = symbol.split_once("...").filter(|_| symbol.starts_with("_Z")) {
        return cut_off(start);
    }
    if let Some(name) = plain_name(symbol).filter(|_| detail == Detail::Name) {
        return Some(name);
    }
    rust(symbol).or_else(|| cpp(symbol, detail)).or_else(|| {
        let (routine, line) = wrappers::split_nvhpc(symbol)?;
        let is_surely_nvhpc = symbol.starts_with("nvkernel_");
        let routine = cpp(routine, detail).or(is_surely_nvhpc.then(|| routine.into()))?;
        Some(format!("{routine}::{{target region at line {line}}}"))
    })
}

/// The name that a function of Warp or Julia has in its source.
fn plain_name(symbol: &str) -> Option<String> {
    match wrappers::split_warp(symbol) {
        Some((kernel, "forward")) => Some(kernel.into()),
        Some((kernel, direction)) => Some(format!("{kernel}::{direction}")),
        None => wrappers::split_julia(symbol).map(String::from),
    }
}

/// What the `start` of a symbol tells of its name. Where the name itself is cut, it ends in `…`, which a pattern takes for any text.
fn cut_off(start: &str) -> Option<String> {
    let scopes = leading_scopes(start);
    let last = scopes.last().map_or(0, |last| last.as_ptr().addr() + last.len() - start.as_ptr().addr());
    let rest = start[last..].trim_start_matches(|c| scopes.is_empty() && "_ZNKL".contains(c));
    let (length, part) = wrappers::split_digits(rest);
    let (name, is_nested) = (scopes.join("::"), start.starts_with("_ZN"));
    if scopes.is_empty() {
        (!length.is_empty() && !part.is_empty()).then(|| format!("{part}…"))
    } else if is_nested && rest.is_empty() {
        Some(name + "…")
    } else if is_nested && !length.is_empty() {
        Some(format!("{name}::{part}…"))
    } else {
        Some(if rest.starts_with('I') { name + "<…>" } else { name })
    }
}

pub(super) fn is_rust(symbol: &str) -> bool {
    // The older scheme is valid C++ too, and is told by its final hash.
    let hash = symbol.len().checked_sub(20).and_then(|at| symbol.get(at..));
    symbol.starts_with("_R") || hash.is_some_and(|hash| hash.starts_with("17h"))
}

fn rust(symbol: &str) -> Option<String> {
    Some(format!("{:#}", is_rust(symbol).then(|| rustc_demangle::try_demangle(symbol))?.ok()?))
}

fn cpp(symbol: &str, detail: Detail) -> Option<String> {
    let print = |symbol: &str| guarded(symbol, move |symbol| print_cpp(symbol, detail));
    // The ABI does not have nvcc's third variant of a constructor.
    let print_variant = || with_tag_changed(symbol, "C9", "C1").find_map(|standard| print(&standard));
    symbol.starts_with("_Z").then(|| print(symbol).or_else(print_variant))?
}

fn print_cpp(symbol: &str, detail: Detail) -> Option<String> {
    let (symbol, suffix) = wrappers::split_suffix(symbol);
    let (thunk, target) = (wrappers::split_thunk(symbol).unwrap_or_default().0, wrappers::without_thunk(symbol));
    if detail == Detail::Name {
        return print(&target, DemangleOptions::new().no_params().no_return_type());
    }
    let mut text = print(&target, DemangleOptions::new())?;
    if Name::parse(&text).is_templated_constructor() {
        text = print_templated_constructor(&target).unwrap_or(text);
    }
    let clone = if suffix.is_empty() { String::new() } else { format!(" [clone {suffix}]") };
    Some(format!("{thunk}{text}{clone}"))
}

/// The demangler takes such a constructor's first parameter for a return type, so it is given one to drop.
fn print_templated_constructor(symbol: &str) -> Option<String> {
    // Without `_Z` the name parses as a type, and the parameters are left over.
    let (_, parameters) = Symbol::with_tail_and_options(&symbol[2..], &parse_options()).ok()?;
    let (name, parameters) = symbol.split_at_checked(symbol.len() - parameters.len())?;
    print(&format!("{name}v{parameters}"), DemangleOptions::new().no_return_type())
}

fn parse_options() -> ParseOptions {
    ParseOptions::default().recursion_limit(recursion_limit())
}

fn parse(symbol: &str) -> Option<Symbol<&str>> {
    (symbol.len() <= MAX_SYMBOL_BYTES).then(|| Symbol::new_with_options(symbol, &parse_options()))?.ok()
}

fn print(symbol: &str, options: DemangleOptions) -> Option<String> {
    let text = print_as_parsed(symbol, options)?;
    if !text.contains("{unnamed type#") {
        return Some(text);
    }
    // The demangler counts `Ut_` and `Ut0_` both as the first, so each number is raised by one.
    let raised = |rest: &str| {
        let (digits, tail) = wrappers::split_digits(rest);
        let is_number = tail.starts_with('_') && !text.contains(&format!("Ut{digits}_"));
        digits.parse::<u32>().ok().filter(|_| is_number).map(|number| format!("{}{tail}", u64::from(number) + 1))
    };
    let parts: Vec<_> = symbol.split("Ut").map(|part| raised(part).unwrap_or_else(|| part.into())).collect();
    print_as_parsed(&parts.join("Ut"), options)
}

fn print_as_parsed(symbol: &str, options: DemangleOptions) -> Option<String> {
    let (tree, mut text) = (parse(symbol)?, Text(String::with_capacity(symbol.len() * 2)));
    // A lambda in a default argument would get the very name of the function that has the argument.
    let is_numbered = |rest| wrappers::split_digits(rest).1.starts_with('_');
    if symbol.starts_with("_ZZ")
        && symbol.split("Ed").skip(1).any(is_numbered)
        && has_node(&tree, &[IN_DEFAULT_ARGUMENT])
    {
        return None;
    }
    tree.structured_demangle(&mut text, &options.recursion_limit(recursion_limit())).ok()?;
    Some(match text.0.strip_prefix("{vtable(").and_then(|rest| rest.strip_suffix(")}")) {
        Some(class) => format!("vtable for {class}"),
        None => text.0,
    })
}

/// Bounded output, without the commas that the demangler leaves around an empty parameter pack.
struct Text(String);

impl fmt::Write for Text {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let text = &mut self.0;
        if piece.starts_with([',', '>', ')']) && text.trim_end().ends_with(',') {
            text.truncate(text.trim_end().len() - 1);
            if piece.starts_with('>') && text.ends_with('>') {
                text.push(' ');
            }
        }
        if !(piece == ", " && text.ends_with(['<', '(']) && !text.strip_suffix('<').is_some_and(ends_in_operator)) {
            text.push_str(piece);
        }
        if text.len() > MAX_TEXT_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The names that start a mangled symbol, up to its first template arguments. It needn't be whole or valid.
pub fn leading_scopes(symbol: &str) -> Vec<&str> {
    let mut rest = symbol.strip_prefix("_Z").unwrap_or_default().trim_start_matches(['N', 'K', 'L']);
    std::iter::from_fn(|| {
        let (length, tail) = wrappers::split_digits(rest);
        let scope;
        (scope, rest) = tail.split_at_checked(length.parse().ok()?)?;
        Some(scope)
    })
    .collect()
}
