//! Occupancy, held against the toolkit's own calculator.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;

use custack_analysis::occupancy::{Launch, Limit, Occupancy};
use custack_model::{Arch, Resources};

use crate::support::{nvcc, repo, stdout};

/// Those whose device limits the toolkit's headers list.
const ARCHS: [u16; 20] = [50, 52, 53, 60, 61, 62, 70, 75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121];

#[derive(Clone, Copy, Debug, Default)]
struct Case {
    sm: u16,
    registers: u32,
    shared: u64,
    dynamic: u64,
    barriers: u32,
    virtual_resources: u32,
    block_size: u32,
}

impl Case {
    fn occupancy(self) -> Occupancy {
        let resources = Resources {
            registers: Some(self.registers),
            shared_bytes: Some(self.shared),
            barriers: Some(self.barriers),
            virtual_resources: self.virtual_resources,
            ..Resources::default()
        };
        let launch = Launch { block_size: Some(self.block_size), dynamic_shared_bytes: self.dynamic };
        Occupancy::of(Arch::new(self.sm), &resources, launch).unwrap()
    }
}

fn sweep() -> Vec<Case> {
    let mut cases = Vec::new();
    for sm in ARCHS {
        let base = Case { sm, registers: 16, block_size: 32, ..Case::default() };
        for block_size in [1, 32, 33, 64, 96, 128, 160, 192, 256, 288, 384, 512, 640, 768, 1000, 1024] {
            let base = Case { block_size, ..base };
            cases.extend((0..=255).map(|registers| Case { registers, ..base }));
            cases.extend((0..=16).map(|barriers| Case { barriers, ..base }));
            for registers in [32, 40, 72, 128, 168] {
                let sizes = [(0, 0), (4096, 0), (12_345, 1), (48 << 10, 0), (1000, 70_000)];
                cases.extend(sizes.map(|(shared, dynamic)| Case { registers, shared, dynamic, barriers: 1, ..base }));
            }
        }
        cases.extend((0..=230 << 10).step_by(128).flat_map(|at| [at, at + 1]).map(|dynamic| Case { dynamic, ..base }));
        if sm >= 100 {
            cases.extend([1, 32, 50, 128].map(|virtual_resources| Case { virtual_resources, ..base }));
        }
    }
    cases
}

/// The resident blocks, the most warps and the limiting factors of each case.
fn ask_the_calculator(cases: &[Case]) -> Vec<Vec<u32>> {
    let line = |case: &Case| {
        let Case { sm, registers, shared, dynamic, barriers, virtual_resources, block_size } = case;
        format!("{sm} {registers} {shared} {dynamic} {barriers} {virtual_resources} {block_size}\n")
    };
    let mut questions: File = tempfile::tempfile().unwrap();
    questions.write_all(cases.iter().map(line).collect::<String>().as_bytes()).unwrap();
    questions.rewind().unwrap();
    let program = nvcc("13.5", &[], &repo("tests/fixtures/resources/calculator.cpp"), "exe");
    let answers = stdout(Command::new(program).stdin(questions));
    answers.lines().map(|line| line.split(' ').map(|number| number.parse().unwrap()).collect()).collect()
}

fn factor(limit: Limit) -> u32 {
    match limit {
        Limit::Warps => 1,
        Limit::Registers => 2,
        Limit::SharedMemory => 4,
        Limit::Blocks => 8,
        Limit::Barriers => 16,
        Limit::VirtualResources => 32,
        Limit::LaunchBound => unreachable!("no case has a launch bound"),
    }
}

#[test]
#[ignore = "needs CUDA"]
fn it_equals_the_toolkits_calculator() {
    let cases = sweep();
    let answers = ask_the_calculator(&cases);
    assert_eq!(answers.len(), cases.len());
    for (case, answer) in cases.iter().zip(answers) {
        let ours = case.occupancy();
        assert_eq!([ours.blocks, ours.max_warps], answer[..2], "{case:?}");
        let factors: u32 = ours.limited_by.iter().copied().map(factor).sum();
        // Where barriers alone are the limit, the calculator also names what would be the limit without them.
        let ignored = if ours.limited_by == [Limit::Barriers] { !factors } else { 0 };
        assert_eq!(factors, answer[2] & !ignored, "{case:?}");
    }
    println!("{} cases", cases.len());
}

#[test]
fn the_next_step_is_enough_and_no_less_would_do() {
    let mut steps = 0;
    for case in sweep().into_iter().step_by(7) {
        let now = case.occupancy();
        let shed = |registers, bytes| {
            Case {
                registers: case.registers - registers,
                shared: case.shared + case.dynamic - bytes,
                dynamic: 0,
                ..case
            }
            .occupancy()
            .blocks
        };
        let Some(step) = now.next_step else {
            assert_eq!(shed(case.registers, case.shared + case.dynamic), now.blocks, "{case:?}");
            continue;
        };
        steps += 1;
        assert!(step.blocks > now.blocks, "{case:?}");
        assert_eq!(shed(step.shed_registers, step.shed_shared_bytes), step.blocks, "{case:?}");
        if let Some(fewer) = step.shed_registers.checked_sub(1) {
            assert_eq!(shed(fewer, step.shed_shared_bytes), now.blocks, "{case:?}");
        }
        if let Some(fewer) = step.shed_shared_bytes.checked_sub(1) {
            assert_eq!(shed(step.shed_registers, fewer), now.blocks, "{case:?}");
        }
    }
    assert!(steps > 1000);
}

#[test]
fn the_launch_bound_stands_in_for_the_block_size_and_caps_it() {
    let unbounded = Resources { registers: Some(32), shared_bytes: Some(0), ..Resources::default() };
    let bounded = Resources { launch_bound: Some(256), ..unbounded.clone() };
    let of =
        |resources, block_size| Occupancy::of(Arch::new(90), resources, Launch { block_size, ..Launch::default() });
    assert_eq!(of(&unbounded, None), None);
    assert_eq!(of(&bounded, None).unwrap().blocks, 8);
    let too_large = of(&bounded, Some(512)).unwrap();
    assert_eq!((too_large.blocks, too_large.limited_by), (0, vec![Limit::LaunchBound]));
}
