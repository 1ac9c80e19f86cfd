//! The steps before and after lifting: ordering the blocks, and dropping the values that nothing uses.

use super::{Block, BlockId, Body, Builder, CallSite, Effect, Node, Op, Passed, Terminator, Value, demand};

/// The indices of the blocks that can be reached, in reverse post-order, and a block with its edges for each.
pub fn order_blocks(successors: &[Vec<usize>]) -> Option<(Vec<usize>, Vec<Block>)> {
    let mut order = Vec::new();
    let mut is_seen = vec![false; successors.len()];
    let mut path = vec![(0, successors.first()?.iter())];
    while let Some((block, remaining)) = path.last_mut() {
        match remaining.next() {
            Some(0) => return None,
            Some(&next) if std::mem::replace(is_seen.get_mut(next)?, true) => {}
            Some(&next) => path.push((next, successors[next].iter())),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();

    let mut ids = vec![BlockId::default(); successors.len()];
    (0..).zip(&order).for_each(|(id, &original)| ids[original] = BlockId(id));
    let mut blocks = vec![Block::default(); order.len()];
    for &original in &order {
        let id = ids[original];
        for next in successors[original].iter().map(|&next| ids[next]) {
            blocks[id.index()].successors.push(next);
            if blocks[next.index()].predecessors.last() != Some(&id) {
                blocks[next.index()].predecessors.push(id);
            }
        }
    }
    find_dominators(&mut blocks);
    Some((order, blocks))
}

/// The iterative method of Cooper, Harvey and Kennedy.
fn find_dominators(blocks: &mut [Block]) {
    let (mut is_first_round, mut changed) = (true, true);
    while std::mem::take(&mut changed) {
        for index in 1..blocks.len() {
            let common = |mut one: BlockId, mut other: BlockId| {
                while one != other {
                    (one, other) = (one.min(other), blocks[one.max(other).index()].dominator);
                }
                one
            };
            let known = blocks[index].predecessors.iter().filter(|from| !is_first_round || from.index() < index);
            let dominator = known.copied().reduce(common).unwrap_or_default();
            changed |= std::mem::replace(&mut blocks[index].dominator, dominator) != dominator;
        }
        is_first_round = false;
    }
}

/// Keeps the values that a store, a call or a terminator depends on.
pub fn sweep(builder: Builder, mut blocks: Vec<Block>) -> Body {
    let Builder { mut nodes, mut calls, wholes, .. } = builder;
    let read = roots(&mut blocks, &mut calls).into_iter().map(|(root, bits)| (*root, bits)).collect();
    let replacements = demand::drop_unread(&mut nodes, read);
    rename(&mut nodes, roots(&mut blocks, &mut calls), &replacements);

    let mut is_used = vec![false; nodes.len()];
    let mut pending: Vec<_> = roots(&mut blocks, &mut calls).into_iter().map(|(root, _)| *root).collect();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut is_used[value.index()], true) {
            pending.extend(nodes[value.index()].op.operands());
        }
    }

    let is_computed = |value: Value| is_used[value.index()] && matches!(nodes[value.index()].op, Op::Binary(..));
    let low_words = wholes.into_iter().filter(|&([low, _], whole)| is_computed(low) && is_computed(whole));
    let low_words: Vec<_> = low_words.map(|([low, _], _)| low).collect();

    let mut kept = Vec::new();
    let mut renamed = Vec::new();
    for (node, &is_used) in nodes.into_iter().zip(&is_used) {
        renamed.push(Value::new(kept.len()));
        kept.extend(is_used.then_some(node));
    }
    rename(&mut kept, roots(&mut blocks, &mut calls), &renamed);
    for block in &mut blocks {
        block.effects.retain_mut(|effect| match effect {
            Effect::Load(value) => is_used[std::mem::replace(value, renamed[value.index()]).index()],
            _ => true,
        });
    }
    let low_words = low_words.into_iter().map(|low| renamed[low.index()]).collect();
    Body { nodes: kept, blocks, calls, low_words, ..Body::default() }
}

fn rename(nodes: &mut [Node], roots: Vec<(&mut Value, u64)>, names: &[Value]) {
    let operands = nodes.iter_mut().flat_map(|node| node.op.operands_mut());
    operands.chain(roots.into_iter().map(|(root, _)| root)).for_each(|value| *value = names[value.index()]);
}

/// What the stores, calls and terminators use, each with the bits that they read.
fn roots<'b>(blocks: &'b mut [Block], calls: &'b mut [CallSite]) -> Vec<(&'b mut Value, u64)> {
    let values = |passed: &'b mut Passed| passed.0.iter_mut().map(|(_, _, value)| value);
    let (mut roots, mut stored) = (Vec::new(), Vec::new());
    for block in blocks {
        for effect in &mut block.effects {
            match effect {
                Effect::Store(access, value) => {
                    stored.push((value, !u64::MAX.unbounded_shl(8 * u32::from(access.bytes))));
                    roots.push(&mut access.address);
                }
                Effect::Unknown(operands) => roots.extend(operands),
                Effect::Load(_) | Effect::Call(_) => {}
            }
        }
        match &mut block.terminator {
            Terminator::Branch(value) | Terminator::Switch(value) => roots.push(value),
            Terminator::Return(results) => roots.extend(values(results)),
            Terminator::Jump | Terminator::Exit => {}
        }
    }
    for call in calls {
        roots.push(&mut call.target);
        roots.extend(values(&mut call.arguments));
    }
    roots.into_iter().map(|root| (root, u64::MAX)).chain(stored).collect()
}
