//! A function's body: its frame, its calls and the addresses that it takes.

use custack_model::{Alloca, Call, Callee, Frame, FrameLayout, FunctionId, IndirectCall, PointerSource};
use rustc_hash::FxHashMap;

use super::declarations::{declared_bytes, signature};
use super::pointers::Registers;
use super::syntax::{Kind, Statement, Tokens, identifier, number, operands, operation};
use super::{Error, Reader};

/// What a call through a pointer names to say where it can go.
enum Targets {
    Prototype(String),
    List(Vec<FunctionId>),
}

#[derive(Default)]
struct Body<'a> {
    moves: FrameLayout,
    calls: Vec<Call<'a>>,
    label: Option<&'a str>,
    targets: FxHashMap<&'a str, Targets>,
    /// Pointer calls by their index, with the register whose value is still to be traced.
    untraced: Vec<(usize, &'a str)>,
}

impl<'a> Reader<'a> {
    /// Reads from the opening brace to the closing one.
    pub(super) fn body(&mut self, id: FunctionId, header: Statement<'a>) -> Result<(), Error> {
        if matches!(self.module[id].frame, Frame::Known(_)) {
            return Err(self.error(header, "this function is defined twice: give each module a file of its own"));
        }
        self.lines.add_function(header.at);
        let (mut body, mut depth) = (Body::default(), 1usize);
        while depth > 0 {
            let statement = self.statements.next().filter(|statement| statement.kind != Kind::Unfinished);
            let statement = statement.ok_or_else(|| self.error(header, "the text ends inside this function"))?;
            match statement.kind {
                Kind::Open => depth += 1,
                Kind::Close => depth -= 1,
                Kind::Label => body.label = identifier(statement.text),
                Kind::Directive => self.directive(statement, depth, &mut body),
                Kind::Instruction | Kind::Unfinished => self.instruction(statement, &mut body)?,
            }
        }
        self.trace(header, &mut body);
        let function = &mut self.module.functions[id.index()];
        (function.address, function.frame, function.calls) = (header.at as u64, Frame::Known(body.moves), body.calls);
        Ok(())
    }

    fn directive(&mut self, statement: Statement<'a>, depth: usize, body: &mut Body<'a>) {
        let mut tokens = statement.tokens();
        let targets = match tokens.next().unwrap_or_default() {
            b".loc" => return self.lines.add_location(statement.at),
            b".file" => return self.lines.add_file(&statement.tokens().collect::<Vec<_>>()),
            // Variables in inner blocks may share their room.
            b".local" if depth == 1 => {
                let tokens: Vec<_> = statement.tokens().collect();
                return body.moves.reserved = body.moves.reserved.saturating_add(declared_bytes(&tokens));
            }
            b".global" | b".const" => {
                let head: Vec<_> = statement.tokens().take_while(|token| token != b"=").collect();
                return tokens.find_map(identifier).into_iter().for_each(|name| self.variable(name, &head, statement));
            }
            b".callprototype" => signature(&tokens.collect::<Vec<_>>()).map(|(_, it)| Targets::Prototype(it)),
            b".calltargets" => Some(Targets::List(tokens.filter_map(identifier).map(|it| self.function(it)).collect())),
            _ => None,
        };
        if let Some(Targets::List(functions)) = &targets {
            functions.iter().for_each(|&function| self.take_address(function, false));
        }
        body.targets.extend(body.label.zip(targets));
    }

    fn instruction(&mut self, statement: Statement<'a>, body: &mut Body<'a>) -> Result<(), Error> {
        let (opcode, tokens) = statement.instruction();
        match operation(opcode) {
            b"call" => {
                let callee =
                    self.callee(tokens, body).ok_or_else(|| self.error(statement, "the call has no target"))?;
                body.calls.push(Call { address: statement.at as u64, callee });
            }
            b"alloca" => {
                let tokens: Vec<_> = tokens.collect();
                let alignment = operands(&tokens).nth(2).and_then(|operand| number(operand.first()?)).unwrap_or(8);
                let first = Alloca { address: statement.at as u64, alignment, ..Alloca::default() };
                body.moves.alloca.get_or_insert(first).sites += 1;
            }
            // ptxas takes a function's address as an operand of any instruction, and not only of `mov`.
            _ => {
                let can_be_function = self.has_register_like_function;
                for token in tokens.filter(|token| token[0] != b'%' || can_be_function) {
                    if let Some(function) = identifier(token).and_then(|name| self.callable(name)) {
                        self.take_address(function, false);
                    }
                }
            }
        }
        Ok(())
    }

    /// `(RESULTS), TARGET, (ARGUMENTS), TARGETS`, where only a call through a pointer has the last.
    fn callee(&mut self, tokens: Tokens<'a>, body: &mut Body<'a>) -> Option<Callee<'a>> {
        let tokens: Vec<_> = tokens.collect();
        let lists = operands(&tokens).filter(|operand| operand.len() > 1).flatten();
        let arguments: Vec<_> = lists.filter_map(|token| self.callable(identifier(token)?)).collect();
        arguments.into_iter().for_each(|function| self.take_address(function, false));

        let mut names = operands(&tokens).filter_map(|operand| identifier(operand.first()?));
        let target = names.next()?;
        let Some(targets) = names.next() else { return Some(Callee::Direct(self.function(target))) };
        let mut call = IndirectCall::default();
        match body.targets.get(targets) {
            Some(Targets::List(functions)) => {
                call.sources.extend(functions.iter().copied().map(PointerSource::Function))
            }
            Some(Targets::Prototype(prototype)) => call.prototypes.push(prototype.clone().into()),
            None => {}
        }
        if call.sources.is_empty() {
            body.untraced.push((body.calls.len(), target));
        }
        Some(Callee::Indirect(Box::new(call)))
    }

    fn trace(&self, header: Statement<'a>, body: &mut Body<'a>) {
        if body.untraced.is_empty() {
            return;
        }
        let registers = Registers::of(self, header);
        for &(index, register) in &body.untraced {
            if let Callee::Indirect(call) = &mut body.calls[index].callee {
                call.sources = registers.sources(register);
            }
        }
    }
}
