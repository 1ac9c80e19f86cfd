//! Plans the paths that a program takes when it runs, and derives the facts that hold for them.
//!
//! A program follows its `route`. Called with `n`, a function reads `route[n]`, the number of the call to make (0 for
//! none), and `route[n + 1]`, the amount for its alloca. It passes `n + 2` on.

use fastrand::Rng;

use crate::program::{Kind, Node, Program, Signature};
use crate::trial::{Launch, Run, fact};
use crate::{one_in, pick};

/// No call back up the chain is made past this estimate, which keeps runs inside the painted stack.
const BYTES_TO_TURN_BACK: u32 = 9000;

/// For each run: how often it goes back up the chain, and how deep the functions to the side recurse.
const RUN_SHAPES: [(u32, usize); 4] = [(0, 1), (3, 2), (12, 1), (1, 9)];

/// A function on the stack, and the index of the call that it is making.
#[derive(Clone, Copy)]
struct Step {
    node: usize,
    call: Option<usize>,
}

/// The program's route, and the runs that follow it.
pub fn plan(program: &Program, rng: &mut Rng) -> (Vec<u32>, Vec<Run>) {
    // A function called with n = 0 does nothing more: so do all but one of the objects in an array.
    let mut route = vec![0, 4];
    let mut runs: Vec<Run> = Vec::new();
    for (returns, side_depth) in RUN_SHAPES {
        let most = pick(rng, &[8, 30, 70]);
        let amounts: Vec<_> = program.nodes.iter().map(|_| rng.u32(4..=most)).collect();
        let main = walk_chain(program, rng, returns);
        let mut paths = side_paths(program, &main, side_depth);
        paths.push(main);
        let mut run = describe(program, &paths, &amounts);
        if runs.iter().all(|earlier| earlier.facts != run.facts) {
            run.launches = paths.iter().map(|path| append(&mut route, path, &amounts)).collect();
            runs.push(run);
        }
    }
    (route, runs)
}

/// A walk from the kernel to the end of the chain that goes back up at most `returns` times.
fn walk_chain(program: &Program, rng: &mut Rng, mut returns: u32) -> Vec<Step> {
    let (mut path, mut node, mut bytes) = (Vec::new(), 0, 0);
    loop {
        bytes += estimated_bytes(&program.nodes[node]);
        let calls = &program.nodes[node].calls;
        let aimed = |range: std::ops::Range<usize>| {
            (0..calls.len()).filter(|&call| range.contains(&calls[call].target)).collect::<Vec<_>>()
        };
        let (back, ahead) = (aimed(0..node + 1), aimed(node + 1..program.chain_length));
        let may_return = returns > 0 && bytes < BYTES_TO_TURN_BACK && !back.is_empty();
        let call = if may_return && (ahead.is_empty() || !one_in(rng, 4)) {
            returns -= 1;
            rng.choice(back)
        } else if path.iter().any(|step: &Step| step.node == node + 1) {
            rng.choice(ahead)
        } else {
            ahead.first().copied()
        };
        path.push(Step { node, call });
        let Some(call) = call else { return path };
        node = calls[call].target;
    }
}

/// The paths that leave `main` for a function to the side, each from the deepest point at which it can.
fn side_paths(program: &Program, main: &[Step], depth: usize) -> Vec<Vec<Step>> {
    let path_to = |side: usize| {
        let call_in = |node: usize| program.nodes[node].calls.iter().position(|call| call.target == side);
        let fork = main.iter().rposition(|step| call_in(step.node).is_some())?;
        let mut path = main[..=fork].to_vec();
        path[fork].call = call_in(path[fork].node);
        if let Some(call) = call_in(side) {
            let room = (BYTES_TO_TURN_BACK / estimated_bytes(&program.nodes[side])) as usize;
            path.extend(std::iter::repeat_n(Step { node: side, call: Some(call) }, room.min(depth - 1)));
        }
        path.push(Step { node: side, call: None });
        Some(path)
    };
    (program.chain_length..program.nodes.len()).filter_map(path_to).collect()
}

fn estimated_bytes(node: &Node) -> u32 {
    let passing = if node.signature >= Signature::ManyArguments { 400 } else { 100 };
    passing + node.scratch_words * 4 + node.alignment * 2 + node.alloca.map_or(0, |alloca| alloca.bytes(70))
}

fn append(route: &mut Vec<u32>, path: &[Step], amounts: &[u32]) -> Launch {
    let n = route.len() as u32;
    route.extend(path.iter().flat_map(|step| [step.call.map_or(0, |call| call as u32 + 1), amounts[step.node]]));
    let last = path[path.len() - 1].node as u32;
    Launch { n, trace: Some((route.len() as u32 - 2) * 16 + last) }
}

const FREE_FUNCTIONS: &str = "node*";
/// This must not match a class's helpers, which are on the stack without a step of the route.
const METHODS: &str = "Node*::visit*";

/// The NAME under which functions of this kind are counted together.
fn nesting_pattern(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Free => Some(FREE_FUNCTIONS),
        Kind::Method { .. } => Some(METHODS),
        _ => None,
    }
}

fn describe(program: &Program, paths: &[Vec<Step>], amounts: &[u32]) -> Run {
    let mut run = Run::default();
    for (index, node) in program.nodes.iter().enumerate() {
        let name = program.qualified_name(index);
        let depth = paths.iter().map(|path| path.iter().filter(|step| step.node == index).count()).fold(1, usize::max);
        if index > 0 {
            run.facts.extend(fact("--depth", &name, depth));
            run.facts.extend(program.helpers_of(index).flat_map(|helper| fact("--depth", &helper, depth)));
        }
        if index > 0 && nesting_pattern(node.kind).is_none() {
            run.nesting_facts.extend(fact("--depth", &name, depth));
        }
        // Every cycle has a call that goes back up.
        if program.nodes[index..].iter().flat_map(|later| &later.calls).any(|call| call.target == index) {
            run.few_facts.extend(fact("--depth", &name, depth));
        }
        if let Some(alloca) = node.alloca {
            let bytes = alloca.bytes(amounts[index]) as usize;
            let name = format!("{name}@compiled");
            run.facts.extend(fact("--alloca", &name, bytes));
            run.few_facts.extend(fact("--alloca", &name, bytes));
            run.nesting_facts.extend(fact("--alloca", &name, bytes));
        }
    }
    for pattern in [FREE_FUNCTIONS, METHODS] {
        let matches = |step: &&Step| nesting_pattern(program.nodes[step.node].kind) == Some(pattern);
        let most = paths.iter().map(|path| path.iter().filter(matches).count()).fold(0, usize::max);
        run.nesting_facts.extend(fact("--nesting", pattern, most).into_iter().filter(|_| most > 0));
    }
    let least_bytes = |path: &Vec<Step>| path.iter().map(|&step| live_bytes(program, step, amounts)).sum();
    run.least_bytes = paths.iter().map(least_bytes).fold(0, u64::max);
    run
}

/// The bytes of a function's arrays that must be on the stack while it makes its call.
fn live_bytes(program: &Program, step: Step, amounts: &[u32]) -> u64 {
    let node = &program.nodes[step.node];
    // An array of one word may live in a register.
    let scratch = if node.scratch_words > 1 { node.scratch_words * 4 } else { 0 };
    let alloca = node.alloca.filter(|alloca| alloca.is_dynamic()).map_or(0, |alloca| alloca.bytes(amounts[step.node]));
    if step.call.is_some_and(|call| node.calls[call].tail) { 0 } else { u64::from(scratch + alloca) }
}
