//! Splits a function into blocks of instructions whose names are resolved.

use custack_model::body::Register;
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::Names;
use super::operand::Operand;
use super::symbols::PtxLifter;
use crate::ptx::declarators::{Signature, declarators};
use crate::ptx::syntax::{
    Kind, Statement, constant, function_statements, identifier, is_header, is_linkage, is_state_space, modifiers,
    operands, operation,
};

/// No valid operand nests deeper, and no compiler nests its blocks so deep.
const MAX_OPERAND_NESTING: usize = 3;
const MAX_BLOCK_NESTING: usize = 256;

/// A predicate, and whether it is negated.
pub type Guard = (Register, bool);

/// A label's name, with the offsets of the blocks that were open where it was used.
type Label<'a> = (&'a str, Vec<usize>);

pub struct Instruction<'a> {
    pub at: usize,
    /// Only an instruction that writes nothing but registers keeps its guard. Any other has a block of its own.
    pub guard: Option<Guard>,
    pub operation: &'a [u8],
    pub modifiers: Vec<&'a [u8]>,
    pub operands: Vec<Operand>,
}

#[derive(Default)]
pub enum End<'a> {
    Next,
    /// Runs the next block if the guard holds, and otherwise skips it.
    Guard(Guard),
    Jump(Label<'a>),
    Branch(Guard, Label<'a>),
    /// The index, and the label of the list of targets.
    Switch(Operand, Label<'a>),
    #[default]
    Return,
    Exit,
}

#[derive(Default)]
pub struct Block<'a> {
    pub instructions: Vec<Instruction<'a>>,
    pub end: End<'a>,
}

#[derive(Default)]
pub struct Code<'a> {
    pub blocks: Vec<Block<'a>>,
    pub successors: Vec<Vec<usize>>,
    pub names: Names<'a>,
    pub is_kernel: bool,
    pub parameters: Vec<Operand>,
    pub results: Vec<Operand>,
    /// The first register of each parameter whose address is taken, and which therefore lives in the frame.
    pub in_frame: FxHashSet<Register>,
}

struct Decoder<'m, 'a> {
    module: &'m PtxLifter<'a>,
    code: Code<'a>,
    /// The offsets of the braces that are open.
    open: Vec<usize>,
    last_label: &'a str,
    labels: FxHashMap<(usize, &'a str), usize>,
    target_lists: FxHashMap<(usize, &'a str), Vec<Label<'a>>>,
}

impl<'a> Code<'a> {
    /// The function whose header is at `at`.
    pub fn decode(module: &PtxLifter<'a>, at: usize) -> Option<Self> {
        let code = Code { blocks: vec![Block::default()], ..Code::default() };
        let (labels, target_lists) = (FxHashMap::default(), FxHashMap::default());
        let mut decoder = Decoder { module, code, open: Vec::new(), last_label: "", labels, target_lists };
        let mut statements = function_statements(module.text, at);
        decoder.header(statements.next()?)?;
        statements.try_for_each(|statement| decoder.statement(statement))?;
        let successors =
            (0..decoder.code.blocks.len()).map(|block| decoder.successors(block)).collect::<Option<_>>()?;
        Some(Code { successors, ..decoder.code })
    }
}

impl<'a> Decoder<'_, 'a> {
    fn header(&mut self, header: Statement<'a>) -> Option<()> {
        let tokens: Vec<_> = header.tokens().skip_while(|token| is_linkage(token)).collect();
        self.code.is_kernel = tokens.first()? == b".entry";
        let signature = Signature::parse(&tokens[1..])?;
        let Code { names, is_kernel, parameters, results, .. } = &mut self.code;
        names.open();
        for (variables, operands) in [(signature.parameters, parameters), (signature.results, results)] {
            for variable in &variables {
                names.declare(variable, *is_kernel)?;
                operands.push(names.resolve(variable.name, self.module));
            }
        }
        Some(())
    }

    fn statement(&mut self, statement: Statement<'a>) -> Option<()> {
        match statement.kind {
            Kind::Open if self.open.len() < MAX_BLOCK_NESTING => {
                self.open.push(statement.at);
                self.code.names.open();
            }
            Kind::Close => {
                self.open.pop();
                self.code.names.close();
            }
            Kind::Label => {
                self.end_block(End::Next);
                self.last_label = identifier(statement.text)?;
                self.labels.insert((*self.open.last()?, self.last_label), self.code.blocks.len() - 1);
            }
            Kind::Directive => self.directive(statement)?,
            Kind::Instruction => self.instruction(statement)?,
            Kind::Open | Kind::Unfinished => return None,
        }
        Some(())
    }

    fn directive(&mut self, statement: Statement<'a>) -> Option<()> {
        match statement.tokens().next()? {
            b".loc" | b".callprototype" => {}
            _ if is_header(statement.text) => {}
            b".branchtargets" => {
                let targets =
                    statement.tokens().filter(|token| token != b",").skip(1).map(|token| self.label(&[token]));
                let targets = targets.collect::<Option<_>>()?;
                self.target_lists.insert((*self.open.last()?, self.last_label), targets);
            }
            _ => {
                let tokens: Vec<_> = statement.tokens().collect();
                if tokens.iter().any(|token| is_state_space(token)) {
                    declarators(&tokens).try_for_each(|variable| self.code.names.declare(&variable, false))?;
                }
            }
        }
        Some(())
    }

    fn instruction(&mut self, statement: Statement<'a>) -> Option<()> {
        let guard = match statement.split_guard().0 {
            Some((name, is_negated)) => match self.operand(&[name], 0) {
                Operand::Register(register, 1) => Some((register, is_negated)),
                _ => return None,
            },
            None => None,
        };
        let (opcode, tokens) = statement.instruction();
        let tokens: Vec<_> = tokens.collect();
        let parts: Vec<_> = operands(&tokens).collect();
        let end = match (operation(opcode), &parts[..], guard) {
            (b"bra", [target], Some(guard)) => {
                self.end_block(End::Branch(guard, self.label(target)?));
                return Some(());
            }
            (b"bra", [target], None) => End::Jump(self.label(target)?),
            (b"brx", [index, list], _) => End::Switch(self.operand(index, 0), self.label(list)?),
            (b"bra" | b"brx", ..) => return None,
            (b"ret", ..) => End::Return,
            (b"exit" | b"trap", ..) => End::Exit,
            (operation, ..) => {
                let operands = parts.iter().map(|part| self.operand(part, 0)).collect();
                let modifiers = modifiers(opcode).collect();
                return self.push(Instruction { at: statement.at, guard, operation, modifiers, operands });
            }
        };
        if let Some(guard) = guard {
            self.end_block(End::Guard(guard));
        }
        self.end_block(end);
        Some(())
    }

    fn push(&mut self, mut instruction: Instruction<'a>) -> Option<()> {
        let is_call = instruction.operation == b"call";
        for operand in instruction.operands.iter().filter(|_| !is_call) {
            operand.each_addressed_param(&mut |param| _ = self.code.in_frame.insert(param.first));
        }
        let has_effect = is_call || instruction.operands.iter().any(|operand| matches!(operand, Operand::Memory(..)));
        let guard = instruction.guard.take_if(|_| has_effect);
        if let Some(guard) = guard {
            self.end_block(End::Guard(guard));
        }
        self.code.blocks.last_mut()?.instructions.push(instruction);
        if guard.is_some() {
            self.end_block(End::Next);
        }
        Some(())
    }

    fn end_block(&mut self, end: End<'a>) {
        if let Some(last) = self.code.blocks.last_mut() {
            last.end = end;
        }
        self.code.blocks.push(Block::default());
    }

    fn label(&self, tokens: &[&'a [u8]]) -> Option<Label<'a>> {
        let [name] = tokens else { return None };
        Some((identifier(name)?, self.open.clone()))
    }

    fn operand(&mut self, tokens: &[&'a [u8]], nesting: usize) -> Operand {
        let mut inner = |tokens| self.operand(tokens, nesting + 1);
        match tokens {
            _ if nesting > MAX_OPERAND_NESTING => self.unknown(tokens),
            _ if let Some(number) = constant(tokens) => Operand::Number(number as u64),
            [b"(" | b"{", items @ .., b")" | b"}"] => {
                Operand::List(operands(items).filter(|item| !item.is_empty()).map(inner).collect())
            }
            [b"[", place @ .., b"]"] => match place.split_first().zip(place.get(1..).and_then(constant)) {
                Some(((_, [b"+" | b"-", ..]), offset)) => Operand::Memory(Box::new(inner(&place[..1])), offset as u64),
                _ => Operand::Memory(Box::new(inner(place)), 0),
            },
            [name] if let Some(name) = identifier(name) => self.code.names.resolve(name, self.module),
            [b"!", rest @ ..] => Operand::Not(Box::new(inner(rest))),
            [_, b"|", _] => Operand::Both(Box::new([inner(&tokens[..1]), inner(&tokens[2..])])),
            [_, b"+", ..] if let Some(more) = constant(&tokens[1..]) => match inner(&tokens[..1]) {
                Operand::Address(symbol, offset) => Operand::Address(symbol, offset.wrapping_add(more as u64)),
                other => Operand::Unknown(vec![other]),
            },
            // An element of an array is a place in memory too.
            [_, b"[", .., b"]"] => Operand::Memory(Box::new(self.unknown(tokens)), 0),
            _ => self.unknown(tokens),
        }
    }

    fn unknown(&mut self, tokens: &[&'a [u8]]) -> Operand {
        let names = tokens.iter().filter_map(|token| identifier(token));
        Operand::Unknown(names.map(|name| self.code.names.resolve(name, self.module)).collect())
    }

    fn successors(&self, block: usize) -> Option<Vec<usize>> {
        let target = |label| find(&self.labels, label).copied();
        match &self.code.blocks[block].end {
            End::Next => Some(vec![block + 1]),
            End::Guard(_) => Some(vec![block + 1, block + 2]),
            End::Jump(label) => Some(vec![target(label)?]),
            End::Branch(_, label) => Some(vec![target(label)?, block + 1]),
            End::Switch(_, list) => find(&self.target_lists, list)?.iter().map(target).collect(),
            End::Return | End::Exit => Some(Vec::new()),
        }
    }
}

/// What the innermost block that has this label gives it.
fn find<'t, 'a, T>(table: &'t FxHashMap<(usize, &'a str), T>, (name, open): &Label<'a>) -> Option<&'t T> {
    open.iter().rev().find_map(|&block| table.get(&(block, *name)))
}
