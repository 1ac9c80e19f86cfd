//! PTX as statements.

use std::mem;

use super::tokens::{Tokens, find_semicolon, line_length, skip_blanks};
pub use super::tokens::{constant, identifier, modifiers, number, operands, operation};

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

    /// The opcode of an instruction with its modifiers, and its operands.
    pub fn instruction(&self) -> (&'a [u8], Tokens<'a>) {
        let mut tokens = self.split_guard().1;
        let start = skip_blanks(tokens.0);
        tokens.next();
        while skip_blanks(tokens.0).starts_with(b".") {
            tokens.next();
        }
        (&start[..start.len().saturating_sub(tokens.0.len())], tokens)
    }

    /// The predicate that guards an instruction and whether it is negated, and the tokens after it.
    pub fn split_guard(&self) -> (Option<(&'a [u8], bool)>, Tokens<'a>) {
        let Some(rest) = self.text.strip_prefix(b"@") else { return (None, self.tokens()) };
        let mut tokens = Tokens(rest);
        let guard = match tokens.next().unwrap_or_default() {
            b"!" => (tokens.next().unwrap_or_default(), true),
            predicate => (predicate, false),
        };
        (Some(guard), tokens)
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
                // Old toolkits' DWARF lines.
                [b'@', b'@', ..] => (None, 0, line_length(rest)),
                _ => measure(rest).unwrap_or((Some(Kind::Unfinished), rest.len(), rest.len())),
            };
            self.at = at + consumed;
            if let Some(kind) = kind {
                return Some(Statement { kind, at, text: &rest[..length] });
            }
        }
    }
}

/// The statements of the function whose header is at `at`, from that header to the closing brace.
pub fn function_statements(text: &[u8], at: usize) -> impl Iterator<Item = Statement<'_>> {
    let mut depth = 0usize;
    Statements::new(text, at).take_while(move |statement| {
        match statement.kind {
            Kind::Open => depth += 1,
            Kind::Close => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > 0 || statement.kind != Kind::Close
    })
}

/// The kind of the statement that starts `text`, its length, and its length with its terminator.
fn measure(text: &[u8]) -> Option<(Option<Kind>, usize, usize)> {
    let mut tokens = Tokens(text);
    let word = tokens.next()?;
    let through = |kind, end: usize| (kind, end, end + 1);
    let bare = |length| (Some(Kind::Directive), length, length);
    Some(match word {
        b".loc" | b".file" | b".version" | b".target" | b".address_size" => bare(bare_directive_length(text)),
        b".section" => tokens.find(|token| token == b"}").map(|_| (None, 0, text.len() - tokens.0.len()))?,
        b".pragma" => through(None, find_semicolon(text)?),
        [b'.', ..] if is_header(text) => bare(header_length(text)?),
        [b'.', ..] => through(Some(Kind::Directive), find_semicolon(text)?),
        _ => match skip_blanks(tokens.0) {
            [b':', rest @ ..] => (Some(Kind::Label), word.len(), text.len() - rest.len()),
            _ => through(Some(Kind::Instruction), find_semicolon(text)?),
        },
    })
}

/// These directives have no `;`. They end at the first word that none of their operands calls for.
fn bare_directive_length(text: &[u8]) -> usize {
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

pub fn is_linkage(token: &[u8]) -> bool {
    matches!(token, b".visible" | b".extern" | b".weak" | b".common")
}

pub fn is_state_space(token: &[u8]) -> bool {
    matches!(token, b".reg" | b".param" | b".local" | b".shared" | b".global" | b".const" | b".tex")
}

/// Whether `text` starts with the header of a function.
pub fn is_header(text: &[u8]) -> bool {
    matches!(Tokens(text).find(|token| !is_linkage(token)), Some(b".func" | b".entry"))
}

/// A header ends at its body, at its `;`, or at the next declaration: ptxas doesn't insist on the `;`.
fn header_length(text: &[u8]) -> Option<usize> {
    let mut tokens = Tokens(text);
    tokens.find(|token| !is_linkage(token));
    let (mut depth, mut is_named) = (0usize, false);
    loop {
        let length = text.len() - tokens.0.len();
        match tokens.next()? {
            b"(" => depth += 1,
            b")" => depth = depth.saturating_sub(1),
            b".pragma" => _ = tokens.find(|token| token == b";"),
            b";" | b"{" | b"}" | b".func" | b".entry" | b".alias" | b".file" | b".section" => return Some(length),
            token if is_linkage(token) || depth == 0 && is_state_space(token) => return Some(length),
            // No attribute of a function is a name, so a second name starts an instruction.
            token if depth == 0 && identifier(token).is_some() && mem::replace(&mut is_named, true) => {
                return Some(length);
            }
            b"@" => return Some(length),
            _ => {}
        }
    }
}

/// The operands of the `.target` of a text that starts as PTX must, with `.version`.
pub fn target(text: &[u8]) -> Option<impl Iterator<Item = &str>> {
    (Tokens(text).peek()? == b".version").then_some(())?;
    let statement = Statements::new(text, 0).nth(1).filter(|statement| statement.text.starts_with(b".target"))?;
    Some(statement.tokens().filter_map(identifier))
}
