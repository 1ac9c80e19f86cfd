//! The variables that bodies name, with what they start out holding.

use crate::FunctionId;

/// A variable, as [`Symbol::Variable`](super::Symbol::Variable) names it.
#[derive(Clone, Debug, Default)]
pub struct Global {
    /// Its symbol.
    pub symbol: String,
    /// Its size.
    pub bytes: u64,
    /// Whether the host can ask for its address.
    pub host_can_write: bool,
    /// A vtable is never written. Its functions are in [`Module::tables`](crate::Module::tables).
    pub is_vtable: bool,
    /// The addresses in its initial value, by their offset, and the words that are not 0 if it `lists_numbers`.
    pub words: Vec<(i32, Initial)>,
    /// False for a large variable, and for one that the host can write.
    pub lists_numbers: bool,
}

/// Part of a variable's initial value.
#[derive(Clone, Debug)]
pub enum Initial {
    /// A 32-bit word.
    Number(u32),
    /// The address of a function.
    Function(FunctionId),
    /// The address of a variable, plus an offset if that is known.
    Address(String, Option<i32>),
}

impl Global {
    /// The symbol of the variable that stands for the addresses which the compiler keeps in a constant bank.
    pub fn bank_symbol(bank: u8) -> String {
        format!("c[{bank}]")
    }
}
