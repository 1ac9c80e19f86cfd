//! Decides whether a target of `--calls` names a function.
//!
//! A target that is missed makes a bound too low. So it names every symbol through which its function of the source can
//! be entered, and every symbol of which that can't be worked out.

use super::demangle::{Detail, full};
use super::glob::without_lists;
use super::method::{invoked_lambdas, is_made_by_compiler, source_function};
use super::outline::{Name, Segment};
use super::pattern::{Candidate, MAX_ENDINGS, Pattern};
use super::shorten::{qualified_name, short, tidy};
use super::wrappers::{is_cpp_or_rust, source_symbol, split_digits};

/// A symbol that could be read in more ways than this is kept untried.
const MAX_READINGS: usize = 1024;

impl Pattern {
    /// Whether a call of a function that it names may enter `symbol`.
    pub fn may_match(&self, symbol: &str) -> bool {
        self.may_name(symbol)
            || invoked_lambdas(symbol).enumerate().any(|(at, call)| at == MAX_READINGS || self.may_name_lambda(&call))
    }

    /// Whether the source may know `symbol` by this name although it has other scopes, or more template arguments. An
    /// inline namespace is mangled like any other, a default argument too, and an `extern "C"` function shows neither its
    /// namespace nor its parameters. Any conversion operator may be any other.
    pub fn may_be_alias(&self, symbol: &str) -> bool {
        self.is_alias(symbol) || invoked_lambdas(symbol).take(MAX_READINGS).any(|call| self.is_alias(&call))
    }

    fn is_alias(&self, symbol: &str) -> bool {
        if is_in_c_function(source_symbol(symbol)) {
            return self.outlines()[1].as_ref().is_some_and(|own| own.matches(symbol));
        }
        let candidate = Candidate::new(symbol);
        let has_more = || {
            let mut scopes = Name::parse(candidate.text(self.detail)).segments;
            let Some(mut own) = scopes.pop() else { return false };
            let written = Name::parse(&self.text).segments.pop().and_then(|own| own.arguments);
            if own.arguments.zip(written).is_some_and(|(found, written)| starts_with_items(found, written)) {
                own.arguments = written;
            }
            let with_scopes = |chosen: usize| {
                let kept = scopes.iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1);
                self.matches_name(&kept.map(|(_, &scope)| scope).chain([own]).collect::<Vec<_>>())
            };
            scopes.len() > MAX_READINGS.ilog2() as usize || (0..1 << scopes.len()).any(with_scopes)
        };
        let converts = |text: &str| Name::parse(text).segments.iter().any(Segment::is_conversion);
        (self.text.contains([':', '<']) && self.has_words(symbol) && has_more())
            || (converts(&self.text) && converts(candidate.text(Detail::Name)))
    }

    /// Whether a glob that matches `symbol` is sure to match a function of the source by it.
    pub fn matches_source(&self, symbol: &str) -> bool {
        Candidate::new(symbol).outline(Detail::Name).is_some()
            && !is_made_by_compiler(symbol)
            && invoked_lambdas(symbol).take(MAX_READINGS).all(|call| self.may_name_lambda(&call))
    }

    /// Whether it may name `symbol` but for its lists, whose types can be spelled in many ways.
    pub fn resembles(&self, symbol: &str) -> bool {
        self.outlines()[0].as_ref().is_some_and(|bare| bare.may_match(symbol) || bare.may_be_alias(symbol))
    }

    fn outlines(&self) -> &[Option<Self>; 2] {
        self.outlines.get_or_init(|| {
            let bare = match self.glob {
                _ if self.is_mangled() => return Box::default(),
                Some(_) => without_lists(&self.text),
                None => qualified_name(&self.text),
            };
            Box::new([&*bare, bare.rsplit("::").next().unwrap_or_default()].map(|text| text.parse().ok()))
        })
    }

    fn may_name(&self, symbol: &str) -> bool {
        let candidate = Candidate::new(symbol);
        let is_unread = || candidate.outline(self.detail).is_none_or(|name| name.segments.len() > MAX_ENDINGS);
        self.matches_candidate(&candidate)
            // In `$KERNEL$CALLEE` either name may hold a `$`.
            || symbol.strip_suffix(&self.text).is_some_and(|kernel| kernel.starts_with('$') && kernel.ends_with('$'))
            || (self.has_words(symbol) && is_unread())
            || (self.is_mangled() && self.names_variant(symbol))
    }

    fn is_mangled(&self) -> bool {
        source_symbol(&self.text).starts_with("_Z")
    }

    /// Whether it is the symbol of a thunk to the same function, or of another variant of the same destructor.
    fn names_variant(&self, symbol: &str) -> bool {
        let own = source_function(symbol);
        match &self.glob {
            Some(glob) => ["D0", "D1", "D2"].into_iter().any(|tag| {
                own.rmatch_indices("D1").take(MAX_READINGS).any(|(at, _)| {
                    let variant = [&own[..at], tag, &own[at + 2..]].concat();
                    glob.is_match(&variant) && source_function(&variant) == own
                })
            }),
            None => self.source.get_or_init(|| source_function(&self.text)) == &own,
        }
    }

    /// `call` is the symbol of a lambda's `operator()`, but for its `const` and perhaps its return type.
    fn may_name_lambda(&self, call: &str) -> bool {
        if !self.is_mangled() {
            return self.may_name(call) || self.matches(&format!("{} const", full(call)));
        }
        let Some(glob) = &self.glob else {
            let own = source_symbol(&self.text);
            return short(call) == short(own) || own.replace("NK", "N") == call.replace("NK", "N");
        };
        // Any `N` may open the name of the lambda's class.
        let mut constant =
            call.match_indices('N').map(|(at, _)| [&call[..=at], "K", &call[at + 1..]].concat()).enumerate();
        glob.is_match(call) || constant.any(|(at, symbol)| at == MAX_READINGS || glob.is_match(symbol))
    }
}

/// Whether the symbol is that of an `extern "C"` function, or of one that is declared in such.
fn is_in_c_function(symbol: &str) -> bool {
    let (length, rest) = split_digits(symbol.strip_prefix("_ZZ").unwrap_or_default().trim_start_matches('Z'));
    !is_cpp_or_rust(symbol) || length.parse().is_ok_and(|length: usize| rest.as_bytes().get(length) == Some(&b'E'))
}

fn starts_with_items(list: &str, start: &str) -> bool {
    let [list, start] = [list, start].map(|text| tidy(text).replace(' ', ""));
    start.is_empty() || list.strip_prefix(&start).is_some_and(|rest| rest.starts_with(','))
}
