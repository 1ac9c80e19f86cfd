//! Which shared variables each kernel uses. An optimised cubin keeps only their total.

use custack_model::{Storage, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::declarators::{Signature, declarators};
use super::syntax::{Kind, Statements, identifier};

/// The shared variables of one PTX module, and the functions that name them.
#[derive(Default)]
pub struct SharedVariables {
    variables: Vec<Variable>,
    functions: Vec<Vec<Mention>>,
    /// What each name stands for, by its latest declaration.
    names: FxHashMap<String, Mention>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mention {
    Variable(usize),
    Function(usize),
}

impl SharedVariables {
    /// Passes over whatever is not valid PTX.
    pub fn read(text: &[u8]) -> Self {
        let mut found = Self::default();
        let mut current = None;
        for statement in Statements::new(text, 0) {
            match (statement.kind, current) {
                (Kind::Directive, _) => {
                    let head: Vec<_> = statement.tokens().take_while(|token| token != b"=").collect();
                    current = found.declare(&head).or(current);
                }
                (Kind::Instruction, Some(function)) => {
                    let names = statement.instruction().1.filter(|token| token[0] != b'%').filter_map(identifier);
                    found.functions[function].extend(names.filter_map(|name| found.names.get(name)));
                }
                _ => {}
            }
        }
        found
    }

    /// Returns the function, if these tokens are a function's header.
    fn declare(&mut self, head: &[&[u8]]) -> Option<usize> {
        if let Some(keyword) = head.iter().position(|token| matches!(*token, b".func" | b".entry")) {
            let name = Signature::parse(&head[keyword + 1..])?.name;
            if let Some(&Mention::Function(known)) = self.names.get(name) {
                return Some(known);
            }
            self.names.insert(name.into(), Mention::Function(self.functions.len()));
            self.functions.push(Vec::new());
            return Some(self.functions.len() - 1);
        }
        // Dynamic shared memory is declared `.extern`.
        for variable in declarators(head).filter(|it| it.has(b".shared") && !it.has(b".extern")) {
            self.names.insert(variable.name.into(), Mention::Variable(self.variables.len()));
            let (symbol, bytes) = (variable.name.into(), variable.bytes());
            self.variables.push(Variable { symbol, storage: Storage::Shared, bytes });
        }
        None
    }

    /// Those that `kernel` names, itself or through the functions that it names.
    pub fn of(&self, kernel: &str) -> Vec<Variable> {
        let mut found = Vec::new();
        let mut seen = FxHashSet::default();
        let mut pending = Vec::from_iter(self.names.get(kernel).copied());
        while let Some(mention) = pending.pop() {
            match mention {
                _ if !seen.insert(mention) => {}
                Mention::Variable(index) => found.push(self.variables[index].clone()),
                Mention::Function(index) => pending.extend(&self.functions[index]),
            }
        }
        found
    }
}
