//! Whatever the instructions are, lifting ends, and gives a body that keeps the rules.

use custack_model::Body;
use custack_model::body::{Binary, Op, Terminator, Width};
use custack_read::cubin;
use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const CUBIN: &[u8] = include_bytes!("../../../examples/bvh.cubin");

fn assert_well_formed(body: &Body) {
    for (value, node) in body.values() {
        let widths: Vec<_> = node.op.operands().map(|operand| body[operand].width).collect();
        let expected = match &node.op {
            Op::Binary(Binary::Shl | Binary::ShrU | Binary::ShrS, ..) => vec![node.width, Width::W32],
            Op::Binary(..) => vec![node.width; 2],
            Op::Compare(..) => vec![widths[0]; 2],
            Op::Select(..) => vec![Width::Bit, node.width, node.width],
            Op::Low(_) | Op::High(_) | Op::Load(_) => vec![Width::W64],
            Op::Pair(..) | Op::ZeroExtend(_) | Op::SignExtend(_) => vec![Width::W32; widths.len()],
            Op::Phi(block, _) => vec![node.width; body[*block].predecessors.len()],
            _ => widths.clone(),
        };
        assert_eq!(widths, expected, "{value:?} in\n{body}");
        assert!(matches!(node.op, Op::Phi(..)) || node.op.operands().all(|operand| operand < value), "{body}");
    }
    for (id, block) in body.blocks() {
        assert!(id.index() == 0 || block.dominator < id, "{body}");
        assert!(block.successors.iter().all(|&next| body[next].predecessors.contains(&id)), "{body}");
        match block.terminator {
            Terminator::Jump => assert_eq!(block.successors.len(), 1),
            Terminator::Branch(bit) => assert_eq!((block.successors.len(), body[bit].width), (2, Width::Bit)),
            Terminator::Switch(_) => assert!(!block.successors.is_empty()),
            Terminator::Return(_) | Terminator::Exit => assert!(block.successors.is_empty()),
        }
    }
}

fn instruction_starts() -> Vec<usize> {
    let file = object::File::parse(CUBIN).unwrap();
    let code = file.sections().filter(|section| section.name().unwrap().starts_with(".text."));
    let ranges = code.filter_map(|section| section.file_range());
    ranges.flat_map(|(start, size)| (start as usize..(start + size) as usize).step_by(16)).collect()
}

#[test]
fn every_function_of_a_sound_cubin_has_a_body_with_all_of_its_calls() {
    let module = cubin::read(CUBIN, None).unwrap();
    assert!(module.functions.iter().any(|function| !function.calls.is_empty()));
    for (id, function) in module.iter() {
        let body = module.body(id).unwrap();
        assert_well_formed(&body);
        let mut indices: Vec<_> = body.calls.iter().filter_map(|call| call.index).collect();
        indices.sort_unstable();
        assert_eq!(indices, Vec::from_iter(0..function.calls.len()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn changed_instructions_give_a_well_formed_body_or_none(
        changes in prop::collection::vec((any::<Index>(), any::<Index>(), any::<[u128; 3]>(), 0..3), 1..8),
        sm in prop::sample::select(vec![70, 75, 80, 90, 100, 120]),
    ) {
        let (starts, mut bytes) = (instruction_starts(), CUBIN.to_vec());
        for (to, from, [a, b, c], kind) in changes {
            // Random bits are seldom a known instruction, so most changes flip a few bits of a real one.
            let real = u128::from_le_bytes(*CUBIN[*from.get(&starts)..].first_chunk().unwrap());
            let changed = [real ^ (a & b & c), real & 0xffff | a << 16, a & !0xf000 | 0x7000][kind as usize];
            bytes[*to.get(&starts)..][..16].copy_from_slice(&changed.to_le_bytes());
        }
        if let Ok(module) = cubin::read(&bytes, Some(custack_model::Arch::new(sm))) {
            module.iter().filter_map(|(id, _)| module.body(id)).for_each(|body| assert_well_formed(&body));
        }
    }
}
