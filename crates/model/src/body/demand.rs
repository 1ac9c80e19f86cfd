//! Drops the high bits that nothing reads.
//!
//! Debug code moves a 16-bit value by merging it into whatever its register held. That stale half would seem to be a
//! pointer taken apart, or to spoil a counter.

use super::{Binary, Node, Op, Value};

/// Makes zero of each left shift that `roots`, which are values with the bits read of them, do not depend on. Gives the
/// value to use in place of each.
pub fn drop_unread(nodes: &mut [Node], roots: Vec<(Value, u64)>) -> Vec<Value> {
    let mut replacements: Vec<Value> = Vec::with_capacity(nodes.len());
    for (index, demanded) in demanded_bits(nodes, roots).into_iter().enumerate() {
        let constant = |value: Value| nodes[value.index()].constant();
        replacements.push(Value::new(index));
        match nodes[index].op {
            Op::Binary(Binary::Shl, _, count)
                if constant(count).is_some_and(|it| demanded.unbounded_shr(it as u32) == 0) =>
            {
                nodes[index].op = Op::Constant(0);
            }
            Op::Binary(Binary::Or, rest, zero) | Op::Binary(Binary::Or, zero, rest) if constant(zero) == Some(0) => {
                replacements[index] = replacements[rest.index()];
            }
            _ => {}
        }
    }
    replacements
}

fn demanded_bits(nodes: &[Node], mut pending: Vec<(Value, u64)>) -> Vec<u64> {
    let mut demanded = vec![0; nodes.len()];
    while let Some((value, bits)) = pending.pop() {
        let Node { op, width } = &nodes[value.index()];
        let bits = demanded[value.index()] | bits & width.mask();
        if std::mem::replace(&mut demanded[value.index()], bits) == bits {
            continue;
        }
        let constant = |value: &Value| nodes[value.index()].constant();
        match op {
            Op::Binary(Binary::And, from, mask) if let Some(mask) = constant(mask) => {
                pending.push((*from, bits & mask))
            }
            Op::Binary(Binary::Shl, from, count) if let Some(count) = constant(count) => {
                pending.push((*from, bits.unbounded_shr(count as u32)));
            }
            Op::Binary(Binary::Or, ..) | Op::Phi(..) => pending.extend(op.operands().map(|from| (from, bits))),
            _ => pending.extend(op.operands().map(|from| (from, u64::MAX))),
        }
    }
    demanded
}
