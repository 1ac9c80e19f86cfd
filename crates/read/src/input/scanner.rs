//! Goes from a file down to its images, and visits them.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use custack_model::names::FrontEnd;
use custack_model::{Arch, ImageLocation, Provenance};
use rayon::prelude::*;

use super::blob::{Blob, View};
use super::early_results::Early;
use super::error::{Cause, Error};
use super::fingerprint::Fingerprint;
use super::folder::{Listed, Listing};
use super::image::{Content, Image, Ptx, Selection, Unreadable};
use super::kind::{self, Kind};
use super::options::Options;
use super::place::{Place, share};
use super::scan_result::Found;
use super::unpack::Unpacker;
use super::{cache, limits, sieve, sigbus, text};

pub struct Scanner<'a, T> {
    pub options: &'a Options<'a>,
    pub visit: &'a (dyn Fn(Image<'_>) -> T + Sync),
    /// One for each thread that has unpacked something.
    pub unpackers: Mutex<Vec<Unpacker>>,
    /// The seed of the fingerprints, if copies are looked for. It is random, so that no input can be made to collide.
    seed: Option<u64>,
    done: AtomicU64,
    total: u64,
}

/// Scans `items` in parallel, each as a task of its own since their sizes differ widely, and keeps their order.
pub fn gather<I: Sync, T: Send>(items: &[I], scan: impl Fn(&I) -> Found<T> + Sync + Send) -> Found<T> {
    match items {
        [only] => scan(only),
        _ => items.par_iter().with_max_len(1).map(scan).reduce(Found::default, Found::merge),
    }
}

impl<'a, T: Send> Scanner<'a, T> {
    pub fn new(options: &'a Options<'a>, total: u64, visit: &'a (dyn Fn(Image<'_>) -> T + Sync)) -> Self {
        Self { options, visit, unpackers: Mutex::default(), seed: None, done: AtomicU64::new(0), total }
    }

    /// Makes it fingerprint each image.
    pub fn finding_copies(self) -> Self {
        Self { seed: Some(fastrand::u64(..)), ..self }
    }

    pub fn advance(&self, weight: u64) {
        if let Some(progress) = self.options.progress {
            progress((self.done.fetch_add(weight, Ordering::Relaxed) + weight).min(self.total), self.total);
        }
    }

    pub fn listing(&self, listing: &Listing) -> Found<T> {
        gather(&listing.files, |Listed { path, origin, size, trouble }| {
            let place = Place::new(origin.clone(), path.as_deref(), *size);
            let found = match (trouble, path) {
                (Some(cause), _) => Err(cause.clone()),
                (None, Some(path)) => self.file(path, &place),
                (None, None) => self.stream(&mut io::stdin(), &place),
            };
            let found = self.or_broken(found, &place);
            Found { skipped_files: usize::from(listing.is_folder && found.is_blank()), ..found }
        })
    }

    pub fn memory(&self, name: &str, bytes: &[u8]) -> Found<T> {
        let place = Place::new(ImageLocation::file(name, true), None, bytes.len() as u64);
        self.or_broken(self.bytes((&Blob::Borrowed(bytes)).into(), &place), &place)
    }

    /// Turns a file's failure into an unreadable image, so that it does not hide the files beside it.
    pub fn or_broken(&self, found: Result<Found<T>, Cause>, place: &Place) -> Found<T> {
        found
            .unwrap_or_else(|cause| self.broken(place.origin.clone(), None, cause))
            .of_file(&place.origin, self.options.archs)
    }

    pub fn broken(&self, origin: ImageLocation, arch: Option<Arch>, cause: Cause) -> Found<T> {
        let image = arch.map(|arch| format!(": the image for {arch}")).unwrap_or_default();
        let damage = vec![Error { file: format!("{origin}{image}"), cause: cause.clone() }];
        Found { usable: false, damage, ..self.unreadable(origin, arch, Unreadable::Broken(cause)) }
    }

    pub fn unreadable(&self, origin: ImageLocation, arch: Option<Arch>, why: Unreadable) -> Found<T> {
        self.image(Image { origin, arch, selection: Selection::default(), content: Content::Unreadable(why) })
    }

    pub fn image(&self, image: Image<'_>) -> Found<T> {
        let fingerprint = self.seed.and_then(|seed| Fingerprint::of(&image, seed));
        Found::of((self.visit)(image), fingerprint)
    }

    pub fn file(&self, path: &Path, place: &Place) -> Result<Found<T>, Cause> {
        let mut file = File::open(path)?;
        let before = file.metadata()?;
        if !before.is_file() {
            return self.stream(&mut file, place);
        }
        let head = kind::read_head(&file)?;
        let kind = Kind::of(&head);
        if kind == Kind::Text {
            let is_log = place.origin.named || text::is_log(head.chain(&file))?;
            file.rewind()?;
            return if is_log { self.log(file, place) } else { Ok(self.nothing(place, Cause::WrongKind)) };
        }
        let blob = Blob::of_file(head, &file, before.len())?;
        let found = self.of_kind(kind, (&blob).into(), place);
        let stamp = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        let has_code = found.as_ref().map_or(true, |found| !found.results.is_empty());
        let changed = has_code && stamp(&file.metadata()?) != stamp(&before);
        if sigbus::take_fault(&blob) || changed { Err(Cause::Changed) } else { found }
    }

    /// A pipe, or what a wheel or package unpacks to.
    pub fn stream(&self, mut stream: &mut dyn Read, place: &Place) -> Result<Found<T>, Cause> {
        let head = kind::read_head(&mut stream)?;
        let kind = Kind::of(&head);
        let mut whole = head.chain(stream);
        match kind {
            Kind::Text if place.origin.named => self.log(whole, place),
            // An endless stream of zeros or noise would otherwise fill the disk before it is refused.
            Kind::Other if place.origin.named => Err(Cause::WrongKind),
            Kind::Packed(format) => Err(Cause::Packed(format)),
            Kind::Tar | Kind::Compressed(_) if place.depth >= limits::NESTING => Err(Cause::TooDeep),
            Kind::Tar => Ok(self.tar(&mut whole, place)),
            Kind::Compressed(format) => self.compressed(format, &mut whole, place),
            _ => {
                let Some(whole) = sieve::sift(whole, kind)? else {
                    return Ok(self.nothing(place, if kind == Kind::Empty { Cause::Empty } else { Cause::WrongKind }));
                };
                let (blob, early) = self.receive(whole.take(limits::UNPACKED_BYTES + 1), kind, place)?;
                Cause::check_size(blob.len() as u64, limits::UNPACKED_BYTES)?;
                match kind {
                    Kind::Host => self.host_file((&blob).into(), place, &early),
                    _ => self.of_kind(kind, (&blob).into(), place),
                }
            }
        }
    }

    pub fn bytes(&self, file: View, place: &Place) -> Result<Found<T>, Cause> {
        self.of_kind(Kind::of(file.bytes), file, place)
    }

    fn of_kind(&self, kind: Kind, file: View, place: &Place) -> Result<Found<T>, Cause> {
        match kind {
            Kind::Archive | Kind::Zip if place.depth >= limits::NESTING => Err(Cause::TooDeep),
            Kind::Archive => self.archive(file, place),
            Kind::Zip => self.wheel(file, place),
            Kind::Tar | Kind::Compressed(_) => {
                let packed = Metered(file.bytes, |bytes| file.blob.touch(bytes));
                self.stream(&mut self.metered(packed, file.bytes.len() as u64, place.weight), place)
            }
            Kind::CuPy => self.cupy_file(file, place),
            Kind::Cubin => self.cubin_file(file, place),
            Kind::Fatbin => self.fatbin_file(file, place),
            Kind::Host => self.host_file(file, place, &Early::default()),
            Kind::Script if kind::ends_in_zip(file.bytes) => self.of_kind(Kind::Zip, file, place),
            Kind::Script if file.bytes.contains(&0) => Err(Cause::Packed("self-extracting")),
            Kind::Script => self.of_kind(Kind::Text, file, place),
            Kind::Other if kind::ends_in_zip(file.bytes) => {
                Ok(self.data_file(file, place).merge(self.or_broken(self.of_kind(Kind::Zip, file, place), place)))
            }
            Kind::Other => Ok(self.data_file(file, place)),
            Kind::Ptx(sm) => self.ptx_file(sm, file, place),
            Kind::Text if place.origin.named || text::is_log(file.bytes)? => self.log(file.bytes, place),
            Kind::Text => Ok(self.nothing(place, Cause::WrongKind)),
            Kind::Empty => Ok(self.nothing(place, Cause::Empty)),
            Kind::Packed(format) => Err(Cause::Packed(format)),
        }
    }

    fn nothing(&self, place: &Place, cause: Cause) -> Found<T> {
        self.advance(place.weight);
        Found::empty(cause)
    }

    fn ptx_file(&self, sm: Option<u16>, file: View, place: &Place) -> Result<Found<T>, Cause> {
        let mut ptx = text::read_all(file.bytes)?;
        file.blob.touch(file.bytes.len());
        ptx.pop_if(|byte| *byte == 0);
        let provenance = Provenance { is_jit: true, ..cache::provenance(place) };
        let ptx = Ptx { cubin_beside: cache::cubin_beside(place, sm).map(Into::into), provenance, ..Ptx::new(&ptx) };
        let found = self.bare_ptx(place.origin.clone(), sm, ptx);
        self.advance(place.weight);
        Ok(found)
    }

    fn cupy_file(&self, file: View, place: &Place) -> Result<Found<T>, Cause> {
        let payload =
            cache::cupy_payload(file.bytes).ok_or(Cause::Truncated("its table of names is cut short".into()))?;
        // CuPy takes the last byte of a cubin for the NUL of a text, and drops it. It is the high byte of a size.
        let whole = Blob::Owned([payload, b"\0"].concat());
        match Kind::of(&whole) {
            kind @ (Kind::Cubin | Kind::Ptx(_)) => {
                self.of_kind(kind, (&whole).into(), &Place { front_end: Some(FrontEnd::CuPy), ..place.clone() })
            }
            _ => Err(Cause::damaged("it is a file of CuPy's with no cubin or PTX")),
        }
    }

    fn log(&self, log: impl Read, place: &Place) -> Result<Found<T>, Cause> {
        let mut log = text::decoded(self.metered(log, place.weight, place.weight));
        let content = Content::Log(&mut log);
        Ok(self.image(Image { origin: place.origin.clone(), arch: None, selection: Selection::default(), content }))
    }

    /// Makes `weight` of progress as `size` bytes are read.
    pub fn metered<R: Read>(&self, reader: R, size: u64, weight: u64) -> impl Read {
        Metered(reader, move |bytes| self.advance(share(weight, bytes as u64, size)))
    }
}

/// Tells how many bytes each read gave.
#[derive(Clone)]
pub struct Metered<R, F>(pub R, pub F);

impl<R: Read, F: FnMut(usize)> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1(bytes))
    }
}

impl<R: Seek, F> Seek for Metered<R, F> {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}
