//! Visits the images of a cubin, a fatbin or a host file.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::PoisonError;

use custack_model::names::FrontEnd;
use custack_model::{Arch, ImageLocation, Provenance};

use super::blob::View;
use super::early_results::Early;
use super::error::Cause;
use super::fatbin::{Entry, EntryKind, Fatbin};
use super::host::{Layout, Role};
use super::image::{Bundle, Content, Image, Ptx, Selection, SourcePtx, Unreadable, unpacked};
use super::kind::CubinOutline;
use super::place::{Place, share};
use super::scan_result::{Found, LinkedFile};
use super::scanner::{Scanner, gather};
use super::search::{Hit, search};
use super::select::{self, Choice, Form};
use super::{cache, foreign, limits};
use crate::cubin;

/// The entries of a fatbin. Its PTX comes first.
type Forms<'a> = BTreeMap<(EntryKind, Arch), &'a Entry<'a>>;

/// One part of a file.
pub struct Region<'a> {
    pub file: View<'a>,
    pub place: &'a Place<'a>,
    pub role: Role,
    /// For relocatable code, the device links that the file also holds.
    pub links: &'a Links,
}

impl Region<'_> {
    fn origin(&self, offset: usize, source: &[u8]) -> ImageLocation {
        self.place.origin.at(offset, source, self.role == Role::Data)
    }

    /// Whether the file's device link took the entry in, so that the program never runs it as it is here.
    fn has_linked(&self, entry: &Entry) -> bool {
        match entry.kind {
            EntryKind::Cubin => self.links.archs.iter().any(|&arch| entry.arch.runs_on(arch)),
            EntryKind::LtoIr => self.links.archs.iter().any(|&arch| entry.arch.assembles_for(arch)),
            // The link passes over PTX, which the driver links when the program runs.
            _ => false,
        }
    }

    fn bundle<'b>(&self, cubin: &'b [u8]) -> Bundle<'b> {
        let provenance = Provenance { front_end: self.place.front_end, ..Provenance::default() };
        Bundle { provenance, ..Bundle::new(cubin) }
    }

    fn weight(&self, bytes: usize) -> u64 {
        share(self.place.weight, bytes as u64, self.file.bytes.len() as u64)
    }
}

impl<T: Send> Scanner<'_, T> {
    pub fn cubin_file(&self, file: View, place: &Place) -> Result<Found<T>, Cause> {
        let bundle = Bundle { provenance: cache::provenance(place), ..Bundle::new(file.bytes) };
        let found = self.bare_cubin(place.origin.clone(), CubinOutline::of(file.bytes)?.sm, bundle);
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
        match foreign::file(file.bytes) {
            Some(what) => self.unreadable(place.origin.clone(), None, what),
            None => {
                self.layout(Layout::whole(Role::Data, file.bytes), file, place, &Early::default()).or(Cause::WrongKind)
            }
        }
    }

    fn layout(&self, layout: Layout, file: View, place: &Place, early: &Early<T>) -> Found<T> {
        let front_end = layout.is_clang.then_some(FrontEnd::Clang);
        let place = &Place { front_end, is_program: layout.is_program, ..place.clone() };
        let (links, none) = (Links::of(&layout, file), Links::default());
        let mut found = gather(&layout.regions, |(role, range)| {
            let links = if *role == Role::Relocatable { &links } else { &none };
            self.region(&Region { file, place, role: *role, links }, range.clone(), early)
        });
        let searched: usize = layout.regions.iter().map(|(_, range)| range.len()).sum();
        self.advance(share(place.weight, (file.bytes.len() - searched) as u64, file.bytes.len() as u64));
        for (offset, what) in layout.foreign {
            found = found.merge(self.unreadable(place.origin.at(offset, b"", false), None, what));
        }
        if let Some(start) = layout.appended {
            let mut inner = place.member(b"appended data", 0, 1);
            inner.origin.member_start = place.origin.member_start + start as u64;
            let appended = match place.depth {
                ..limits::NESTING => self.bytes(View { bytes: &file.bytes[start..], ..file }, &inner),
                _ => Err(Cause::TooDeep),
            };
            found = found.merge(self.or_broken(appended, &inner));
        }
        if !layout.modules.linked.is_empty() || !layout.modules.compiled.is_empty() {
            let (origin, is_device_linked) = (place.origin.clone(), layout.is_device_linked);
            found.linked_files.push(LinkedFile { origin, modules: layout.modules, is_device_linked });
        }
        found
    }

    fn region(&self, region: &Region, range: Range<usize>, early: &Early<T>) -> Found<T> {
        let hits = search(region.file, region.role, range.clone());
        let weight = region.weight(range.len());
        let found = gather(&Vec::from_iter(hits.iter().enumerate()), |&(index, hit)| {
            let found = match hit {
                Hit::Fatbin(fatbin) => early.take(fatbin, region.role).unwrap_or_else(|| self.fatbin(region, fatbin)),
                &Hit::Cubin { offset, outline: CubinOutline { sm, size } } => {
                    region.file.blob.touch(size);
                    self.bare_cubin(region.origin(offset, b""), sm, region.bundle(&region.file.bytes[offset..][..size]))
                }
                Hit::Ptx { range, sm } => {
                    // Numba's cache keeps a kernel's cubin right after its PTX.
                    let cubin_beside = match hits.get(index + 1) {
                        Some(Hit::Cubin { offset, outline }) => {
                            Some(region.file.bytes[*offset..][..outline.size].into())
                        }
                        _ => None,
                    };
                    let is_in_program = region.place.is_program;
                    let ptx = Ptx { cubin_beside, is_in_program, ..Ptx::new(&region.file.bytes[range.clone()]) };
                    self.bare_ptx(region.origin(range.start, b""), *sm, ptx)
                }
                Hit::Unreadable(offset, what) => self.unreadable(region.origin(*offset, b""), None, what.clone()),
            };
            self.advance(weight / hits.len() as u64);
            found
        });
        self.advance(if hits.is_empty() { weight } else { 0 });
        found
    }

    pub fn bare_cubin(&self, origin: ImageLocation, sm: u16, bundle: Bundle) -> Found<T> {
        self.bare(origin, Form { kind: EntryKind::Cubin, arch: Arch::new(sm) }, Content::Cubin(bundle))
    }

    pub fn bare_ptx(&self, origin: ImageLocation, sm: Option<u16>, ptx: Ptx) -> Found<T> {
        self.bare(origin, Form { kind: EntryKind::Ptx, arch: Arch::new(sm.unwrap_or(0)) }, Content::Ptx(ptx))
    }

    /// Code outside a fatbin, which is the only form of its module.
    fn bare(&self, origin: ImageLocation, form: Form, content: Content) -> Found<T> {
        match select::choose(&[form], self.options.archs, self.options.also_for).pop() {
            Some(Choice::Read(selection)) => self.image(Image { origin, arch: None, selection, content }),
            _ => Found::left_out(form.arch),
        }
    }

    pub fn fatbin(&self, region: &Region, fatbin: &Fatbin) -> Found<T> {
        let own = fatbin.entries.iter().map(|entry| Form { kind: entry.kind, arch: entry.arch });
        let linked = region.links.archs.iter().map(|&arch| Form { kind: EntryKind::Cubin, arch });
        let choices = select::choose(&own.chain(linked).collect::<Vec<_>>(), self.options.archs, self.options.also_for);
        let (mut chosen, mut skipped) = (Vec::new(), Found::default());
        for (entry, choice) in fatbin.entries.iter().zip(choices) {
            match choice {
                Choice::Read(selection) if !region.has_linked(entry) => {
                    let (is_relocatable, is_beside_link) = (region.role == Role::Relocatable, region.links.has_code);
                    let (fatbin_offset, is_in_program) =
                        (Some(fatbin.start), is_relocatable && region.place.is_program);
                    chosen.push((
                        entry,
                        Selection { fatbin_offset, is_relocatable, is_beside_link, is_in_program, ..selection },
                    ));
                }
                Choice::Read(_) | Choice::SameCode => skipped.account.same_code += 1,
                Choice::LeftOut => skipped.account.leave_out(entry.arch),
            }
        }
        let payloads: Vec<_> = chosen.chunk_by(|a, b| a.0.shares_payload(b.0)).collect();
        let forms = fatbin.entries.iter().map(|entry| ((entry.kind, entry.arch), entry)).collect();
        let found = gather(&payloads, |entries| self.payload(region, entries, &forms)).merge(skipped);
        match &fatbin.damage {
            Some(cause) => found.merge(self.broken(region.origin(fatbin.end, b""), None, cause.clone())),
            None => found,
        }
    }

    /// Unpacks the payload that `entries` share, and visits them.
    fn payload(&self, region: &Region, entries: &[(&Entry, Selection)], forms: &Forms) -> Found<T> {
        let payload = &entries[0].0.payload;
        let unpackers = || self.unpackers.lock().unwrap_or_else(PoisonError::into_inner);
        let mut unpacker = unpackers().pop().unwrap_or_default();
        let bytes = unpacker.unpack(payload);
        let found = gather(entries, |(entry, selection)| {
            let (origin, arch) = (region.origin(entry.offset, entry.source), Some(entry.arch));
            let content = match (entry.kind, bytes.clone().and_then(|bytes| entry.image(bytes))) {
                (EntryKind::LtoIr, _) => Content::Unreadable(Unreadable::LtoIr),
                (EntryKind::TileIr, _) => Content::Unreadable(Unreadable::TileIr),
                (EntryKind::Unknown(kind), _) => Content::Unreadable(Unreadable::UnknownKind(kind)),
                (_, Err(cause)) => return self.broken(origin, arch, cause),
                (EntryKind::Cubin, Ok(bytes)) => {
                    let packed = (!entry.is_in_group()).then_some(entry.payload);
                    Content::Cubin(Bundle { ptx: source_of(bytes, entry.arch, forms), packed, ..region.bundle(bytes) })
                }
                (EntryKind::Ptx, Ok(bytes)) => {
                    let cubin_beside = selection.for_own_arch.then(|| specific_cubin(entry.arch, forms)).flatten();
                    Content::Ptx(Ptx { cubin_beside, ..Ptx::new(bytes) })
                }
            };
            self.image(Image { origin, arch, selection: selection.clone(), content })
        });
        unpackers().push(unpacker);
        region.file.blob.touch(payload.bytes.len());
        found
    }
}

/// The machine code of a file's device links.
#[derive(Default)]
pub struct Links {
    /// The architectures that all of them have. Nothing tells which of several links took a module in.
    archs: Vec<Arch>,
    /// Whether any has machine code at all.
    has_code: bool,
}

impl Links {
    fn of(layout: &Layout, file: View) -> Self {
        let archs_at = |&start: &usize| {
            let entries = Fatbin::parse(file.bytes, start..file.bytes.len(), || ()).entries;
            BTreeSet::from_iter(entries.iter().filter(|entry| entry.kind == EntryKind::Cubin).map(|entry| entry.arch))
        };
        let all: Vec<_> = layout.device_links.iter().map(archs_at).collect();
        let has_code = all.iter().any(|archs| !archs.is_empty());
        Self { archs: all.into_iter().reduce(|one, other| &one & &other).into_iter().flatten().collect(), has_code }
    }
}

/// The PTX that a cubin was assembled from. PTX for any other target may have been compiled from other code.
///
/// A cubin records the number of its virtual architecture and not the suffix, so one for `sm_90a` may come from the PTX
/// for `sm_90` as well.
fn source_of<'a>(cubin: &[u8], arch: Arch, forms: &Forms<'a>) -> Option<SourcePtx<'a>> {
    forms.keys().next().filter(|(kind, _)| *kind == EntryKind::Ptx)?;
    let sm = cubin::virtual_sm(cubin)?;
    let ptx = |target| forms.get(&(EntryKind::Ptx, target)).copied();
    match arch.suffix {
        None => ptx(Arch::new(sm)).map(SourcePtx::in_fatbin),
        Some(_) => Some(SourcePtx::either(ptx(Arch { sm, ..arch })?, ptx(Arch::new(sm))?)),
    }
}

/// The cubin for `sm_90a` that stands beside the PTX for `sm_90`, as `nvcc -arch=sm_90a` writes them.
fn specific_cubin<'a>(arch: Arch, forms: &Forms<'a>) -> Option<Cow<'a, [u8]>> {
    let specific = |suffix| forms.get(&(EntryKind::Cubin, Arch { suffix: Some(suffix), ..arch }));
    unpacked(specific('a').or(specific('f'))?).ok()
}
