//! Turns lines into whole messages, joining those that a terminal or an editor has wrapped.

use std::io::{self, BufRead};
use std::mem;
use std::sync::Arc;

use custack_model::names::MAX_SYMBOL_BYTES;

use super::build_step::BuildStep;
use super::grammar::{self, Message, Parsed};
use super::lines;
use super::symbol::is_symbol_byte;

/// No terminal is narrower, so a name on a shorter line has ended there.
const MIN_WRAP_WIDTH: usize = 40;
/// Lines that one message may be wrapped into: 40,000 characters at the usual width.
const MAX_JOINS: usize = 512;
/// How far into a line a build tool's prefix is looked for.
const MAX_PREFIX_BYTES: usize = 200;

/// What pagers and editors end a line with that they have cut.
const CUT_MARKS: [char; 5] = [' ', '.', '…', '>', '$'];

/// Where a message stands in the log.
#[derive(Clone, Default)]
pub struct Place {
    pub line: u64,
    /// MSBuild's `2>` or BuildKit's `#2`, which tell parallel jobs apart.
    pub job: u16,
    pub output: Option<Arc<str>>,
}

pub fn for_each(input: impl BufRead, visit: impl FnMut(Message, &Place)) -> io::Result<()> {
    let mut joiner = Joiner { visit, open: Open::default(), step: BuildStep::default(), job: 0 };
    lines::for_each(input, |line, number| joiner.line(line, number))?;
    joiner.close();
    Ok(())
}

struct Joiner<F> {
    visit: F,
    open: Open,
    step: BuildStep,
    job: u16,
}

/// The last message, while the next line may still belong to it.
#[derive(Default)]
struct Open {
    /// Empty when there is none.
    text: String,
    parsed: Parsed,
    place: Place,
    last_width: usize,
    joins: usize,
}

impl<F: FnMut(Message, &Place)> Joiner<F> {
    fn line(&mut self, line: &str, number: u64) {
        // PowerShell quotes a shortened copy of the line before.
        if line.trim_ascii().is_empty() || line.trim_ascii_start().starts_with("+ CategoryInfo") {
            return;
        }
        let parsed = grammar::parse(line);
        if parsed.message.is_none() && self.join(line) {
            return;
        }
        self.close();
        // MSBuild numbers only the first line after a change of project.
        self.job = job_number(head(line)).unwrap_or(self.job);
        if parsed.message.is_none() {
            self.step.observe(line);
        }
        if parsed.message.is_some() || parsed.is_open || tool_tag(line).is_some() {
            self.open.text.push_str(line);
            self.open.parsed = parsed;
            self.open.place = Place { line: number, job: self.job, output: self.step.output() };
            (self.open.last_width, self.open.joins) = (line.len(), 0);
        }
    }

    /// Adds the line to the open message, if the message then reads further.
    fn join(&mut self, line: &str) -> bool {
        let open = &mut self.open;
        let (length, is_unread) = (open.text.len(), open.parsed.end == 0);
        let has_room = length < 2 * MAX_SYMBOL_BYTES && open.joins < MAX_JOINS;
        if length == 0 || !(open.parsed.is_open || is_unread) || !has_room || tool_tag(line).is_some() {
            return false;
        }
        let prefix = &open.text[..tool_tag(&open.text).unwrap_or(open.parsed.start)];
        let rest = without_prefix(line, prefix);
        if !open.admits(rest) {
            return false;
        }
        open.text.push_str(rest);
        let parsed = grammar::parse(&open.text);
        let reads_further = match parsed.message {
            Some(_) => parsed.is_open || parsed.end > length,
            None => parsed.is_open && open.parsed.message.is_none(),
        };
        if reads_further {
            (open.parsed, open.last_width, open.joins) = (parsed, line.len(), open.joins + 1);
            return true;
        }
        open.text.truncate(length);
        false
    }

    /// Hands on the open message, and any that follow it in a text that lost its line ends.
    fn close(&mut self) {
        self.open.end_cut_name();
        let (mut parsed, mut rest) = (mem::take(&mut self.open.parsed), self.open.text.as_str());
        while let Some(message) = parsed.message {
            (self.visit)(message, &self.open.place);
            rest = &rest[parsed.end..];
            parsed = grammar::parse(rest);
        }
        self.open.text.clear();
    }
}

impl Open {
    /// A terminal that doesn't wrap drops the end of a line. A warning counts with as much of its name as is there.
    fn end_cut_name(&mut self) {
        if self.parsed.message.is_none() && self.parsed.is_open && self.text[self.parsed.start..].starts_with("Stack") {
            let kept = self.text.trim_end_matches(CUT_MARKS).len();
            self.text.truncate(kept);
            self.text.push_str("...'");
            self.parsed = grammar::parse(&self.text);
        }
    }

    /// Whether the text ends within a mangled name in quotes.
    fn ends_in_symbol(&self) -> bool {
        let before =
            self.text.trim_end_matches(CUT_MARKS).trim_end_matches(|c: char| c.is_ascii() && is_symbol_byte(c as u8));
        self.parsed.message.is_none()
            && before.ends_with(['\'', '"', '`'])
            && self.text[before.len()..].starts_with("_Z")
    }

    /// An unquoted name has nothing to end it, so only what looks like its remainder may join it.
    fn admits(&self, rest: &str) -> bool {
        let Some(Message::Properties(name)) = &self.parsed.message else {
            return !self.ends_in_symbol() || continues_symbol(rest);
        };
        let is_unbalanced = name.matches(['(', '<']).count() > name.matches([')', '>']).count();
        let after_word = rest.trim_ascii_end().trim_start_matches(|c: char| c.is_ascii() && is_symbol_byte(c as u8));
        let goes_on = after_word.is_empty() || after_word.starts_with(['(', '<']) || after_word.starts_with("::");
        is_unbalanced || &**name == "void" || (goes_on && self.last_width >= MIN_WRAP_WIDTH)
    }
}

/// Whether a line can be the rest of a mangled name, and not the build's next line after one that was cut off.
fn continues_symbol(line: &str) -> bool {
    let rest = line.trim_ascii_end().trim_start_matches(|c: char| c.is_ascii() && is_symbol_byte(c as u8));
    rest.is_empty() || rest.starts_with(['\'', '"', '`', '.', '…'])
}

fn head(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_PREFIX_BYTES)]
}

/// Where the line names ptxas or nvlink.
fn tool_tag(line: &str) -> Option<usize> {
    let head = head(line).as_bytes();
    let is_tag = |at: &usize| head[*at..].starts_with(b"ptxas ") || head[*at..].starts_with(b"nvlink ");
    memchr::memchr2_iter(b'p', b'n', head).find(is_tag)
}

/// The line without as much of `prefix` as it repeats. Digits may differ, as they do in timestamps.
fn without_prefix<'a>(line: &'a str, prefix: &str) -> &'a str {
    let alike = |(a, b): &(u8, u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
    let shared = line.bytes().zip(prefix.bytes()).take_while(alike).count();
    let shared = line[..line.floor_char_boundary(shared)].trim_end_matches(|c: char| c.is_ascii_alphanumeric());
    line[shared.len()..].trim_ascii_start()
}

fn job_number(head: &str) -> Option<u16> {
    memchr::memchr2(b'#', b'>', head.as_bytes())?;
    head.split_ascii_whitespace().take(3).find_map(|word| match word.strip_prefix('#') {
        Some(step) => step.parse().ok(),
        None => word.split_once('>')?.0.split(':').next()?.parse().ok(),
    })
}
