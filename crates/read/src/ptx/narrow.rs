//! Whole-program machine code records no prototypes. The PTX that it was made from has them.

use std::borrow::Cow;
use std::collections::BTreeSet;

use custack_model::{Callee, Frame, FunctionId, Module, PointerSource, names};
use rustc_hash::{FxHashMap, FxHashSet};

/// Gives the pointer calls and the address-taken functions of `code` their prototypes from `ptx`.
///
/// `ptx` must be what `code` was assembled from. A function that it doesn't define is left as it is.
pub fn narrow(code: &mut Module, ptx: &Module) {
    let defined = ptx.iter().filter(|(_, function)| matches!(function.frame, Frame::Known(_)));
    let ids: FxHashMap<_, _> =
        defined.map(|(id, function)| (names::strip_clone_prefix(&function.symbol), id)).collect();
    let mut called = FxHashMap::default();
    for function in &mut code.functions {
        let Some(&id) = ids.get(names::strip_clone_prefix(&function.symbol)) else { continue };
        if let Some(taken) = &mut function.address_taken {
            let prototype = ptx[id].address_taken.as_ref().and_then(|taken| taken.prototype.as_deref());
            // No pointer leads to a function whose address the PTX never takes, so it gets a prototype that no call has.
            taken.prototype = Some(prototype.unwrap_or("none").to_owned().into());
        }
        for call in &mut function.calls {
            let Callee::Indirect(call) = &mut call.callee else { continue };
            let prototypes = called.entry(id).or_insert_with(|| called_prototypes(ptx, id));
            call.prototypes = prototypes.iter().flatten().map(|&prototype| Cow::Owned(prototype.into())).collect();
        }
    }
}

/// The prototypes of the pointer calls in `function`, and in all that ptxas may have inlined into it.
fn called_prototypes<'p>(ptx: &'p Module, function: FunctionId) -> Option<BTreeSet<&'p str>> {
    let (mut prototypes, mut seen, mut open) = (BTreeSet::new(), FxHashSet::default(), vec![function]);
    while let Some(function) = open.pop() {
        for call in if seen.insert(function) { &ptx[function].calls[..] } else { &[] } {
            match &call.callee {
                Callee::Unresolved => {}
                Callee::Direct(callee) => open.push(*callee),
                Callee::Indirect(call) if call.prototypes.is_empty() => return None,
                Callee::Indirect(call) => {
                    prototypes.extend(call.prototypes.iter().map(AsRef::as_ref));
                    open.extend(call.sources.iter().filter_map(|source| match source {
                        PointerSource::Function(constant) => Some(*constant),
                        _ => None,
                    }));
                }
            }
        }
    }
    Some(prototypes)
}
