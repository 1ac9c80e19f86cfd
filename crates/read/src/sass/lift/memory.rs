//! Loads, stores and atomics, and the addresses of the frame.

use custack_model::body::Binary::{Add, And, Shl};
use custack_model::body::{Space, Symbol, Value, Width};

use super::machine::{Machine, width_if};
use crate::sass::instruction::{self, Access, Operand, Operation};
use crate::sass::volta::{SIZE_FIELD, UNIFORM_OPERAND};

/// The bytes that each value of a size field stands for, and whether they are signed.
const SIZES: [(u8, bool); 7] = [(1, false), (1, true), (2, false), (2, true), (4, false), (8, false), (16, false)];

impl Machine<'_> {
    pub fn memory(&mut self) -> Option<()> {
        let bits = self.at.bits;
        let size = SIZES.get(self.field(SIZE_FIELD, 3) as usize).copied();
        match self.at.operation() {
            // STG, STS
            0x186 => self.store(self.at.access(instruction::Space::Global, 64), bits.register(32), size?.0),
            0x188 => self.store(self.at.access(instruction::Space::Shared, 64), bits.register(32), size?.0),
            // ATOM, ATOMS, RED, ATOMG
            0x18a | 0x18b | 0x1a2 => self.atomic(instruction::Space::Generic),
            0x18c | 0x18d => self.atomic(instruction::Space::Shared),
            0x18e | 0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => self.atomic(instruction::Space::Global),
            _ => match self.at.memory()?.0 {
                Operation::Load(access) => self.load(access, size?),
                Operation::Store(access, stored) => self.store(access, stored, size?.0),
                _ => None,
            },
        }
    }

    /// A word of a constant bank.
    pub fn constant_word(&mut self, bank: u8, offset: u32) -> Value {
        let known = match bank {
            0 if offset == self.code.stack_top() => self.notes.entry_stack,
            0 if offset & !4 == self.code.local_window() => {
                let window = self.build.address(Symbol::Window(Space::Local));
                Some(self.build.halves(window)[usize::from(offset & 4 != 0)])
            }
            _ => self.context.constant(self.build, bank, offset),
        };
        known.unwrap_or_else(|| {
            let address = self.context.bank_address(self.build, bank, None, offset.into());
            self.build.load(Space::Constant, address, 4)
        })
    }

    /// What the stack pointer holds once `value` is written to it. Reserving or aligning the frame gives its start.
    pub fn stack_pointer(&mut self, value: Value) -> Value {
        let frame = self.build.address(Symbol::Frame);
        let start = self.build.low(frame);
        let (base, offset) = self.build.base_and_offset(value);
        if base == self.notes.entry_stack && (offset as i32) < 0 {
            let reserved = (offset as u32).wrapping_neg();
            let first = *self.notes.frame_bytes.get_or_insert(reserved);
            return self.build.binary_with(Add, start, first.wrapping_sub(reserved).into());
        }
        if self.build.constant_operand(And, value).is_some_and(|(aligned, _)| aligned == start) { start } else { value }
    }

    /// An address beyond the frame is that of an argument, in the caller's frame.
    fn local_address(&mut self, base: Value, offset: i32) -> Value {
        let frame = self.build.address(Symbol::Frame);
        let address = self.build.binary_with(Add, base, offset as u64);
        match (self.notes.entry_stack, self.notes.frame_bytes, self.build.base_and_offset(address)) {
            (Some(entry), Some(bytes), (Some(base), offset))
                if base == self.build.low(frame) && i64::from(offset as i32) >= bytes.into() =>
            {
                self.build.binary_with(Add, entry, offset - u64::from(bytes))
            }
            _ => address,
        }
    }

    /// Whether the register in a global or generic address is a pair.
    fn has_wide_base(&self) -> bool {
        match self.at.operation() {
            _ if !self.flag(UNIFORM_OPERAND) => self.flag(72),
            0x180 | 0x181 | 0x185 | 0x186 | 0x18e | 0x1a6 => self.flag(90),
            _ => self.at.sm >= 80 || self.flag(70),
        }
    }

    fn address(&mut self, access: Access) -> (Space, Value) {
        let (space, address) = match access.space {
            instruction::Space::Constant(bank) => {
                let index = self.read(access.base, Width::W32);
                let (index, added) = self.build.base_and_offset(index);
                let offset = i64::from(added as i32) + i64::from(access.offset);
                let address = match self.relocation.take() {
                    Some((symbol, _)) => {
                        let index = index.unwrap_or(self.word(0));
                        let index = self.build.extend(index, true);
                        let element = self.build.binary(Add, symbol, index);
                        self.build.binary_with(Add, element, offset as u64)
                    }
                    None => self.context.bank_address(self.build, bank, index, offset),
                };
                return (Space::Constant, address);
            }
            instruction::Space::Local | instruction::Space::Shared => {
                let is_local = access.space == instruction::Space::Local;
                let [base, index] = [access.base, access.index].map(|part| self.read(part, Width::W32));
                let scale = if is_local { 0 } else { [0, 2, 3, 4][self.field(78, 2) as usize] };
                let base = self.build.binary_with(Shl, base, scale);
                let sum = self.build.binary(Add, base, index);
                if is_local {
                    (Space::Local, self.local_address(sum, access.offset))
                } else {
                    (Space::Shared, self.build.binary_with(Add, sum, access.offset as u64))
                }
            }
            space => {
                let base = self.read(access.base, width_if(self.has_wide_base()));
                let (base, index) = (self.build.extend(base, false), self.read(access.index, Width::W64));
                let sum = self.build.binary(Add, base, index);
                let space = if space == instruction::Space::Global { Space::Global } else { Space::Generic };
                (space, self.build.binary_with(Add, sum, access.offset as u64))
            }
        };
        let Some((symbol, _)) = self.relocation.take() else { return (space, address) };
        let offset = self.build.extend(address, false);
        (space, self.build.binary(Add, symbol, offset))
    }

    fn load(&mut self, access: Access, (bytes, is_signed): (u8, bool)) -> Option<()> {
        let destination = self.at.register(16);
        if let (instruction::Space::Constant(bank), 4.., None) = (access.space, bytes, self.relocation) {
            let index = self.read(access.base, Width::W32);
            if let Some(index) = self.build[index].constant() {
                let offset = (index as u32).wrapping_add_signed(access.offset) & 0xff_ffff;
                for word in 0..u16::from(bytes / 4) {
                    let value = self.constant_word(bank, offset + 4 * u32::from(word));
                    self.write_at(destination, word, value);
                }
                return Some(());
            }
        }
        let (space, address) = self.address(access);
        // These two have a predicate operand that can keep them from reading.
        let may_not_read = matches!(space, Space::Global | Space::Generic) && self.field(64, 4) != 0;
        for part in 0..bytes.div_ceil(8) {
            let address = self.build.binary_with(Add, address, u64::from(part) * 8);
            let mut value = self.build.load(space, address, bytes.min(8));
            if is_signed {
                value = self.build.bit_field(value, 0, u32::from(bytes) * 8, true);
            }
            if may_not_read {
                value = self.build.unknown(self.build[value].width, &[value]);
            }
            self.write_at(destination, u16::from(part) * 2, value);
        }
        Some(())
    }

    fn store(&mut self, access: Access, stored: Operand, bytes: u8) -> Option<()> {
        let (space, address) = self.address(access);
        for part in 0..bytes.div_ceil(8) {
            let first = u16::from(part) * 2;
            let words: Vec<_> =
                (first..).take(if bytes >= 8 { 2 } else { 1 }).map(|at| self.word_of(stored, at)).collect();
            // This is how a function saves its caller's registers.
            if words.iter().all(|&word| self.is_undefined(word)) {
                continue;
            }
            let value = if let [low, high] = words[..] { self.build.pair(low, high) } else { words[0] };
            let address = self.build.binary_with(Add, address, u64::from(part) * 8);
            self.build.store(space, address, bytes.min(8), value);
        }
        Some(())
    }

    /// Loads the old value, and stores one that may come from it and from the operands.
    fn atomic(&mut self, space: instruction::Space) -> Option<()> {
        let operation = self.at.operation();
        let bytes: u8 = match (matches!(operation, 0x1a2 | 0x1a3 | 0x1a6), self.field(SIZE_FIELD, 4)) {
            // Floats: a pair of halves, or one float
            (true, 0 | 3 | 9 | 12) => 4,
            (true, 1 | 4 | 10 | 13 | 15) => 8,
            (true, _) => 16,
            (false, size) => [4, 4, 8, 4, if self.at.sm < 90 { 4 } else { 16 }, 8, 8, 16][size as usize % 8],
        };
        let compares = matches!(operation, 0x18b | 0x18d | 0x1a9);
        let mut access = self.at.access(space, 64);
        if self.at.sm >= 80 && space != instruction::Space::Shared {
            // The uniform register is the address where there is no other, and otherwise a descriptor.
            let is_address = self.flag(UNIFORM_OPERAND) && access.base == Operand::ZERO;
            access.index = if is_address { self.at.uniform_register(64) } else { Operand::ZERO };
        }
        access.offset = self.at.bits.signed(40, 24) as i32;
        let (space, address) = self.address(access);
        let sources = [32, 64].map(|field| self.at.bits.register(field));
        for part in 0..bytes.div_ceil(8) {
            let address = self.build.binary_with(Add, address, u64::from(part) * 8);
            let old = self.build.load(space, address, bytes.min(8));
            let mut inputs = vec![old];
            for &source in &sources[..1 + usize::from(compares)] {
                inputs.extend((0..u16::from(bytes / 4)).map(|word| self.word_of(source, word)));
            }
            let new = self.build.unknown(self.build[old].width, &inputs);
            self.build.store(space, address, bytes.min(8), new);
            // A compare-and-store gives back whether it stored, and a reduction gives back nothing.
            let result = if compares { self.build.unknown(self.build[old].width, &[old]) } else { old };
            if !matches!(operation, 0x18e | 0x1a6) {
                self.write_at(self.at.bits.register(16), u16::from(part) * 2, result);
            }
        }
        Some(())
    }
}
