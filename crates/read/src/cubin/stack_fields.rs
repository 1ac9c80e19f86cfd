//! Where a cubin records the stack that the driver gives each kernel.

use std::borrow::Cow;

use object::elf::Sym64;
use object::{LittleEndian, pod};

use super::elf::{Elf, words};
use super::{Error, attributes};

/// One copy of a kernel's figure.
pub struct StackField<'a> {
    pub kernel: Cow<'a, str>,
    /// Where its four bytes lie in the cubin.
    pub offset: usize,
    pub value: u32,
}

/// Every copy of every figure. ptxas may record one twice, and from sm_100 on the Mercury sections repeat them all.
pub fn stack_fields(cubin: &[u8]) -> Result<Vec<StackField<'_>>, Error> {
    let elf = Elf::parse(cubin)?;
    let mut fields = Vec::new();
    let tables = [(Some(elf.attributes(0)), ".symtab"), (elf.named(".nv.merc.nv.info"), ".nv.merc.symtab")];
    for (records, symbols) in tables {
        let symbols = elf.named(symbols).unwrap_or_default();
        let symbols: &[Sym64<LittleEndian>] = pod::slice_from_all_bytes(symbols).unwrap_or_default();
        for data in attributes::of(records.unwrap_or_default(), attributes::MIN_STACK_SIZE) {
            let mut words = words(data);
            let (Some(symbol), Some(value)) = (words.next(), words.next()) else { continue };
            let Some(symbol) = symbols.get(symbol as usize) else { continue };
            let offset = data.as_ptr().addr() - cubin.as_ptr().addr() + size_of::<u32>();
            fields.push(StackField { kernel: elf.string(symbol.st_name.get(LittleEndian)), offset, value });
        }
    }
    Ok(fields)
}
