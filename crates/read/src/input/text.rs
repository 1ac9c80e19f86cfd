//! Text inputs: their encoding, and whether they are PTX, a build log or neither.

use std::io::{self, BufReader, Read};

use custack_model::Arch;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memmem;

use crate::ptx;

const BUFFER_SIZE: usize = 256 << 10;
/// The least text that the head of a longer file holds, which it does in UTF-16.
const LONG_COMMENT: usize = 31 << 10;

/// Reads text as UTF-8, whatever byte order mark it starts with. Bytes that are not UTF-8 pass unchanged.
pub fn decoded<R: Read>(text: R) -> BufReader<impl Read> {
    BufReader::with_capacity(BUFFER_SIZE, decoder(text))
}

fn decoder(text: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(text)
}

pub(super) fn read_all(text: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoder(text).read_to_end(&mut bytes)?;
    // A carriage return ends a line only in a text that has no other line ends. Elsewhere ptxas reads on past it.
    if !bytes.contains(&b'\n') {
        bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
    Ok(bytes)
}

pub(super) enum TextKind {
    /// PTX for this `sm` number.
    Ptx(Option<u16>),
    Other,
}

/// The kind of the text that starts with `head`, or None if it is not text.
pub(super) fn kind(head: &[u8]) -> Option<TextKind> {
    let text = read_all(head).ok()?;
    // PTX that a program saved may end in its NUL, and a log may have one where two writers met.
    let controls = |chunk: &[u8]| usize::from(chunk.iter().fold(0, |count, &byte| count + u8::from(byte < 7)));
    let binary = text.chunks(128).map(controls).sum::<usize>() > 1 + text.len() / 256;
    if let Some(mut names) = ptx::target(&text) {
        return Some(TextKind::Ptx(names.find_map(|name| name.parse().ok()).map(|arch: Arch| arch.sm)));
    }
    match directive(&text, ".version").and(directive(&text, ".target")) {
        _ if binary => None,
        // Only the rest can tell what follows a comment that fills the head.
        _ if text.len() >= LONG_COMMENT && ptx::skip_blanks(&text).len() < ".version 10.0 .target sm_100".len() => {
            Some(TextKind::Ptx(None))
        }
        Some(_) if has_tool_line(&text) => Some(TextKind::Other),
        Some(target) => Some(TextKind::Ptx(target.parse().ok().map(|arch: Arch| arch.sm))),
        None => Some(TextKind::Other),
    }
}

/// The first operand of the first line that starts with this directive.
fn directive<'a>(text: &'a [u8], name: &str) -> Option<&'a str> {
    let start = memmem::find_iter(text, name).find(|&at| starts_line(&text[..at]))?;
    let mut words = text[start + name.len()..].split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    str::from_utf8(words.find(|word| !word.is_empty())?).ok()
}

fn starts_line(before: &[u8]) -> bool {
    before.iter().rev().find(|byte| !b" \t".contains(byte)).is_none_or(|byte| b"\r\n".contains(byte))
}

/// Whether ptxas or nvlink speaks in `text`, as in `ptxas info    : Used 8 registers` or `nvlink : warning : Stack`.
pub(super) fn has_tool_line(text: &[u8]) -> bool {
    let speaks = |rest: &[u8]| {
        let rest = rest.trim_ascii_start();
        let rest = rest.strip_prefix(b":").unwrap_or(rest).trim_ascii_start();
        let mut after_level =
            ["info", "warning", "error"].iter().filter_map(|level| rest.strip_prefix(level.as_bytes()));
        after_level.any(|rest| rest.trim_ascii_start().starts_with(b":"))
    };
    ["ptxas", "nvlink"].iter().any(|tool| memmem::find_iter(text, tool).any(|at| speaks(&text[at + tool.len()..])))
}

/// Whether a text file that the user did not name is a build log.
pub(super) fn is_log(text: impl Read) -> io::Result<bool> {
    const OVERLAP: usize = 64;
    let (mut text, mut window) = (decoder(text), Vec::with_capacity(BUFFER_SIZE + OVERLAP));
    while text.by_ref().take(BUFFER_SIZE as u64).read_to_end(&mut window)? > 0 {
        if has_tool_line(&window) {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(OVERLAP));
    }
    Ok(false)
}
