//! Calls, and the evidence for where a call through a pointer can go.

use std::borrow::Cow;

use super::FunctionId;

/// One call instruction.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    /// Where it is, in the terms of the caller's [`SourceMap`](super::SourceMap).
    pub address: u64,
    /// Where it goes.
    pub callee: Callee<'a>,
}

/// Where a call goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Callee<'a> {
    /// To this function.
    Direct(FunctionId),
    /// Through a pointer.
    Indirect(Box<IndirectCall<'a>>),
    /// To an address where the input has no function.
    Unresolved,
}

impl<'a> Callee<'a> {
    /// What is known of the pointer, if the call is through one.
    pub fn pointer(&self) -> Option<&IndirectCall<'a>> {
        match self {
            Self::Indirect(call) => Some(call),
            Self::Direct(_) | Self::Unresolved => None,
        }
    }

    /// The function, if the call is direct.
    pub fn direct(&self) -> Option<FunctionId> {
        match self {
            Self::Direct(function) => Some(*function),
            Self::Indirect(_) | Self::Unresolved => None,
        }
    }
}

/// The part of a module in which a function pointer means something.
///
/// Whole-program code gives each kernel its own clones of the functions that it may call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// Everywhere.
    #[default]
    Module,
    /// In this kernel and its clones.
    Kernel(FunctionId),
}

/// What the input proves about a call through a pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndirectCall<'a> {
    /// It reaches the functions of this scope, and those of the module's.
    pub scope: Scope,
    /// The callee has one of these machine prototypes. Empty where they are not recorded.
    pub prototypes: Vec<Cow<'a, str>>,
    /// The pointer comes from one of these places. Never empty.
    pub sources: Vec<PointerSource<'a>>,
}

/// Where a called pointer comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PointerSource<'a> {
    /// It is a constant.
    Function(FunctionId),
    /// It is read from this variable, at an offset if that is known. The program may have written the variable since it
    /// was initialised.
    Variable(Cow<'a, str>, Option<u64>),
    /// It is read this many bytes past a pointer that was itself read from memory: a vtable slot, or a field of a
    /// struct of pointers.
    Slot(i64),
    /// Anywhere.
    Unknown,
}

/// How a function's address gets into pointers.
#[derive(Clone, Debug, Default)]
pub struct AddressTaken<'a> {
    /// Where those pointers can be called.
    pub scope: Scope,
    /// Its machine prototype, where that is recorded.
    pub prototype: Option<Cow<'a, str>>,
    /// Whether vtables are proved to be the only data that holds the address.
    pub only_in_vtables: bool,
}

/// A variable that is initialised with the addresses of functions.
#[derive(Clone, Debug)]
pub struct Table<'a> {
    /// The variable.
    pub symbol: Cow<'a, str>,
    /// The scope of the functions in it.
    pub scope: Scope,
    /// The functions in it.
    pub entries: Vec<TableEntry>,
    /// Whether each of its words starts out as one of them.
    pub is_full: bool,
}

/// A function in a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableEntry {
    /// The function.
    pub function: FunctionId,
    /// Its offset in the variable, if that is known.
    pub offset: Option<u64>,
    /// In a vtable, the bytes from where an object's vtable pointer points. An entry is repeated for each slot that it
    /// could be.
    pub slot: Option<i64>,
}
