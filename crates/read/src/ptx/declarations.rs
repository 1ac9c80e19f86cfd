//! What stands outside the functions' bodies: headers, variables and aliases.

use custack_model::{FunctionId, Linkage, Scope, Table, TableEntry};

use super::declarators::{Declarator, Signature, declarators};
use super::syntax::{Statement, constant, identifier, is_header, is_linkage, is_state_space, number, operands};
use super::{Error, Reader};
use crate::vtable::{Vtable, Word, is_vtable};

/// In a larger vtable no slots are worked out.
const MAX_VTABLE_WORDS: usize = 1024;

impl<'a> Reader<'a> {
    /// Reads a directive, and returns the function if it is a function's header.
    pub(super) fn declaration(&mut self, statement: Statement<'a>) -> Result<Option<FunctionId>, Error> {
        let tokens: Vec<_> = statement.tokens().collect();
        let mut names = tokens.iter().filter_map(|token| identifier(token));
        match tokens[0] {
            b".version" | b".address_size" => {}
            b".target" => self.module.arch = self.module.arch.or(names.find_map(|name| name.parse().ok())),
            b".file" => self.lines.add_file(&tokens),
            b".alias" => self.aliases.extend(names.next().zip(names.next())),
            _ if is_header(statement.text) => {
                let function = self.header(&tokens);
                return function.map(Some).ok_or_else(|| self.error(statement, "the function has no name"));
            }
            _ if tokens.iter().any(|token| is_state_space(token)) => {
                declarators(&tokens).for_each(|variable| self.variable(&variable));
            }
            _ => return Err(self.error(statement, "custack doesn't know this directive")),
        }
        Ok(None)
    }

    fn header(&mut self, tokens: &[&'a [u8]]) -> Option<FunctionId> {
        let keyword = tokens.iter().position(|token| !is_linkage(token))?;
        let signature = Signature::parse(&tokens[keyword + 1..])?;
        let (name, prototype) = (signature.name, signature.prototype());
        let is_kernel = tokens[keyword] == b".entry";
        let id = if is_kernel { self.function_or_kernel(name) } else { self.function(name) };
        let function = &mut self.module.functions[id.index()];
        function.is_kernel = is_kernel;
        function.linkage = match tokens[0] {
            b".weak" => Linkage::Weak,
            b".visible" | b".extern" => Linkage::Global,
            _ => Linkage::Local,
        };
        self.prototypes.insert(id, prototype);
        Some(id)
    }

    fn variable(&mut self, variable: &Declarator<'_, 'a>) {
        let Declarator { name, initialiser, .. } = *variable;
        self.variables.insert(name);
        self.markers.note(name, || initialiser.iter().find_map(|token| number(token)));
        let functions: Vec<_> = initialiser.iter().filter_map(|token| self.callable(identifier(token)?)).collect();
        if functions.is_empty() {
            return;
        }
        let slots = (is_vtable(name) && variable.element_bytes() == 8).then(|| self.vtable(name, initialiser));
        let slots = slots.flatten();
        functions.iter().for_each(|&function| self.take_address(function, slots.is_some()));
        let unslotted =
            || functions.iter().map(|&function| TableEntry { function, offset: None, slot: None }).collect();
        let mut entries = slots.unwrap_or_else(unslotted);
        entries.dedup();
        // In an array of bytes, an address is named once for each of its own.
        let values = initialiser.split(|token| *token == b",").count();
        let is_full = functions.len() >= values
            && (functions.len() as u64).saturating_mul(variable.element_bytes()) >= variable.bytes();
        self.module.tables.push(Table { symbol: name.into(), scope: Scope::Module, entries, is_full });
    }

    /// The slots in `= {0, 0, f, g}`, unless some function has none.
    fn vtable(&self, name: &str, tokens: &[&[u8]]) -> Option<Vec<TableEntry>> {
        let [b"=", b"{", values @ .., b"}"] = tokens else { return None };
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
