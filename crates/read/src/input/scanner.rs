//! Goes from a file down to its images, and visits them.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use custack_model::{Arch, ImageLocation};
use rayon::prelude::*;

use super::blob::{Blob, View};
use super::error::{Cause, Error};
use super::folder::{Listed, Listing};
use super::image::{Content, Image, Ptx, Selection, Unreadable};
use super::kind::{self, Kind};
use super::scan_result::Found;
use super::speculative_scan::Early;
use super::unpack::Unpacker;
use super::{Options, limits, sigbus, text};

pub struct Scanner<'a, T> {
    pub options: &'a Options<'a>,
    pub visit: &'a (dyn Fn(Image<'_>) -> T + Sync),
    /// One for each thread that has unpacked something.
    pub unpackers: Mutex<Vec<Unpacker>>,
    done: AtomicU64,
    total: u64,
}

/// A file, or a member of one, on its way to be scanned.
#[derive(Clone)]
pub struct Place<'a> {
    pub origin: ImageLocation,
    /// The file's path, if it has one.
    pub path: Option<&'a Path>,
    /// How many archives lie around it.
    pub depth: u8,
    /// Its share of the progress, in bytes of input.
    pub weight: u64,
    /// Its share of [`limits::UNPACKED_BYTES`].
    pub allowance: u64,
}

impl<'a> Place<'a> {
    fn new(origin: ImageLocation, path: Option<&'a Path>, weight: u64) -> Self {
        Self { origin, path, depth: 0, weight, allowance: limits::UNPACKED_BYTES }
    }

    /// The member that takes up `part` of this file's `whole` bytes.
    pub fn member(&self, name: &[u8], part: u64, whole: u64) -> Self {
        let (weight, allowance) = (share(self.weight, part, whole), share(self.allowance, part, whole));
        Self { origin: self.origin.with_member(name), path: None, depth: self.depth + 1, weight, allowance }
    }
}

pub fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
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
        Self { options, visit, unpackers: Mutex::default(), done: AtomicU64::new(0), total }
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
                (None, None) => self.stream(io::stdin(), &place),
            };
            self.or_broken(found, &place)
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
        Found::of((self.visit)(image))
    }

    pub fn file(&self, path: &Path, place: &Place) -> Result<Found<T>, Cause> {
        let mut file = File::open(path)?;
        let before = file.metadata()?;
        if !before.is_file() {
            return self.stream(file, place);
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

    /// A pipe, or a member of a wheel.
    pub fn stream(&self, mut stream: impl Read, place: &Place) -> Result<Found<T>, Cause> {
        let head = kind::read_head(&mut stream)?;
        let kind = Kind::of(&head);
        let whole = head.chain(stream);
        match kind {
            Kind::Text if place.origin.named => self.log(whole, place),
            // An endless stream of zeros or noise would otherwise fill the disk before it is refused.
            Kind::Other if place.origin.named => Err(Cause::WrongKind),
            Kind::Packed(_) => self.of_kind(kind, (&Blob::Borrowed(&[])).into(), place),
            _ => {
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
            Kind::Cubin => self.cubin_file(file, place),
            Kind::Fatbin => self.fatbin_file(file, place),
            Kind::Host => self.host_file(file, place, &Early::default()),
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
        let found = self.bare_ptx(place.origin.clone(), sm, Ptx::new(&ptx));
        self.advance(place.weight);
        Ok(found)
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
