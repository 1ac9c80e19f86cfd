//! The likeliest way for a cycle through a pointer to be false, as a fact that the user can state.

use std::collections::BTreeSet;

use custack_analysis::{AnalysedModule, ResolvedCall};
use custack_model::names::{self, Pattern};
use custack_model::{FunctionId, ModuleKind};

use crate::diagnostic::AcyclicReading;

pub fn acyclic_reading(code: &AnalysedModule, closing: ResolvedCall, is_virtual: bool) -> AcyclicReading {
    let AnalysedModule { module, analysis, .. } = code;
    let (caller, call) = (&module[closing.caller], &module[closing.caller].calls[closing.call]);
    let symbol = |function: FunctionId| &*module[function].symbol;

    // A fact covers all the pointer calls of its subject, so it must list the targets of each.
    let hops = analysis.hops(closing.caller).into_iter().filter(|hop| caller.calls[hop.call].callee.direct().is_none());
    let targets: BTreeSet<_> = hops.map(|hop| hop.callee).collect();
    let (back, onward): (Vec<_>, Vec<_>) =
        targets.into_iter().partition(|&it| analysis.share_cycle(it, closing.caller));

    // One name stands for all the overrides of a method, unless one of those leads back. No target that is harmless is
    // left out, since nothing shows which method the call is to.
    let taken = |name: fn(&str) -> String| back.iter().map(|&target| name(symbol(target))).collect::<BTreeSet<_>>();
    let (methods, functions) = (taken(names::own_name), taken(names::qualified_name));
    let pattern = |&target: &FunctionId| match names::own_name(symbol(target)) {
        method if is_virtual && !methods.contains(&method) => (false, method),
        _ => (true, names::qualified_name(symbol(target))),
    };
    let targets: BTreeSet<_> = onward.iter().map(pattern).filter(|(_, name)| !functions.contains(name)).collect();

    let parameters = |function| names::parameters(symbol(function));
    let has_prototypes = call.callee.pointer().is_some_and(|call| !call.prototypes.is_empty());
    let closing_parameters = parameters(closing.callee);
    AcyclicReading {
        subject: names::qualified_name(&caller.symbol) + Pattern::AS_COMPILED,
        targets: targets.into_iter().map(|(_, name)| name).collect(),
        lacks_prototypes: !has_prototypes && onward.iter().any(|&target| parameters(target) != closing_parameters),
        is_unlinked: module.kind == ModuleKind::Relocatable,
    }
}
