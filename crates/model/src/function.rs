//! Functions and the figures that the compiler records for them.

use std::borrow::Cow;

use serde::Serialize;

use super::{AddressTaken, Arch, Call, ConstantBanks, Frame, Marker, Statement, names};

/// A kernel or a device function.
#[derive(Clone, Debug, Default)]
pub struct Function<'a> {
    /// As the input has it, clone wrappers included.
    pub symbol: Cow<'a, str>,
    /// Whether the host can launch it.
    pub is_kernel: bool,
    /// Whether other objects can refer to it.
    pub linkage: Linkage,
    /// Which of the linked objects it came from.
    pub object: usize,
    /// Where its code starts, in the terms of its [`SourceMap`](super::SourceMap).
    pub address: u64,
    /// How it moves the stack pointer.
    pub frame: Frame,
    /// The address of each of its allocas, where the reader lists them.
    pub alloca_sites: Vec<u64>,
    /// Its calls, in the order of their addresses.
    pub calls: Vec<Call<'a>>,
    /// Present when a pointer may lead to it.
    pub address_taken: Option<AddressTaken<'a>>,
    /// The compiler's figure for the whole stack from here down. The driver goes by it; custack does not.
    pub compiler_stack: CompilerStack,
    /// The compiler's other figures.
    pub resources: Resources,
    /// What its source states with the macros of `custack.h`.
    pub markers: Vec<Marker>,
}

impl Function<'_> {
    /// How often its markers let it be on the stack at once.
    pub fn marked_depth(&self) -> Option<u64> {
        let depth = |marker: &Marker| match marker.statement {
            Statement::MaxDepth(depth) => Some(u64::from(depth)),
            _ => None,
        };
        self.markers.iter().filter_map(depth).max()
    }

    /// The address of each of its allocas, unless some are missing.
    pub fn listed_alloca_sites(&self) -> Option<&[u64]> {
        let sites = self.frame.layout().alloca?.sites.max(1) as usize;
        (self.alloca_sites.len() == sites).then_some(&self.alloca_sites)
    }

    /// Whether it may be the variant of a virtual destructor that goes on to `operator delete`, or a thunk to that.
    pub fn is_deleting_destructor(&self) -> bool {
        self.is_destructor(&["D0E", "D0B"])
    }

    /// Whether it is a variant of a destructor that frees nothing, or a thunk to one.
    pub fn is_plain_destructor(&self) -> bool {
        self.is_destructor(&["D1E", "D1B", "D2E", "D2B"]) && !self.is_deleting_destructor()
    }

    /// A variant's code ends the name, or an ABI tag follows it. A symbol that can't be read is left as it is.
    fn is_destructor(&self, codes: &[&str]) -> bool {
        codes.iter().any(|code| self.symbol.contains(code))
            && ["~", "_Z"].iter().any(|start| names::own_name(&self.symbol).starts_with(start))
    }

    /// Whether it is one of the driver's functions that are no part of the device runtime, such as `malloc`.
    pub fn is_from_libc(&self) -> bool {
        is_in(LIBC_FUNCTIONS, &self.symbol)
    }

    /// Whether any of its own calls goes through a pointer.
    pub fn calls_pointer(&self) -> bool {
        self.calls.iter().any(|call| call.callee.pointer().is_some())
    }
}

/// How a symbol binds at the device link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linkage {
    /// Seen by its own object alone.
    Local,
    /// One of several definitions, of which the linker keeps any.
    Weak,
    /// The one definition.
    #[default]
    Global,
}

/// What the compiler says of a kernel's stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CompilerStack {
    /// Nothing, as before the device link.
    #[default]
    Absent,
    /// A number of bytes.
    Bytes(u64),
    /// That it "cannot be statically determined".
    Unknown,
    /// Nothing any more: `custack fix` has put this figure in its place.
    Fixed(u64),
}

impl CompilerStack {
    /// What the field in a cubin says. The compiler's figures are sums of aligned frames, so an odd one is a fix.
    pub fn of_field(value: u32) -> Self {
        match value {
            u32::MAX => Self::Unknown,
            _ if value % 2 == 1 => Self::Fixed(value.into()),
            _ => Self::Bytes(value.into()),
        }
    }

    /// What a fix writes into the field for this bound.
    pub fn fixed_figure(bound: u64) -> u64 {
        bound | 1
    }

    /// The figure that a fix wrote, if there is one.
    pub fn fixed_bytes(self) -> Option<u64> {
        if let Self::Fixed(bytes) = self { Some(bytes) } else { None }
    }

    /// The compiler's own figure, if there is one.
    pub fn bytes(self) -> Option<u64> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            Self::Absent | Self::Unknown | Self::Fixed(_) => None,
        }
    }
}

/// What a function uses, by the compiler's account. `None` is "the input doesn't say".
///
/// A cubin's reader fills in more than the registers and the frame only on request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Resources {
    /// Registers for each thread.
    pub registers: Option<u32>,
    /// The function's own stack frame.
    pub frame_bytes: Option<u64>,
    /// The sum of the sizes of the instructions that spill a register.
    pub spill_store_bytes: Option<u64>,
    /// The sum of the sizes of the instructions that load one back.
    pub spill_load_bytes: Option<u64>,
    /// Static shared memory for each block, as cuobjdump counts it.
    pub shared_bytes: Option<u64>,
    /// The part of `shared_bytes` that is the driver's. Linked code counts it from sm_90 on, and ptxas doesn't print it.
    pub reserved_shared_bytes: u64,
    /// Local memory outside the stack.
    pub local_bytes: Option<u64>,
    /// The bytes in each constant bank that is the function's own.
    pub constant_banks: ConstantBanks,
    /// Named barriers for each block.
    pub barriers: Option<u32>,
    /// The largest block that `__launch_bounds__` allows.
    pub launch_bound: Option<u32>,
    /// Its share of an SM's 128 "virtual resources", which tensor memory takes.
    pub virtual_resources: u32,
}

impl Resources {
    /// Notes that `shared_bytes` is a figure of linked code, and so may hold the driver's part.
    pub fn note_linked(&mut self, arch: Arch) {
        const RESERVED: u64 = 1024;
        if arch.sm >= 90 && self.shared_bytes >= Some(RESERVED) {
            self.reserved_shared_bytes = RESERVED;
        }
    }

    /// The static shared memory that the program declares, as ptxas counts it.
    pub fn declared_shared_bytes(&self) -> Option<u64> {
        self.shared_bytes.map(|bytes| bytes.saturating_sub(self.reserved_shared_bytes))
    }
}

/// The part of the C library that the driver supplies.
const LIBC_FUNCTIONS: &str = "vprintf vfprintf malloc free __assertfail __profile";
/// The part of the device runtime that it supplies, besides the functions with a reserved prefix.
const RUNTIME_FUNCTIONS: &str = "\
    cnpCtxSynchronize cnpDeviceGetAttribute cnpDeviceGetName cnpDeviceGetTotalMem cnpEventCreate cnpEventDestroy \
    cnpEventRecord cnpFuncGetAttribute cnpGetCacheConfig cnpGetDevice cnpGetDeviceCount cnpGetLastError cnpGetLimit \
    cnpGetParameterBuffer cnpGetParameterBufferV2 cnpGetSharedMemConfig cnpLaunchDevice cnpLaunchDeviceV2 \
    cnpSetLastError cnpStreamCreate cnpStreamDestroy cnpStreamWaitEvent cudaGraphLaunch cudaGraphSetConditional \
    cudaGraphKernelNodeSetEnabled cudaGraphKernelNodeSetGridDim cudaGraphKernelNodeSetParam \
    cudaGraphKernelNodeUpdatesApply cudaDeviceMemcpyAsync cudaDeviceMemcpyBatchAsync cudaFabricOpErrorStatusCount \
    cudaFabricOpErrorStatusGet cudaResizeSharedMemory \
    cudaSubgridScheduleManageWarpSpecializedWorkspaceAndDependencies cudaSubgridSynchronousWorkspaceAdvanceWorkset \
    cudaSubgridSynchronousWorkspaceCompleteAndFetchWorkItem cudaSubgridSynchronousWorkspaceGetWorksetUserData \
    cudaSubgridSynchronousWorkspaceInitialize cudaSubgridWarpSpecializedWorkspaceAdvanceWorkset \
    cudaSubgridWarpSpecializedWorkspaceCompleteWorkItem cudaSubgridWarpSpecializedWorkspaceFetchWorkItem \
    cudaSubgridWarpSpecializedWorkspaceGetWorksetUserData cudaSubgridWarpSpecializedWorkspaceInitialize \
    cudaSubgridWarpSpecializedWorkspaceWaitOnWorkItemDependencies";

/// Whether the driver supplies this function when it loads a module. Those use none of the thread's stack limit.
///
/// A program may name its own function `cudaGraphWalk`, so only whole names count, and a prefix that C++ reserves.
pub fn is_driver_function(symbol: &str) -> bool {
    !symbol.starts_with("_Z")
        && (symbol.starts_with("__cuda_syscall") || is_in(LIBC_FUNCTIONS, symbol) || is_in(RUNTIME_FUNCTIONS, symbol))
}

fn is_in(list: &str, symbol: &str) -> bool {
    list.split(' ').any(|name| name == symbol)
}
