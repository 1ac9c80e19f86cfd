//! Decides whether a fact is about a function that its NAME matches.
//!
//! Matching goes by a tidied name, which functions of different sources can share. A fact that lands on the wrong one
//! makes a bound too low, so here the NAME is compared again with the name as it stands. All that the user wrote must be
//! there.
//!
//! What a NAME means never depends on the other functions, since an inlined one leaves no trace. They can only keep a
//! fact from a function that it does mean, which costs a bound and never lowers one.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::demangle::{Detail, full, restore_underscores};
use super::namesakes::is_subsequence;
use super::outline::{ANONYMOUS, Name, Qualifiers, Segment, is_hidden_namespace, is_in_word, is_qualifier, pieces};
use super::pattern::{Candidate, Pattern};
use super::shorten::{short, tidy};
use super::wrappers::{
    is_cpp_or_rust, original_symbol, ptx_symbol, source_symbol, split_julia, split_nvhpc, split_warp, without_module,
};
use super::{FrontEnd, front_end, is_inheriting_constructor, stable_key};
use crate::Function;

/// How well a NAME fits a symbol, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// It names another function.
    None,
    /// It names another function, though the user may have meant this one, as with `walk(int)` for `walk<3>(int)`.
    Near,
    /// If the ending of this C name is the mark of a copy, as in `walk$2`.
    AsCopy,
    /// If a front end made this name, as Julia does `julia_walk_123`, and no function fits exactly.
    AsGenerated,
    /// It means this function, as a short name does one in an anonymous namespace. Beside one that fits exactly the user
    /// may have overlooked it, and is asked again.
    Loose,
    /// Nothing was overlooked.
    Exact,
}

impl Fit {
    /// Whether a fact that fits `symbol` so is about it. `has_exact` tells whether it fits one of the module's
    /// `functions` exactly.
    pub fn holds(self, symbol: &str, functions: &[Function], has_exact: impl FnOnce() -> bool) -> bool {
        match self {
            Self::None | Self::Near => false,
            Self::AsCopy => {
                functions.iter().any(|it| it.symbol == symbol && original_symbol(it) == source_symbol(symbol))
            }
            Self::AsGenerated => {
                // Only Julia names its device functions so, and it mangles the names of its kernels.
                let is_julia = |symbol: &str| front_end(symbol) == FrontEnd::Julia;
                let vouches =
                    |kernel: &str| kernel == symbol || (is_cpp_or_rust(kernel) && is_julia(kernel) && is_julia(symbol));
                functions.iter().any(|function| function.is_kernel && vouches(&function.symbol)) && !has_exact()
            }
            Self::Loose => !has_exact(),
            Self::Exact => true,
        }
    }

    fn exact_or(self, is_exact: bool) -> Self {
        if is_exact { Self::Exact } else { self }
    }
}

/// Finds the NAMEs to offer for facts about the functions of one module.
pub struct SubjectNames<'m> {
    functions: &'m [Function<'m>],
    /// Whether a name fits one of them exactly. The instances of a template all ask about the same.
    has_exact: RefCell<FxHashMap<String, bool>>,
}

impl<'m> SubjectNames<'m> {
    /// For a module of these `functions`.
    pub fn new(functions: &'m [Function<'m>]) -> Self {
        Self { functions, has_exact: RefCell::default() }
    }

    /// The first that would be taken for `symbol` of its `qualified` name, its declaration and the symbol itself.
    pub fn of(&self, symbol: &str, qualified: &str) -> String {
        let is_taken = |name: &String| {
            let Ok(pattern) = name.parse::<Pattern>() else { return false };
            let find_exact = || pattern.is_exact_for_any(self.functions);
            let has_exact = || *self.has_exact.borrow_mut().entry(name.clone()).or_insert_with(find_exact);
            pattern.fit(symbol).holds(symbol, self.functions, has_exact)
        };
        let name =
            Some(qualified.into()).filter(is_taken).or_else(|| Some(full(source_symbol(symbol))).filter(is_taken));
        name.unwrap_or_else(|| without_module(ptx_symbol(symbol)).into())
    }
}

impl Pattern {
    /// Whether a fact with this subject is about `symbol`, in a module of these `functions`.
    pub fn is_about(&self, symbol: &str, functions: &[Function]) -> bool {
        self.fit(symbol).holds(symbol, functions, || self.is_exact_for_any(functions))
    }

    /// Whether it is no glob, and fits one of `functions` exactly.
    pub fn is_exact_for_any(&self, functions: &[Function]) -> bool {
        !self.is_glob() && functions.iter().any(|function| self.fit(&function.symbol) == Fit::Exact)
    }

    /// How well it fits as the subject of a fact.
    pub fn fit(&self, symbol: &str) -> Fit {
        let candidate = Candidate::new(symbol);
        if self.matches_candidate(&candidate) { self.fit_match(&candidate) } else { Fit::None }
    }

    /// The fit of a candidate that it matches.
    pub(super) fn fit_match(&self, candidate: &Candidate) -> Fit {
        let symbol = candidate.symbol;
        if self.is_universal() || self.spells(symbol) {
            return Fit::Exact;
        }
        let (own, plain) = (without_module(ptx_symbol(symbol)), source_symbol(symbol));
        // `_*` is no glob for all that is mangled.
        let is_by_symbol = self.matches_symbol(symbol) && (!self.is_glob() || is_cpp_or_rust(&self.text));
        let unwrapped = if restore_underscores(plain) != plain {
            // No forum has been at the symbols of a binary.
            if is_by_symbol { Fit::Loose } else { Fit::None }
        } else if is_generated(plain) {
            Fit::AsGenerated
        } else {
            Fit::AsCopy.exact_or(own == plain || is_cpp_or_rust(own))
        };
        if is_by_symbol { unwrapped } else { unwrapped.min(self.fit_name(candidate)) }
    }

    fn fit_name(&self, candidate: &Candidate) -> Fit {
        let Some(outline) = candidate.outline(self.detail) else {
            return Fit::None.exact_or(self.text == full(candidate.symbol));
        };
        if self.is_glob() {
            let is_by_name = || self.matches_name(&Name::parse(candidate.text(self.detail)).segments);
            let lacks_const = self.text.ends_with(')')
                && self.detail == Detail::Declaration
                && outline.segments.last().is_some_and(|last| last.qualifiers != Qualifiers::default());
            let fit = Fit::None.exact_or(!self.text.starts_with('_') || is_by_name());
            return fit.min(Fit::Near.exact_or(!lacks_const));
        }
        let (name, text) = (Name::parse_whole(&self.text), candidate.text(self.detail));
        let (prefix, own_prefix) = (name.prefix(&self.text), outline.prefix(text));
        let (wanted, mut found) = (name.segments, outline.segments);
        if wanted.len() == 1 && is_inheriting_constructor(candidate.symbol) {
            return Fit::None;
        }
        let mut fit = fit_segments(&wanted, &found);
        if found.pop_if(|last| last.is_target_region()).is_some() {
            fit = fit.max(fit_segments(&wanted, &found));
        }
        if self.text.contains('…') {
            return if fit <= Fit::Near && self.text == short(candidate.symbol) { Fit::Loose } else { fit };
        }
        // Only the symbol of a template's instance records a return type.
        let has_return_type =
            self.detail == Detail::Declaration && found.last().is_some_and(|it| it.arguments.is_some());
        if prefix.contains("thunk to") || (has_return_type && !prefix.is_empty() && !own_prefix.is_empty()) {
            fit = fit.min(fit_types(prefix, own_prefix).max(Fit::Near));
        }
        // These single out an overload, which only a list of parameters can.
        if self.detail == Detail::Name && (![own_prefix, ""].contains(&prefix) || pieces(&self.text).any(is_qualifier))
        {
            fit = fit.min(Fit::Near);
        }
        let mut tags = self.text.split_inclusive(']').filter_map(|part| part.get(part.rfind('[')?..));
        let is_missing = |tag: &str| {
            (tag.starts_with("[abi:") || tag.starts_with("[clone ")) && !full(candidate.symbol).contains(tag)
        };
        fit.min(Fit::None.exact_or(!tags.any(is_missing)))
    }
}

/// Whether the symbol has the form that NVHPC, Warp or Julia give a function's name.
fn is_generated(symbol: &str) -> bool {
    // A mangled symbol may also end so because the type of a parameter does.
    let is_region =
        split_nvhpc(symbol).is_some() && (!is_cpp_or_rust(symbol) || full(symbol).contains("{target region"));
    is_region || split_warp(symbol).is_some() || split_julia(symbol).is_some()
}

/// A scope that a short name leaves out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hidden {
    /// What stands before a leading `::`.
    Root,
    Anonymous,
    /// The one that nvcc puts a file's static functions in, in some builds.
    File,
    Version,
}

impl Hidden {
    fn of(scope: &Segment) -> Option<Self> {
        is_hidden_namespace(scope.name).then(|| match scope.name {
            "" => Self::Root,
            ANONYMOUS | "<unnamed>" => Self::Anonymous,
            name if name.starts_with("_GLOBAL__N_") => Self::Anonymous,
            name if name.starts_with("_INTERNAL_") => Self::File,
            _ => Self::Version,
        })
    }
}

/// How well `wanted` fits the end of `found`.
fn fit_segments(wanted: &[Segment], found: &[Segment]) -> Fit {
    let (Some((own, scopes)), Some((last, outer))) = (wanted.split_last(), found.split_last()) else {
        return Fit::None;
    };
    let mut fit = fit_segment(own, last);
    let mut outer = outer.iter().rev().peekable();
    for scope in scopes.iter().rev() {
        let kind = Hidden::of(scope);
        while let Some(skipped) = outer.next_if(|it| Hidden::of(it).is_some_and(|other| Some(other) != kind)) {
            fit = fit.min(Fit::Loose.exact_or(Hidden::of(skipped) == Some(Hidden::File)));
        }
        // The name of a file's scope changes with the checkout's folder, and that of a version with the library.
        let key = |scope: &Segment| stable_key(&format!("{}::", scope.name));
        fit = fit.min(match (kind, outer.next_if(|it| Hidden::of(it) == kind)) {
            (None, Some(found)) => fit_segment(scope, found),
            (Some(Hidden::Root), _) => Fit::None.exact_or(outer.peek().is_none()),
            (Some(Hidden::Anonymous), Some(_)) => Fit::Exact,
            (Some(Hidden::File), Some(found)) if key(scope) != key(found) => Fit::None,
            (Some(_), Some(found)) => Fit::Loose.exact_or(scope.name == found.name),
            (Some(Hidden::File), None) => Fit::Loose,
            (_, None) => Fit::None,
        });
    }
    fit
}

fn fit_segment(wanted: &Segment, found: &Segment) -> Fit {
    let name = if wanted.name == found.label() { Fit::Exact } else { fit_types(wanted.name, found.name) };
    let tag = Fit::None.exact_or(wanted.tag.is_none_or(|tag| Some(tag) == found.tag));
    let arguments = match (wanted.arguments, found.arguments) {
        (Some(wanted), Some(found)) => fit_list(&wanted.replace("...", "…"), &found.replace("...", "…")),
        (Some(_), None) => Fit::None,
        // `walk(int)` is the whole declaration of a function that is no template.
        (None, found) => Fit::Near.exact_or(found.is_none() || wanted.parameters.is_none()),
    };
    let parameters = match (wanted.parameters, found.parameters) {
        (None, _) => Fit::Exact,
        // It names one overload, and an `extern "C"` function may be another.
        (Some(_), None) => Fit::Near,
        (Some(_), Some(_)) if wanted.qualifiers != found.qualifiers => Fit::None,
        (Some(wanted), Some(found)) => fit_list(wanted, found),
    };
    name.min(tag).min(arguments).min(parameters)
}

/// `…` stands for any list, and `… Functor …` for any that has these very words.
fn fit_list(wanted: &str, found: &str) -> Fit {
    let Some(inner) = wanted.trim().strip_prefix('…') else { return fit_types(wanted, found) };
    let (inner, found) = (tidy(inner.trim_end_matches('…')), tidy(found));
    let inner = tokens(&inner);
    Fit::None.exact_or(inner.is_empty() || tokens(&found).windows(inner.len()).any(|part| part == inner))
}

fn fit_types(wanted: &str, found: &str) -> Fit {
    let (written, there) = (tokens(wanted), tokens(found));
    if written == there {
        return Fit::Exact;
    }
    let is_alike = tokens(&tidy(wanted)) == tokens(&tidy(found));
    if is_alike && (!wanted.contains(ANONYMOUS) || is_subsequence(&written, &there)) { Fit::Loose } else { Fit::None }
}

/// The words and marks of a text, however it is spaced.
fn tokens(text: &str) -> Vec<&str> {
    let words_and_marks = text.split_inclusive(|c| !is_in_word(c)).flat_map(|part| {
        let (word, mark) = part.split_at(part.trim_end_matches(|c| !is_in_word(c)).len());
        [word, mark]
    });
    words_and_marks.filter(|token| !token.trim().is_empty()).collect()
}
