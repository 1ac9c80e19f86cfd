//! Which function of the source a symbol is, and what its overrides have in common.

use super::demangle::{Detail, INHERITING, has_unprinted_scope, readable, twins, with_tag_changed};
use super::outline::{ANONYMOUS, Name, Segment, items, pieces};
use super::pattern::Candidate;
use super::wrappers::{is_cpp_or_rust, split_digits, without_thunk};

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

/// How many parameters a function has, if its symbol shows that each is a pointer or a number of up to 64 bits.
pub fn scalar_parameters(symbol: &str) -> Option<usize> {
    const NUMBERS: &str = "bool char short int long float double";
    let [name, text] = [Detail::Name, Detail::Declaration].map(|detail| readable(super::source_symbol(symbol), detail));
    // The type of the result may go on after the parameters, and a pack (`Dp`) may be printed as one of them.
    let declared = Name::parse(&text[text.find(&format!("{name}("))?..]);
    let list = items(declared.segments.last().filter(|_| !declared.has_prefix && !symbol.contains("Dp"))?.parameters?);
    let is_scalar = |item: &&str| {
        let last = item.rsplit(' ').next().unwrap_or(item);
        item.is_empty()
            || (last.ends_with(['*', '&']) && !item.contains("::*)"))
            || pieces(item).any(|piece| piece == "(*)")
            || NUMBERS.split(' ').any(|it| it == last)
    };
    list.iter().all(is_scalar).then_some(list.len())
}

/// Whether no source may have the function, since the compiler wrote it. Its helpers have reserved names.
pub(super) fn is_made_by_compiler(symbol: &str) -> bool {
    own_name(symbol).starts_with("__") && !is_cpp_or_rust(super::source_symbol(symbol))
        || is_inheriting_constructor(symbol)
}

/// Whether the function is a member that a class has even if its source does not declare it.
pub fn may_be_implicit(symbol: &str) -> bool {
    is_constructor_or_destructor(super::source_symbol(symbol)) || own_name(symbol) == "operator="
}

/// Whether nvcc may call the function through a pointer that the source does not have, as unoptimised code does to build
/// or destroy an array. The tags are looked for in the symbol, which may not demangle.
pub fn is_called_implicitly(symbol: &str) -> bool {
    let has_tag = |tag| with_tag_changed(super::source_symbol(symbol), tag, tag).next().is_some();
    ["C1", "C2", "D1", "D2"].into_iter().any(has_tag)
        || ["operator new", "operator delete"].iter().any(|start| own_name(symbol).starts_with(start))
        || is_made_by_compiler(symbol)
}

/// What a virtual function shares with its overrides: its own name, its parameters and its qualifiers. Where the text
/// can't show which types those are, no other function shares it.
pub fn signature(symbol: &str) -> String {
    let symbol = source_function(symbol);
    let text = readable(&symbol, Detail::Declaration);
    let last = Name::parse(&text).segments.pop().unwrap_or_default();
    let signature = format!("{}({}){}", own_name(&symbol), last.parameters.unwrap_or_default(), last.qualifiers);
    let is_unread = Candidate::new(&symbol).outline(Detail::Declaration).is_none();
    if is_unread
        || last.is_conversion()
        || text.contains("noexcept")
        || (signature.contains("::") && has_unprinted_scope(&symbol))
    {
        return symbol;
    }
    // Each file has an anonymous namespace of its own.
    let file = signature.contains(ANONYMOUS).then(|| anonymous_namespace(&symbol).unwrap_or(&symbol));
    signature + file.unwrap_or_default()
}

fn anonymous_namespace(symbol: &str) -> Option<&str> {
    let at = symbol.find("_GLOBAL__N_")?;
    // The name before may end in a digit, so the shortest length that fits is taken.
    let digits = |count| Some(split_digits(symbol.get(at.checked_sub(count)?..)?).0).filter(|it| it.len() == count);
    let mut lengths = [digits(2), digits(3)].into_iter().flatten().filter_map(|it| it.parse::<usize>().ok());
    symbol[at..].get(..lengths.find(|&length| length > "_GLOBAL__N_".len())?)
}

/// Whether the function is a lambda, or is declared in one.
pub fn is_in_lambda(symbol: &str) -> bool {
    Name::parse(&readable(super::source_symbol(symbol), Detail::Name)).segments.iter().any(Segment::is_lambda)
}

/// What a function shares with all that it may really be, if it is in an unnamed class. nvcc spells the statics of
/// `typedef struct {…} T` as those of the next such class.
pub fn unnamed_family(symbol: &str) -> Option<String> {
    readable(symbol, Detail::Name).contains("{unnamed type#").then(|| any_class_member(symbol))
}

/// The function's own name, in any class.
pub fn any_class_member(symbol: &str) -> String {
    format!("*::{}", own_name(symbol))
}

/// Whether the function is an instance of a template, or is declared in one.
pub fn is_instance(symbol: &str) -> bool {
    Name::parse(&readable(super::source_symbol(symbol), Detail::Name)).segments.iter().any(|it| it.arguments.is_some())
}

/// Whether the function itself is one, and not a lambda in one or a namesake of its namespace. The tag that
/// makes it a constructor is the one that, if changed, makes it a destructor.
pub fn is_constructor_or_destructor(symbol: &str) -> bool {
    let changed = ["C1", "C2"].into_iter().flat_map(|tag| with_tag_changed(symbol, tag, "D1"));
    changed.chain([symbol.into()]).any(|symbol| own_name(&symbol) == "~*")
}

/// Whether it is the constructor that `using Base::Base` gives a class. It has the name of the base's, which it calls.
pub fn is_inheriting_constructor(symbol: &str) -> bool {
    twins(symbol, INHERITING).next().is_some()
}

/// For the function that a pointer to a lambda leads to, the symbol of the lambda's `operator()` if that is not `const`.
/// Another name may have the same letters, so there is one for each place that has them.
pub(super) fn invoked_lambdas(symbol: &str) -> impl Iterator<Item = String> {
    let symbol = super::source_symbol(symbol);
    let places = ["4_FUN", "8__invoke"].into_iter().flat_map(|invoker| symbol.match_indices(invoker));
    let sides = places.map(|(at, invoker)| (&symbol[..at], &symbol[at + invoker.len()..]));
    sides.filter(|(_, rest)| rest.starts_with(['E', 'B', 'I'])).map(|(scope, rest)| format!("{scope}cl{rest}"))
}

/// One text for a function of the source and for each symbol that only passes calls on to it, a lambda's invoker among
/// them. Lambdas whose names print alike share it.
pub fn entered_function(symbol: &str) -> String {
    let symbol = invoked_lambdas(symbol).next().unwrap_or_else(|| source_function(symbol));
    if is_in_lambda(&symbol) { super::qualified_name(&symbol) } else { symbol }
}

/// One symbol for all that one function of the source was compiled to: its thunks, its clones, and the variants of a
/// constructor or a destructor. Overloads, template instances and namesakes differ in it, even where they print alike.
pub fn source_function(symbol: &str) -> String {
    const TO_FIRST: &[(&str, &str)] = &[("C2", "C1"), ("C9", "C1"), ("CI2", "CI1"), ("D0", "D1"), ("D2", "D1")];
    let mut symbol = without_thunk(super::source_symbol(symbol)).into_owned();
    // A class that is local to a constructor has two such tags.
    while let Some(twin) = { twins(&symbol, TO_FIRST).next() } {
        symbol = twin;
    }
    symbol
}
