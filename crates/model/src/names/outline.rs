//! The structure of a demangled name, read from its text so that any demangler's output will do.

use std::fmt;

use super::wrappers::{split_digits, split_suffix};

pub(super) const ANONYMOUS: &str = "(anonymous namespace)";

/// One step of a qualified name: `Group<float>` in `scene::Group<float>::hit`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Segment<'a> {
    pub name: &'a str,
    /// Its last `[abi:…]`.
    pub tag: Option<&'a str>,
    /// The text between the angle brackets.
    pub arguments: Option<&'a str>,
    /// The text between the parentheses.
    pub parameters: Option<&'a str>,
    /// What follows them, and tells overloads of a method apart.
    pub qualifiers: Qualifiers,
}

/// The `const`, `volatile`, `&` and `&&` of a method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Qualifiers {
    is_const: bool,
    is_volatile: bool,
    references: usize,
}

impl fmt::Display for Qualifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |is_there, word| if is_there { word } else { "" };
        let (constant, volatile) = (word(self.is_const, " const"), word(self.is_volatile, " volatile"));
        write!(f, "{constant}{volatile}{}", "&".repeat(self.references))
    }
}

/// A qualified name, without its return type.
#[derive(Debug, Default)]
pub(super) struct Name<'a> {
    pub segments: Vec<Segment<'a>>,
    /// Whether words before the name were passed over.
    pub has_prefix: bool,
    /// Whether a bracket is never closed.
    pub is_open: bool,
}

impl<'a> Name<'a> {
    /// The name without the namespaces that source code never spells.
    pub fn parse(text: &'a str) -> Self {
        let mut name = Self::parse_whole(text);
        let last = name.segments.pop();
        name.segments.retain(|scope| !is_hidden_namespace(scope.name));
        name.segments.extend(last);
        name
    }

    /// The name with all its scopes. A leading `::` is one with no name.
    pub fn parse_whole(text: &'a str) -> Self {
        let mut segments = vec![Segment::default()];
        let (mut rest, mut after_space, mut has_prefix, mut is_open) = (text, false, false, false);
        for piece in pieces(text) {
            rest = &rest[piece.len()..];
            is_open = piece.starts_with(['<', '(', '[', '{']) && !piece.ends_with(['>', ')', ']', '}']);
            let is_first = segments.len() == 1;
            let last = segments.last_mut().expect("never empty");
            let inner = piece.get(1..piece.len() - 1);
            match piece.as_bytes()[0] {
                b':' => segments.push(Segment::default()),
                b'&' if last.parameters.is_some() => last.qualifiers.references += 1,
                b'c' if last.parameters.is_some() && piece == "const" => last.qualifiers.is_const = true,
                b'v' if last.parameters.is_some() && piece == "volatile" => last.qualifiers.is_volatile = true,
                b'[' if piece.starts_with("[abi:") => last.tag = Some(piece),
                b' ' | b'*' | b'&' | b'[' => {}
                b'<' if last.name.is_empty() && !is_first => {
                    // Rust's `name::<T>`.
                    segments.pop();
                    segments.last_mut().expect("never empty").arguments = inner;
                }
                _ if matches!(piece, "const" | "volatile" | "noexcept") => {}
                _ if last.name.is_empty() => last.name = piece,
                // C++ has no such keyword, so it is a name wherever one can stand.
                _ if piece == "restrict" && !rest.starts_with(['<', '(', ':', '[']) => {}
                b'<' => last.arguments = inner,
                b'(' if !after_space => last.parameters = inner,
                // All so far was a return type, or a phrase such as "virtual thunk to".
                _ => (segments, has_prefix) = (vec![Segment { name: piece, ..Segment::default() }], true),
            }
            after_space = piece == " ";
        }
        segments.pop_if(|last| last.name.is_empty());
        Self { segments, has_prefix, is_open }
    }

    /// The words that were passed over in `text`, which it was parsed from.
    pub fn prefix(&self, text: &'a str) -> &'a str {
        let first = self.segments.first().filter(|_| self.has_prefix);
        first.map_or("", |first| &text[..first.name.as_ptr().addr() - text.as_ptr().addr()])
    }

    pub fn root(&self) -> &'a str {
        self.segments.first().map_or("", |root| root.name)
    }

    pub fn is_templated_constructor(&self) -> bool {
        matches!(self.segments[..], [.., class, last] if last.arguments.is_some() && last.name == class.name)
    }
}

impl Segment<'_> {
    /// The name without an optimiser's suffix or a lambda's parameters.
    pub fn label(&self) -> String {
        match self.name.strip_prefix("{lambda").and_then(|rest| rest.rsplit_once('#')) {
            Some((_, number)) => format!("{{lambda#{number}"),
            None if self.name.starts_with(['{', '(', '<']) || self.is_conversion() => self.name.into(),
            None => split_suffix(self.name).0.into(),
        }
    }

    /// Its type can be spelled in many ways, and the demangler may append the method's `const` or `&` to it.
    pub fn is_conversion(&self) -> bool {
        self.name.strip_prefix("operator").is_some_and(|rest| rest.starts_with(' ') && operator_length(rest) == 0)
    }

    pub fn is_target_region(&self) -> bool {
        self.name.starts_with("{target region")
    }

    pub fn is_lambda(&self) -> bool {
        ["{lambda", "'lambda", "$_"].iter().any(|start| self.name.starts_with(start))
    }
}

/// Whether a piece is one of those that make [`Qualifiers`].
pub(super) fn is_qualifier(piece: &str) -> bool {
    matches!(piece, "const" | "volatile" | "&")
}

/// Whether a group in parentheses starts as `(*`, `(&` or `(Tree::*` does.
fn is_declarator(group: &str) -> bool {
    let (scope, _) = group[1..].split_once(['*', '&']).unwrap_or(("(", ""));
    scope.is_empty() || scope.ends_with("::")
}

/// Anonymous namespaces, and the inline ones that carry a version.
pub(super) fn is_hidden_namespace(name: &str) -> bool {
    matches!(name, "" | ANONYMOUS | "<unnamed>" | "__cxx11" | "__ndk1")
        || name.strip_prefix("__").is_some_and(|rest| !rest.is_empty() && split_digits(rest).1.is_empty())
        || ["_INTERNAL_", "_GLOBAL__N_", "__version_bump"].iter().any(|start| name.starts_with(start))
        || (is_version_namespace(name) && !name.contains(char::is_lowercase))
}

/// `THRUST_200302_900_NS`, `CUB_200302_SM_900` or `_V_300500_SM_900`.
pub(super) fn is_version_namespace(name: &str) -> bool {
    let version = ["THRUST_", "CUB_", "_V_"].iter().find_map(|start| name.strip_prefix(start));
    version.is_some_and(|version| split_digits(version).0.len() >= 5)
}

/// The items of a list of names, template arguments or parameters. A comma within brackets parts nothing.
pub fn items(list: &str) -> Vec<&str> {
    let (mut items, mut start, mut at) = (Vec::new(), 0, 0);
    for piece in pieces(list) {
        if piece == "," {
            items.push(list[start..at].trim());
            start = at + 1;
        }
        at += piece.len();
    }
    items.push(list[start..].trim());
    items
}

/// Cuts a text into words, `::`, single marks and whole bracketed groups.
pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match text.as_bytes() {
            [] => return None,
            [b':', b':', ..] => 2,
            [b'<' | b'(' | b'[' | b'{', ..] => group_length(text),
            [b'~', b'{', ..] => 1 + group_length(&text[1..]),
            [b' ' | b',' | b'*' | b'&' | b':', ..] => 1,
            _ => word_length(text),
        };
        let piece;
        (piece, text) = text.split_at(length);
        Some(piece)
    })
}

fn word_length(text: &str) -> usize {
    let length = text.bytes().position(|byte| b"<([{ ,*&:".contains(&byte)).unwrap_or(text.len());
    match text.strip_prefix("operator") {
        Some(rest) if operator_length(rest) > 0 => "operator".len() + operator_length(rest),
        Some(rest) if rest.starts_with(' ') => "operator".len() + conversion_length(rest),
        _ => length,
    }
}

/// The length of the type after the word `operator`, which may have parentheses of its own.
fn conversion_length(text: &str) -> usize {
    let (mut at, mut after_declarator) = (0, false);
    while let Some(gap) = text[at..].find(['(', '<', ',']) {
        if text[at + gap..].starts_with(',') {
            return at + gap;
        }
        let group = &text[at + gap..][..group_length(&text[at + gap..])];
        let is_of_type = group.starts_with('<') || group == ANONYMOUS || (after_declarator && gap == 0);
        after_declarator = !is_of_type && is_declarator(group);
        if !is_of_type && !after_declarator {
            return at + gap;
        }
        at += gap + group.len();
    }
    text.len()
}

pub(super) fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// Whether the last word of `text` is `operator`, and not one such as `linear_operator`.
pub(super) fn ends_in_operator(text: &str) -> bool {
    text.strip_suffix("operator").is_some_and(|before| !before.ends_with(is_in_word))
}

/// The length of the mark after the word `operator`, or of its ` new` or ` delete`.
pub(super) fn operator_length(text: &str) -> usize {
    let is_next = |word: &&str| text.strip_prefix(*word).is_some_and(|rest| !rest.starts_with(is_in_word));
    if let Some(word) = [" new[]", " delete[]", " new", " delete"].into_iter().find(is_next) {
        return word.len();
    }
    const LONG: [&str; 13] = ["<=>", "<<=", ">>=", "->*", "()", "[]", "<<", ">>", "->", "&&", "||", "++", "--"];
    match (LONG.iter().find(|mark| text.starts_with(**mark)), text.as_bytes()) {
        (Some(mark), _) => mark.len(),
        (None, [mark, rest @ ..]) if b"<>=!+-*/%^&|~,".contains(mark) => 1 + usize::from(rest.starts_with(b"=")),
        _ => 0,
    }
}

/// The length of the group that `text` opens: all of it, if the group is never closed.
fn group_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    // Between other brackets `<` and `>` may be operators, and needn't be counted.
    let (mut angles, mut others, mut at) = (0usize, 0usize, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'(' | b'[' | b'{' => others += 1,
            b')' | b']' | b'}' => others = others.saturating_sub(1),
            b'<' | b'>' | b'-' if others == 0 && ends_in_operator(&text[..at]) => {
                at += operator_length(&text[at..]) - 1;
            }
            b'<' if others == 0 && !is_comparison(&bytes[..at]) => angles += 1,
            b'>' if others == 0 && !bytes[..at].ends_with(b"-") && bytes.get(at + 1) != Some(&b'=') => {
                angles = angles.saturating_sub(1);
            }
            _ => {}
        }
        at += 1;
        if angles == 0 && others == 0 {
            return at;
        }
    }
    text.len()
}

/// Whether a `<` after this text compares or shifts, as in `(1)<(2)`.
fn is_comparison(before: &[u8]) -> bool {
    (matches!(before, [.., b')'] | [.., b')', b'<']) && !before.ends_with(b"operator()"))
        || (before.ends_with(b" ") && !before.ends_with(b"< "))
}
