//! A file on its way to be scanned, with its share of the progress and of the limits.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use custack_model::ImageLocation;
use custack_model::names::FrontEnd;

use super::error::Cause;
use super::limits;

/// A file, or a member of one.
#[derive(Clone)]
pub struct Place<'a> {
    pub origin: ImageLocation,
    /// The file's path, if it has one.
    pub path: Option<&'a Path>,
    /// How many archives and compressions lie around it.
    pub depth: u8,
    /// Its share of the progress, in bytes of input.
    pub weight: u64,
    pub allowance: Allowance,
    /// Who wrote it, where its format tells.
    pub front_end: Option<FrontEnd>,
    /// Whether it is a program or a shared library.
    pub is_program: bool,
}

impl<'a> Place<'a> {
    pub fn new(origin: ImageLocation, path: Option<&'a Path>, weight: u64) -> Self {
        Self { origin, path, depth: 0, weight, allowance: Allowance::default(), front_end: None, is_program: false }
    }

    /// The member that takes up `part` of this file's `whole` bytes.
    pub fn member(&self, name: &[u8], part: u64, whole: u64) -> Self {
        Self { origin: self.origin.with_member(name), weight: share(self.weight, part, whole), ..self.unpacked() }
    }

    /// What this file decompresses to. It keeps the name, and reading the file makes the progress.
    pub fn unpacked(&self) -> Self {
        Self { path: None, depth: self.depth + 1, weight: 0, ..self.clone() }
    }
}

pub fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

/// Counts what one file unpacks to, at all levels together, against [`limits::UNPACKED_BYTES`].
#[derive(Clone, Default)]
pub struct Allowance {
    spent: Arc<AtomicU64>,
}

impl Allowance {
    /// Refuses `bytes` if there is no room left for them.
    pub fn check(&self, bytes: u64) -> Result<(), Cause> {
        Cause::check_size(self.spent.load(Ordering::Relaxed).saturating_add(bytes), limits::UNPACKED_BYTES)
    }

    pub fn spend(&self, bytes: u64) -> Result<(), Cause> {
        self.check(bytes)?;
        self.spent.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Spends what `reader` gives, and makes it fail when nothing is left.
    pub fn spent_by<R: Read>(&self, reader: R) -> impl Read + use<R> {
        Spending { reader, allowance: self.clone() }
    }
}

struct Spending<R> {
    reader: R,
    allowance: Allowance,
}

impl<R: Read> Read for Spending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.reader.read(buffer)?;
        self.allowance.spend(bytes as u64).map_err(io::Error::other)?;
        Ok(bytes)
    }
}
