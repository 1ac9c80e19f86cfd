//! The instructions whose results are not modelled: what they may read, and what they may write.

use custack_model::body::Binary::{Add, And, MinU};
use custack_model::body::{Value, Width};

use super::machine::Machine;
use super::registers::{REGISTERS, width_of};
use crate::sass::instruction::{Instruction, Operation, Register, result};
use crate::sass::volta::Encoded;

/// Whether an instruction that is no call may change memory.
pub fn may_write_memory(encoded: &Encoded, operation: Operation) -> bool {
    let is_texture = matches!(encoded.operation(), 0x160..=0x171);
    (matches!(operation, Operation::Store(..) | Operation::Unknown) && !is_texture)
        || has_odd_results(encoded.operation())
        || matches!(
            encoded.operation(),
            0x044 | 0x17f | 0x185..=0x188 | 0x18a..=0x18e | 0x1a2..=0x1a9 | 0x1ae | 0x1b0..=0x1b7 | 0x1ba..=0x1bd
        )
}

/// SYNCS, USETMAXREG and UTCATOMSWS, of whose results the decoder knows only that none is the stack pointer.
fn has_odd_results(operation: u16) -> bool {
    matches!(operation, 0x1b1 | 0x1c8 | 0x1e3)
}

/// Whether its result is a float, or comes from the hardware. No address or count passes through those, but for a
/// wide integer that is converted.
fn ignores_operands(operation: u16) -> bool {
    matches!(operation, 0x005 | 0x006 | 0x009 | 0x00a | 0x020..=0x023 | 0x028..=0x02b | 0x030..=0x033 | 0x03e | 0x040)
        || matches!(operation, 0x045 | 0x104..=0x108 | 0x110 | 0x111 | 0x113 | 0x119 | 0x11c | 0x14e | 0x155 | 0x1c3)
}

impl Machine<'_> {
    pub fn opaque(&mut self, instruction: Instruction) {
        let operation = self.at.operation();
        let writes_memory = may_write_memory(&self.at, instruction.operation);
        let mut written = Vec::from_iter(instruction.result);
        if let 0x160..=0x171 = operation {
            // A texture's four channels go to two pairs of registers.
            let pairs = [16, 64].map(|field| result(self.at.bits.register(field), 2));
            written = pairs.into_iter().flatten().collect();
        } else if instruction.operation == Operation::Unknown || has_odd_results(operation) {
            return self.forget_everything();
        } else if writes_memory {
            let operands = self.all_registers();
            self.build.unknown_effect(operands);
        }
        for (first, most) in written {
            let count = if self.writes_one_word() { 1 } else { most };
            let operands = if ignores_operands(operation) { Vec::new() } else { self.possible_operands(count) };
            for register in (first.0..first.0 + count).map(Register) {
                // The decoder knows only the widest result that an instruction may have.
                let old = (register != first).then(|| self.get(register));
                let value = self.build.unknown(Width::W32, &[&operands[..], old.as_slice()].concat());
                self.note_estimate(value);
                let value = self.within_range(value);
                self.results.push((register, value));
            }
        }
    }

    /// Whether the result is narrower than the decoder allows for.
    fn writes_one_word(&self) -> bool {
        match self.at.operation() {
            // CS2R
            0x005 => !self.flag(80),
            // VOTEU, UPRMT, UBMSK, UFLO, UBREV, UPOPC, R2UR, S2UR, REDUX
            0x086 | 0x096 | 0x09b | 0x0bd..=0x0bf | 0x0ca | 0x1c2..=0x1c4 => true,
            _ => false,
        }
    }

    fn possible_operands(&mut self, words: u16) -> Vec<Value> {
        let sources = match self.at.operation() {
            // SHFL, MATCH, R2UR, REDUX
            0x189 | 0x1a1 | 0x0ca | 0x1c2 | 0x1c4 => vec![self.at.bits.register(24)],
            // FLO, BREV, POPC, and I2F of 64 bits
            0x100 | 0x101 | 0x109 | 0x112 | 0x0bd..=0x0bf => vec![self.at.flexible()],
            _ => vec![self.at.register(24), self.at.flexible(), self.at.register(64)],
        };
        let each_word = sources.into_iter().flat_map(|source| (0..words).map(move |word| (source, word)));
        each_word.map(|(source, word)| self.word_of(source, word)).collect()
    }

    /// Keeps what is known of the size of a count of bits, or of a thread's number.
    fn within_range(&mut self, value: Value) -> Value {
        match (self.at.operation(), self.field(72, 8)) {
            // POPC, UPOPC
            (0x109 | 0x0bf, _) => self.build.binary_with(MinU, value, 32),
            // FLO and UFLO, which give -1 where there is no bit to find
            (0x100 | 0x0bd, _) => {
                let one_more = self.build.binary_with(MinU, value, 32);
                self.build.binary_with(Add, one_more, u64::MAX)
            }
            // S2R of the lane, and of the thread's index in x, y or z
            (0x119, 0) => self.build.binary_with(And, value, 31),
            (0x119, 33..=35) => self.build.binary_with(And, value, 1023),
            _ => value,
        }
    }

    fn all_registers(&mut self) -> Vec<Value> {
        let footprint = self.notes.footprint.take();
        let mut values: Vec<_> = (0..2 * Register::UNIFORM).map(|number| self.get(Register(number))).collect();
        self.notes.footprint = footprint.map(|footprint| footprint.reading_everything());
        values.retain(|&value| !self.is_undefined(value));
        values
    }

    fn forget_everything(&mut self) {
        if let Some(footprint) = &mut self.notes.footprint {
            footprint.writes_everything = true;
            return;
        }
        let operands = self.all_registers();
        self.build.unknown_effect(operands);
        // The frame is not understood either if the stack pointer is among its results.
        for register in (0..REGISTERS as u16).map(Register).filter(|&register| register != Register::STACK_POINTER) {
            let value = self.build.unknown(width_of(register), &[]);
            self.results.push((register, value));
        }
    }

    /// The predicates that the instruction may write.
    pub fn written_predicates(&self) -> Vec<Register> {
        let (sm, operation) = (self.at.sm, self.at.operation());
        let fields: &[u32] = match operation {
            0x004 | 0x084 => return self.picked_predicates().map(|(register, _)| register).collect(),
            0x00b..=0x00d | 0x010 | 0x01c..=0x01f | 0x02a | 0x034 | 0x053 | 0x085 | 0x08c | 0x090 | 0x097 => &[81, 84],
            0x09c..=0x09f => &[81, 84],
            0x017 if self.at.has_wide_integers() => &[81, 84],
            0x048 if sm < 120 => &[81, 84],
            0x035 if self.at.has_wide_integers() => &[81],
            0x180 | 0x184 if sm < 80 && self.flag(87) => &[81],
            0x18d if sm >= 100 => &[81],
            0x006 | 0x011 | 0x012 | 0x014 | 0x015 | 0x025 | 0x027 | 0x02f | 0x086 | 0x091 | 0x092 | 0x0a5 | 0x0a6 => {
                &[81]
            }
            0x0bc | 0x0bd | 0x0ca | 0x100 | 0x102 | 0x160..=0x168 | 0x16c..=0x16e | 0x181 | 0x189..=0x18b => &[81],
            0x1a1..=0x1a3 | 0x1a8..=0x1aa | 0x1c2 => &[81],
            // B2R.RESULT, which gives the vote of a barrier
            0x11c if self.field(78, 2) != 0 => &[81],
            _ => &[],
        };
        // VOTEU is guarded by a thread's own predicate, and writes a uniform one.
        let is_uniform = self.at.is_uniform() || operation == 0x086;
        fields.iter().filter_map(|&field| self.predicate_register(is_uniform, field)).collect()
    }
}
