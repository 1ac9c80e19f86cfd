//! A log's lines, without the marks of terminals, word processors and web pages.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

/// A longer line is read in pieces of this size.
const MAX_LINE_BYTES: usize = 1 << 20;

/// Calls `visit` with each line and its number. A line ends at LF, CR or both.
pub fn for_each(mut input: impl BufRead, mut visit: impl FnMut(&str, u64)) -> io::Result<()> {
    let (mut partial, mut number, mut after_return) = (Vec::new(), 1, false);
    let mut cleaned = String::new();
    let mut emit = |line: &[u8], number| match str::from_utf8(line) {
        Ok(text) if is_plain(line) => visit(text, number),
        _ => {
            clean(line, &mut cleaned);
            visit(&cleaned, number);
        }
    };
    loop {
        let chunk = match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok([]) => break,
            chunk => chunk?,
        };
        let chunk = &chunk[..chunk.len().min(MAX_LINE_BYTES)];
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', chunk) {
            let is_empty = start == end && partial.is_empty();
            if partial.is_empty() {
                emit(&chunk[start..end], number);
            } else {
                partial.extend_from_slice(&chunk[start..end]);
                emit(&partial, number);
                partial.clear();
            }
            number += u64::from(!(after_return && is_empty));
            after_return = chunk[end] == b'\r';
            start = end + 1;
        }
        partial.extend_from_slice(&chunk[start..]);
        if partial.len() >= MAX_LINE_BYTES {
            emit(&partial, number);
            partial.clear();
        }
        let length = chunk.len();
        input.consume(length);
    }
    emit(&partial, number);
    Ok(())
}

/// Folded without a branch, so that it compiles to vector code.
fn is_plain(line: &[u8]) -> bool {
    let is_ordinary = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'\\') & (byte != b'&') & (byte != b'<');
    line.iter().fold(true, |plain, &byte| plain & is_ordinary(byte))
}

/// What JSON, Python's `repr`, Markdown and HTML make of the characters that messages hold.
const ESCAPES: [(&str, &str); 14] = [
    ("\\_", "_"),
    ("\\'", "'"),
    ("\\[", "["),
    ("\\]", "]"),
    ("\\u0027", "'"),
    ("\\u001b", "\x1b"),
    ("&#39;", "'"),
    ("&#039;", "'"),
    ("&#x27;", "'"),
    ("&apos;", "'"),
    ("&nbsp;", " "),
    ("<br>", ""),
    ("<br />", ""),
    ("\t", " "),
];

fn clean(line: &[u8], plain: &mut String) {
    static FINDER: LazyLock<AhoCorasick> =
        LazyLock::new(|| AhoCorasick::new(ESCAPES.map(|(escape, _)| escape)).expect("the escapes are few"));
    let mut text = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    if FINDER.is_match(line) {
        text = FINDER.replace_all(&text, &ESCAPES.map(|(_, meaning)| meaning)).into();
    }
    plain.clear();
    let mut push = |run: &str| {
        if run.is_ascii() { plain.push_str(run) } else { plain.extend(run.chars().filter_map(plain_character)) }
    };
    if text.contains('\x1b') { anstream::adapter::strip_str(&text).for_each(push) } else { push(&text) }
}

fn plain_character(c: char) -> Option<char> {
    match c {
        // A curly quote in a legacy code page is not UTF-8.
        '‘' | '’' | '“' | '”' | char::REPLACEMENT_CHARACTER => Some('\''),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => None,
        _ if c.is_whitespace() => Some(' '),
        _ => Some(c),
    }
}
