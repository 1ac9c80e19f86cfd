//! One kernel in detail.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use custack_analysis::AnalysedModule;
use custack_analysis::occupancy::{Launch, Occupancy};
use custack_model::{Frame, FunctionId, ModuleKind, Purpose, SourceLine};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::module::{NamedVariable, named_variables};
use crate::name::{Name, NamePool};

/// Tried for a kernel whose block size is not known.
const USUAL_BLOCK_SIZES: [u32; 5] = [64, 128, 256, 512, 1024];

/// Where one kernel's stack and memory go.
#[derive(Debug, Serialize)]
pub struct Breakdown {
    /// The kernel and all that it can call: the deepest path in order, then the others, largest frame first.
    pub stack: Vec<StackUse>,
    /// Their loads and stores of local memory, those in loops first. `None` where the code is not decoded.
    pub local_traffic: Option<Vec<Arc<Traffic>>>,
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

/// Makes the breakdowns of one module. Its kernels may share thousands of callees, so each is looked into once.
pub struct BreakdownBuilder<'d, 'a> {
    code: &'d AnalysedModule<'a>,
    names: &'d NamePool,
    launch: Launch,
    callees: Vec<OnceCell<Vec<FunctionId>>>,
    traffic: Vec<OnceCell<Option<Vec<Arc<Traffic>>>>>,
}

impl<'d, 'a> BreakdownBuilder<'d, 'a> {
    pub fn new(code: &'d AnalysedModule<'a>, names: &'d NamePool, launch: Launch) -> Self {
        let count = code.module.functions.len();
        Self { code, names, launch, callees: vec![OnceCell::new(); count], traffic: vec![OnceCell::new(); count] }
    }

    pub fn breakdown(&self, kernel: FunctionId) -> Breakdown {
        let (module, function) = (&self.code.module, &self.code.module[kernel]);
        let reached = self.reached_from(&[kernel]);
        let traffic = |&id: &FunctionId| self.traffic[id.index()].get_or_init(|| self.read_traffic(id)).as_deref();
        let mut local_traffic = reached.iter().map(traffic).collect::<Option<Vec<_>>>().map(|each| each.concat());
        let weight = |line: &Arc<Traffic>| Reverse((line.in_loop == Some(true), line.store_bytes + line.load_bytes));
        if let Some(lines) = &mut local_traffic {
            lines.sort_by_key(weight);
        }

        let shared = module.inventories.get(function.object).map(|inventory| inventory.shared_variables(function));
        let launch = self.launch.or_recorded(&self.code.provenance);
        let is_sized = launch.block_size.or(function.resources.launch_bound).is_some();
        let at = |size| Occupancy::of(module.arch?, &function.resources, Launch { block_size: Some(size), ..launch });
        Breakdown {
            stack: if module.kind == ModuleKind::Undecoded { Vec::new() } else { self.stack(&reached) },
            local_traffic,
            shared_variables: named_variables(shared.unwrap_or_default(), self.names),
            occupancy_by_block_size: USUAL_BLOCK_SIZES.into_iter().filter(|_| !is_sized).filter_map(at).collect(),
        }
    }

    /// `roots`, then every function that they can call, nearest first.
    pub fn reached_from(&self, roots: &[FunctionId]) -> Vec<FunctionId> {
        let mut found = roots.to_vec();
        let mut seen: FxHashSet<_> = roots.iter().copied().collect();
        let mut next = 0;
        while let Some(&caller) = found.get(next) {
            found.extend(self.callees(caller).iter().filter(|&&callee| seen.insert(callee)));
            next += 1;
        }
        found
    }

    /// Each once, and without the driver's.
    fn callees(&self, caller: FunctionId) -> &[FunctionId] {
        self.callees[caller.index()].get_or_init(|| {
            let mut seen = FxHashSet::default();
            let all = self.code.analysis.hops(caller).into_iter().map(|hop| hop.callee);
            all.filter(|&callee| self.code.module[callee].frame != Frame::Driver && seen.insert(callee)).collect()
        })
    }

    /// `reached` starts with the kernel.
    fn stack(&self, reached: &[FunctionId]) -> Vec<StackUse> {
        let AnalysedModule { module, analysis, .. } = self.code;
        let path = [reached[0]].into_iter().chain(analysis.deepest_path(reached[0]).into_iter().map(|hop| hop.callee));
        let (mut entered_at, mut depth) = (FxHashMap::default(), 0_u64);
        for (place, id) in path.enumerate() {
            entered_at.insert(id, (place, depth));
            depth = depth.saturating_add(analysis.growth(id, depth));
        }
        let describe = |&id: &FunctionId| {
            let function = &module[id];
            let (place, entered) = entered_at.get(&id).copied().unzip();
            let growth = analysis.growth(id, entered.unwrap_or(0));
            let part = StackUse {
                name: self.names.function(&function.symbol),
                frame_bytes: (matches!(function.frame, Frame::Known(_)) || growth > 0).then_some(growth),
                running_bytes: entered.map(|entered| entered.saturating_add(growth)),
                recursive: self.callees(id).iter().any(|&callee| analysis.share_cycle(id, callee)),
                alloca: function.frame.layout().alloca.is_some(),
            };
            (place.unwrap_or(usize::MAX), part)
        };
        let mut parts: Vec<_> = reached.iter().map(describe).collect();
        parts.sort_by_key(|(place, part)| (*place, Reverse(part.frame_bytes.unwrap_or(u64::MAX))));
        parts.into_iter().map(|(_, part)| part).collect()
    }

    fn read_traffic(&self, id: FunctionId) -> Option<Vec<Arc<Traffic>>> {
        let (module, function) = (&self.code.module, &self.code.module[id]);
        if function.frame == Frame::External {
            return Some(Vec::new());
        }
        let mut sums = BTreeMap::<_, [u64; 2]>::new();
        for access in module.inventories.get(function.object)?.local_accesses(function)? {
            let mut lines = module.locate(id, access.address).into_iter();
            let key = (lines.next(), lines.next_back(), access.purpose, access.in_loop);
            sums.entry(key).or_default()[usize::from(access.is_store)] += u64::from(access.bytes);
        }
        let line = |((source, inlined_at, purpose, in_loop), [load_bytes, store_bytes]): (_, [u64; 2])| {
            let function = self.names.function(&function.symbol);
            Arc::new(Traffic { function, source, inlined_at, purpose, in_loop, store_bytes, load_bytes })
        };
        Some(sums.into_iter().map(line).collect())
    }
}
