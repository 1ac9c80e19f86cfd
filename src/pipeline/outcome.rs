//! What became of one image.

use custack_model::{Arch, ImageLocation, Provenance};
use custack_read::input::KeptCubin;

/// The results of one image. PTX gives one for each GPU that it is assembled for.
pub struct Outcome<T> {
    pub status: Status,
    pub results: Vec<T>,
    pub objects: Vec<Object>,
    pub notes: Vec<String>,
    /// The wanted GPUs that would run it.
    pub gpus: Vec<Arch>,
    /// What it was built for, where that is known.
    pub arch: Option<Arch>,
}

/// How an image counts in the account. Of several results, the one that is latest here decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Log,
    LeftOut(Arch),
    SameCode,
    Analysed,
    /// The link will tell.
    Waiting,
    NotAnalysed,
}

/// A relocatable cubin, which waits for the others that it may be linked with.
pub struct Object {
    pub origin: ImageLocation,
    /// Where its fatbin starts, which holds the same module for other architectures.
    pub fatbin_offset: Option<usize>,
    /// Whether its file also holds a device link, for other architectures.
    pub is_beside_link: bool,
    /// Whether its file holds all that it is linked with.
    pub is_in_program: bool,
    pub arch: Arch,
    pub cubin: KeptCubin,
    pub provenance: Provenance,
}

impl<T> Outcome<T> {
    pub fn new(status: Status, arch: Option<Arch>) -> Self {
        Self { status, results: Vec::new(), objects: Vec::new(), notes: Vec::new(), gpus: Vec::new(), arch }
    }

    pub fn left_out(origin: &ImageLocation, arch: Arch) -> Self {
        let notes = vec![format!("left out: {origin}: no wanted GPU runs its code for {arch}")];
        Self { notes, ..Self::new(Status::LeftOut(arch), Some(arch)) }
    }

    /// Adds what another build of the same image gave.
    pub fn add(&mut self, other: Self) {
        self.status = self.status.max(other.status);
        self.results.extend(other.results);
        self.objects.extend(other.objects);
        self.notes.extend(other.notes);
    }
}
