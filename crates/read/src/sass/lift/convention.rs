//! How a call uses the registers.

use std::collections::BTreeSet;
use std::ops::Range;

use custack_model::body::Binary;

use super::registers::REGISTERS;
use crate::sass::instruction::Register;

/// The registers of the standard convention that hold arguments, and then results.
pub const PASSED: Range<u16> = 4..16;

/// The registers that a function takes, changes and gives back, by number.
#[derive(Clone, Default)]
pub struct Convention {
    pub(super) arguments: BTreeSet<u16>,
    pub(super) changed: BTreeSet<u16>,
    /// Any other register that it changes holds nothing that the caller may use.
    pub(super) results: BTreeSet<u16>,
    /// What it computes of two 64-bit arguments, if it is one of the compiler's routines for that.
    pub(super) division: Option<Binary>,
}

impl Convention {
    /// That of calls through pointers and between objects. The callee may change more, but the compiler reads any other
    /// register afterwards only where it knows that this one doesn't.
    pub fn standard() -> Self {
        let arguments = PASSED.chain([Register::STACK_POINTER.0]).collect();
        Self { arguments, changed: PASSED.collect(), results: PASSED.collect(), division: None }
    }

    /// That of a function of which nothing is known.
    pub fn unknown() -> Self {
        let changed: BTreeSet<_> = every_register().filter(|&number| number != Register::STACK_POINTER.0).collect();
        Self { arguments: every_register().collect(), results: changed.clone(), changed, division: None }
    }

    /// Notes what the function computes, if this is the symbol of a routine that is called from other sections.
    pub fn of_symbol(self, symbol: &str) -> Self {
        let division = match symbol {
            "__cuda_sm20_div_u64" => Some(Binary::DivU),
            "__cuda_sm20_div_s64" => Some(Binary::DivS),
            "__cuda_sm20_rem_u64" => Some(Binary::RemU),
            "__cuda_sm20_rem_s64" => Some(Binary::RemS),
            _ => None,
        };
        Self { division, ..self }
    }
}

fn every_register() -> Range<u16> {
    0..REGISTERS as u16
}
