//! A cubin, with the tables that are read when they are first needed.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::data::Data;
use super::elf::Elf;
use super::error::Error;
use super::prototypes::Prototypes;

pub struct Cubin<'a> {
    pub elf: Elf<'a>,
    data: OnceCell<Data<'a>>,
    prototypes: OnceCell<Prototypes<'a>>,
}

impl<'a> Cubin<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        Ok(Self { elf: Elf::parse(bytes)?, data: OnceCell::new(), prototypes: OnceCell::new() })
    }

    pub fn data(&self) -> &Data<'a> {
        self.data.get_or_init(|| Data::read(&self.elf))
    }

    /// Whether any of its code was built with `-G`.
    pub fn is_debug(&self) -> bool {
        self.elf.section_named(".nv_debug_info_reg_type").is_some()
    }

    pub fn prototypes(&self) -> &Prototypes<'a> {
        self.prototypes.get_or_init(|| Prototypes::read(&self.elf))
    }

    pub fn symbol_name(&self, index: usize) -> Cow<'a, str> {
        self.elf.symbol(index).map(|symbol| self.elf.name(symbol)).unwrap_or_default()
    }
}
