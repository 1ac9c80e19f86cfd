//! What stands outside the functions' bodies: headers, variables and aliases.

use std::fmt::Write;

use custack_model::{FunctionId, Linkage, Scope, Table, TableEntry};

use super::syntax::{Statement, constant, identifier, number, operands};
use super::{Error, Reader};
use crate::vtable::{Vtable, Word, is_vtable};

/// In a larger vtable no slots are worked out.
const MAX_VTABLE_WORDS: usize = 1024;

impl<'a> Reader<'a> {
    /// Reads a directive, and returns the function if it is a function's header.
    pub(super) fn declaration(&mut self, statement: Statement<'a>) -> Result<Option<FunctionId>, Error> {
        let head: Vec<_> = statement.tokens().take_while(|token| token != b"=").collect();
        let mut names = head.iter().filter_map(|token| identifier(token));
        match head[0] {
            b".target" => self.module.arch = self.module.arch.or(names.find_map(|name| name.parse().ok())),
            b".file" => self.lines.add_file(&head),
            b".alias" => self.aliases.extend(names.next().zip(names.next())),
            _ => match head.iter().position(|token| matches!(*token, b".func" | b".entry")) {
                Some(keyword) => {
                    let function = self.header(&head, keyword);
                    return function.map(Some).ok_or_else(|| self.error(statement, "the function has no name"));
                }
                None => names.next().into_iter().for_each(|name| self.variable(name, &head, statement)),
            },
        }
        Ok(None)
    }

    fn header(&mut self, tokens: &[&'a [u8]], keyword: usize) -> Option<FunctionId> {
        let (name, prototype) = signature(&tokens[keyword + 1..])?;
        let id = self.function(name);
        let function = &mut self.module.functions[id.index()];
        function.is_kernel = tokens[keyword] == b".entry";
        function.linkage = match tokens[0] {
            b".weak" => Linkage::Weak,
            b".visible" | b".extern" => Linkage::Global,
            _ => Linkage::Local,
        };
        self.prototypes.insert(id, prototype);
        Some(id)
    }

    pub(super) fn variable(&mut self, name: &'a str, head: &[&[u8]], statement: Statement<'a>) {
        self.variables.insert(name);
        self.markers.note(name, || statement.tokens().skip(head.len()).find_map(number));
        let values = || statement.tokens().skip(head.len());
        let functions: Vec<_> = values().filter_map(|token| self.callable(identifier(token)?)).collect();
        if functions.is_empty() {
            return;
        }
        let slots = (is_vtable(name) && element_bytes(head) == Some(8)).then(|| self.vtable(name, values().collect()));
        let slots = slots.flatten();
        functions.iter().for_each(|&function| self.take_address(function, slots.is_some()));
        let unslotted =
            || functions.iter().map(|&function| TableEntry { function, offset: None, slot: None }).collect();
        let mut entries = slots.unwrap_or_else(unslotted);
        entries.dedup();
        self.module.tables.push(Table { symbol: name.into(), scope: Scope::Module, entries });
    }

    /// The slots in `= {0, 0, f, g}`, unless some function has none.
    fn vtable(&self, name: &str, tokens: Vec<&[u8]>) -> Option<Vec<TableEntry>> {
        let [b"=", b"{", values @ .., b"}"] = &tokens[..] else { return None };
        let function = |value: &[&[u8]]| value.iter().find_map(|token| self.callable(identifier(token)?));
        let word = |value| function(value).map_or(constant(value).map_or(Word::Data, Word::Number), |_| Word::Function);
        let words: Vec<_> = operands(values).map(word).collect();
        let vtable = (words.len() <= MAX_VTABLE_WORDS).then(|| Vtable::new(name, &words))?;
        let mut entries = Vec::new();
        for (offset, function) in (0..).step_by(8).zip(operands(values).map(function)) {
            let Some(function) = function else { continue };
            vtable.slots(offset).next()?;
            entries.extend(vtable.slots(offset).map(|slot| TableEntry { function, offset: None, slot: Some(slot) }));
        }
        Some(entries)
    }
}

/// The name and machine prototype in `(RESULTS) NAME (PARAMETERS)`, where either list may be missing.
///
/// A prototype gives each value's size in words, such as `(1)(2,1)`: types that travel alike can be called alike.
pub(super) fn signature<'a>(mut tokens: &[&'a [u8]]) -> Option<(&'a str, String)> {
    if tokens.first()? == b".attribute" {
        let mut depth = 0;
        let closes = |token: &&[u8]| {
            depth += i64::from(*token == b"(") - i64::from(*token == b")");
            depth == 0
        };
        tokens = &tokens[2 + tokens[1..].iter().position(closes)?..];
    }
    let mut prototype = String::new();
    let (name, rest) = list(tokens, &mut prototype).split_first()?;
    list(rest, &mut prototype);
    Some((identifier(name)?, prototype))
}

/// Appends the sizes in the list that starts `tokens`, if one does, and returns the rest.
fn list<'t, 'a>(tokens: &'t [&'a [u8]], prototype: &mut String) -> &'t [&'a [u8]] {
    let end = tokens.iter().position(|token| token == b")").filter(|_| tokens[0] == b"(");
    prototype.push('(');
    for value in operands(end.map_or(&[], |end| &tokens[1..end])).filter(|value| !value.is_empty()) {
        let comma = if prototype.ends_with('(') { "" } else { "," };
        let _ = write!(prototype, "{comma}{}", declared_bytes(value).div_ceil(4));
    }
    prototype.push(')');
    end.map_or(tokens, |end| &tokens[end + 1..])
}

/// The size of a variable such as `.align 8 .b8 name[24]`.
pub(super) fn declared_bytes(tokens: &[&[u8]]) -> u64 {
    let lengths = tokens.windows(2).filter(|pair| pair[0] == b"[").filter_map(|pair| number(pair[1]));
    lengths.fold(element_bytes(tokens).unwrap_or(0), u64::saturating_mul)
}

fn element_bytes(tokens: &[&[u8]]) -> Option<u64> {
    let modifiers = tokens.iter().filter(|token| token[0] == b'.').flat_map(|token| token.split(|byte| *byte == b'.'));
    let mut lanes = 1;
    for modifier in modifiers {
        match modifier.split_first().map(|(kind, digits)| (kind, number(digits))) {
            Some((b'v', Some(count @ ..=8))) => lanes = count,
            Some((b'b' | b'u' | b's' | b'f', Some(bits @ ..=128))) => return Some(lanes * bits / 8),
            _ => {}
        }
    }
    None
}
