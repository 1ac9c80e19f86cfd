//! Tells the fatbins of device links from those that were compiled whole, which nothing in a fatbin itself does.
//!
//! A host file registers each fatbin through a record: a magic number, a version, and the fatbin's address.

use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol, Relocation, RelocationTarget};

/// The magic number, and the version that only a device link has.
const LINK_RECORD: &[u8] = b"\xb1\x43\x62\x46\x02\0\0\0";

/// The offset in the file of each device link's fatbin. None if one of them can't be found.
pub fn device_links(file: &object::File) -> Option<Vec<usize>> {
    // A PE file cuts names to eight bytes.
    let named = |start: &'static str| file.sections().filter(move |it| it.name().is_ok_and(|it| it.starts_with(start)));
    let mut links = Vec::new();
    for records in named(".nvFatBi") {
        let bytes = records.data().ok()?;
        let fields = memmem::find_iter(bytes, LINK_RECORD).map(|record| record + LINK_RECORD.len());
        let field = |at: usize| {
            Some((records.address().wrapping_add(at as u64), u64::from_le_bytes(*bytes[at..].first_chunk()?)))
        };
        let mut pointers: Vec<_> = fields.map(field).collect::<Option<_>>()?;
        for (address, relocation) in records.relocations().chain(file.dynamic_relocations().into_iter().flatten()) {
            if let Ok(index) = pointers.binary_search_by_key(&address, |&(field, _)| field) {
                pointers[index].1 = relocated(file, &relocation, pointers[index].1)?;
            }
        }
        // The sections of an object all start at 0, so only a sole one is sure to be meant.
        let [fatbins] = &Vec::from_iter(named(".nv_fatb"))[..] else { return None };
        let (start, size) = fatbins.file_range()?;
        for (_, pointer) in pointers {
            links.push((start + pointer.checked_sub(fatbins.address()).filter(|&offset| offset < size)?) as usize);
        }
    }
    links.sort_unstable();
    links.dedup();
    Some(links)
}

fn relocated(file: &object::File, relocation: &Relocation, stored: u64) -> Option<u64> {
    let base = match relocation.target() {
        RelocationTarget::Absolute => 0,
        RelocationTarget::Symbol(index) if file.kind() == object::ObjectKind::Relocatable => {
            file.symbol_by_index(index).ok()?.address()
        }
        _ => return None,
    };
    let implicit = if relocation.has_implicit_addend() { stored } else { 0 };
    Some(base.wrapping_add(implicit).wrapping_add_signed(relocation.addend()))
}
