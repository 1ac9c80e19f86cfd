//! PTX as statements and tokens.

use memchr::{memchr2, memchr3, memmem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Open,
    Close,
    Label,
    Directive,
    Instruction,
    /// The text ends before the statement does.
    Unfinished,
}

/// A statement without its `;` or `:`.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub kind: Kind,
    /// Its offset in the module's text.
    pub at: usize,
    pub text: &'a [u8],
}

impl<'a> Statement<'a> {
    pub fn tokens(&self) -> Tokens<'a> {
        Tokens(self.text)
    }

    /// The opcode of an instruction, and its operands.
    pub fn instruction(&self) -> (&'a [u8], Tokens<'a>) {
        let mut tokens = self.tokens();
        if self.text.starts_with(b"@") {
            tokens.find(|token| is_word_byte(token[0]));
        }
        (tokens.next().unwrap_or_default(), tokens)
    }
}

pub struct Statements<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Statements<'a> {
    pub fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at }
    }
}

impl<'a> Iterator for Statements<'a> {
    type Item = Statement<'a>;

    fn next(&mut self) -> Option<Statement<'a>> {
        loop {
            let rest = skip_blanks(&self.text[self.at..]);
            let at = self.text.len() - rest.len();
            let (kind, length, consumed) = match rest {
                [] => return None,
                [b'{', ..] => (Some(Kind::Open), 1, 1),
                [b'}', ..] => (Some(Kind::Close), 1, 1),
                [b';', ..] => (None, 0, 1),
                // Old toolkits' DWARF lines, and what the C preprocessor leaves.
                [b'@', b'@', ..] | [b'#', ..] => (None, 0, line_length(rest)),
                _ => measure(rest).unwrap_or((Some(Kind::Unfinished), rest.len(), rest.len())),
            };
            self.at = at + consumed;
            if let Some(kind) = kind {
                return Some(Statement { kind, at, text: &rest[..length] });
            }
        }
    }
}

/// The kind of the statement that starts `text`, its length, and its length with its terminator.
fn measure(text: &[u8]) -> Option<(Option<Kind>, usize, usize)> {
    let word = &text[..word_length(text)];
    let through = |kind, end: usize| (kind, end, end + 1);
    Some(match word {
        b".loc" | b".file" | b".version" | b".target" | b".address_size" => {
            let length = bare_directive_length(text);
            (Some(Kind::Directive), length, length)
        }
        b".section" => through(None, find(text, b'}')?),
        // A pragma may stand between a function's header and its body.
        b".pragma" => through(None, find(text, b';')?),
        [b'.', ..] => match body_start(text) {
            Some(start) => (Some(Kind::Directive), start, start),
            None => through(Some(Kind::Directive), find(text, b';')?),
        },
        _ => match text[word.len()..].trim_ascii_start() {
            [b':', rest @ ..] => (Some(Kind::Label), word.len(), text.len() - rest.len()),
            _ => through(Some(Kind::Instruction), find(text, b';')?),
        },
    })
}

/// These directives have no `;`. They take one operand, or more after commas; `.loc` and `.file` take several.
fn bare_directive_length(text: &[u8]) -> usize {
    let line = &text[..line_length(&text[..text.len().min(8192)])];
    if memchr3(b';', b'{', b'}', line).is_none() && !line[1..].contains(&b'.') {
        return line.len();
    }
    let (mut tokens, mut length) = (Tokens(text), 0);
    let mut takes_any = true;
    while let Some(token) =
        tokens.next().filter(|token| takes_any || matches!(token[0], b',' | b'+' | b'"' | b'0'..=b'9'))
    {
        takes_any = matches!(token, b"," | b".target" | b"function_name");
        length = text.len() - tokens.0.len();
    }
    length
}

/// Where the `{` after a function's header is, if the directive is one.
fn body_start(text: &[u8]) -> Option<usize> {
    let mut tokens = Tokens(text);
    let end = tokens.find(|token| matches!(*token, b";" | b"=" | b"{"))?;
    (end == b"{").then(|| text.len() - tokens.0.len() - 1)
}

/// The first `wanted` outside comments and strings.
fn find(text: &[u8], wanted: u8) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr3(wanted, b'/', b'"', &text[at..])?;
        at += match text[at] {
            b'"' => string_length(&text[at..]),
            b'/' => comment_length(&text[at..]).max(1),
            _ => return Some(at),
        };
    }
}

/// Words, strings and single marks.
#[derive(Clone)]
pub struct Tokens<'a>(&'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = skip_blanks(self.0);
        let length = if *rest.first()? == b'"' { string_length(rest) } else { word_length(rest).max(1) };
        let token;
        (token, self.0) = rest.split_at(length);
        Some(token)
    }
}

fn skip_blanks(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [..=b' ', rest @ ..] | [0xc2, 0xa0, rest @ ..] => rest,
            [b'/', b'/' | b'*', ..] => &text[comment_length(text)..],
            _ => return text,
        };
    }
}

fn comment_length(text: &[u8]) -> usize {
    match text {
        [b'/', b'/', ..] => line_length(text),
        [b'/', b'*', rest @ ..] => memmem::find(rest, b"*/").map_or(text.len(), |end| end + 4),
        _ => 0,
    }
}

fn string_length(text: &[u8]) -> usize {
    memchr2(b'"', b'\n', &text[1..]).map_or(text.len(), |end| end + 2)
}

fn line_length(text: &[u8]) -> usize {
    memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}

/// An opcode is one word with its modifiers, as in `ld.shared::cta.u32`.
fn word_length(text: &[u8]) -> usize {
    let mut at = 0;
    loop {
        at += text[at..].iter().position(|byte| !is_word_byte(*byte)).unwrap_or(text.len() - at);
        if !text[at..].starts_with(b"::") {
            return at;
        }
        at += 2;
    }
}

fn is_word_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// The token, if it names a register, variable, label or function.
pub fn identifier(token: &[u8]) -> Option<&str> {
    let first = *token.first()?;
    (is_word_byte(first) && first != b'.' && !first.is_ascii_digit()).then(|| str::from_utf8(token).ok())?
}

pub fn number(token: &[u8]) -> Option<u64> {
    let text = token.first()?.is_ascii_digit().then(|| str::from_utf8(token).ok())??.trim_end_matches('U');
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&text[2..], 16).ok(),
        [b'0', _, ..] => u64::from_str_radix(text, 8).ok(),
        _ => text.parse().ok(),
    }
}

/// The part of an opcode before its modifiers.
pub fn operation(opcode: &[u8]) -> &[u8] {
    opcode.split(|byte| *byte == b'.').next().unwrap_or_default()
}

/// Splits tokens at the commas that no bracket encloses.
pub fn operands<'t, 'a>(tokens: &'t [&'a [u8]]) -> impl Iterator<Item = &'t [&'a [u8]]> {
    let mut depth = 0usize;
    tokens.split(move |token| {
        match *token {
            b"(" | b"[" | b"{" => depth += 1,
            b")" | b"]" | b"}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && *token == b","
    })
}

/// `8`, `+8` or `-8`.
pub fn constant(tokens: &[&[u8]]) -> Option<i64> {
    match tokens {
        [b"+", b"-", digits] | [b"-", digits] => Some((number(digits)? as i64).wrapping_neg()),
        [b"+", digits] | [digits] => Some(number(digits)? as i64),
        _ => None,
    }
}
