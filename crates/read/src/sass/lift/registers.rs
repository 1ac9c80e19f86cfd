//! One numbering for the registers and the predicates.

use custack_model::body::Width;

use crate::sass::instruction::Register;

/// The predicates are numbered after the general and the uniform registers.
pub const PREDICATES: u16 = 2 * Register::UNIFORM;
pub const UNIFORM_PREDICATES: u16 = PREDICATES + 8;
pub const REGISTERS: usize = UNIFORM_PREDICATES as usize + 8;
/// The predicate that is always set.
pub const TRUE: u64 = 7;

pub fn width_of(register: Register) -> Width {
    if register.0 >= PREDICATES { Width::Bit } else { Width::W32 }
}
