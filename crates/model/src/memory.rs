//! Where memory goes: constant banks, variables, and the traffic to a thread's local memory.

use serde::Serialize;

/// The bytes in each constant bank, by the bank's number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConstantBanks(Vec<(u32, u64)>);

impl ConstantBanks {
    /// Adds `bytes` to a bank.
    pub fn add(&mut self, bank: u32, bytes: u64) {
        match self.0.binary_search_by_key(&bank, |(bank, _)| *bank) {
            Ok(at) => self.0[at].1 = self.0[at].1.saturating_add(bytes),
            Err(at) => {
                // There is one of these for each kernel, and most hold one bank.
                self.0.reserve_exact(1);
                self.0.insert(at, (bank, bytes));
            }
        }
    }

    /// The bytes in a bank, if it is there.
    pub fn get(&self, wanted: u32) -> Option<u64> {
        self.iter().find(|(bank, _)| *bank == wanted).map(|(_, bytes)| bytes)
    }

    /// Each bank and its bytes, in order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        self.0.iter().copied()
    }
}

impl FromIterator<(u32, u64)> for ConstantBanks {
    fn from_iter<I: IntoIterator<Item = (u32, u64)>>(pairs: I) -> Self {
        let mut banks = Self::default();
        pairs.into_iter().for_each(|(bank, bytes)| banks.add(bank, bytes));
        banks
    }
}

impl Serialize for ConstantBanks {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// The memory that all the kernels of a module share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct ModuleMemory {
    /// `__device__` and `__managed__` variables, strings and vtables.
    pub global_bytes: Option<u64>,
    /// `__constant__` variables, and the compiler's table of addresses.
    pub constant_banks: ConstantBanks,
}

/// The memory that a variable lives in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    /// One copy for each block.
    Shared,
    /// In a constant bank.
    Constant,
    /// One copy for the module.
    Global,
}

/// A variable that takes room on the GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// As the input has it.
    pub symbol: String,
    /// Where it lives.
    pub storage: Storage,
    /// Its size.
    pub bytes: u64,
}

/// Why an instruction loads from or stores to local memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The compiler ran out of registers.
    Spill,
    /// The same, but it was allowed to put the register in shared memory.
    SharedSpill,
    /// A function saves its caller's register, or puts it back.
    Save,
    /// The program's own data: an array, an object whose address is taken, or arguments on the stack.
    Data,
    /// A spill or the program's data. The toolkit did not record which.
    Unrecorded,
}

/// One load or store of local memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalAccess {
    /// Where it is, in the terms of its function's [`SourceMap`](super::SourceMap).
    pub address: u64,
    /// Why it is there.
    pub purpose: Purpose,
    /// Whether it writes.
    pub is_store: bool,
    /// What it moves, for each thread.
    pub bytes: u32,
    /// Whether its function can run it more than once in a call. `None` where a jump's labels are not known.
    pub in_loop: Option<bool>,
}
