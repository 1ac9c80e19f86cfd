//! Finds a function's convention from its code.
//!
//! The compiler's own routines, and the clones in a kernel's section that need no frame, keep to no standard. What they
//! read and write is taken from their code.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use custack_model::Arch;
use custack_model::body::{self, Builder, Symbol, Terminator, Value};

use super::context::{Context, Part};
use super::convention::{Convention, PASSED};
use super::machine::Machine;
use super::notes::{Footprint, Notes};
use super::registers::{PREDICATES, REGISTERS, UNIFORM_PREDICATES};
use crate::sass::instruction::{Operand, Register, Space};
use crate::sass::volta::{INSTRUCTION_BYTES, RET};
use crate::sass::{Code, Operation, Target};

impl Footprint {
    pub fn reading_everything(mut self) -> Self {
        if self.read.len() < PREDICATES.into() {
            self.read.extend(0..PREDICATES);
        }
        self
    }

    /// `None` before sm_70, and if the code is too large.
    fn of(code: Code, range: Range<u32>) -> Option<Self> {
        code.encoded(range.start)?;
        let mut notes = Notes { footprint: Some(Self::default()), ..Notes::default() };
        body::build(&[Vec::new()], REGISTERS, |builder, _| {
            let mut machine = Machine::new(builder, code, &Nowhere, &mut notes);
            for offset in code.offsets(range.clone()) {
                match code.instruction(offset).operation {
                    Operation::Branch(_) | Operation::Leave => _ = machine.condition(offset),
                    Operation::Switch => _ = machine.selector(offset),
                    _ => machine.step(offset, true),
                }
            }
            Terminator::Exit
        })?;
        notes.footprint
    }
}

/// A function's code, for finding its convention.
pub struct OwnCode<'c> {
    /// Its section.
    pub code: Code<'c>,
    /// Its place in that.
    pub range: Range<u32>,
    /// Whether its callers may have been compiled to suit it.
    pub is_private: bool,
}

impl OwnCode<'_> {
    /// `of_call` gives the convention of the call at an offset.
    pub fn convention(&self, of_call: impl Fn(u32, Target) -> Rc<Convention>) -> Convention {
        let Some(footprint) = Footprint::of(self.code, self.range.clone()) else { return Convention::unknown() };
        if self.keeps_to_standard(&footprint) {
            let mut standard = Convention::standard();
            standard.changed.extend(footprint.written.iter().filter(|&&number| !Register(number).survives_call()));
            return standard;
        }
        let leaves_by_branch = self.code.offsets(self.range.clone()).any(|offset| {
            matches!(self.code.instruction(offset).operation, Operation::Branch(label) if !self.range.contains(&label))
        });
        if footprint.writes_everything || leaves_by_branch {
            return Convention::unknown();
        }
        let Footprint { read: mut arguments, written: mut changed, calls, .. } = footprint;
        for (offset, target) in calls {
            let callee = of_call(offset, target);
            arguments.extend(&callee.arguments);
            changed.extend(&callee.changed);
        }
        changed.remove(&Register::STACK_POINTER.0);
        // A pointer may lead here all the same, and a register that only some paths write keeps its value on the others.
        let results: BTreeSet<_> = changed.iter().copied().chain(PASSED).collect();
        arguments.extend(&results);
        Convention { arguments, changed, results, division: None }
    }

    fn keeps_to_standard(&self, footprint: &Footprint) -> bool {
        let stack_pointer = Register::STACK_POINTER;
        let mut saved = BTreeSet::from([stack_pointer.0]);
        for offset in self.code.offsets(self.range.clone()) {
            match self.code.instruction(offset).operation {
                Operation::Store(access, Operand::Register(Register(first))) if access.space == Space::Local => {
                    saved.extend(first..first + access.words);
                }
                Operation::Leave => {
                    let encoded = self.code.encoded(offset).unwrap_or_default();
                    if encoded.operation() == RET && encoded.pointer() != Operand::Register(Register::LINK) {
                        return false;
                    }
                }
                _ => {}
            }
        }
        (!self.is_private || footprint.written.contains(&stack_pointer.0))
            && footprint.written.iter().all(|number| !Register(*number).survives_call() || saved.contains(number))
    }
}

/// The registers that the lifter takes an instruction to change, as nvdisasm names them. `None` where that is any.
///
/// This is here so that the lifter can be held against nvdisasm.
pub fn changed_registers(instruction: &[u8; 16], arch: Arch) -> Option<Vec<String>> {
    let footprint = Footprint::of(Code::new(instruction, arch)?, 0..INSTRUCTION_BYTES)?;
    let files = [(UNIFORM_PREDICATES, "UP"), (PREDICATES, "P"), (Register::UNIFORM, "UR"), (0, "R")];
    let name =
        |number: u16| files.iter().find_map(|(first, name)| Some(format!("{name}{}", number.checked_sub(*first)?)));
    (!footprint.writes_everything && footprint.calls.is_empty())
        .then(|| footprint.written.into_iter().filter_map(name).collect())
}

/// The context of code that is lifted only to see which registers it uses.
struct Nowhere;

impl Context for Nowhere {
    fn relocation(&self, _: &mut Builder, _: u32) -> Option<(Value, Part)> {
        None
    }

    fn constant(&self, _: &mut Builder, _: u8, _: u32) -> Option<Value> {
        None
    }

    fn bank_address(&self, builder: &mut Builder, bank: u8, _: Option<Value>, _: i64) -> Value {
        builder.address(Symbol::Bank(bank))
    }

    fn jump_table(&self, _: u32) -> &[u32] {
        &[]
    }

    fn function_table(&self) -> Option<u32> {
        None
    }

    fn function_at(&self, _: &mut Builder, _: u32) -> Option<Value> {
        None
    }

    fn convention(&self, _: u32, _: Target) -> Rc<Convention> {
        Rc::default()
    }

    fn address(&self, offset: u32) -> u64 {
        offset.into()
    }
}
