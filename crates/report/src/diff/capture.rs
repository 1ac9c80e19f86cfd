//! Adds a module to a snapshot.

use std::collections::BTreeSet;

use custack_analysis::AnalysedModule;
use custack_model::{Frame, FunctionId, names};

use super::short_name::ShortName;
use super::snapshot::{Cause, Function, Gap, Kernel, Snapshot, Step, largest};
use crate::account::NotAnalysed;
use crate::key::Key;
use crate::name::{NamePool, culprit};
use crate::record::FunctionRecord;

impl Snapshot {
    /// Adds the wanted `kernels` of a module, and its call graph.
    pub(crate) fn capture(
        &mut self,
        code: &AnalysedModule,
        kernels: impl Iterator<Item = (FunctionId, FunctionRecord)>,
        names: &NamePool,
    ) {
        let module = &code.module;
        let key = |function: FunctionId| names.function(&module[function].symbol).stable_key();
        for (id, record) in kernels {
            self.add_kernel((record.name.stable_key(), module.arch), kernel(code, id, &record, key));
        }
        let is_own = |id: &FunctionId| module[*id].frame != Frame::Driver;
        for (id, function) in module.iter().filter(|(id, _)| is_own(id) && !code.kernels.is_empty()) {
            let callees: BTreeSet<_> =
                function.calls.iter().filter_map(|call| call.callee.direct()).filter(is_own).collect();
            let calls: BTreeSet<_> = callees.into_iter().map(key).collect();
            let calls_pointers = function.calls_pointer();
            if !function.is_kernel || calls_pointers || !calls.is_empty() {
                let (name, frame_bytes) = (names.function(&function.symbol), frame_bytes(code, id));
                let (id, name) = ((name.stable_key(), module.arch), ShortName::Of(name));
                self.add_function(id, Function { name, frame_bytes, calls, calls_pointers });
            }
        }
    }

    pub(crate) fn add_gap(&mut self, image: &NotAnalysed) {
        self.not_analysed.insert(Gap {
            file: image.location.file_name().into(),
            arch: image.arch,
            reason: image.reason.clone(),
        });
    }
}

fn frame_bytes(code: &AnalysedModule, function: FunctionId) -> Option<u64> {
    matches!(code.module[function].frame, Frame::Known(_)).then(|| code.analysis.growth(function, 0))
}

fn kernel(
    code: &AnalysedModule,
    id: FunctionId,
    record: &FunctionRecord,
    key: impl Fn(FunctionId) -> Key + Copy,
) -> Kernel {
    let (analysis, resources) = (&code.analysis, &record.resources);
    let step = |function| Step {
        key: key(function),
        frame_bytes: analysis.growth(function, 0),
        times: analysis.depth(function).unwrap_or(1),
    };
    let causes = analysis.causes_of(id).iter().map(|&index| &analysis.causes[index]);
    let in_cycles = causes.filter(|it| it.cycle.is_some() && !it.unstated.is_empty()).flat_map(|it| &it.functions);
    Kernel {
        name: ShortName::Of(record.name.clone()),
        stack_bytes: record.stack_bytes,
        least_stack_bytes: record.least_bytes().filter(|_| record.stack_bytes.is_none()),
        bytes_per_level: record.usage.bytes_per_level(),
        registers: resources.registers.map(u64::from),
        spill_store_bytes: resources.spill_store_bytes,
        spill_load_bytes: resources.spill_load_bytes,
        shared_bytes: resources.declared_shared_bytes(),
        frame_bytes: frame_bytes(code, id),
        holds: folded_callees(code, id).into_iter().map(key).collect(),
        path: analysis.deepest_path(id).iter().map(|call| step(call.callee)).collect(),
        causes: record
            .open_causes()
            .map(|it| Cause { code: it.code(), function: culprit(&it.functions).into() })
            .collect(),
        levels: largest(record.open_causes().map(|cause| (cause.stable_key(), cause.bytes_per_level))),
        cycle_frames: largest(in_cycles.map(|&function| (key(function), analysis.growth(function, 0)))),
    }
}

/// The callees whose frames ptxas put in the kernel's. It can do so only with the clones that it made for that kernel.
fn folded_callees(code: &AnalysedModule, kernel: FunctionId) -> BTreeSet<FunctionId> {
    let module = &code.module;
    let is_folded = |&id: &FunctionId| {
        names::is_clone_in(&module[id].symbol, &module[kernel].symbol) && frame_bytes(code, id) == Some(0)
    };
    let mut folded = BTreeSet::new();
    let mut pending = Vec::from_iter((frame_bytes(code, kernel) > Some(0)).then_some(kernel));
    while let Some(caller) = pending.pop() {
        let callees = module[caller].calls.iter().filter_map(|call| call.callee.direct());
        pending.extend(callees.filter(is_folded).filter(|&callee| folded.insert(callee)));
    }
    folded
}
