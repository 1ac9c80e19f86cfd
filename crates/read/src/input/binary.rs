//! Visits the images of a cubin, a fatbin or a host file.

use std::ops::Range;
use std::sync::PoisonError;

use super::blob::View;
use super::fatbin::{Entry, EntryKind, Fatbin};
use super::host::{Layout, Role};
use super::kind::CubinOutline;
use super::scan_result::Found;
use super::scanner::{Place, Scanner, gather, share};
use super::search::{Hit, search};
use super::select::{self, PtxEntries};
use super::speculative_scan::Early;
use super::{Cause, CompanionPtx, Content, ImageLocation, Unreadable};

/// One part of a file.
pub struct Region<'a> {
    pub file: View<'a>,
    pub place: &'a Place<'a>,
    pub role: Role,
}

impl Region<'_> {
    fn origin(&self, offset: usize, source: &[u8]) -> ImageLocation {
        self.place.origin.at(offset, source, self.role == Role::Data)
    }

    fn weight(&self, bytes: usize) -> u64 {
        share(self.place.weight, bytes as u64, self.file.bytes.len() as u64)
    }
}

impl<T: Send> Scanner<'_, T> {
    pub fn cubin_file(&self, file: View, place: &Place) -> Result<Found<T>, Cause> {
        let found = self.bare_cubin(place.origin.clone(), CubinOutline::of(file.bytes)?.sm, file.bytes);
        file.blob.touch(file.bytes.len());
        self.advance(place.weight);
        Ok(found)
    }

    pub fn fatbin_file(&self, file: View, place: &Place) -> Result<Found<T>, Cause> {
        let found = self.layout(Layout::whole(Role::Linked, file.bytes), file, place, &Early::default());
        // With no section around it, a fatbin that ends early means that the file does.
        match found.damage.last() {
            Some(error) if matches!(error.cause, Cause::Truncated(_)) => Err(error.cause.clone()),
            _ => Ok(found.or(Cause::NoDeviceCode("a fatbin"))),
        }
    }

    pub fn host_file(&self, file: View, place: &Place, early: &Early<T>) -> Result<Found<T>, Cause> {
        Ok(self.layout(Layout::of(file.bytes)?, file, place, early).or(Cause::NoDeviceCode("a host binary")))
    }

    pub fn data_file(&self, file: View, place: &Place) -> Found<T> {
        self.layout(Layout::whole(Role::Data, file.bytes), file, place, &Early::default()).or(Cause::WrongKind)
    }

    fn layout(&self, layout: Layout, file: View, place: &Place, early: &Early<T>) -> Found<T> {
        let mut found = gather(&layout.regions, |(role, range)| {
            let region = Region { file, place, role: *role };
            self.region(&region, range.clone(), &layout, early)
        });
        let searched: usize = layout.regions.iter().map(|(_, range)| range.len()).sum();
        self.advance(share(place.weight, (file.bytes.len() - searched) as u64, file.bytes.len() as u64));
        // A link for other architectures than the wanted ones, or of PTX alone, stands in for nothing.
        if found.usable {
            found.linked_modules = layout.modules.linked;
        }
        found
    }

    fn region(&self, region: &Region, range: Range<usize>, layout: &Layout, early: &Early<T>) -> Found<T> {
        let mut hits = search(region.file, region.role, range.clone());
        if region.role == Role::Relocatable && layout.is_device_linked {
            // The link passes over PTX, which the driver links when the program runs.
            let only_ptx = |fatbin: &Fatbin| fatbin.entries.iter().all(|entry| entry.kind == EntryKind::Ptx);
            hits.retain(|hit| matches!(hit, Hit::Fatbin(fatbin) if only_ptx(fatbin)));
        }
        let weight = region.weight(range.len());
        let found = gather(&hits, |hit| {
            let found = match hit {
                Hit::Fatbin(fatbin) => early.take(fatbin, region.role).unwrap_or_else(|| self.fatbin(region, fatbin)),
                &Hit::Cubin { offset, outline: CubinOutline { sm, size } } => {
                    region.file.blob.touch(size);
                    self.bare_cubin(region.origin(offset, b""), sm, &region.file.bytes[offset..][..size])
                }
            };
            self.advance(weight / hits.len() as u64);
            found
        });
        self.advance(if hits.is_empty() { weight } else { 0 });
        let stands_alone = region.role == Role::Relocatable && !layout.is_device_linked && !found.runs.is_empty();
        if stands_alone { found.relocatable(layout.modules.compiled.clone()) } else { found }
    }

    fn bare_cubin(&self, origin: ImageLocation, sm: u16, bytes: &[u8]) -> Found<T> {
        self.unwanted(sm).unwrap_or_else(|| self.image(origin, None, Content::Cubin { bytes, ptx: None }))
    }

    pub fn fatbin(&self, region: &Region, fatbin: &Fatbin) -> Found<T> {
        let chosen = select::choose(&fatbin.entries, self.options.archs);
        let payloads: Vec<_> = chosen.chunk_by(|a, b| a.shares_payload(b)).collect();
        let ptx = PtxEntries::of(&fatbin.entries);
        let mut found = gather(&payloads, |entries| self.payload(region, entries, &ptx));
        if chosen.is_empty() {
            found.unwanted.extend(fatbin.entries.iter().map(|entry| entry.arch));
        }
        match &fatbin.damage {
            Some(cause) => found.merge(self.broken(region.origin(fatbin.end, b""), None, cause.clone())),
            None => found,
        }
    }

    /// Unpacks the payload that `entries` share, and visits them.
    fn payload(&self, region: &Region, entries: &[&Entry], ptx: &PtxEntries) -> Found<T> {
        let unpackers = || self.unpackers.lock().unwrap_or_else(PoisonError::into_inner);
        let mut unpacker = unpackers().pop().unwrap_or_default();
        let unpacked = unpacker.unpack(&entries[0].payload);
        let found = gather(entries, |entry| {
            let (origin, arch) = (region.origin(entry.offset, entry.source), Some(entry.arch));
            let content = match (entry.kind, unpacked.clone().and_then(|unpacked| entry.image(unpacked))) {
                (EntryKind::LtoIr, _) => Content::Unreadable(Unreadable::LtoIr),
                (EntryKind::Unknown(kind), _) => Content::Unreadable(Unreadable::UnknownKind(kind)),
                (_, Err(cause)) => return self.broken(origin, arch, cause),
                (EntryKind::Cubin, Ok(bytes)) => {
                    Content::Cubin { bytes, ptx: ptx.nearest(entry.arch).map(CompanionPtx) }
                }
                (EntryKind::Ptx, Ok(bytes)) => Content::Ptx(bytes),
            };
            self.image(origin, arch, content)
        });
        unpackers().push(unpacker);
        region.file.blob.touch(entries[0].payload.bytes.len());
        found
    }
}
