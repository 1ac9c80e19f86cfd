//! The messages of ptxas and nvlink, from CUDA 2 on.

use std::sync::{Arc, LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use custack_model::Arch;
use custack_model::log::{Figures, ResourceError, Tool};

use super::cursor::Cursor;
use super::resource_error;
use super::symbol::{demangled_length, is_symbol_byte, quoted_symbol, symbol};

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
    /// `Function properties for 'K':`, from nvlink or from the driver's linker.
    Linked { symbol: Arc<str>, target: Option<Arch> },
    /// nvlink's `used 8 registers, ...`
    LinkedUsage { figures: Figures, target: Option<Arch> },
    /// What `-warn-spills` and `-warn-lmem-usage` print.
    Remark { symbol: Arc<str>, figures: Figures },
    /// `Entry function 'K' uses too much shared data`, and its like.
    Refusal(ResourceError),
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
const READERS: [(&str, Reader); 11] = [
    ("Stack", warning),
    ("Compiling", entry),
    ("Function", properties),
    ("Used", |cursor, _| Some(Message::Usage(usage(cursor)?))),
    ("used", |cursor, _| Some(Message::LinkedUsage { figures: usage(cursor)?, target: target(cursor) })),
    ("bytes", frame_or_module),
    ("Registers", spill_remark),
    ("Local", frame_remark),
    ("Entry", |cursor, _| resource_error::of_kernel(cursor).map(Message::Refusal)),
    ("entry", |cursor, _| resource_error::of_kernel(cursor).map(Message::Refusal)),
    ("File", |cursor, _| resource_error::of_file(cursor).map(Message::Refusal)),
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
    let (symbol, mut figures) = (quoted_symbol(cursor)?, Figures::default());
    more_figures(cursor, &mut figures);
    Some(Message::Remark { symbol, figures })
}

fn frame_remark(cursor: &mut Cursor, _: &str) -> Option<Message> {
    cursor.eat("memory used for function")?;
    let symbol = quoted_symbol(cursor)?;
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
