//! Splits a function into the blocks of its body.

use std::ops::Range;

use super::context::Context;
use super::opaque::may_write_memory;
use crate::sass::volta::{BPT, CALL_ABS, CALL_REL, INSTRUCTION_BYTES, RET};
use crate::sass::{Code, Operation, Target};

/// The mode of `BPT` that ends the kernel.
const TRAP: u64 = 3;

pub struct Block {
    pub instructions: Range<u32>,
    /// Whether it is one instruction that is reached only when its guard holds.
    pub is_guarded: bool,
    pub end: End,
}

#[derive(Clone, Copy)]
pub enum End {
    Jump,
    /// Goes to the first successor if the instruction at this offset takes effect.
    Test(u32),
    Switch(u32),
    Return,
    Exit,
}

/// An instruction that ends a block.
struct Boundary {
    end: End,
    /// Where it goes if it takes effect.
    labels: Vec<u32>,
    is_conditional: bool,
    /// Whether it is a store or a call, rather than a jump.
    has_effect: bool,
}

/// The blocks and the successors of each. The first is empty, so that nothing jumps to it.
pub fn split(code: Code, range: Range<u32>, context: &dyn Context) -> Option<(Vec<Block>, Vec<Vec<usize>>)> {
    let mut boundaries = Vec::new();
    let mut starts = vec![range.start, range.end];
    for offset in code.offsets(range.clone()) {
        if let Some(boundary) = boundary(code, offset, &range, context)? {
            starts.push(offset + INSTRUCTION_BYTES);
            starts.extend(&boundary.labels);
            boundaries.push((offset, boundary));
        }
    }
    starts.sort_unstable();
    starts.dedup();
    let index_of = |label: &u32| 1 + starts.partition_point(|start| start < label);
    let plain = |instructions, end| Block { instructions, is_guarded: false, end };

    let mut blocks = vec![(plain(0..0, End::Jump), vec![1])];
    let mut guarded = Vec::new();
    for (&start, &end) in starts.iter().zip(&starts[1..]) {
        let (last, next) = (end - INSTRUCTION_BYTES, index_of(&end));
        let Ok(found) = boundaries.binary_search_by_key(&last, |(offset, _)| *offset) else {
            blocks.push((plain(start..end, End::Jump), vec![next]));
            continue;
        };
        let boundary = &boundaries[found].1;
        let targets: Vec<_> = boundary.labels.iter().map(index_of).collect();
        blocks.push(match boundary {
            Boundary { is_conditional: false, end, .. } => (plain(start..last, *end), targets),
            Boundary { end: End::Jump, has_effect: false, .. } => {
                (plain(start..last, End::Test(last)), vec![targets[0], next])
            }
            _ => {
                let instructions = if boundary.has_effect { last..end } else { 0..0 };
                guarded.push((Block { instructions, is_guarded: true, end: boundary.end }, targets));
                (plain(start..last, End::Test(last)), vec![starts.len() + guarded.len(), next])
            }
        });
    }
    // Only a call that never returns can be a function's last instruction.
    blocks.push((plain(0..0, End::Exit), Vec::new()));
    Some(blocks.into_iter().chain(guarded).unzip())
}

/// `None` if it goes somewhere that a body can't express, and `Some(None)` if it is no boundary.
fn boundary(code: Code, offset: u32, range: &Range<u32>, context: &dyn Context) -> Option<Option<Boundary>> {
    let (instruction, encoded) = (code.instruction(offset), code.encoded(offset)?);
    let is_label = |label: &u32| range.contains(label) && label.is_multiple_of(INSTRUCTION_BYTES);
    let jump = |end, labels: &[u32]| {
        let boundary =
            Boundary { end, labels: labels.to_vec(), is_conditional: instruction.conditional, has_effect: false };
        labels.iter().all(is_label).then_some(Some(boundary))
    };
    let guarded_effect = || {
        let labels = vec![offset + INSTRUCTION_BYTES];
        Some(instruction.conditional.then_some(Boundary {
            end: End::Jump,
            labels,
            is_conditional: true,
            has_effect: true,
        }))
    };
    match instruction.operation {
        Operation::Branch(label) => jump(End::Jump, &[label]),
        Operation::Switch if context.jump_table(offset).is_empty() => None,
        Operation::Switch => jump(End::Switch(offset), context.jump_table(offset)),
        Operation::Leave => jump(if encoded.operation() == RET { End::Return } else { End::Exit }, &[]),
        Operation::Call(Target::Offset(label)) if label != range.start && range.contains(&label) => None,
        Operation::Call(_) if matches!(encoded.operation(), CALL_ABS | CALL_REL) => guarded_effect(),
        Operation::Call(_) => None,
        _ if encoded.operation() == BPT && encoded.bits.field(84, 3) == TRAP => jump(End::Exit, &[]),
        operation if may_write_memory(&encoded, operation) => guarded_effect(),
        _ => Some(None),
    }
}
