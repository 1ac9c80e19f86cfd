//! Where a called pointer comes from.
//!
//! Every write to a register counts, wherever it stands. That is sound, and compilers seldom reuse a register.

use custack_model::PointerSource;
use rustc_hash::FxHashMap;

use super::Reader;
use super::syntax::{Kind, Statement, Statements, constant, identifier, modifiers, operands, operation};

/// Writes that are followed for one call. Past that, the pointer could be anything.
const MAX_STEPS: usize = 256;

/// What one instruction writes to a register.
#[derive(Clone, Copy)]
enum Write<'a> {
    /// A register or a symbol's address, plus a constant.
    Copy(&'a str, i64),
    Sum(&'a str, &'a str),
    /// What is read from a register or symbol, plus a constant.
    Load(&'a str, i64),
    Null,
    Unknown,
}

pub struct Registers<'r, 'a> {
    reader: &'r Reader<'a>,
    writes: FxHashMap<&'a str, Vec<Write<'a>>>,
}

impl<'r, 'a> Registers<'r, 'a> {
    /// Reads again the function that has this header.
    pub fn of(reader: &'r Reader<'a>, header: Statement<'a>) -> Self {
        let mut registers = Self { reader, writes: FxHashMap::default() };
        // Parameters can be registers.
        let parameters = header.tokens().filter_map(identifier).filter(|name| reader.callable(name).is_none());
        registers.writes.extend(parameters.map(|name| (name, vec![Write::Unknown])));
        let (mut depth, mut tokens) = (0, Vec::new());
        for statement in Statements::new(reader.text, header.at) {
            match statement.kind {
                Kind::Open => depth += 1,
                Kind::Close if depth == 1 => break,
                Kind::Close => depth -= 1,
                Kind::Instruction => {
                    let (opcode, rest) = statement.instruction();
                    tokens.clear();
                    tokens.extend(rest);
                    registers.note(opcode, &tokens);
                }
                _ => {}
            }
        }
        registers
    }

    fn note(&mut self, opcode: &[u8], tokens: &[&'a [u8]]) {
        let operands: Vec<_> = operands(tokens).collect();
        let has = |modifier: &[u8]| modifiers(opcode).any(|part| part == modifier);
        let copy = |operand, offset| match (operand, address(operand)) {
            (&[b"0"], _) if offset == 0 => Write::Null,
            (_, Some((base, more))) => Write::Copy(base, more.wrapping_add(offset)),
            _ => Write::Unknown,
        };
        let writes = match (operation(opcode), &operands[..]) {
            (_, [[b"[", ..], ..]) | (b"call", [[_], ..]) => return,
            (b"mov" | b"cvta", [[_], value]) => vec![copy(value, 0)],
            (b"selp", [[_], first, second, _]) => vec![copy(first, 0), copy(second, 0)],
            (b"add", [[_], base, step]) => vec![match (constant(step), address(base), address(step)) {
                (Some(offset), ..) => copy(base, offset),
                (_, Some((base, _)), Some((step, _))) => Write::Sum(base, step),
                _ => Write::Unknown,
            }],
            (b"ld" | b"ldu", [[_], [b"[", place @ .., b"]"], ..]) if !has(b"param") && !has(b"local") => {
                vec![address(place).map_or(Write::Unknown, |(base, offset)| Write::Load(base, offset))]
            }
            _ => vec![Write::Unknown],
        };
        for register in operands[0].iter().filter_map(|token| identifier(token)) {
            self.writes.entry(register).or_default().extend(&writes);
        }
    }

    /// The places that the value of `register` can come from.
    pub fn sources(&self, register: &'a str) -> Vec<PointerSource<'a>> {
        let mut trace = Trace { registers: self, sources: Vec::new(), steps: 0 };
        let is_traced = trace.value(register).is_some() && !trace.sources.is_empty();
        trace.sources.sort();
        trace.sources.dedup();
        if is_traced { trace.sources } else { vec![PointerSource::Unknown] }
    }
}

/// Each step returns `None` where the pointer could be anything.
struct Trace<'t, 'r, 'a> {
    registers: &'t Registers<'r, 'a>,
    sources: Vec<PointerSource<'a>>,
    steps: usize,
}

impl<'t, 'a> Trace<'t, '_, 'a> {
    fn writes(&mut self, register: &str) -> Option<&'t [Write<'a>]> {
        let writes = self.registers.writes.get(register)?;
        self.steps += writes.len();
        (self.steps <= MAX_STEPS).then_some(writes)
    }

    fn value(&mut self, name: &'a str) -> Option<()> {
        if let Some(function) = self.registers.reader.callable(name).filter(|_| !self.is_register(name)) {
            self.sources.push(PointerSource::Function(function));
            return Some(());
        }
        self.writes(name)?.iter().try_for_each(|write| match *write {
            Write::Copy(other, 0) => self.value(other),
            Write::Load(base, offset) => self.place(base, Some(offset)),
            Write::Null => Some(()),
            _ => None,
        })
    }

    /// The pointer is read at `base` plus `offset`, or plus an amount that is not known.
    fn place(&mut self, base: &'a str, offset: Option<i64>) -> Option<()> {
        if self.registers.reader.variables.contains(base) && !self.is_register(base) {
            // A variable's targets leave out the virtual functions.
            if crate::vtable::is_vtable(base) {
                return None;
            }
            self.sources.push(PointerSource::Variable(base.into(), None));
            return Some(());
        }
        self.writes(base)?.iter().try_for_each(|write| match *write {
            Write::Copy(other, more) => self.place(other, offset.map(|offset| offset.wrapping_add(more))),
            Write::Sum(first, second) => self.place(first, None).or_else(|| self.place(second, None)),
            Write::Load(..) => offset.map(|offset| self.sources.push(PointerSource::Slot(offset))),
            Write::Null | Write::Unknown => None,
        })
    }

    fn is_register(&self, name: &str) -> bool {
        self.registers.writes.contains_key(name)
    }
}

/// `name`, `name+8` or `name+-8`.
fn address<'a>(tokens: &[&'a [u8]]) -> Option<(&'a str, i64)> {
    let (name, rest) = tokens.split_first()?;
    Some((identifier(name)?, if rest.is_empty() { 0 } else { constant(rest)? }))
}
