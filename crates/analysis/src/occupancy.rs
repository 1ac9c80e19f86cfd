//! How many blocks of a kernel fit on a multiprocessor at once, and what stops one more from fitting.

use custack_model::{Arch, Provenance, Resources};
use serde::Serialize;

const WARP: u32 = 32;
const KIB: u64 = 1024;
/// A thread's registers are handed out in multiples of this.
const REGISTER_STEP: u32 = 8;
const MAX_REGISTERS: u32 = 255;
const VIRTUAL_RESOURCES: u32 = 128;
/// The threads in the largest block.
pub const MAX_BLOCK_SIZE: u32 = 1024;

/// What one multiprocessor (SM) of an architecture holds.
#[derive(Clone, Copy, Debug)]
pub struct Multiprocessor {
    sm: u16,
    /// Resident threads.
    pub threads: u32,
    blocks: u32,
    shared_bytes: u64,
}

impl Multiprocessor {
    /// `None` for an architecture whose limits are not known.
    pub fn of(arch: Arch) -> Option<Self> {
        let (threads, blocks, shared_kib) = match arch.sm {
            30 | 32 | 35 => (2048, 16, 48),
            37 => (2048, 16, 112),
            50 | 53 | 60 | 62 => (2048, 32, 64),
            52 | 61 | 70 | 72 => (2048, 32, 96),
            75 => (1024, 16, 64),
            80 => (2048, 32, 164),
            86 | 88 => (1536, 16, 100),
            87 => (1536, 16, 164),
            89 | 120 | 121 => (1536, 24, 100),
            90 | 100 | 103 => (2048, 32, 228),
            101 | 110 => (1536, 24, 228),
            107 => (1024, 16, 228),
            _ => return None,
        };
        Some(Self { sm: arch.sm, threads, blocks, shared_bytes: shared_kib * KIB })
    }

    fn blocks_by_registers(self, registers: u32, warps: u32) -> u32 {
        let in_all = if self.sm == 37 { 128 << 10 } else { 64 << 10 };
        let in_a_block = if matches!(self.sm, 32 | 53 | 62) { 32 << 10 } else { 64 << 10 };
        // A warp takes all its registers from one partition. A launch is checked as if there were always four.
        let partitions = if self.sm == 60 { 2 } else { 4 };
        let each_warp = registers.min(MAX_REGISTERS).next_multiple_of(REGISTER_STEP) * WARP;
        if registers > MAX_REGISTERS || each_warp * warps.next_multiple_of(4) > in_a_block {
            return 0;
        }
        u32::checked_div(in_all / partitions, each_warp).map_or(u32::MAX, |fitting| fitting * partitions / warps)
    }

    /// The most shared memory that each of `blocks` resident blocks can have. Over 48 KiB a kernel must opt in.
    fn shared_bytes_for(self, blocks: u32) -> u64 {
        let (reserved, step) = if self.sm >= 80 { (KIB, 128) } else { (0, 256) };
        let in_a_block = if self.sm >= 70 { self.shared_bytes } else { 48 * KIB };
        ((self.shared_bytes / u64::from(blocks)).min(in_a_block) / step * step).saturating_sub(reserved)
    }

    fn blocks_by_shared(self, bytes: u64) -> u32 {
        // Counting one past the limit on blocks tells whether this limit is reached too.
        (1..=self.blocks + 1).take_while(|&blocks| bytes <= self.shared_bytes_for(blocks)).count() as u32
    }

    fn blocks_by_barriers(self, barriers: u32) -> u32 {
        let available = match self.sm {
            ..90 => return u32::MAX,
            90 | 100 => 2 * self.blocks,
            _ => self.blocks,
        };
        available.checked_div(barriers).unwrap_or(u32::MAX)
    }
}

/// What the host says of a launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    /// Threads in a block. Without it, a kernel's launch bound is taken.
    pub block_size: Option<u32>,
    /// Dynamic shared memory for each block.
    pub dynamic_shared_bytes: u64,
}

impl Launch {
    /// Takes what is not given here from the launch that the front end recorded.
    pub fn or_recorded(self, provenance: &Provenance) -> Self {
        let Some(recorded) = &provenance.launch else { return self };
        let given = Some(self.dynamic_shared_bytes).filter(|&bytes| bytes > 0);
        Self {
            block_size: self.block_size.or(Some(recorded.block_size)),
            dynamic_shared_bytes: given.unwrap_or(recorded.dynamic_shared_bytes),
        }
    }
}

/// Something that a multiprocessor runs out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// The block is larger than the kernel's `__launch_bounds__`, so the launch fails.
    LaunchBound,
    /// Registers.
    Registers,
    /// Shared memory.
    SharedMemory,
    /// Named barriers.
    Barriers,
    /// What tensor memory takes.
    VirtualResources,
    /// Places for warps.
    Warps,
    /// Places for blocks.
    Blocks,
}

/// The occupancy of a kernel, at best: with the largest share of the cache given to shared memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Occupancy {
    /// The threads in a block that it holds for.
    pub block_size: u32,
    /// The dynamic shared memory of a block that it holds for.
    pub dynamic_shared_bytes: u64,
    /// Resident blocks on one multiprocessor. With 0, the launch fails.
    pub blocks: u32,
    /// Resident warps.
    pub warps: u32,
    /// The most warps that the architecture allows.
    pub max_warps: u32,
    /// Everything that one more block would run out of.
    pub limited_by: Vec<Limit>,
    /// How to fit more blocks, where using less is enough.
    pub next_step: Option<Step>,
}

/// What to shed so that more blocks fit. Both amounts are needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Step {
    /// Fewer registers for each thread.
    pub shed_registers: u32,
    /// Less shared memory for each block.
    pub shed_shared_bytes: u64,
    /// The blocks that fit then.
    pub blocks: u32,
}

impl Occupancy {
    /// `None` where the block size, the registers, the shared memory or the architecture's limits are not known.
    pub fn of(arch: Arch, resources: &Resources, launch: Launch) -> Option<Self> {
        let multiprocessor = Multiprocessor::of(arch)?;
        let block = Block {
            threads: launch.block_size.or(resources.launch_bound).filter(|&threads| threads > 0)?,
            registers: resources.registers?,
            shared_bytes: resources.declared_shared_bytes()?.saturating_add(launch.dynamic_shared_bytes),
            resources,
        };
        let blocks = block.resident(multiprocessor);
        let reached = block.limits(multiprocessor).into_iter().filter(|&(_, allowed)| allowed == blocks);
        Some(Self {
            block_size: block.threads,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            blocks,
            warps: blocks * block.warps(),
            max_warps: multiprocessor.threads / WARP,
            limited_by: reached.map(|(limit, _)| limit).collect(),
            next_step: block.step_to(blocks + 1, multiprocessor),
        })
    }

    /// The resident warps as a share of the most, from 0 to 100.
    pub fn percent(&self) -> f64 {
        self.percent_with(self.blocks)
    }

    /// What [`percent`](Self::percent) would be with so many resident blocks.
    pub fn percent_with(&self, blocks: u32) -> f64 {
        f64::from(blocks * self.block_size.div_ceil(WARP)) * 100.0 / f64::from(self.max_warps)
    }
}

/// What one block asks for.
#[derive(Clone, Copy)]
struct Block<'r> {
    threads: u32,
    registers: u32,
    shared_bytes: u64,
    resources: &'r Resources,
}

impl Block<'_> {
    fn warps(self) -> u32 {
        self.threads.div_ceil(WARP)
    }

    /// How many such blocks each limit allows.
    fn limits(self, multiprocessor: Multiprocessor) -> [(Limit, u32); 7] {
        let Resources { launch_bound, barriers, virtual_resources, .. } = *self.resources;
        let by_warps = if self.threads > MAX_BLOCK_SIZE { 0 } else { multiprocessor.threads / WARP / self.warps() };
        let warps = self.warps().min(MAX_BLOCK_SIZE / WARP);
        [
            (Limit::LaunchBound, if launch_bound.is_some_and(|bound| self.threads > bound) { 0 } else { u32::MAX }),
            (Limit::Registers, multiprocessor.blocks_by_registers(self.registers, warps)),
            (Limit::SharedMemory, multiprocessor.blocks_by_shared(self.shared_bytes)),
            (Limit::Barriers, multiprocessor.blocks_by_barriers(barriers.unwrap_or(0))),
            (Limit::VirtualResources, VIRTUAL_RESOURCES.checked_div(virtual_resources).unwrap_or(u32::MAX)),
            (Limit::Warps, by_warps),
            (Limit::Blocks, multiprocessor.blocks),
        ]
    }

    fn resident(self, multiprocessor: Multiprocessor) -> u32 {
        self.limits(multiprocessor).into_iter().map(|(_, allowed)| allowed).min().unwrap_or(0)
    }

    /// The least to shed for at least `blocks` to fit.
    fn step_to(self, blocks: u32, multiprocessor: Multiprocessor) -> Option<Step> {
        let warps = self.warps().min(MAX_BLOCK_SIZE / WARP);
        let fits = |registers: &u32| multiprocessor.blocks_by_registers(*registers, warps) >= blocks;
        let registers = (1..=self.registers.min(MAX_REGISTERS)).rev().find(fits).unwrap_or(self.registers);
        let shared_bytes = self.shared_bytes.min(multiprocessor.shared_bytes_for(blocks));
        let then = Self { registers, shared_bytes, ..self }.resident(multiprocessor);
        (then >= blocks).then_some(Step {
            shed_registers: self.registers - registers,
            shed_shared_bytes: self.shared_bytes - shared_bytes,
            blocks: then,
        })
    }
}
