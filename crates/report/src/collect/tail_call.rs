//! Tells a recursion that only a debug build keeps. It words a message, and no bound rests on it.

use custack_model::body::{Body, CallId, Effect, Op, Symbol};
use custack_model::{FunctionId, Module};

/// Whether the module was built with -G, and each call that `function` makes to itself is a tail call.
pub fn is_debug_tail_recursion(module: &Module, function: FunctionId) -> bool {
    let Some(body) = module.is_debug.then(|| module.body(function)).flatten() else { return false };
    let is_recursive = |&call: &CallId| body[body[call].target].op == Op::Address(Symbol::Function(function));
    let calls: Vec<_> = (0..body.calls.len() as u32).map(CallId).filter(is_recursive).collect();
    !calls.is_empty() && calls.into_iter().all(|call| is_last_call(&body, call) && !is_result_used(&body, call))
}

/// Whether the function neither calls nor stores after this call.
fn is_last_call(body: &Body, call: CallId) -> bool {
    let block = &body[body[call].block];
    let mut effects: Vec<_> =
        block.effects.iter().skip_while(|&effect| *effect != Effect::Call(call)).skip(1).collect();
    let (mut pending, mut seen) = (block.successors.clone(), vec![false; body.blocks.len()]);
    while let Some(next) = pending.pop() {
        if !std::mem::replace(&mut seen[next.index()], true) {
            effects.extend(&body[next].effects);
            pending.extend(&body[next].successors);
        }
    }
    effects.into_iter().all(|effect| matches!(effect, Effect::Load(_)))
}

/// Whether anything is computed from the call's result.
fn is_result_used(body: &Body, call: CallId) -> bool {
    let mut is_result = vec![false; body.nodes.len()];
    for (value, node) in body.values() {
        let reads_result = node.op.operands().any(|operand| is_result[operand.index()]);
        is_result[value.index()] = match node.op {
            Op::Result(from, _) => from == call,
            Op::Phi(..) | Op::Pair(..) | Op::Low(_) | Op::High(_) => reads_result,
            _ if reads_result => return true,
            _ => false,
        };
    }
    false
}
