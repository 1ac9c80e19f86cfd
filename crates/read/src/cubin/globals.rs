//! Describes a cubin's variables for the analyses that follow pointers.

use std::collections::BTreeMap;

use custack_model::body::{Global, Initial};
use custack_model::{FunctionId, names};

use super::Cubin;
use super::data::{Region, Variable};
use super::elf::{Relocation, words};
use crate::vtable::is_vtable;

/// The numbers in a larger variable are not listed.
const MAX_LISTED_BYTES: u64 = 4096;

/// `None` where a vtable can't be told by its symbol, or lies in a constant bank, where its address is a bare number.
pub fn read(cubin: &Cubin, ids: &[Option<FunctionId>]) -> Option<Vec<Global>> {
    let mut globals: BTreeMap<String, Global> = BTreeMap::new();
    for region in &cubin.data().regions {
        let mut own: Vec<_> = region.variables.iter().map(|variable| describe(region, variable)).collect();
        // The compiler's own addresses, which the host can't ask for
        let bank = Global::bank_symbol(region.bank.unwrap_or(0));
        let unnamed = globals.entry(bank.clone()).or_insert(Global { symbol: bank, ..Global::default() });
        for &relocation in &region.relocations {
            let (global, start) = match region.variable_index(relocation.offset) {
                Some(index) => (&mut own[index], region.variables[index].symbol.value),
                None if region.bank.is_some() => (&mut *unnamed, 0),
                None => return None,
            };
            global.words.push(((relocation.offset - start) as i32, address(cubin, ids, region, relocation)));
        }
        for global in own {
            if global.is_vtable && (region.bank.is_some() || globals.contains_key(&global.symbol)) {
                return None;
            }
            match globals.get_mut(&global.symbol) {
                Some(namesake) => {
                    let words = [std::mem::take(&mut namesake.words), global.words].concat();
                    *namesake = Global { symbol: global.symbol, words, ..open() };
                }
                None => drop(globals.insert(global.symbol.clone(), global)),
            }
        }
    }
    // Shared memory, textures, and what the driver supplies
    for symbol in cubin.elf.symbols().filter(|symbol| symbol.is_variable() || symbol.section == 0) {
        let name = cubin.elf.name(symbol).into_owned();
        globals.entry(name.clone()).or_insert(Global { symbol: name, ..open() });
    }
    Some(globals.into_values().collect())
}

fn open() -> Global {
    Global { host_can_write: true, ..Global::default() }
}

fn describe(region: &Region, variable: &Variable) -> Global {
    // The host's code can't name a function's static variable, nor what the compiler makes for itself.
    let symbol = names::strip_clone_prefix(&variable.name);
    let is_numbered = variable.name.rsplit_once('$').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
    let is_hidden = (is_numbered && ["$str", "_$_", "__", "_Z"].iter().any(|it| variable.name.starts_with(it)))
        || ["_ZZ", "_ZT", "__const__Z"].iter().any(|prefix| symbol.starts_with(prefix));
    let (bytes, is_vtable) = (variable.symbol.size, is_vtable(symbol));
    // Which of its words can start a pointer is not known of a variable that is aligned for none, so it is not followed.
    let host_can_write = !is_hidden || region.bank.is_some() || !variable.symbol.value.is_multiple_of(8);
    let lists_numbers = !host_can_write && !is_vtable && bytes <= MAX_LISTED_BYTES && bytes.is_multiple_of(4);
    let is_relocated = |offset: i32| region.relocation_at(variable.symbol.value + (offset & !7) as u64).is_some();
    let numbers = (0..).step_by(4).zip(words(if lists_numbers { variable.bytes } else { &[] }));
    let numbers = numbers.filter(|&(offset, number)| number != 0 && !is_relocated(offset));
    let words = numbers.map(|(offset, number)| (offset, Initial::Number(number))).collect();
    Global { symbol: variable.name.to_string(), bytes, host_can_write, is_vtable, words, lists_numbers }
}

fn address(cubin: &Cubin, ids: &[Option<FunctionId>], region: &Region, relocation: Relocation) -> Initial {
    if let Some(&Some(function)) = ids.get(relocation.symbol) {
        return Initial::Function(function);
    }
    // Older toolkits keep the addend in the field. A packed pointer is relocated byte by byte.
    let in_field = || region.word_at(relocation.offset).map(|word| word as i32);
    let addend = if relocation.addend == 0 { in_field() } else { relocation.addend.try_into().ok() };
    Initial::Address(
        cubin.symbol_name(relocation.symbol).into_owned(),
        addend.filter(|_| relocation.offset.is_multiple_of(8)),
    )
}
