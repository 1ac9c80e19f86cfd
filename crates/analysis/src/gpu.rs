//! What a stack limit costs on a GPU.

use std::str::FromStr;

use custack_model::Arch;

/// A model of GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// As NVIDIA sells it.
    pub name: &'static str,
    /// Its compute capability, without the dot.
    pub sm: u16,
    /// Its streaming multiprocessors.
    pub multiprocessors: u64,
    /// The threads that each of those can hold at once.
    pub resident_threads: u64,
    /// Its nominal memory.
    pub memory_gib: u64,
}

const fn gpu(name: &'static str, sm: u16, multiprocessors: u64, resident_threads: u64, memory_gib: u64) -> Gpu {
    Gpu { name, sm, multiprocessors, resident_threads, memory_gib }
}

/// By architecture. The first of each is its typical one.
const GPUS: &[Gpu] = &[
    gpu("K80", 37, 13, 2048, 12),
    gpu("M40", 52, 24, 2048, 24),
    gpu("P100", 60, 56, 2048, 16),
    gpu("GTX 1080 Ti", 61, 28, 2048, 11),
    gpu("P40", 61, 30, 2048, 24),
    gpu("V100", 70, 80, 2048, 32),
    gpu("T4", 75, 40, 1024, 16),
    gpu("RTX 2080 Ti", 75, 68, 1024, 11),
    gpu("A100", 80, 108, 2048, 80),
    gpu("A30", 80, 56, 2048, 24),
    gpu("RTX 3090", 86, 82, 1536, 24),
    gpu("RTX 3060", 86, 28, 1536, 12),
    gpu("RTX 3080", 86, 68, 1536, 10),
    gpu("A10", 86, 72, 1536, 24),
    gpu("A40", 86, 84, 1536, 48),
    gpu("RTX A6000", 86, 84, 1536, 48),
    gpu("AGX Orin", 87, 16, 1536, 64),
    gpu("RTX 4090", 89, 128, 1536, 24),
    gpu("RTX 4070", 89, 46, 1536, 12),
    gpu("RTX 4080", 89, 76, 1536, 16),
    gpu("L4", 89, 58, 1536, 24),
    gpu("L40S", 89, 142, 1536, 48),
    gpu("H100", 90, 132, 2048, 80),
    gpu("H100 PCIe", 90, 114, 2048, 80),
    gpu("H200", 90, 132, 2048, 141),
    gpu("GH200", 90, 132, 2048, 96),
    gpu("B200", 100, 148, 2048, 180),
    gpu("RTX 5090", 120, 170, 1536, 32),
    gpu("RTX 5080", 120, 84, 1536, 16),
    gpu("RTX PRO 6000", 120, 188, 1536, 96),
    gpu("GB10", 121, 48, 1536, 128),
];

impl Gpu {
    /// Every GPU that custack knows.
    pub const ALL: &[Self] = GPUS;

    /// A common GPU of this architecture, or of the nearest one before it.
    pub fn typical(arch: Arch) -> Self {
        let sm = GPUS.iter().map(|gpu| gpu.sm).filter(|&sm| sm <= arch.sm).max();
        *GPUS.iter().find(|gpu| Some(gpu.sm) == sm).unwrap_or(&GPUS[0])
    }

    /// The memory that the driver sets aside for a stack limit: a stack for every thread that can be resident.
    pub fn reserved_bytes(self, limit: u64) -> u64 {
        super::round_limit(limit).saturating_mul(self.multiprocessors * self.resident_threads)
    }

    /// Whether its memory could hold those stacks, were it otherwise empty.
    pub fn fits(self, limit: u64) -> bool {
        self.reserved_bytes(limit) < self.memory_gib << 30
    }
}

impl FromStr for Gpu {
    type Err = String;

    /// Takes a name in any case and spacing, also as `nvidia-smi` prints it.
    fn from_str(text: &str) -> Result<Self, String> {
        let plain = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "");
        let words: Vec<_> = text.split([' ', '-', '_']).map(plain).collect();
        let is_named = |gpu: &&Gpu| {
            let mut runs = (0..words.len()).flat_map(|first| (first..words.len()).map(move |last| first..=last));
            runs.any(|run| words[run].concat() == plain(gpu.name))
        };
        let known =
            (words.len() <= 16).then(|| GPUS.iter().filter(is_named).max_by_key(|gpu| gpu.name.len())).flatten();
        known.copied().ok_or_else(|| {
            format!("custack knows these GPUs: {}", GPUS.iter().map(|gpu| gpu.name).collect::<Vec<_>>().join(", "))
        })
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

    #[test]
    fn names_are_taken_as_people_and_tools_write_them() {
        let name = |text: &str| text.parse::<Gpu>().map(|gpu| gpu.name);
        assert_eq!(name("rtx4090"), Ok("RTX 4090"));
        assert_eq!(name("NVIDIA A100-SXM4-80GB"), Ok("A100"));
        assert_eq!(name("NVIDIA H100 PCIe"), Ok("H100 PCIe"));
        assert!(name("A1000").is_err());
    }
}
