//! The messages of ptxas and nvlink, from CUDA 2 on.

use std::sync::{Arc, LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use custack_model::log::{Figures, Tool};
use custack_model::{Arch, names};

use super::cursor::Cursor;

pub enum Message {
    /// `Stack size for entry function 'K' cannot be statically determined`
    Warning { symbol: Arc<str>, target: Option<Arch>, tool: Tool, is_error: bool },
    /// `304 bytes gmem`, which starts the report on a module.
    Module(Figures),
    /// `Compiling entry function 'K' for 'sm_90'`
    Entry { symbol: Arc<str>, arch: Option<Arch> },
    /// ptxas's `Function properties for F`
    Properties(Arc<str>),
    /// `8 bytes stack frame, ...`
    Frame(Figures),
    /// ptxas's `Used 8 registers, ...`
    Usage(Figures),
    /// nvlink's `Function properties for 'K':`
    Linked { symbol: Arc<str>, target: Option<Arch> },
    /// nvlink's `used 8 registers, ...`
    LinkedUsage { figures: Figures, target: Option<Arch> },
    /// What `-warn-spills` and `-warn-lmem-usage` print.
    Remark { symbol: Arc<str>, figures: Figures },
}

/// The first message in a text, or as much of it as is there.
#[derive(Default)]
pub struct Parsed {
    pub message: Option<Message>,
    /// Where the message's first word is.
    pub start: usize,
    pub end: usize,
    /// Whether the next line may go on with it.
    pub is_open: bool,
}

type Reader = fn(&mut Cursor, &str) -> Option<Message>;

/// The word that each message is found by, and its reader, which is also given the text before that word.
const READERS: [(&str, Reader); 8] = [
    ("Stack", warning),
    ("Compiling", entry),
    ("Function", properties),
    ("Used", |cursor, _| Some(Message::Usage(usage(cursor)?))),
    ("used", |cursor, _| Some(Message::LinkedUsage { figures: usage(cursor)?, target: target(cursor) })),
    ("bytes", frame_or_module),
    ("Registers", spill_remark),
    ("Local", frame_remark),
];

static FIRST_WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let words = READERS.map(|(word, _)| word);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(words).expect("the words are few")
});

pub fn parse(text: &str) -> Parsed {
    for word in FIRST_WORDS.find_iter(text) {
        let mut cursor = Cursor::new(text, word.end());
        let message = READERS[word.pattern().as_usize()].1(&mut cursor, &text[..word.start()]);
        if message.is_some() || cursor.ran_out {
            return Parsed { message, start: word.start(), end: cursor.at, is_open: cursor.ran_out };
        }
    }
    Parsed::default()
}

fn warning(cursor: &mut Cursor, before: &str) -> Option<Message> {
    cursor.eat("size for entry function")?;
    let is_quoted = cursor.quote().is_some();
    let name = if is_quoted { cursor.quoted()? } else { cursor.take_while(is_symbol_byte) };
    let is_whole = cursor.eat("cannot be statically determined").is_some();
    // A line that was cut off after the name still counts; prose about the warning doesn't.
    (is_whole || (is_quoted && cursor.ran_out)).then_some(())?;
    let severity = before.trim_end_matches([' ', ':']);
    let tool = match (before.rfind("ptxas"), before.rfind("nvlink")) {
        (None, None) => Tool::Unnamed,
        (ptxas, nvlink) if ptxas > nvlink => Tool::Ptxas,
        _ => Tool::Nvlink,
    };
    let is_error = severity.ends_with("error") || severity.ends_with("fatal");
    Some(Message::Warning { symbol: symbol(name)?, target: target(cursor), tool, is_error })
}

fn entry(cursor: &mut Cursor, _: &str) -> Option<Message> {
    cursor.eat("entry function")?;
    let name = if cursor.quote().is_some() { cursor.quoted()? } else { cursor.take_while(is_symbol_byte) };
    let arch = cursor.attempt(|cursor| {
        cursor.eat("for")?;
        cursor.quote();
        let arch = arch(cursor);
        cursor.quote();
        arch
    });
    Some(Message::Entry { symbol: symbol(name)?, arch })
}

fn properties(cursor: &mut Cursor, _: &str) -> Option<Message> {
    cursor.eat("properties for")?;
    if cursor.quote().is_some() {
        let symbol = symbol(cursor.quoted()?)?;
        cursor.eat(":");
        return Some(Message::Linked { symbol, target: target(cursor) });
    }
    let name = match demangled_length(cursor.rest()) {
        Some(length) => cursor.take(length),
        None => cursor.take_while(is_symbol_byte),
    };
    Some(Message::Properties(symbol(name)?))
}

/// The length of the name that starts `text`, if a filter has demangled it.
fn demangled_length(text: &str) -> Option<usize> {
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

fn usage(cursor: &mut Cursor) -> Option<Figures> {
    let mut figures = Figures { registers: Some(cursor.number()?.try_into().ok()?), ..Figures::default() };
    cursor.eat("register")?;
    cursor.eat("s");
    more_figures(cursor, &mut figures);
    Some(figures)
}

fn frame_or_module(cursor: &mut Cursor, before: &str) -> Option<Message> {
    let before = before.trim_end_matches(' ');
    let bytes: u64 = before[before.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()?;
    let mut figures = Figures::default();
    if cursor.eat("gmem").is_some() {
        figures.global_bytes = Some(bytes);
        more_figures(cursor, &mut figures);
        return Some(Message::Module(figures));
    }
    cursor.eat("stack frame")?;
    figures.frame_bytes = Some(bytes.try_into().ok()?);
    more_figures(cursor, &mut figures);
    Some(Message::Frame(figures))
}

fn spill_remark(cursor: &mut Cursor, _: &str) -> Option<Message> {
    cursor.eat("are spilled to local memory in function")?;
    cursor.quote()?;
    let (symbol, mut figures) = (symbol(cursor.quoted()?)?, Figures::default());
    more_figures(cursor, &mut figures);
    Some(Message::Remark { symbol, figures })
}

fn frame_remark(cursor: &mut Cursor, _: &str) -> Option<Message> {
    cursor.eat("memory used for function")?;
    cursor.quote()?;
    let symbol = symbol(cursor.quoted()?)?;
    let frame_bytes = cursor.attempt(|cursor| {
        cursor.eat(", size of stack frame:")?;
        let bytes = cursor.number()?;
        cursor.eat("bytes")?;
        bytes.try_into().ok()
    });
    Some(Message::Remark { symbol, figures: Figures { frame_bytes, ..Figures::default() } })
}

fn more_figures(cursor: &mut Cursor, figures: &mut Figures) {
    while cursor.attempt(|cursor| figure(cursor, figures)).is_some() {}
}

/// `, 52+16 bytes smem`: early toolkits print the user's and the system's share apart.
fn figure(cursor: &mut Cursor, figures: &mut Figures) -> Option<()> {
    cursor.eat(",")?;
    cursor.eat("used");
    let first = cursor.number()?;
    let second = cursor.eat("+").and_then(|()| cursor.number()).unwrap_or(0);
    let value = u32::try_from(first.checked_add(second)?).ok();
    cursor.eat("bytes");
    if cursor.eat("cmem[").is_some() {
        figures.constant_banks.push((cursor.number()?.try_into().ok()?, value?));
        return cursor.eat("]");
    }
    let mut ignored = None;
    let field = match () {
        () if cursor.eat("spill stores").is_some() => &mut figures.spill_store_bytes,
        () if cursor.eat("spill loads").is_some() => &mut figures.spill_load_bytes,
        () if cursor.eat("barriers").is_some() => &mut figures.barriers,
        () if cursor.eat("smem").is_some() => &mut figures.shared_bytes,
        () if cursor.eat("lmem").is_some() => &mut figures.local_bytes,
        () if cursor.eat("cumulative stack size").or_else(|| cursor.eat("stack")).is_some() => &mut figures.stack_bytes,
        // Textures, surfaces, and whatever a later toolkit adds.
        () if !cursor.take_while(|byte| byte.is_ascii_alphabetic() || byte == b' ').is_empty() => &mut ignored,
        () => return None,
    };
    *field = value;
    Some(())
}

/// nvlink's `(target: sm_80)`.
fn target(cursor: &mut Cursor) -> Option<Arch> {
    cursor.attempt(|cursor| {
        cursor.eat("(target:")?;
        let arch = arch(cursor)?;
        cursor.eat(")").map(|()| arch)
    })
}

fn arch(cursor: &mut Cursor) -> Option<Arch> {
    cursor.take_while(is_symbol_byte).parse().ok()
}

pub fn is_symbol_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'_') | (byte == b'$')
}

/// The name as the compiler spelled it. A placeholder such as `'..'` is none.
fn symbol(name: &str) -> Option<Arc<str>> {
    let name = name.trim_matches(' ');
    if !name.contains(char::is_alphanumeric) {
        return None;
    }
    // A wrapped line can leave a space in a name that can have none.
    let is_broken = name.contains(' ') && name.bytes().all(|byte| byte == b' ' || is_symbol_byte(byte));
    let mended = is_broken.then(|| name.replace(' ', ""));
    Some(names::restore_underscores(mended.as_deref().unwrap_or(name)).into())
}
