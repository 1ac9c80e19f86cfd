//! PTX as tokens, split where ptxas splits it.

use memchr::{memchr, memchr3, memmem};

/// Names, `.modifiers`, numbers, strings and single marks.
#[derive(Clone)]
pub struct Tokens<'a>(pub &'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = skip_blanks(self.0);
        let length = match rest.first()? {
            b'"' => string_length(rest),
            b'0'..=b'9' => rest.iter().take_while(|&&byte| is_name_byte(byte) || byte == b'.').count(),
            &first if is_name_byte(first) || matches!(first, b'.' | b'%') => word_length(rest),
            _ => 1,
        };
        let token;
        (token, self.0) = rest.split_at(length);
        Some(token)
    }
}

impl<'a> Tokens<'a> {
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.clone().next()
    }
}

pub fn skip_blanks(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [..=b' ', rest @ ..] | [0xc2, 0xa0, rest @ ..] => rest,
            [b'/' | b'#', ..] if comment_length(text) > 0 => &text[comment_length(text)..],
            _ => return text,
        };
    }
}

/// The first `;` outside comments and strings.
pub fn find_semicolon(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        // A line marker needs no search of its own, since only its string can hold a `;`.
        at += memchr3(b';', b'/', b'"', &text[at..])?;
        at += match text[at] {
            b'"' => string_length(&text[at..]),
            b'/' => comment_length(&text[at..]).max(1),
            _ => return Some(at),
        };
    }
}

/// The line markers that the C preprocessor leaves count as comments.
fn comment_length(text: &[u8]) -> usize {
    match text {
        [b'/', b'/', ..] => line_length(text),
        [b'/', b'*', rest @ ..] => memmem::find(rest, b"*/").map_or(text.len(), |end| end + 4),
        [b'#', rest @ ..] => match rest.trim_ascii_start() {
            [b'0'..=b'9', ..] | [b'l', b'i', b'n', b'e', ..] => line_length(text),
            _ => 0,
        },
        _ => 0,
    }
}

/// A string has no escapes, and may span lines.
fn string_length(text: &[u8]) -> usize {
    memchr(b'"', &text[1..]).map_or(text.len(), |end| end + 2)
}

pub fn line_length(text: &[u8]) -> usize {
    memchr(b'\n', text).unwrap_or(text.len())
}

/// A modifier is one word with its qualifiers, as in `.shared::cta`.
fn word_length(text: &[u8]) -> usize {
    let mut at = 1;
    loop {
        at += text[at..].iter().take_while(|&&byte| is_name_byte(byte)).count();
        if text[0] != b'.' || !text[at..].starts_with(b"::") {
            return at;
        }
        at += 2;
    }
}

fn is_name_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// The token, if it names a register, variable, label or function.
pub fn identifier(token: &[u8]) -> Option<&str> {
    let first = *token.first()?;
    (first == b'%' || is_name_byte(first) && !first.is_ascii_digit()).then(|| str::from_utf8(token).ok())?
}

pub fn number(token: &[u8]) -> Option<u64> {
    let text = token.first()?.is_ascii_digit().then(|| str::from_utf8(token).ok())??.trim_end_matches('U');
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&text[2..], 16).ok(),
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&text[2..], 2).ok(),
        [b'0', _, ..] => u64::from_str_radix(text, 8).ok(),
        _ => text.parse().ok(),
    }
}

/// The part of an opcode before its modifiers.
pub fn operation(opcode: &[u8]) -> &[u8] {
    Tokens(opcode).next().unwrap_or_default()
}

/// The modifiers of an opcode, without their dots and qualifiers: `shared` and `u32` in `ld.shared::cta.u32`.
pub fn modifiers(opcode: &[u8]) -> impl Iterator<Item = &[u8]> {
    Tokens(opcode).skip(1).filter_map(|token| token[1..].split(|byte| *byte == b':').next())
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
