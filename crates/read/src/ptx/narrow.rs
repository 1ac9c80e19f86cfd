//! Whole-program machine code records no prototypes. The PTX that it was made from has them.

use std::borrow::Cow;
use std::collections::BTreeSet;

use custack_model::{Callee, Frame, Function, FunctionId, Module, PointerSource, names};
use rustc_hash::{FxHashMap, FxHashSet};

/// Gives the pointer calls and the address-taken functions of `code` their prototypes from `ptx`.
///
/// It changes nothing unless `code` can have been assembled from `ptx`.
pub fn narrow(code: &mut Module, ptx: &Module) {
    let Some(origins) = origins(code, ptx) else { return };
    let mut called = FxHashMap::default();
    for (function, id) in code.functions.iter_mut().zip(origins) {
        let Some(id) = id else { continue };
        match (&mut function.address_taken, &ptx[id].address_taken) {
            (Some(taken), Some(source)) => taken.prototype = source.prototype.as_deref().map(|it| it.to_owned().into()),
            // PTX names each function whose address it takes, so the number that looked like this one's is not.
            (taken, _) => *taken = None,
        }
        for call in &mut function.calls {
            let Callee::Indirect(call) = &mut call.callee else { continue };
            let prototypes = called.entry(id).or_insert_with(|| called_prototypes(ptx, id));
            call.prototypes = prototypes.iter().flatten().map(|&prototype| Cow::Owned(prototype.into())).collect();
        }
    }
}

/// The function of `ptx` that each function of `code` was made from, which the compiler's own routines lack.
///
/// `None` where the two disagree in their architecture, their functions, or who is called and who is pointed to.
fn origins(code: &Module, ptx: &Module) -> Option<Vec<Option<FunctionId>>> {
    if code.arch?.suffix != ptx.arch?.suffix {
        return None;
    }
    let defined = ptx.iter().filter(|(_, function)| matches!(function.frame, Frame::Known(_)));
    let ids: FxHashMap<_, _> = defined.map(|(id, function)| (&*function.symbol, id)).collect();
    let [called, called_in_ptx] = [code, ptx].map(|module| {
        let calls = module.functions.iter().flat_map(|function| &function.calls);
        calls.filter_map(|call| call.callee.direct()).collect::<FxHashSet<_>>()
    });
    let origin = |(id, function): (FunctionId, &Function)| {
        let symbol = names::ptx_symbol(&function.symbol);
        let Some(&origin) = ids.get(symbol) else {
            let is_from_compiler = matches!(function.frame, Frame::Driver) || symbol.starts_with("__");
            return (is_from_compiler && !function.calls_pointer()).then_some(None);
        };
        let is_pointed_to = ptx[origin].address_taken.is_some();
        let agrees = match (called.contains(&id), function.address_taken.is_some()) {
            (true, _) => is_pointed_to || called_in_ptx.contains(&origin),
            (false, true) => is_pointed_to,
            (false, false) => true,
        };
        (agrees && function.is_kernel == ptx[origin].is_kernel).then_some(Some(origin))
    };
    code.iter().map(origin).collect()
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
