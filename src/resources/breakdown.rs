//! One kernel in detail.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{Collector, Name, NamedVariable};
use crate::analysis::Unit;
use crate::analysis::occupancy::{Launch, Occupancy};
use crate::model::{Frame, FunctionId, ModuleKind, Purpose, SourceLine};

/// Tried for a kernel whose block size is not known.
const USUAL_BLOCK_SIZES: [u32; 5] = [64, 128, 256, 512, 1024];

/// Where one kernel's stack and memory go.
#[derive(Debug, Serialize)]
pub struct Breakdown {
    /// The kernel and all that it can call: the deepest path in order, then the others, largest frame first.
    pub stack: Vec<StackUse>,
    /// Their loads and stores of local memory, those in loops first. `None` where the code is not decoded.
    pub local_traffic: Option<Vec<Traffic>>,
    /// The shared variables whose names are recorded, largest first.
    pub shared_variables: Vec<NamedVariable>,
    /// Where the block size is not known, the occupancy for the usual ones.
    pub occupancy_by_block_size: Vec<Occupancy>,
}

/// One function's part in a kernel's stack.
#[derive(Debug, Serialize)]
pub struct StackUse {
    /// Its symbol and name.
    #[serde(flatten)]
    pub name: Arc<Name>,
    /// What one call of it adds. `None` where its code is missing or not understood.
    pub frame_bytes: Option<u64>,
    /// On the deepest path, the stack up to and with this function, going round no cycle.
    pub running_bytes: Option<u64>,
    /// Whether it lies on a cycle of calls.
    pub recursive: bool,
    /// Whether it also takes an amount that is known only at run time.
    pub alloca: bool,
}

/// The loads and stores that one line makes for one purpose.
#[derive(Debug, Serialize)]
pub struct Traffic {
    /// The function that holds them.
    #[serde(flatten)]
    pub function: Arc<Name>,
    /// Their line, where the code has line information.
    pub source: Option<SourceLine>,
    /// If that line was inlined, the line of `function` that it was inlined at.
    pub inlined_at: Option<SourceLine>,
    /// Why they are there.
    pub purpose: Purpose,
    /// Whether they lie in a loop of `function`. `None` where a jump's labels are not known.
    pub in_loop: Option<bool>,
    /// The sum of the sizes of the stores.
    pub store_bytes: u64,
    /// The sum of the sizes of the loads.
    pub load_bytes: u64,
}

impl Breakdown {
    pub(super) fn of(unit: &Unit, kernel: FunctionId, collector: &Collector) -> Self {
        let (module, function) = (&unit.module, &unit.module[kernel]);
        let reached = reached_from(unit, &[kernel]);
        let traffic: Option<Vec<_>> = reached.iter().map(|&id| traffic(unit, id, collector)).collect();
        let mut local_traffic = traffic.map(|each| each.into_iter().flatten().collect::<Vec<_>>());
        let weight = |line: &Traffic| Reverse((line.in_loop == Some(true), line.store_bytes + line.load_bytes));
        local_traffic.iter_mut().for_each(|lines| lines.sort_by_key(weight));

        let shared = module.inventories.get(function.unit).map(|inventory| inventory.shared_variables(function));
        let launch = collector.launch();
        let is_sized = launch.block_size.or(function.resources.launch_bound).is_some();
        let at = |size| Occupancy::of(module.arch?, &function.resources, Launch { block_size: Some(size), ..launch });
        Self {
            stack: if module.kind == ModuleKind::Undecoded { Vec::new() } else { stack(unit, &reached, collector) },
            local_traffic,
            shared_variables: collector.named(shared.unwrap_or_default()),
            occupancy_by_block_size: USUAL_BLOCK_SIZES.into_iter().filter(|_| !is_sized).filter_map(at).collect(),
        }
    }
}

/// `roots`, then every function that they can call but for the driver's, nearest first.
pub(super) fn reached_from(unit: &Unit, roots: &[FunctionId]) -> Vec<FunctionId> {
    let mut found = roots.to_vec();
    let mut seen: FxHashSet<_> = roots.iter().copied().collect();
    let mut next = 0;
    while let Some(&caller) = found.get(next) {
        let callees = unit.analysis.hops(caller).into_iter().map(|hop| hop.callee);
        found.extend(callees.filter(|&callee| unit.module[callee].frame != Frame::Driver && seen.insert(callee)));
        next += 1;
    }
    found
}

/// `reached` starts with the kernel.
fn stack(unit: &Unit, reached: &[FunctionId], collector: &Collector) -> Vec<StackUse> {
    let analysis = &unit.analysis;
    let mut depth = 0_u64;
    let path = [reached[0]].into_iter().chain(analysis.deepest_path(reached[0]).into_iter().map(|hop| hop.callee));
    let entered_at: FxHashMap<_, _> = path
        .enumerate()
        .map(|(place, id)| {
            let entered = depth;
            depth = depth.saturating_add(analysis.growth(id, depth));
            (id, (place, entered))
        })
        .collect();
    let describe = |&id: &FunctionId| {
        let function = &unit.module[id];
        let (place, entered) = entered_at.get(&id).copied().unzip();
        let growth = analysis.growth(id, entered.unwrap_or(0));
        let part = StackUse {
            name: collector.names.function(&function.symbol),
            frame_bytes: (matches!(function.frame, Frame::Moves(_)) || growth > 0).then_some(growth),
            running_bytes: entered.map(|entered| entered.saturating_add(growth)),
            recursive: analysis.hops(id).iter().any(|hop| analysis.share_cycle(id, hop.callee)),
            alloca: function.frame.moves().alloca.is_some(),
        };
        (place.unwrap_or(usize::MAX), part)
    };
    let mut parts: Vec<_> = reached.iter().map(describe).collect();
    parts.sort_by_key(|(place, part)| (*place, Reverse(part.frame_bytes.unwrap_or(u64::MAX))));
    parts.into_iter().map(|(_, part)| part).collect()
}

fn traffic(unit: &Unit, id: FunctionId, collector: &Collector) -> Option<Vec<Traffic>> {
    let function = &unit.module[id];
    if function.frame == Frame::External {
        return Some(Vec::new());
    }
    let mut sums = BTreeMap::<_, [u64; 2]>::new();
    for access in unit.module.inventories.get(function.unit)?.local_accesses(function)? {
        let mut lines = unit.module.locate(id, access.address).into_iter();
        let key = (lines.next(), lines.next_back(), access.purpose, access.in_loop);
        sums.entry(key).or_default()[usize::from(access.is_store)] += u64::from(access.bytes);
    }
    let line = |((source, inlined_at, purpose, in_loop), [load_bytes, store_bytes]): (_, [u64; 2])| {
        let function = collector.names.function(&function.symbol);
        Traffic { function, source, inlined_at, purpose, in_loop, store_bytes, load_bytes }
    };
    Some(sums.into_iter().map(line).collect())
}
