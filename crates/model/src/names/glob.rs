//! Tells the wildcards in a NAME from the marks that C++ writes.

use globset::{GlobBuilder, GlobMatcher};

use super::outline::{ends_in_operator, is_in_word, operator_length};
use super::printable;

/// Whether `text` has a `*`, `?` or `[` that C++ would not write there, as it does in an operator or a type.
fn has_wildcard(text: &str) -> bool {
    let (mut brackets, mut at, mut is_in_type) = (0_usize, 0, false);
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
        let is_cpp = match mark {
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
        if !is_cpp {
            return true;
        }
        brackets = (brackets + usize::from("<(".contains(mark))).saturating_sub(">)".contains(mark).into());
        at += mark.len_utf8();
    }
    false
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
    if !has_wildcard(text) {
        return Ok(None);
    }
    let escaped = text.replace('{', r"\{").replace('}', r"\}").replace("operator[]", r"operator\[\]");
    match GlobBuilder::new(&escaped).backslash_escape(true).build() {
        // A set reports a glob that is too large, where a lone matcher panics.
        Ok(glob) if globset::GlobSet::new([&glob]).is_ok() => Ok(Some(glob.compile_matcher())),
        Ok(_) => Err("the glob is too long".into()),
        Err(error) => Err(format!("`{}` is not a valid glob: {}", printable(text), error.kind())),
    }
}
