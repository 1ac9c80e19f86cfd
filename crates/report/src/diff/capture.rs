//! Takes the snapshot of one item of the input.

use std::collections::BTreeSet;
use std::path::Path;

use custack_analysis::{AnalysedModule, Settings, StackUsage};
use custack_model::{Arch, Frame, FunctionId, ImageLocation, ModuleKind, names};
use rustc_hash::FxHashMap;

use super::{Cause, Function, Gap, Id, Kernel, Snapshot, Step};
use crate::Item;
use crate::resources::NamePool;

/// Takes snapshots. It demangles each symbol once, though most stand in an image for each architecture.
pub struct Camera(NamePool);

impl Default for Camera {
    // What is stored does not follow `--full-names`.
    fn default() -> Self {
        Self(NamePool::new(&Settings::default()))
    }
}

impl Camera {
    /// What `item` adds to a build. A log adds nothing, since it shows no calls.
    pub fn take(&self, item: &Item) -> Snapshot {
        let mut snapshot = Snapshot::default();
        match item {
            Item::Code(unit) => Shot { unit, names: &self.0, causes: FxHashMap::default() }.capture(&mut snapshot),
            Item::Log(..) => {}
            Item::Unreadable(origin, arch, reason) => snapshot.add_gap(origin, *arch, reason),
        }
        snapshot
    }
}

impl Snapshot {
    fn add_gap(&mut self, origin: &ImageLocation, arch: Option<Arch>, reason: &str) {
        self.not_analysed.insert(Gap { file: file_name(origin), arch, reason: reason.into() });
    }
}

/// What is left of an image's place when the checkout moves.
pub fn file_name(origin: &ImageLocation) -> String {
    let path = origin.member.as_ref().unwrap_or(&origin.input);
    Path::new(&**path).file_name().map_or(path.to_string(), |name| name.to_string_lossy().into_owned())
}

/// The one name that a cause in these functions goes by.
pub fn culprit<'s>(symbols: impl IntoIterator<Item = &'s str>) -> String {
    symbols.into_iter().map(names::qualified_name).min().unwrap_or_default()
}

/// The most that one more level of recursion adds.
pub fn bytes_per_level(need: &StackUsage) -> u64 {
    need.formulas.iter().map(|formula| formula.slope()).max().unwrap_or(0)
}

struct Shot<'u> {
    names: &'u NamePool,
    unit: &'u AnalysedModule<'u>,
    /// By their index in the analysis.
    causes: FxHashMap<usize, Cause>,
}

impl Shot<'_> {
    fn capture(mut self, snapshot: &mut Snapshot) {
        let AnalysedModule { module, kernels, origins, .. } = self.unit;
        if module.kind == ModuleKind::Undecoded && !kernels.is_empty() {
            snapshot.add_gap(&origins[0], module.arch, "its instructions are not decoded, so its stacks are unknown");
        }
        for &kernel in kernels {
            snapshot.add_kernel(self.id(kernel), self.kernel(kernel));
        }
        for (id, function) in module.iter().filter(|(_, function)| function.frame != Frame::Driver) {
            let calls: BTreeSet<_> = function.calls.iter().filter_map(|call| call.callee.direct()).collect();
            let calls: BTreeSet<_> =
                calls.into_iter().filter(|&it| module[it].frame != Frame::Driver).map(|it| self.key(it)).collect();
            let calls_pointers = function.calls_pointer();
            if !kernels.is_empty() && (!function.is_kernel || calls_pointers || !calls.is_empty()) {
                let (name, frame_bytes) = (self.name(id), self.frame_bytes(id));
                snapshot.add_function(self.id(id), Function { name, frame_bytes, calls, calls_pointers });
            }
        }
    }

    fn name(&self, function: FunctionId) -> String {
        self.names.function(&self.unit.module[function].symbol).shown().into()
    }

    fn key(&self, function: FunctionId) -> String {
        names::stable_key(&self.unit.module[function].symbol)
    }

    fn id(&self, function: FunctionId) -> Id {
        (self.key(function), self.unit.module.arch)
    }

    fn frame_bytes(&self, function: FunctionId) -> Option<u64> {
        matches!(self.unit.module[function].frame, Frame::Known(_)).then(|| self.unit.analysis.growth(function, 0))
    }

    fn kernel(&mut self, id: FunctionId) -> Kernel {
        let AnalysedModule { module, analysis, .. } = self.unit;
        let (resources, need, stack_bytes) = (&module[id].resources, analysis.need(id), analysis.bound(id));
        let open = analysis.causes_of(id).into_iter().filter(|&index| !analysis.causes[index].unstated.is_empty());
        let step = |function| Step {
            key: self.key(function),
            frame_bytes: analysis.growth(function, 0),
            times: analysis.stated_depth(function).unwrap_or(1),
        };
        Kernel {
            name: self.name(id),
            stack_bytes,
            least_stack_bytes: (stack_bytes.is_none() && module.kind != ModuleKind::Undecoded)
                .then_some(need.min_bytes),
            bytes_per_level: bytes_per_level(&need),
            registers: resources.registers.map(u64::from),
            spill_store_bytes: resources.spill_store_bytes,
            spill_load_bytes: resources.spill_load_bytes,
            shared_bytes: resources.declared_shared_bytes(),
            frame_bytes: self.frame_bytes(id),
            holds: self.folded_callees(id).into_iter().map(|callee| self.key(callee)).collect(),
            path: analysis.deepest_path(id).iter().map(|hop| step(hop.callee)).collect(),
            causes: open.map(|index| self.cause(index)).collect(),
        }
    }

    /// ptxas can fold only the clones that it made for this kernel.
    fn folded_callees(&self, kernel: FunctionId) -> BTreeSet<FunctionId> {
        let module = &self.unit.module;
        let prefix = format!("${}$", module[kernel].symbol);
        let is_folded = |&id: &FunctionId| module[id].symbol.starts_with(&prefix) && self.frame_bytes(id) == Some(0);
        let mut folded = BTreeSet::new();
        let mut pending = Vec::from_iter((self.frame_bytes(kernel) > Some(0)).then_some(kernel));
        while let Some(caller) = pending.pop() {
            let callees = module[caller].calls.iter().filter_map(|call| call.callee.direct());
            pending.extend(callees.filter(is_folded).filter(|&callee| folded.insert(callee)));
        }
        folded
    }

    fn cause(&mut self, index: usize) -> Cause {
        let (module, cause) = (&self.unit.module, &self.unit.analysis.causes[index]);
        let symbols = cause.functions.iter().map(|&function| &*module[function].symbol);
        self.causes
            .entry(index)
            .or_insert_with(|| Cause { code: cause.kind.into(), function: culprit(symbols) })
            .clone()
    }
}
