//! The names in messages, which may be demangled, wrapped or cut off.

use std::sync::Arc;

use custack_model::names;

use super::cursor::Cursor;

/// A name in quotes.
pub fn quoted_symbol(cursor: &mut Cursor) -> Option<Arc<str>> {
    cursor.quote()?;
    symbol(cursor.quoted()?)
}

/// The length of the name that starts `text`, if a filter has demangled it.
pub fn demangled_length(text: &str) -> Option<usize> {
    if text.starts_with("_Z") {
        return None;
    }
    let text = text.get(..text.floor_char_boundary(names::MAX_SYMBOL_BYTES))?;
    let (mut depth, mut end) = (0usize, None);
    for (at, byte) in text.bytes().enumerate() {
        let follows_a_word = at > 0 && text.as_bytes()[at - 1] != b' ';
        match byte {
            b'(' | b'<' | b'{' if follows_a_word || depth > 0 || text[at..].starts_with("(anon") => depth += 1,
            b')' | b'>' | b'}' if depth > 0 => (depth, end) = (depth - 1, Some(at + 1)),
            b':' if depth == 0 && text[at + 1..].starts_with(':') => end = Some(at + 2),
            b':' | b'*' | b'&' | b' ' | b'~' | b'=' | b'+' | b'-' | b'/' => {}
            b'[' | b']' if follows_a_word => {}
            _ if depth == 0 && !is_symbol_byte(byte) => break,
            _ => {}
        }
    }
    if depth > 0 {
        return Some(text.len());
    }
    let member = text[end?..].bytes().take_while(|byte| is_symbol_byte(*byte) || *byte == b':').count();
    let end = end? + member;
    Some(end + if text[end..].starts_with(" const") { " const".len() } else { 0 })
}

pub fn is_symbol_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'_') | (byte == b'$')
}

/// The name as the compiler spelled it. A placeholder such as `'..'` is none.
pub fn symbol(name: &str) -> Option<Arc<str>> {
    let name = name.trim_matches(' ');
    if !name.contains(char::is_alphanumeric) {
        return None;
    }
    // Whoever pasted it may have cut it short with either kind of dots.
    let name = &*name.replace('…', "...");
    // A wrapped line can leave a space in a name that can have none.
    let is_broken = name.contains(' ') && name.bytes().all(|byte| byte == b' ' || is_symbol_byte(byte));
    let mended = is_broken.then(|| name.replace(' ', ""));
    Some(names::restore_underscores(mended.as_deref().unwrap_or(name)).into())
}
