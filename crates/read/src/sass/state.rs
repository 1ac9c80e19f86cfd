//! What is known of the registers and the frame at one point of a function.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::instruction::Register;
use super::stack_offset::{Slot, StackOffset};
use super::value::{AbstractValue, Place, Value};

/// How many words of the frame are remembered, so that the cost stays linear in a function that fills a large array.
const MAX_SLOTS: usize = 256;

#[derive(Clone, PartialEq)]
pub struct State {
    /// A register that is missing holds an unknown value.
    registers: FxHashMap<Register, Value>,
    /// A slot that is missing holds whatever other code left there, which may be a vtable pointer.
    slots: FxHashMap<Slot, Value>,
    /// Set once a store went unrecorded. A missing slot then holds an unknown value.
    has_lost_slots: bool,
    tracked: Tracked,
}

/// Which values are remembered. Any other counts as unknown.
#[derive(Clone, Copy, PartialEq)]
pub enum Tracked {
    Everything,
    /// They are few, so the state is quick to copy and to merge.
    StackAddresses,
}

impl State {
    pub fn new(stack_pointer: Value, tracked: Tracked) -> Self {
        let has_lost_slots = tracked == Tracked::StackAddresses;
        let mut state = Self { registers: FxHashMap::default(), slots: FxHashMap::default(), has_lost_slots, tracked };
        state.set(Register::STACK_POINTER, stack_pointer);
        state
    }

    pub fn get(&self, register: Register) -> Value {
        self.registers.get(&register).cloned().unwrap_or(Value::Unknown)
    }

    fn ignores(&self, value: &Value) -> bool {
        self.tracked == Tracked::StackAddresses && !matches!(value, Value::Stack(_))
    }

    pub fn set(&mut self, register: Register, value: Value) {
        match value {
            _ if value == Value::Unknown || self.ignores(&value) => self.registers.remove(&register),
            _ => self.registers.insert(register, value),
        };
    }

    fn missing_slot(&self) -> Value {
        if self.has_lost_slots { Value::Unknown } else { Value::loaded(Place::Anywhere) }
    }

    pub fn load(&self, address: StackOffset) -> Value {
        let Some(slot) = address.slot() else { return Value::Unknown };
        let has_alias = || self.slots.keys().any(|&other| slot.may_alias(other));
        self.slots.get(&slot).cloned().unwrap_or_else(|| if has_alias() { Value::Unknown } else { self.missing_slot() })
    }

    pub fn store(&mut self, slot: Slot, value: Value) {
        for (_, alias) in self.slots.iter_mut().filter(|(other, _)| slot.may_alias(**other)) {
            *alias = match alias {
                Value::Stack(depth) => Value::Stack(depth.inexact()),
                _ => Value::Unknown,
            };
        }
        if self.ignores(&value) {
            self.slots.remove(&slot);
        } else if self.slots.len() < MAX_SLOTS || self.slots.contains_key(&slot) {
            self.slots.insert(slot, value);
        } else {
            self.has_lost_slots = true;
        }
    }

    /// After code that may have written any register that `survives` does not vouch for.
    pub fn forget_registers(&mut self, survives: impl Fn(Register) -> bool) {
        self.registers.retain(|&register, value| survives(register) || survives_clobber(register, value));
    }

    /// After code that may have written this register.
    pub fn forget_register(&mut self, register: Register) {
        if self.registers.get_mut(&register).is_some_and(|value| !survives_clobber(register, value)) {
            self.registers.remove(&register);
        }
    }

    /// After code that may have written any variable of the frame. No variable can hold what `is_private` accepts.
    pub fn forget_slots(&mut self, is_private: impl Fn(AbstractValue) -> bool) {
        let overwritten = Value::loaded(Place::Anywhere);
        self.slots.retain(|_, value| {
            let all =
                |test: &dyn Fn(AbstractValue) -> bool| value.origins().is_some_and(|all| all.iter().copied().all(test));
            if all(&|origin| matches!(origin, AbstractValue::Number(_) | AbstractValue::Loaded(_, 0))) {
                return false;
            }
            // A spilled pointer into the middle of a vtable must not come back looking like one to its start.
            *value = match &*value {
                _ if all(&is_private) => return true,
                Value::Stack(depth) => Value::Stack(depth.inexact()),
                other => other.join(&overwritten),
            };
            true
        });
    }

    /// Takes in another way to get here, and says whether that lost anything. `closes_loop` makes growth final.
    pub fn merge(&mut self, other: &Self, closes_loop: bool) -> bool {
        let mut changed = merge(&mut self.registers, &other.registers, [Value::Unknown, Value::Unknown], closes_loop);
        let missing = [self.missing_slot(), other.missing_slot()];
        changed |= merge(&mut self.slots, &other.slots, missing, closes_loop);
        changed |= other.has_lost_slots && !self.has_lost_slots;
        self.has_lost_slots |= other.has_lost_slots;
        changed
    }
}

/// A stack address stays, as a limit: the compiler saves the stack pointer only where it will be kept.
fn survives_clobber(register: Register, value: &mut Value) -> bool {
    match value {
        _ if register == Register::STACK_POINTER => true,
        Value::Stack(depth) => {
            *depth = depth.inexact();
            true
        }
        _ => false,
    }
}

/// `missing` is what a key that is absent stands for, in `ours` and in `theirs`.
fn merge<K: Copy + Eq + Hash>(
    ours: &mut FxHashMap<K, Value>,
    theirs: &FxHashMap<K, Value>,
    [our_missing, their_missing]: [Value; 2],
    closes_loop: bool,
) -> bool {
    if our_missing != Value::Unknown {
        for &key in theirs.keys() {
            ours.entry(key).or_insert_with(|| our_missing.clone());
        }
    }
    let mut changed = false;
    ours.retain(|key, value| {
        let merged = match (&*value, theirs.get(key).unwrap_or(&their_missing)) {
            (ours, theirs) if ours == theirs => return true,
            (Value::Stack(ours), Value::Stack(theirs)) if closes_loop => Value::Stack(ours.widened(*theirs)),
            (ours, theirs) => ours.join(theirs),
        };
        changed |= merged != *value;
        *value = merged;
        // A value that equals what an absent key stands for is dropped, since every block has a copy of the state.
        *value != Value::Unknown || our_missing != Value::Unknown
    });
    changed
}
