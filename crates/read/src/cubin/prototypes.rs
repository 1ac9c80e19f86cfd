//! The machine prototypes that `.nv.callgraph` records in debug and relocatable code.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::elf::{Elf, words};

/// The markers that open the section's parts.
const ADDRESS_TAKEN: i32 = -2;
const POINTER_CALLERS: i32 = -3;

/// The maps go by symbol index.
#[derive(Default)]
pub struct Prototypes<'a> {
    /// The functions whose address is taken.
    pub of_targets: FxHashMap<usize, Option<Cow<'a, str>>>,
    /// The prototypes that each function calls pointers of. `None` stands for one that can't be read.
    pub of_calls: FxHashMap<usize, Vec<Option<Cow<'a, str>>>>,
    /// Whether some function takes its parameters in other registers than the standard ones.
    pub moves_parameters: bool,
}

impl<'a> Prototypes<'a> {
    pub fn read(elf: &Elf<'a>) -> Self {
        let mut prototypes = Self { moves_parameters: moves_parameters(elf), ..Self::default() };
        let mut words = words(elf.named(".nv.callgraph").unwrap_or_default());
        let mut part = 0;
        while let (Some(symbol), Some(value)) = (words.next(), words.next()) {
            match (symbol as usize, part) {
                (0, _) => part = value as i32,
                (symbol, ADDRESS_TAKEN) => drop(prototypes.of_targets.insert(symbol, prototype(elf, value))),
                (symbol, POINTER_CALLERS) => prototypes.of_calls.entry(symbol).or_default().push(prototype(elf, value)),
                _ => {}
            }
        }
        prototypes
    }
}

/// A prototype is a string such as `#ill`. Newer toolkits add register masks after a `|`, which say nothing of types.
fn prototype<'a>(elf: &Elf<'a>, offset: u32) -> Option<Cow<'a, str>> {
    let Cow::Borrowed(text) = elf.string(offset) else { return None };
    text.split('|').next().filter(|types| types.starts_with('#')).map(Cow::Borrowed)
}

/// After the `|`, `12p4` stands for 12 words of parameters from R4 on.
fn moves_parameters(elf: &Elf) -> bool {
    let recorded = [".nv.callgraph", ".nv.prototype"].map(|name| elf.named(name).unwrap_or_default());
    recorded.into_iter().flat_map(|section| words(section).skip(1).step_by(2)).any(|offset| {
        let text = elf.string(offset);
        let registers = text.strip_prefix('#').and_then(|text| text.split_once('|')?.1.split_once('p'));
        registers.is_some_and(|(_, first)| !first.starts_with("4r"))
    })
}
