//! A function's body: its frame, its calls and the addresses that it takes.

use custack_model::{Alloca, Call, Callee, Frame, FrameLayout, FunctionId, IndirectCall, PointerSource};
use rustc_hash::{FxHashMap, FxHashSet};

use super::declarators::{Signature, declarators};
use super::syntax::{Kind, Statement, function_statements, identifier, number, operands, operation};
use super::tokens::Tokens;
use super::{Error, Reader, locals};

/// What a call through a pointer names to say where it can go.
enum Targets {
    Prototype(String),
    List(Vec<FunctionId>),
}

#[derive(Default)]
struct Body<'a> {
    moves: FrameLayout,
    /// Each `.local` variable, with its size.
    locals: Vec<(&'a str, u64)>,
    calls: Vec<Call<'a>>,
    label: Option<&'a str>,
    /// Each with the offset of the block that declares it. An inner block's hides an outer one's.
    targets: FxHashMap<&'a str, Vec<(usize, Targets)>>,
    /// The offsets of the blocks that are open.
    blocks: Vec<usize>,
    /// Where the first `stackrestore` is.
    restore: Option<u64>,
}

impl<'a> Reader<'a> {
    /// Reads from the opening brace to the closing one.
    pub(super) fn body(&mut self, id: FunctionId, header: Statement<'a>) -> Result<(), Error> {
        if matches!(self.module[id].frame, Frame::Known(_) | Frame::NotUnderstood(_)) {
            return Err(self.error(header, "this function is defined twice: give each module a file of its own"));
        }
        self.lines.add_function(header.at);
        let mut body = Body { blocks: vec![header.at], ..Body::default() };
        while !body.blocks.is_empty() {
            let statement = self.statements.next().filter(|statement| statement.kind != Kind::Unfinished);
            let statement = statement.ok_or_else(|| self.error(header, "the text ends inside this function"))?;
            match statement.kind {
                Kind::Open => body.blocks.push(statement.at),
                Kind::Close => _ = body.blocks.pop(),
                Kind::Label => body.label = identifier(statement.text),
                Kind::Directive => self.directive(statement, &mut body)?,
                Kind::Instruction | Kind::Unfinished => self.instruction(statement, &mut body)?,
            }
        }
        body.moves.reserved = locals::frame_bytes(self.text, header.at, &body.locals);
        let frame = match body.restore {
            Some(address) if body.moves.alloca.is_none() && !self.restores_only_saved(header) => {
                Frame::NotUnderstood(address)
            }
            _ => Frame::Known(body.moves),
        };
        let function = &mut self.module.functions[id.index()];
        (function.address, function.frame, function.calls) = (header.at as u64, frame, body.calls);
        Ok(())
    }

    /// Whether nothing but `stacksave` writes the registers that `stackrestore` reads. Any other value is an alloca in
    /// disguise.
    fn restores_only_saved(&self, header: Statement<'a>) -> bool {
        let (mut saved, mut restored) = (FxHashSet::default(), Vec::new());
        let mut written: FxHashSet<_> = header.tokens().collect();
        for statement in function_statements(self.text, header.at).filter(|it| it.kind == Kind::Instruction) {
            let (opcode, tokens) = statement.instruction();
            let tokens: Vec<_> = tokens.collect();
            let first = operands(&tokens).next().unwrap_or_default().iter().copied();
            match operation(opcode) {
                b"stacksave" => saved.extend(first),
                b"stackrestore" => restored.extend(first),
                _ => written.extend(first),
            }
        }
        restored.iter().all(|register| saved.contains(register) && !written.contains(register))
    }

    fn directive(&mut self, statement: Statement<'a>, body: &mut Body<'a>) -> Result<(), Error> {
        let mut tokens = statement.tokens();
        let targets = match tokens.next().unwrap_or_default() {
            b".reg" | b".param" | b".branchtargets" => None,
            b".loc" => {
                self.lines.add_location(statement.at);
                None
            }
            b".local" => {
                // Variables in inner blocks may share their room.
                if body.blocks.len() == 1 {
                    let tokens: Vec<_> = tokens.collect();
                    body.locals.extend(declarators(&tokens).map(|variable| (variable.name, variable.bytes())));
                }
                None
            }
            b".callprototype" => {
                Signature::parse(&tokens.collect::<Vec<_>>()).map(|signature| Targets::Prototype(signature.prototype()))
            }
            b".calltargets" => {
                let functions: Vec<_> = tokens.filter_map(identifier).map(|name| self.function(name)).collect();
                functions.iter().for_each(|&function| self.take_address(function, false));
                Some(Targets::List(functions))
            }
            _ => self.declaration(statement).map(|_| None)?,
        };
        if let (Some(label), Some(targets), Some(&block)) = (body.label, targets, body.blocks.last()) {
            body.targets.entry(label).or_default().push((block, targets));
        }
        Ok(())
    }

    fn instruction(&mut self, statement: Statement<'a>, body: &mut Body<'a>) -> Result<(), Error> {
        // The modifiers are still among the tokens.
        let mut rest = statement.split_guard().1;
        match rest.next().unwrap_or_default() {
            b"call" => {
                let callee = self
                    .callee(statement.instruction().1, body)
                    .ok_or_else(|| self.error(statement, "the call has no target"))?;
                body.calls.push(Call { address: statement.at as u64, callee });
            }
            b"alloca" => {
                let tokens: Vec<_> = statement.instruction().1.collect();
                let alignment = operands(&tokens).nth(2).and_then(|operand| number(operand.first()?)).unwrap_or(8);
                let first = Alloca { address: statement.at as u64, alignment, ..Alloca::default() };
                body.moves.alloca.get_or_insert(first).sites += 1;
            }
            b"stackrestore" => _ = body.restore.get_or_insert(statement.at as u64),
            name if identifier(name).is_none() => return Err(self.error(statement, "this is no instruction")),
            // ptxas takes a function's address as an operand of any instruction, and not only of `mov`.
            _ if rest.0.iter().any(|&byte| self.initials[usize::from(byte)]) => {
                for token in rest {
                    if let Some(function) = identifier(token).and_then(|name| self.callable(name)) {
                        self.take_address(function, false);
                    }
                }
            }
            _ => {}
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
        let declared = body.targets.get(targets).into_iter().flatten().rev();
        let mut visible = declared.filter(|(block, _)| body.blocks.binary_search(block).is_ok());
        match visible.next().map(|(_, targets)| targets) {
            Some(Targets::List(functions)) => {
                call.sources.extend(functions.iter().copied().map(PointerSource::Function))
            }
            Some(Targets::Prototype(prototype)) => call.prototypes.push(prototype.clone().into()),
            None => {}
        }
        if call.sources.is_empty() {
            call.sources.push(PointerSource::Unknown);
        }
        Some(Callee::Indirect(Box::new(call)))
    }
}
