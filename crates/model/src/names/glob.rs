//! Tells the wildcards in a NAME from the marks that C++ writes.

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobMatcher};

use super::outline::{ends_in_operator, is_hidden_namespace, is_in_word, is_qualifier, operator_length, pieces};
use super::printable;

/// Where `text` has a `*`, `?` or `[` that C++ would not write there, as it does in an operator or a type.
fn wildcards(text: &str) -> BTreeSet<usize> {
    let (mut wildcards, mut brackets, mut at, mut is_in_type) = (BTreeSet::new(), 0_usize, 0, false);
    while let Some(mark) = text[at..].chars().next() {
        let (before, after) = (&text[..at], &text[at + mark.len_utf8()..]);
        if ends_in_operator(before) && !is_in_word(mark) {
            let length = operator_length(&text[at..]);
            // What else follows is the type of a conversion.
            is_in_type |= length == 0 && mark == ' ';
            if length > 0 {
                at += length;
                continue;
            }
        }
        let item = before.rfind(['<', '(', ',']).unwrap_or(0);
        let is_cpp = match mark {
            // As in `walk<*Box*>`, which is no type.
            '*' if brackets > 0 && wildcards.last() > Some(&item) => false,
            '*' if brackets > 0 || is_in_type => {
                is_pointer(before, after) && (is_in_type || after.contains(['>', ')']))
            }
            // A return type
            '*' => is_pointer(before, after) && after.trim_start_matches(['*', '&']).starts_with(' '),
            '[' => {
                let is_bound = after.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(']');
                (is_bound && (brackets > 0 || before.ends_with(") ")))
                    || after.starts_with("abi:")
                    || after.starts_with("clone ")
            }
            _ => mark != '?',
        };
        wildcards.extend((!is_cpp).then_some(at));
        brackets = (brackets + usize::from("<(".contains(mark))).saturating_sub(">)".contains(mark).into());
        at += mark.len_utf8();
    }
    wildcards
}

/// Whether a `*` between these follows a type, or is that of `(*)(int)`, `(Tree::*)(int)` or `int Tree::*`.
fn is_pointer(before: &str, after: &str) -> bool {
    let item = before.rsplit(['<', '(', ',']).next().unwrap_or_default().trim();
    let is_declarator = [")(", ")[", ") ["].iter().any(|it| after.trim_start_matches(['*', '&']).starts_with(it));
    let is_type = !item.is_empty() && !item.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    is_declarator || before.ends_with(" (") || (is_type && (!item.ends_with(':') || item.contains(' ')))
}

/// The matcher for `text`, if it has wildcards.
pub(super) fn glob(text: &str) -> Result<Option<GlobMatcher>, String> {
    let (wildcards, mut escaped) = (wildcards(text), String::new());
    if wildcards.is_empty() {
        return Ok(None);
    }
    for (at, mark) in text.char_indices() {
        escaped.extend(("*[{}".contains(mark) && !wildcards.contains(&at)).then_some('\\'));
        escaped.push(mark);
    }
    match GlobBuilder::new(&escaped).backslash_escape(true).build() {
        // A set reports a glob that is too large, where a lone matcher panics.
        Ok(glob) if globset::GlobSet::new([&glob]).is_ok() => Ok(Some(glob.compile_matcher())),
        Ok(_) => Err("the glob is too long".into()),
        Err(error) => Err(format!("`{}` is not a valid glob: {}", printable(text), error.kind())),
    }
}

/// A glob without its return type, its lists and the scopes that reports leave out.
pub(super) fn without_lists(glob: &str) -> String {
    let kept: Vec<_> = pieces(glob).filter(|&it| !it.starts_with(['<', '(']) && !is_qualifier(it)).collect();
    let name = kept.rsplit(|&piece| piece == " ").find(|words| !words.is_empty()).unwrap_or_default().concat();
    name.split("::").filter(|scope| !is_hidden_namespace(scope)).collect::<Vec<_>>().join("::")
}
