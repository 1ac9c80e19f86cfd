//! What a stack limit costs on a GPU.

mod models;
mod parse;

use custack_model::Arch;

use crate::occupancy::Multiprocessor;

/// No multiprocessor holds more threads.
const MOST_RESIDENT_THREADS: u32 = 2048;

/// A model of GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// As NVIDIA sells it, or "custom GPU" for one that the user describes.
    pub name: &'static str,
    /// Its compute capability, without the dot.
    pub sm: u16,
    /// Its streaming multiprocessors.
    pub multiprocessors: u64,
    /// Its nominal memory.
    pub memory_gib: u64,
}

impl Gpu {
    /// Every GPU that custack knows.
    pub const ALL: &[Self] = models::MODELS;

    /// A common GPU of this architecture, or of the nearest one before it.
    pub fn typical(arch: Arch) -> Self {
        let sm = Self::ALL.iter().map(|gpu| gpu.sm).filter(|&sm| sm <= arch.sm).max();
        *Self::ALL.iter().find(|gpu| Some(gpu.sm) == sm).unwrap_or(&Self::ALL[0])
    }

    /// The threads that it can hold at once.
    pub fn resident_threads(self) -> u64 {
        let each = Multiprocessor::of(Arch::new(self.sm)).map_or(MOST_RESIDENT_THREADS, |it| it.threads);
        self.multiprocessors * u64::from(each)
    }

    /// The memory that the driver sets aside for a stack limit: a stack for every thread that can be resident.
    pub fn reserved_bytes(self, limit: u64) -> u64 {
        super::round_limit(limit).saturating_mul(self.resident_threads())
    }

    /// Whether its memory could hold those stacks, were it otherwise empty.
    pub fn fits(self, limit: u64) -> bool {
        self.reserved_bytes(limit) < self.memory_gib << 30
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cost_of_a_limit_is_what_an_h100_was_measured_to_take() {
        let h100 = Gpu::typical("sm_90a".parse().unwrap());
        assert_eq!(h100.reserved_bytes(65_536) - h100.reserved_bytes(1024), 17_439_916_032);
    }
}
