//! Holds the bound against a walk of every path, on random call graphs.

use std::collections::HashMap;

use custack_analysis::{Analysis, Facts};
use custack_model::{
    AddressTaken, Alloca, Call, Callee, Claim, Fact, Frame, FrameLayout, Function, FunctionId, IndirectCall, Module,
    ModuleKind, PointerSource,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const KERNEL: usize = 0;
const ALLOCA_BYTES: u64 = 40;

#[derive(Clone, Debug)]
struct Shape {
    moves: FrameLayout,
    callees: Vec<usize>,
    calls_pointer: bool,
    is_address_taken: bool,
    depth: u64,
    is_depth_stated: bool,
}

/// With `acyclic`, functions call only later ones, and no pointers.
fn graphs(acyclic: bool) -> impl Strategy<Value = Vec<Shape>> {
    (2..7_usize).prop_flat_map(move |size| {
        let moves = (0..30_u64, prop::sample::select(&[0, 0, 16, 64][..]), prop::bool::weighted(0.1)).prop_map(
            |(words, alignment, has_alloca)| FrameLayout {
                alignment,
                alloca: has_alloca.then_some(Alloca { alignment: 16, sites: 1, ..Alloca::default() }),
                ..FrameLayout::fixed(words * 8)
            },
        );
        let flags = [prop::bool::weighted(0.2), prop::bool::weighted(0.4), prop::bool::weighted(0.6)];
        let shape = (moves, prop::collection::vec(1..size, 0..3), flags, 1..4_u64).prop_map(
            |(moves, callees, [calls_pointer, is_address_taken, is_depth_stated], depth)| Shape {
                moves,
                callees,
                calls_pointer,
                is_address_taken,
                depth,
                is_depth_stated,
            },
        );
        prop::collection::vec(shape, size).prop_map(move |mut shapes| {
            shapes[KERNEL].is_address_taken = false;
            shapes[1].is_address_taken = true;
            for (index, shape) in shapes.iter_mut().enumerate().filter(|_| acyclic) {
                shape.callees.retain(|&callee| callee > index);
                shape.calls_pointer = false;
            }
            shapes
        })
    })
}

fn module(shapes: &[Shape]) -> Module<'static> {
    let mut module = Module::new(ModuleKind::Linked, None);
    for (index, shape) in shapes.iter().enumerate() {
        let direct = shape.callees.iter().map(|&callee| Callee::Direct(FunctionId::new(callee)));
        let pointer = IndirectCall { sources: vec![PointerSource::Unknown], ..IndirectCall::default() };
        let callees = direct.chain(shape.calls_pointer.then(|| Callee::Indirect(Box::new(pointer))));
        module.add(Function {
            symbol: format!("f{index}").into(),
            is_kernel: index == KERNEL,
            frame: Frame::Known(shape.moves),
            calls: callees.map(|callee| Call { address: 0, callee }).collect(),
            address_taken: shape.is_address_taken.then(AddressTaken::default),
            ..Function::default()
        });
    }
    module
}

fn analyse(shapes: &[Shape], is_stated: impl Fn(&Shape) -> bool) -> Analysis {
    let stated = shapes.iter().enumerate().filter(|(_, shape)| is_stated(shape));
    let fact = |name: &str, claim| Fact::stated(name.parse().unwrap(), claim);
    let depths = stated.map(|(index, shape)| fact(&format!("f{index}"), Claim::Depth(shape.depth)));
    let facts: Facts = depths.chain([fact("*", Claim::Alloca(ALLOCA_BYTES))]).collect();
    Analysis::new(&module(shapes), &facts)
}

/// The deepest that any walk gets, from any start that the GPU may give, with each function within its depth.
fn deepest_walk(shapes: &[Shape]) -> u64 {
    deepest_nested_walk(shapes, u64::MAX)
}

/// The same, where the odd functions are on the stack at most `odd_total` times in all.
fn deepest_nested_walk(shapes: &[Shape], odd_total: u64) -> u64 {
    type Known = HashMap<(usize, u64, Vec<u64>), u64>;
    fn below(shapes: &[Shape], function: usize, at: u64, mut left: Vec<u64>, known: &mut Known) -> u64 {
        let key = (function, at % 64, left.clone());
        if let Some(&bytes) = known.get(&key) {
            return bytes;
        }
        left[function] -= 1;
        // The last count is for the odd functions together.
        left[shapes.len()] -= function as u64 % 2;
        let shape = &shapes[function];
        let after = shape.moves.stack_after(at, ALLOCA_BYTES);
        let by_pointer = (0..shapes.len()).filter(|&target| shape.calls_pointer && shapes[target].is_address_taken);
        let callees = shape
            .callees
            .iter()
            .copied()
            .chain(by_pointer)
            .filter(|&callee| left[callee] > 0 && left[shapes.len()] >= callee as u64 % 2);
        let bytes = after - at + callees.map(|to| below(shapes, to, after, left.clone(), known)).max().unwrap_or(0);
        known.insert(key, bytes);
        bytes
    }
    let depths: Vec<_> = shapes.iter().map(|shape| shape.depth).chain([odd_total]).collect();
    let mut known = Known::new();
    [0, 16, 32, 48].map(|start| below(shapes, KERNEL, start, depths.clone(), &mut known)).into_iter().max().unwrap()
}

fn kernel() -> FunctionId {
    FunctionId::new(KERNEL)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn with_no_cycle_the_bound_is_exact(shapes in graphs(true)) {
        prop_assert_eq!(analyse(&shapes, |_| false).bound(kernel()), Some(deepest_walk(&shapes)));
    }

    #[test]
    fn with_small_depths_stated_the_bound_is_exact(shapes in graphs(false)) {
        prop_assert_eq!(analyse(&shapes, |_| true).bound(kernel()), Some(deepest_walk(&shapes)));
    }

    #[test]
    fn with_a_depth_too_large_to_walk_no_walk_is_deeper(mut shapes in graphs(false)) {
        let deepest = deepest_walk(&shapes);
        shapes[1].depth = 1 << 20;
        prop_assert!(analyse(&shapes, |_| true).bound(kernel()) >= Some(deepest));
    }

    #[test]
    fn with_a_nesting_no_walk_is_deeper(shapes in graphs(false), total in 1..6_u64) {
        let fact = |name: &str, claim| Fact::stated(name.parse().unwrap(), claim);
        let stated = shapes.iter().enumerate().filter(|(index, shape)| index % 2 == 0 || shape.is_depth_stated);
        let depths = stated.map(|(index, shape)| fact(&format!("f{index}"), Claim::Depth(shape.depth)));
        let facts = depths.chain([fact("f[135]", Claim::Nesting(total)), fact("*", Claim::Alloca(ALLOCA_BYTES))]);
        let bound = Analysis::new(&module(&shapes), &facts.collect()).bound(kernel());
        prop_assert!(bound >= Some(deepest_nested_walk(&shapes, total)), "{bound:?}");
    }

    #[test]
    fn the_formula_covers_the_depths_that_are_not_stated(shapes in graphs(false)) {
        let analysis = analyse(&shapes, |shape| shape.is_depth_stated);
        let need = analysis.need(kernel());
        let depth = shapes.iter().map(|shape| shape.depth).max().unwrap();
        prop_assert!(need.at(depth) >= deepest_walk(&shapes));
        prop_assert_eq!(analysis.bound(kernel()).is_some(), need.formulas.is_empty());
    }

    #[test]
    fn the_covered_depth_is_the_last_that_fits(shapes in graphs(false), limit in 0..5000_u64) {
        let need = analyse(&shapes, |_| false).need(kernel());
        match need.depth_covered_by(limit) {
            Some(depth) => prop_assert!((depth == 0 || need.at(depth) <= limit) && need.at(depth + 1) > limit),
            None => prop_assert!(need.at(u32::MAX.into()) <= limit),
        }
    }
}

fn calling(callees: Vec<usize>, depth: u64) -> Shape {
    let moves = FrameLayout::fixed(16);
    Shape { moves, callees, calls_pointer: false, is_address_taken: false, depth, is_depth_stated: false }
}

#[test]
fn a_chain_of_a_hundred_thousand_calls_has_its_sum() {
    let length = 100_000;
    let chain: Vec<_> =
        (1..=length).map(|next| calling((next < length).then_some(next).into_iter().collect(), 1)).collect();
    assert_eq!(analyse(&chain, |_| false).bound(kernel()), Some(16 * length as u64));
}

#[test]
fn a_cycle_of_a_thousand_functions_takes_a_depth_of_a_billion() {
    let mut ring: Vec<_> = (0..=1000).map(|index| calling(vec![index % 1000 + 1], 1_000_000_000)).collect();
    ring[1].is_depth_stated = true;
    let analysis = analyse(&ring, |shape| shape.is_depth_stated);
    assert_eq!(analysis.bound(kernel()), Some(16 + 16 * 1000 * 1_000_000_000));
    assert_eq!(analysis.causes.len(), 1);
}

#[test]
fn overlapping_cycles_are_not_charged_twice() {
    // f2 calls either f1 or f3, and each calls it back.
    let shapes = [calling(vec![2], 1), calling(vec![2], 10), calling(vec![1, 3], 10), calling(vec![2], 10)];
    assert_eq!(analyse(&shapes, |_| true).bound(kernel()), Some(deepest_walk(&shapes)));
}
