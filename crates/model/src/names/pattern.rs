//! The NAME of `--kernel`, `--depth` and `--alloca`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use globset::GlobMatcher;

use super::MAX_SYMBOL_BYTES;
use super::demangle::{Detail, readable, restore_underscores};
use super::glob::glob;
use super::namesakes::Qualifier;
use super::outline::{Name, Qualifiers, Segment};
use super::shorten::{qualified_name, short, tidy, with_arguments};
use super::wrappers::{
    is_cpp_or_rust, ptx_symbol, split_nvhpc, split_suffix, strip_clone_prefix, without_module, without_serial,
    without_thunk,
};

/// Words that a demangled name can hold although its symbol doesn't.
const UNSPELLED: &str = "std allocator basic_string basic_istream basic_ostream basic_iostream char_traits operator \
    new delete lambda anonymous namespace unnamed type target region at line void bool char short int long unsigned \
    signed float double wchar_t __int128 const volatile restrict true false decltype nullptr auto closure as \
    char8_t char16_t char32_t nullptr_t __float128 _Float16 co_await";
/// A glob is tried on this many endings of a qualified name.
pub(super) const MAX_ENDINGS: usize = 64;
const MAX_SUGGESTIONS: usize = 3;

/// A mangled symbol, a glob, or the end of a qualified name. It also matches clones and thunks.
///
/// Template arguments and parameters count only where the pattern has them. Matching errs towards too many functions,
/// which is safe for the targets of a call. The subject of a fact must also [fit](Self::fit).
#[derive(Clone, Debug)]
pub struct Pattern {
    pub(super) text: String,
    pub(super) glob: Option<GlobMatcher>,
    /// Words that any matching symbol holds, to spare most symbols the demangler.
    required: Vec<String>,
    pub(super) detail: Detail,
    qualifier: Option<Qualifier>,
    is_as_compiled: bool,
    /// For a symbol, its [`source_function`](super::source_function).
    pub(super) source: OnceLock<String>,
    /// It without its lists, and then without its scopes too.
    pub(super) outlines: OnceLock<Box<[Option<Self>; 2]>>,
}

/// A symbol that is demangled at most once, however many patterns it is tried against.
pub(super) struct Candidate<'s> {
    pub symbol: &'s str,
    name: OnceCell<Cow<'s, str>>,
    declaration: OnceCell<Cow<'s, str>>,
}

impl<'s> Candidate<'s> {
    pub fn new(symbol: &'s str) -> Self {
        Self { symbol, name: OnceCell::new(), declaration: OnceCell::new() }
    }

    pub fn text(&self, detail: Detail) -> &str {
        let text = if detail == Detail::Name { &self.name } else { &self.declaration };
        text.get_or_init(|| readable(self.symbol, detail))
    }

    /// Its name with all its scopes. `None` where the symbol can't be demangled, or what that gives can't be followed.
    pub fn outline(&self, detail: Detail) -> Option<Name<'_>> {
        let (bare, text) = (strip_clone_prefix(self.symbol), self.text(detail));
        let name = Name::parse_whole(text);
        let has_stray_words = name.has_prefix && detail == Detail::Name && !text.starts_with("vtable for ");
        // What is declared in a conversion reads like a conversion to a local class.
        let is_in_conversion = name.segments.iter().rev().skip(1).any(|scope| scope.name.starts_with("operator "));
        (!bare.starts_with("_Z") || !(text == bare || name.is_open || has_stray_words || is_in_conversion))
            .then_some(name)
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let stem = text.trim().strip_suffix(Self::AS_COMPILED);
        let (text, qualifier) = Qualifier::split(stem.unwrap_or(text).trim());
        if text.is_empty() {
            return Err("the name is empty".into());
        }
        if text.len() > MAX_SYMBOL_BYTES {
            return Err(format!("the name is longer than {MAX_SYMBOL_BYTES} bytes"));
        }
        let segments = Name::parse(text).segments;
        let function = segments.iter().rfind(|segment| !segment.is_target_region());
        let has_parameters = function.is_some_and(|function| function.parameters.is_some());
        // A shortened name may hold pointer types, and is no glob for that. One that was cut off is.
        let glob = match text.strip_suffix('…') {
            Some(start) if !start.is_empty() && !start.contains(['<', '(', '…']) => glob(&format!("{start}*"))?,
            _ if text.contains('…') && !text.starts_with('*') && !text.ends_with('*') => None,
            _ => glob(text)?,
        };
        let required = match &glob {
            Some(_) => spelled_words(text.split('[').next().unwrap_or_default()).collect(),
            None => segments.iter().flat_map(|segment| spelled_words(&segment.label()).collect::<Vec<_>>()).collect(),
        };
        let detail = if has_parameters { Detail::Declaration } else { Detail::Name };
        Ok(Self {
            text: restore_underscores(text).into(),
            glob,
            required,
            detail,
            qualifier,
            is_as_compiled: stem.is_some(),
            source: OnceLock::new(),
            outlines: OnceLock::new(),
        })
    }
}

fn spelled_words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()) && !UNSPELLED.contains(word))
        .map(|word| word.trim_matches('_').to_owned())
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let qualifier = self.qualifier.as_ref().map(Qualifier::to_string).unwrap_or_default();
        write!(f, "{}{qualifier}{}", self.text, if self.is_as_compiled { Self::AS_COMPILED } else { "" })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.qualifier == other.qualifier && self.is_as_compiled == other.is_as_compiled
    }
}

impl Eq for Pattern {}

impl Pattern {
    /// Ends the subject of a fact about a function's machine code, with all that was inlined into it.
    pub const AS_COMPILED: &str = "@compiled";

    /// Whether it ends in [`Self::AS_COMPILED`].
    pub fn is_as_compiled(&self) -> bool {
        self.is_as_compiled
    }

    /// Whether it is `*`, which names every function.
    pub fn is_universal(&self) -> bool {
        self.text == "*"
    }

    /// Whether it has wildcards.
    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// The longest word that every matching symbol holds. It may be empty.
    pub(super) fn keyword(&self) -> &str {
        let longest = self.required.iter().max_by_key(|word| word.len()).map_or("", String::as_str);
        // Warp puts a hash before this part.
        let longest = longest.split("_cuda_kernel_").next().unwrap_or(longest);
        // The symbol of a thunk holds that of its target without the leading `_Z`.
        longest.strip_prefix('Z').unwrap_or(longest)
    }

    /// Whether the pattern names this function.
    pub fn matches(&self, symbol: &str) -> bool {
        self.matches_candidate(&Candidate::new(symbol))
    }

    pub(super) fn matches_candidate(&self, candidate: &Candidate) -> bool {
        self.matches_unqualified(candidate) && self.qualifier.as_ref().is_none_or(|it| it.matches(candidate.symbol))
    }

    pub(super) fn has_words(&self, symbol: &str) -> bool {
        let own = ptx_symbol(symbol);
        self.required.iter().all(|word| own.contains(word))
    }

    fn matches_unqualified(&self, candidate: &Candidate) -> bool {
        let symbol = candidate.symbol;
        if self.matches_symbol(symbol) {
            return true;
        }
        if !self.has_words(symbol) {
            return false;
        }
        let mut segments = Name::parse(candidate.text(self.detail)).segments;
        // A target region has no name but its function's.
        let is_region = segments.last().is_some_and(Segment::is_target_region);
        self.matches_name(&segments)
            || (is_region && segments.pop().is_some() && self.matches_name(&segments))
            || (self.text.contains('…') && self.text == short(symbol))
    }

    /// Whether it is the symbol as it stands, but for the kernel or module that is put before it.
    pub(super) fn spells(&self, symbol: &str) -> bool {
        let (in_ptx, text) = (ptx_symbol(symbol), self.text.trim_start_matches("::"));
        let own = without_module(in_ptx);
        symbol == self.text
            || [symbol, in_ptx, own].contains(&text)
            || (!is_cpp_or_rust(own) && self.glob.as_ref().is_some_and(|glob| glob.is_match(own)))
    }

    pub(super) fn matches_symbol(&self, symbol: &str) -> bool {
        let (bare, text) = (strip_clone_prefix(symbol), self.text.trim_start_matches("::"));
        let plain = split_suffix(bare).0;
        match &self.glob {
            _ if self.spells(symbol) => true,
            // Any other glob would also match the types of the parameters.
            Some(glob) => {
                text.starts_with('_') && [bare, plain, &without_thunk(plain)].iter().any(|it| glob.is_match(it))
            }
            None => {
                [bare, plain, &restore_underscores(bare), &without_thunk(plain)].contains(&text)
                    || split_nvhpc(plain).is_some_and(|(routine, _)| routine == self.text)
                    || without_serial(plain).is_some_and(|name| name == self.text)
            }
        }
    }

    pub(super) fn matches_name(&self, segments: &[Segment]) -> bool {
        let wanted = Name::parse(&self.text).segments;
        let ends_alike = |tail: &[Segment]| wanted.iter().zip(tail).all(|(wanted, found)| agrees(wanted, found));
        let start = segments.len().checked_sub(wanted.len()).filter(|&at| at == 0 || !self.text.starts_with("::"));
        match &self.glob {
            Some(glob) => self.glob_matches(glob, segments),
            None => !wanted.is_empty() && start.is_some_and(|start| ends_alike(&segments[start..])),
        }
    }

    fn glob_matches(&self, glob: &GlobMatcher, segments: &[Segment]) -> bool {
        let spell = |segment: &Segment| match segment.arguments {
            Some(arguments) => with_arguments(segment, &tidy(arguments)),
            None => segment.label(),
        };
        let parameters = segments.last().and_then(|last| last.parameters).filter(|_| self.detail != Detail::Name);
        let parameters = parameters.map(|list| format!("({})", tidy(list))).unwrap_or_default();
        let qualified = segments.last().map(|last| format!("{parameters}{}", last.qualifiers));
        let tails = [qualified.filter(|it| !parameters.is_empty() && *it != parameters), Some(parameters)];
        let any_ending = |parts: Vec<String>| {
            let mut endings = (0..parts.len()).rev().take(MAX_ENDINGS).map(|start| parts[start..].join("::"));
            endings.any(|ending| tails.iter().flatten().any(|tail| glob.is_match(format!("{ending}{tail}"))))
        };
        any_ending(segments.iter().map(Segment::label).collect()) || any_ending(segments.iter().map(spell).collect())
    }
}

fn agrees(wanted: &Segment, found: &Segment) -> bool {
    wanted.label() == found.label()
        && lists_agree(wanted.arguments, found.arguments)
        && lists_agree(wanted.parameters, found.parameters.or(wanted.parameters))
        && [Qualifiers::default(), found.qualifiers].contains(&wanted.qualifiers)
}

/// No list and `…` agree with any; `… Functor …` with any that holds the functor.
fn lists_agree(wanted: Option<&str>, found: Option<&str>) -> bool {
    let squeeze = |list: &str| tidy(list).replace(' ', "").replace("...", "…");
    let Some(wanted) = wanted.map(squeeze) else { return true };
    found.map(squeeze).is_some_and(|found| match wanted.strip_prefix('…') {
        Some(inner) => found.contains(inner.trim_end_matches('…')),
        None => found == wanted,
    })
}

/// The few names most like a pattern that matched nothing. Each is itself a pattern that matches.
pub fn nearest<'a>(pattern: &Pattern, candidates: impl Iterator<Item = &'a str>) -> Vec<String> {
    let wanted = qualified_name(&pattern.text.replace(['*', '?'], ""));
    let wanted: String = wanted.to_lowercase().chars().take(200).collect();
    let depth = wanted.matches("::").count();
    let symbols: BTreeSet<_> = candidates.map(strip_clone_prefix).collect();
    let names: BTreeSet<_> = symbols.iter().map(|symbol| qualified_name(symbol)).collect();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let ending = name.rmatch_indices("::").nth(depth).map_or(name.as_str(), |(at, _)| &name[at + 2..]);
        let last = |name: &str| name.rsplit("::").next().unwrap_or_default().to_owned();
        let floor = if name.contains(&wanted) || last(&name) == last(&wanted) { 0.7 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&wanted, ending.get(..400).unwrap_or(ending)).max(floor)
    };
    let mut ranked: Vec<_> = names.into_iter().map(|name| (likeness(&name), name)).filter(|it| it.0 >= 0.5).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut suggestions: Vec<_> = ranked.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect();
    // A functor is named only among its kernel's template arguments.
    if let (true, Ok(anywhere)) = (suggestions.is_empty(), format!("*{pattern}*").parse::<Pattern>()) {
        suggestions.extend(symbols.iter().any(|symbol| anywhere.matches(symbol)).then_some(anywhere.text));
    }
    suggestions
}
