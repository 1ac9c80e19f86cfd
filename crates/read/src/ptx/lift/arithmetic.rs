//! The instructions that compute integers and predicates.

use custack_model::body::Binary::{self, *};
use custack_model::body::{Comparison, Space, Symbol, Value, Width};

use super::decode::Instruction;
use super::emitter::Emitter;
use super::operand::{Operand, Type};

impl Emitter<'_, '_> {
    /// What each destination gets. `None` if the instruction, with all of its modifiers, is not understood.
    pub fn arithmetic<'i>(&mut self, instruction: &'i Instruction) -> Option<Vec<(&'i Operand, Type, Value)>> {
        let Instruction { operation, modifiers, operands, .. } = instruction;
        let (destination, sources) = operands.split_first()?;
        let (last, modes) = modifiers.split_last()?;
        let kind = if matches!(*operation, b"mov" | b"selp") { Type::moved(last)? } else { Type::integer(last)? };
        let (kind, value) = match (*operation, modes, sources) {
            (b"setp", _, _) => return self.set_predicate(destination, modes, kind, sources),
            (b"mov", [], [source]) if matches!(destination, Operand::List(_)) => {
                return self.unpack(destination.items(), kind, source);
            }
            (b"mov", [], [Operand::List(parts)]) => (kind, self.pack(parts, kind)?),
            (b"cvt", [to], [source]) => {
                let (to, value) = (Type::integer(to)?, self.read(source, kind));
                (kind.bits > 1 && to.bits > 1).then(|| (to, self.convert(value, kind, to.width())))?
            }
            (b"mul" | b"mad", [mode] | [mode, b"cc"], [a, b, added @ ..]) if kind.bits > 1 => {
                let (kind, product) = self.multiply(mode, kind, a, b)?;
                let added = added.first().unwrap_or(&Operand::Number(0));
                (kind, self.combine(Add, product, added, kind))
            }
            _ => (kind, self.of_one_type(operation, modes, kind, sources)?),
        };
        Some(vec![(destination, kind, value)])
    }

    fn combine(&mut self, operator: Binary, a: Value, b: &Operand, kind: Type) -> Value {
        let b = self.read(b, kind);
        self.builder.binary(operator, a, b)
    }

    fn of_one_type(&mut self, operation: &[u8], modes: &[&[u8]], kind: Type, sources: &[Operand]) -> Option<Value> {
        let (first, rest) = sources.split_first()?;
        let a = self.read(first, kind);
        let by_sign = |unsigned, signed| if kind.is_signed { signed } else { unsigned };
        let word = Type::from(Width::W32);
        Some(match (operation, modes, rest) {
            (b"mov", [], []) => a,
            (b"not", [], []) => self.builder.not(a),
            (b"and", [], [b]) => self.combine(And, a, b, kind),
            (b"or", [], [b]) => self.combine(Or, a, b, kind),
            (b"xor", [], [b]) => self.combine(Xor, a, b, kind),
            _ if kind.bits == 1 => return None,
            (b"add", [] | [b"cc"], [b]) => self.combine(Add, a, b, kind),
            (b"sub", [] | [b"cc"], [b]) => self.combine(Sub, a, b, kind),
            (b"div", [], [b]) => self.combine(by_sign(DivU, DivS), a, b, kind),
            (b"rem", [], [b]) => self.combine(by_sign(RemU, RemS), a, b, kind),
            (b"min", [], [b]) => self.combine(by_sign(MinU, MinS), a, b, kind),
            (b"max", [], [b]) => self.combine(by_sign(MaxU, MaxS), a, b, kind),
            (b"shl", [], [count]) => self.combine(Shl, a, count, word),
            (b"shr", [], [count]) => self.combine(by_sign(ShrU, ShrS), a, count, word),
            (b"neg", [], []) => self.builder.negate(a),
            (b"abs", [], []) => {
                let negated = self.builder.negate(a);
                self.builder.binary(MaxS, a, negated)
            }
            (b"selp", [], [b, bit]) => {
                let (b, bit) = (self.read(b, kind), self.read(bit, Width::Bit.into()));
                self.builder.select(bit, a, b)
            }
            (b"bfe", [], &[Operand::Number(first @ ..64), Operand::Number(length @ 1..64)]) => {
                let fits = first + length <= kind.bits.into() && kind.bits >= 32;
                fits.then(|| self.builder.bit_field(a, first as u32, length as u32, kind.is_signed))?
            }
            // Only their range is known. They give 32 bits whatever they count in.
            (b"clz" | b"popc", [], []) if kind.bits >= 32 => {
                let count = self.builder.unknown(Width::W32, &[a]);
                let count = self.builder.binary_with(MinU, count, kind.bits.into());
                self.convert(count, word, kind.width())
            }
            (b"cvta", [.., b"global"], []) => a,
            (b"cvta", [.., space], []) if kind.bits == 64 => {
                let space = match *space {
                    b"local" => Space::Local,
                    b"shared" => Space::Shared,
                    b"const" => Space::Constant,
                    _ => return None,
                };
                let window = self.builder.address(Symbol::Window(space));
                self.builder.binary(if modes.len() == 1 { Add } else { Sub }, a, window)
            }
            _ => return None,
        })
    }

    fn multiply(&mut self, mode: &[u8], kind: Type, a: &Operand, b: &Operand) -> Option<(Type, Value)> {
        let wide = Type { bits: kind.bits * 2, ..kind };
        let (a, b) = (self.read(a, kind), self.read(b, kind));
        Some(match (mode, kind.bits) {
            (b"lo", _) => (kind, self.builder.binary(Mul, a, b)),
            (b"hi", 32..) => (kind, self.builder.binary(if kind.is_signed { MulHighS } else { MulHighU }, a, b)),
            (b"hi", _) => {
                let product = self.builder.binary(Mul, a, b);
                (kind, self.builder.binary_with(ShrU, product, kind.bits.into()))
            }
            (b"wide", ..=32) => {
                let [a, b] = [a, b].map(|factor| self.convert(factor, kind, wide.width()));
                (wide, self.builder.binary(Mul, a, b))
            }
            _ => return None,
        })
    }

    fn set_predicate<'i>(
        &mut self,
        destination: &'i Operand,
        modes: &[&[u8]],
        kind: Type,
        sources: &[Operand],
    ) -> Option<Vec<(&'i Operand, Type, Value)>> {
        let ([a, b, joined @ ..], [test, join @ ..], 8..) = (sources, modes, kind.bits) else { return None };
        let (a, b) = (self.read(a, kind), self.read(b, kind));
        let (less, at_most) =
            if kind.is_signed { (Comparison::LtS, Comparison::LeS) } else { (Comparison::LtU, Comparison::LeU) };
        let holds = match (*test, kind.is_signed) {
            (b"eq", _) => self.builder.compare(Comparison::Eq, a, b),
            (b"ne", _) => self.builder.compare(Comparison::Ne, a, b),
            (b"lt", _) | (b"lo", false) => self.builder.compare(less, a, b),
            (b"le", _) | (b"ls", false) => self.builder.compare(at_most, a, b),
            (b"gt", _) | (b"hi", false) => self.builder.compare(less, b, a),
            (b"ge", _) | (b"hs", false) => self.builder.compare(at_most, b, a),
            _ => return None,
        };
        let (operator, joined) = match (join, joined) {
            ([], []) => (Or, &Operand::Number(0)),
            ([b"and"], [joined]) => (And, joined),
            ([b"or"], [joined]) => (Or, joined),
            ([b"xor"], [joined]) => (Xor, joined),
            _ => return None,
        };
        let bit = Type::from(Width::Bit);
        let places = if let Operand::Both(both) = destination { &both[..] } else { std::slice::from_ref(destination) };
        let outcomes = [holds, self.builder.not(holds)].map(|outcome| self.combine(operator, outcome, joined, bit));
        Some(places.iter().zip(outcomes).map(|(place, outcome)| (place, bit, outcome)).collect())
    }

    fn pack(&mut self, parts: &[Operand], kind: Type) -> Option<Value> {
        let ([low, high], 32 | 64) = (parts, kind.bits) else { return None };
        let [low, high] = [low, high].map(|part| self.read(part, Type::unsigned(kind.bits / 2)));
        if kind.bits == 64 {
            return Some(self.builder.pair(low, high));
        }
        let high = self.builder.binary_with(Shl, high, 16);
        Some(self.builder.binary(Or, low, high))
    }

    fn unpack<'i>(
        &mut self,
        parts: &'i [Operand],
        kind: Type,
        source: &Operand,
    ) -> Option<Vec<(&'i Operand, Type, Value)>> {
        let ([low, high], 32 | 64) = (parts, kind.bits) else { return None };
        let (whole, half) = (self.read(source, kind), Type::unsigned(kind.bits / 2));
        let halves = match kind.bits {
            64 => self.builder.halves(whole),
            _ => [whole, self.builder.binary_with(ShrU, whole, 16)],
        };
        Some(vec![(low, half, halves[0]), (high, half, halves[1])])
    }
}
