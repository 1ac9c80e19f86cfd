//! Chooses the functions of a module that the report keeps, and gives their records the detail that was asked for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use custack_analysis::AnalysedModule;
use custack_analysis::occupancy::{Launch, Occupancy};
use custack_model::{CompilerStack, Frame, Function, FunctionId, ModuleKind, Purpose, names};

use super::context::Context;
use super::part::{DEEPEST_KERNELS, Part};
use crate::graph::Graph;
use crate::graph::what_if::Trials;
use crate::policy::BudgetViolation;
use crate::record::{FunctionRecord, RecordId};
use crate::resources::{BreakdownBuilder, ModuleRecord, Traffic, named_variables};

/// Adds the records to `part`, and returns the function of each.
pub fn collect(context: &Context, part: &mut Part) -> Vec<FunctionId> {
    let (code, options) = (context.code, context.options);
    let (settings, detail) = (&options.settings, options.detail);
    let is_by_name = !settings.kernels.is_empty();
    let breakdowns = detail.resources.filter(|_| is_by_name).map(|it| BreakdownBuilder::new(code, context.names, it));
    let violations = options.policy.as_ref().map(|policy| part.policy_use.hold_to_budgets(policy, code));
    let roots = detail.graphs.map(|selector| selector.roots_in(code, settings)).unwrap_or_default();

    let keeps_all = settings.all || detail.resources.is_some();
    let mut kept: BTreeSet<_> = code.kernels.iter().copied().filter(|&id| keeps_all || is_notable(code, id)).collect();
    kept.extend(violations.iter().flatten().map(|(id, _)| id).chain(&roots));
    if detail.resources.is_some() {
        kept.extend(device_functions(context, breakdowns.as_ref()));
    }
    let kept: Vec<_> = kept.into_iter().collect();
    let mut graphs: BTreeMap<_, _> = roots.iter().zip(Graph::of(code, &roots, context.names)).collect();
    part.records =
        kept.iter().map(|id| FunctionRecord { call_graph: graphs.remove(id), ..context.record(*id) }).collect();

    for (id, violation) in violations.into_iter().flatten() {
        part.violations
            .push(BudgetViolation { kernel: RecordId(kept.partition_point(|&other| other < id)), ..violation });
    }
    if let Some(launch) = detail.resources.filter(|_| !(is_by_name && kept.is_empty())) {
        add_resources(context, &kept, launch, breakdowns.as_ref(), part);
        if detail.spill_sites && !is_by_name {
            add_spill_sites(context, &kept, launch, part);
        }
    }
    if detail.what_if {
        add_what_ifs(context, &kept, part);
    }
    if options.needs_snapshot() {
        part.snapshot.capture(code, code.kernels.iter().map(|&id| (id, context.record(id))), context.names);
    }
    let is_matched = |at: &usize| {
        code.kernels.iter().chain(&roots).any(|&id| settings.kernels[*at].matches(&code.module[id].symbol))
    };
    part.matched_kernels = (0..settings.kernels.len()).filter(is_matched).collect();

    let held = |id| code.analysis.need(id).min_bytes.max(code.reserved_at_launch(id));
    let mut deepest: Vec<_> = code.kernels.iter().map(|&id| (Reverse(held(id)), id)).filter(|it| it.0.0 > 0).collect();
    deepest.sort_unstable();
    part.deepest = deepest.iter().take(DEEPEST_KERNELS).map(|&(_, id)| context.record(id)).collect();
    kept
}

/// Whether a kernel may have a diagnostic, or relies on the stack limit or on a fix.
fn is_notable(code: &AnalysedModule, kernel: FunctionId) -> bool {
    matches!(code.module[kernel].compiler_stack, CompilerStack::Unknown | CompilerStack::Fixed(_))
        || !code.analysis.causes_of(kernel).is_empty()
        || code.analysis.need(kernel).min_bytes > code.reserved_at_launch(kernel)
        || (code.module.kind == ModuleKind::Ptx && code.compiler_view().sees_cycle(kernel))
}

/// Those that take stack or spill, or with `--all` each. Where kernels are named, only those that they reach.
fn device_functions(context: &Context, breakdowns: Option<&BreakdownBuilder>) -> Vec<FunctionId> {
    let (module, settings) = (&context.code.module, &context.options.settings);
    let mut functions = match breakdowns {
        Some(breakdowns) => breakdowns.reached_from(&context.code.kernels),
        None => module
            .iter()
            .filter(|(_, it)| !it.is_kernel && settings.wants_kernel(&it.symbol))
            .map(|(id, _)| id)
            .collect(),
    };
    functions.retain(|&id| {
        let function = &module[id];
        let is_defined = match function.frame {
            Frame::External | Frame::Driver => false,
            Frame::Unread => module.kind == ModuleKind::Undecoded,
            Frame::Known(_) | Frame::NotUnderstood(_) => true,
        };
        let takes_stack = function.resources.frame_bytes.max(function.resources.spill_store_bytes) > Some(0)
            || function.frame.layout() != Default::default();
        !function.is_kernel && is_defined && (takes_stack || settings.all)
    });
    functions
}

fn add_resources(
    context: &Context,
    kept: &[FunctionId],
    launch: Launch,
    breakdowns: Option<&BreakdownBuilder>,
    part: &mut Part,
) {
    let (module, launch) = (&context.code.module, launch.or_recorded(&context.code.provenance));
    // In a module, a kernel's clones come right after it.
    let originals: Vec<_> = module.iter().filter(|(_, it)| !names::is_clone(&it.symbol)).map(|(id, _)| id).collect();
    let host = |id| originals.get(originals.binary_search(&id).err()?.checked_sub(1)?);
    for (record, &id) in part.records.iter_mut().zip(kept) {
        record.cloned_into = host(id).map(|&host| context.name(host));
        record.module = (module[id].object < module.inventories.len()).then_some(module[id].object as u32);
        if record.is_kernel {
            record.occupancy =
                module.arch.and_then(|arch| Occupancy::of(arch, &record.resources, launch)).map(Box::new);
            record.breakdown = breakdowns.map(|builder| Arc::new(builder.breakdown(id)));
        }
    }
    part.modules.extend(module.inventories.iter().zip(&context.locations).map(|(inventory, location)| ModuleRecord {
        location: location.clone(),
        arch: module.arch,
        memory: inventory.memory().clone(),
        variables: breakdowns.map(|_| named_variables(inventory.module_variables(), context.names)),
    }));
}

fn add_spill_sites(context: &Context, kept: &[FunctionId], launch: Launch, part: &mut Part) {
    let spills = |function: &Function| function.resources.spill_store_bytes > Some(0);
    let module = &context.code.module;
    if !module.functions.iter().any(spills) {
        return;
    }
    let builder = BreakdownBuilder::new(context.code, context.names, launch);
    for (record, &id) in part.records.iter_mut().zip(kept).filter(|(record, _)| record.is_kernel) {
        if builder.reached_from(&[id]).into_iter().any(|reached| spills(&module[reached])) {
            // The compiler also counts the registers that a callee saves as spills.
            let breakdown = builder.breakdown(id);
            let is_spill = |line: &Arc<Traffic>| !matches!(line.purpose, Purpose::Save | Purpose::Data);
            let shows_spills = spills(&module[id]) || breakdown.local_traffic.iter().flatten().any(is_spill);
            record.breakdown = shows_spills.then(|| Arc::new(breakdown));
        }
    }
}

fn add_what_ifs(context: &Context, kept: &[FunctionId], part: &mut Part) {
    let causes: Vec<_> = part.records.iter().filter(|it| it.is_kernel).flat_map(FunctionRecord::open_causes).collect();
    let Some(trials) = Trials::run(context.code, &context.options.settings.facts, &causes) else { return };
    for (record, &id) in part.records.iter_mut().zip(kept).filter(|(it, _)| it.is_kernel && !it.causes.is_empty()) {
        if let Some(root) = &mut record.call_graph {
            root.what_if = Some(Box::new(trials.what_if(id)));
        }
    }
}
