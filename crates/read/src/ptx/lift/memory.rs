//! Loads, stores and calls, and the parameters that go with calls.

use custack_model::body::Binary::{Add, And, Or, Shl, ShrU};
use custack_model::body::{Port, Register, Space, Symbol, Terminator, Value, Width};

use super::decode::Instruction;
use super::emitter::Emitter;
use super::operand::{Operand, Param, Type};

/// Where an access goes.
#[derive(Clone, Copy)]
enum Place {
    /// This many bytes into a parameter that is kept in registers.
    Param(Param, u64),
    Memory(Space, Value),
}

impl Emitter<'_, '_> {
    /// `None` if the instruction is no call, and no access that is understood.
    pub fn access(&mut self, instruction: &Instruction) -> Option<()> {
        let modifiers = &instruction.modifiers;
        let kind = modifiers.iter().find_map(|modifier| Type::moved(modifier)).filter(|kind| kind.bits >= 8);
        match (instruction.operation, &instruction.operands[..], kind) {
            (b"call", operands, _) => self.call(instruction.at as u64, operands),
            (b"ld" | b"ldu", [values, Operand::Memory(base, offset), ..], Some(kind))
                if is_whole(modifiers, values) =>
            {
                // An earlier element may overwrite the register that holds the address.
                let places = self.places(modifiers, base, *offset, kind, values.items().len());
                for (destination, place) in values.items().iter().zip(places) {
                    let value = self.load(place, kind);
                    self.write(destination, kind, value, None);
                }
            }
            (
                b"st",
                [Operand::Memory(base, offset), values]
                | [Operand::Memory(base, offset), values, Operand::Register(..)],
                Some(kind),
            ) if is_whole(modifiers, values) && !modifiers.iter().any(|it| matches!(*it, b"async" | b"bulk")) => {
                let places = self.places(modifiers, base, *offset, kind, values.items().len());
                for (source, place) in values.items().iter().zip(places) {
                    let value = self.read(source, kind);
                    self.store(place, kind, value);
                }
            }
            (b"st", [Operand::Memory(base, _), values @ ..], _) if let Operand::Param(param) = **base => {
                let inputs = self.inputs(values);
                self.overwrite(param, &inputs);
                return None;
            }
            _ => return None,
        }
        Some(())
    }

    pub fn address(&mut self, symbol: Symbol, offset: u64) -> Value {
        let start = self.builder.address(symbol);
        self.builder.binary_with(Add, start, offset)
    }

    fn places(&mut self, modifiers: &[&[u8]], base: &Operand, offset: u64, kind: Type, count: usize) -> Vec<Place> {
        let space = modifiers.iter().find_map(|modifier| match *modifier {
            b"global" => Some(Space::Global),
            b"shared" => Some(Space::Shared),
            b"const" => Some(Space::Constant),
            b"param" if self.code.is_kernel => Some(Space::Constant),
            b"param" | b"local" => Some(Space::Local),
            _ => None,
        });
        let place = |index| {
            let offset = offset.wrapping_add(index * u64::from(kind.bits / 8));
            let bits = match *base {
                Operand::Param(param) => return self.param_place(param, offset),
                Operand::Register(_, ..=32) => 32,
                _ => 64,
            };
            let base = self.read(base, Type::unsigned(bits));
            Place::Memory(space.unwrap_or(Space::Generic), self.builder.binary_with(Add, base, offset))
        };
        (0..count as u64).map(place).collect()
    }

    fn param_place(&mut self, param: Param, offset: u64) -> Place {
        match self.code.in_frame.contains(&param.first) {
            true => Place::Memory(Space::Local, self.address(Symbol::Frame, param.frame_offset.wrapping_add(offset))),
            false => Place::Param(param, offset),
        }
    }

    fn load(&mut self, place: Place, kind: Type) -> Value {
        let (param, offset) = match place {
            Place::Memory(space, address) => return self.builder.load(space, address, (kind.bits / 8) as u8),
            Place::Param(param, offset) => (param, offset),
        };
        let Some(register) = word_of(param, offset, kind) else {
            let words = self.words(&Operand::Param(param));
            return self.builder.unknown(kind.width(), &words);
        };
        let low = self.builder.get(register, Width::W32);
        if kind.bits < 64 {
            return self.builder.binary_with(ShrU, low, offset % 4 * 8);
        }
        let high = self.builder.get(Register(register.0 + 1), Width::W32);
        self.builder.pair(low, high)
    }

    fn store(&mut self, place: Place, kind: Type, value: Value) {
        let (param, offset) = match place {
            Place::Memory(space, address) => return self.builder.store(space, address, (kind.bits / 8) as u8, value),
            Place::Param(param, offset) => (param, offset),
        };
        let Some(register) = word_of(param, offset, kind) else { return self.overwrite(param, &[value]) };
        let words = match kind.bits {
            64 => self.builder.halves(value).to_vec(),
            32 => vec![value],
            _ => {
                let (shift, old) = (offset % 4 * 8, self.builder.get(register, Width::W32));
                let mask = ((1 << kind.bits) - 1) << shift;
                let shifted = self.builder.binary_with(Shl, value, shift);
                let (new, kept) =
                    (self.builder.binary_with(And, shifted, mask), self.builder.binary_with(And, old, !mask));
                vec![self.builder.binary(Or, kept, new)]
            }
        };
        (register.0..).zip(words).for_each(|(register, word)| self.builder.set(Register(register), word));
    }

    /// Makes all of a parameter unknown.
    fn overwrite(&mut self, param: Param, inputs: &[Value]) {
        let inputs = [&self.words(&Operand::Param(param)), inputs].concat();
        let all = self.builder.unknown(Width::W32, &inputs);
        let words: Vec<_> = (0..param.words).map(|_| self.builder.unknown(Width::W32, &[all])).collect();
        self.set_words(&Operand::Param(param), &words);
    }

    fn words(&mut self, operand: &Operand) -> Vec<Value> {
        let word = Type::from(Width::W32);
        match *operand {
            Operand::Param(param) => {
                let load = |index| {
                    let place = self.param_place(param, 4 * u64::from(index));
                    self.load(place, word)
                };
                (0..param.words).map(load).collect()
            }
            Operand::Register(_, 64) => {
                let whole = self.read(operand, Width::W64.into());
                self.builder.halves(whole).to_vec()
            }
            _ => vec![self.read(operand, word)],
        }
    }

    fn set_words(&mut self, operand: &Operand, words: &[Value]) {
        match (operand, words) {
            (&Operand::Param(param), _) => {
                for (offset, &word) in (0..).step_by(4).zip(words) {
                    let place = self.param_place(param, offset);
                    self.store(place, Width::W32.into(), word);
                }
            }
            (Operand::Register(_, 64), &[low, high]) => {
                let whole = self.builder.pair(low, high);
                self.write(operand, Width::W64.into(), whole, None);
            }
            (Operand::Register(..), &[word]) => self.write(operand, Width::W32.into(), word, None),
            _ => self.clobber(operand, words, None),
        }
    }

    fn gather(&mut self, operands: &[Operand]) -> Vec<(Port, Value)> {
        ports(operands).flat_map(|(operand, ports)| ports.into_iter().zip(self.words(operand))).collect()
    }

    pub fn receive_arguments(&mut self) {
        for (parameter, ports) in ports(&self.code.parameters).filter(|_| !self.code.is_kernel) {
            let words: Vec<_> = ports.into_iter().map(|port| self.builder.argument(port)).collect();
            self.set_words(parameter, &words);
        }
    }

    pub fn return_results(&mut self) -> Terminator {
        if self.code.is_kernel {
            return Terminator::Exit;
        }
        let results = self.gather(&self.code.results);
        Terminator::Return(self.builder.pass(&results))
    }

    /// `(RESULTS), TARGET, (ARGUMENTS), TARGETS`, where only the target is always there.
    fn call(&mut self, address: u64, operands: &[Operand]) {
        let (results, rest) = match operands {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            _ => (&[][..], operands),
        };
        let arguments = if let [_, Operand::List(arguments), ..] = rest { &arguments[..] } else { &[] };
        let target = self.read(rest.first().unwrap_or(&Operand::Unknown(Vec::new())), Width::W64.into());
        let mut passed = self.gather(arguments);
        // Arguments without a port still reach the callee.
        let unplaced = self.inputs(&arguments[ports(arguments).count()..]);
        if !unplaced.is_empty() {
            passed.push((Port(u16::MAX - 1), self.builder.unknown(Width::W32, &unplaced)));
        }
        let call = self.builder.call(address, target, &passed);
        for (result, ports) in ports(results) {
            let words: Vec<_> = ports.into_iter().map(|port| self.builder.result(call, port)).collect();
            self.set_words(result, &words);
        }
        results.iter().skip(ports(results).count()).for_each(|result| match *result {
            Operand::Param(param) => self.overwrite(param, &[]),
            _ => self.clobber(result, &[], None),
        });
    }
}

/// Whether a vector access has a list of its elements, rather than a vector register.
fn is_whole(modifiers: &[&[u8]], values: &Operand) -> bool {
    matches!(values, Operand::List(_)) || !modifiers.iter().any(|modifier| matches!(modifier, [b'v', b'0'..=b'9', ..]))
}

/// The register that holds the start of an aligned value inside a parameter.
fn word_of(param: Param, offset: u64, kind: Type) -> Option<Register> {
    let bytes = u64::from(kind.bits / 8);
    let fits = offset.is_multiple_of(bytes.min(4)) && offset.checked_add(bytes)? <= 4 * u64::from(param.words);
    fits.then(|| Register(param.first.0 + (offset / 4) as u32))
}

/// The ports of each argument or result, up to the first whose size only the callee knows. A value of several words
/// starts at an even port.
fn ports(operands: &[Operand]) -> impl Iterator<Item = (&Operand, Vec<Port>)> {
    const MAX_PORTS: u32 = 1 << 15;
    operands.iter().scan(0_u32, |next, operand| {
        let words = match *operand {
            Operand::Param(param) => param.words,
            Operand::Register(_, bits) => bits.div_ceil(32),
            _ => return None,
        };
        let first = next.next_multiple_of(words.clamp(1, 2));
        *next = first + words;
        (*next <= MAX_PORTS).then(|| (operand, (first..*next).map(|port| Port(port as u16)).collect()))
    })
}
