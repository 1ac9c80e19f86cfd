//! What the types in the debug information of a `-G` build say of its tables, parameters and classes.
//!
//! nvcc records the types of variables, parameters and fields, with a base class as a field. It records none for a call,
//! and a cast leaves no instruction, so the class of the object in a virtual call can't be told from them.

use std::collections::hash_map::Entry;

use custack_model::DeclaredTypes;
use gimli::{DwTag, UnitOffset};

use super::elf::Elf;
use super::inlining::{Slice, load, name, reference, relocated};

/// The types that are looked at for one variable or parameter. That also ends a walk round damaged references.
const MAX_STEPS: u32 = 256;

/// `None` without debug information, or with any that is damaged.
pub fn read(elf: &Elf) -> Option<DeclaredTypes> {
    let info = relocated(elf, ".debug_info")?;
    let dwarf = load(elf, &info)?;
    let mut types = DeclaredTypes::default();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let reader = || Reader { unit: &unit, steps: MAX_STEPS };
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs().ok()? {
            let (offset, symbol) = (entry.offset(), || name(&dwarf, &unit, entry.offset()));
            let is_global = entry.attr_value(gimli::DW_AT_MIPS_linkage_name).is_some();
            if entry.tag() == gimli::DW_TAG_variable && is_global {
                let is_constant = reader().is_constant_table(offset) == Some(true);
                *types.is_constant_table.entry(symbol()?).or_insert(true) &= is_constant;
            } else if entry.tag() == gimli::DW_TAG_subprogram && is_global {
                let parameters = reader().children(offset, gimli::DW_TAG_formal_parameter)?;
                let name = |entry| name(&dwarf, &unit, entry);
                let this = parameters.first().filter(|&&first| name(first).is_some_and(|name| name == "this"));
                types.classes.extend(symbol().zip(this.and_then(|&this| reader().classes(this, name))));
                let parameters = parameters.into_iter();
                let own: Vec<_> = parameters.map(|it| reader().points_to_data(it) == Some(true)).collect();
                match types.points_to_data.entry(symbol()?) {
                    Entry::Occupied(mut namesake) if *namesake.get() != own => namesake.get_mut().clear(),
                    entry => _ = entry.or_insert(own),
                }
            }
        }
    }
    Some(types)
}

struct Reader<'r, 'a> {
    unit: &'r gimli::Unit<Slice<'a>>,
    steps: u32,
}

/// A type without its qualifiers, typedefs and dimensions.
struct Element {
    offset: UnitOffset,
    tag: DwTag,
    is_constant: bool,
}

impl Reader<'_, '_> {
    fn type_of(&mut self, mut offset: UnitOffset) -> Option<Element> {
        let (mut is_constant, mut is_volatile) = (false, false);
        loop {
            self.steps = self.steps.checked_sub(1)?;
            offset = reference(self.unit, self.unit.entry(offset).ok()?.attr_value(gimli::DW_AT_type)?)?;
            match self.unit.entry(offset).ok()?.tag() {
                gimli::DW_TAG_const_type => is_constant = true,
                gimli::DW_TAG_volatile_type => is_volatile = true,
                gimli::DW_TAG_typedef | gimli::DW_TAG_array_type => {}
                tag => return Some(Element { offset, tag, is_constant: is_constant && !is_volatile }),
            }
        }
    }

    fn children(&self, offset: UnitOffset, tag: DwTag) -> Option<Vec<UnitOffset>> {
        let mut tree = self.unit.entries_tree(Some(offset)).ok()?;
        let (mut children, mut found) = (tree.root().ok()?.children(), Vec::new());
        while let Some(child) = children.next().ok()? {
            found.extend((child.entry().tag() == tag).then(|| child.entry().offset()));
        }
        Some(found)
    }

    /// The names of the class that `this` points to and of all its bases, which older toolkits record as fields.
    fn classes(&mut self, this: UnitOffset, name: impl Fn(UnitOffset) -> Option<String>) -> Option<Vec<String>> {
        let pointer = self.type_of(this)?.offset;
        let (mut pending, mut names) = (vec![self.type_of(pointer)?.offset], Vec::new());
        while let Some(class) = pending.pop() {
            names.push(name(class)?);
            let mut bases = self.children(class, gimli::DW_TAG_member)?;
            bases.retain(|&field| name(field).is_some_and(|name| name.starts_with("__b_") || name.starts_with("__v_")));
            for base in bases.into_iter().chain(self.children(class, gimli::DW_TAG_inheritance)?) {
                pending.push(self.type_of(base)?.offset);
            }
        }
        Some(names)
    }

    fn is_constant_table(&mut self, variable: UnitOffset) -> Option<bool> {
        let element = self.type_of(variable).filter(|it| it.is_constant && it.tag == gimli::DW_TAG_pointer_type)?;
        Some(self.type_of(element.offset)?.tag == gimli::DW_TAG_subroutine_type)
    }

    /// Bytes of any kind are kept in integers, and are copied in units of a power of two, such as `float4`.
    fn points_to_data(&mut self, parameter: UnitOffset) -> Option<bool> {
        let pointer = self.type_of(parameter).filter(|it| it.tag == gimli::DW_TAG_pointer_type)?;
        let pointee = self.type_of(pointer.offset)?;
        let bytes = self.unit.entry(pointee.offset).ok()?.attr_value(gimli::DW_AT_byte_size)?.udata_value()?;
        Some(!bytes.is_power_of_two() && self.has_float(&pointee)?)
    }

    /// `None` unless the type is made of numbers alone.
    fn has_float(&mut self, element: &Element) -> Option<bool> {
        match element.tag {
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => {
                let encoding = self.unit.entry(element.offset).ok()?.attr_value(gimli::DW_AT_encoding);
                Some(encoding == Some(gimli::AttributeValue::Encoding(gimli::DW_ATE_float)))
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type
                if self.children(element.offset, gimli::DW_TAG_inheritance)?.is_empty() =>
            {
                self.children(element.offset, gimli::DW_TAG_member)?.into_iter().try_fold(false, |has_float, field| {
                    let field = self.type_of(field)?;
                    Some(self.has_float(&field)? || has_float)
                })
            }
            _ => None,
        }
    }
}
