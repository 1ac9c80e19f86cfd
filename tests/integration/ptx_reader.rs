//! The PTX reader, on rare constructs and on damaged text.

use std::fs;
use std::process::Command;

use custack_model::{Callee, Frame, Function, Module, PointerSource, SourceLine};
use custack_read::ptx;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support;

const CONSTRUCTS: &str = include_str!("../fixtures/ptx/constructs.ptx");

fn function<'m, 'a>(module: &'m Module<'a>, symbol: &str) -> &'m Function<'a> {
    module.functions.iter().find(|function| function.symbol == symbol).unwrap()
}

fn callees(module: &Module, symbol: &str) -> Vec<String> {
    let source = |source: &PointerSource| match source {
        PointerSource::Function(id) => format!("&{}", module[*id].symbol),
        other => format!("{other:?}"),
    };
    let callee = |callee: &Callee| match callee {
        Callee::Unresolved => unreachable!("PTX names every callee"),
        Callee::Direct(id) => module[*id].symbol.to_string(),
        Callee::Indirect(call) => {
            call.sources.iter().map(source).chain(call.prototypes.iter().map(|it| it.to_string())).collect()
        }
    };
    function(module, symbol).calls.iter().map(|call| callee(&call.callee)).collect()
}

#[test]
#[ignore = "needs CUDA"]
fn rare_constructs_are_read_with_any_line_ends() {
    let out = tempfile::tempdir().unwrap();
    let mut ptxas = Command::new(support::tool("12.4", "ptxas"));
    support::stdout(ptxas.arg("-arch=sm_80").arg(support::repo("tests/fixtures/ptx/constructs.ptx")).current_dir(&out));

    for text in ["\n", "\r\n", "\r"].map(|end| CONSTRUCTS.replace('\n', end)) {
        let module = ptx::read(text.as_bytes()).unwrap();
        assert_eq!(module.arch, "sm_80".parse().ok());
        assert_eq!(callees(&module, "walk"), ["walk"]);
        assert_eq!(callees(&module, "kernel"), ["&listed", "Variable(\"table\", None)", "Slot(24)()()"]);
        let taken = module.functions.iter().filter(|function| function.address_taken.is_some());
        assert_eq!(taken.map(|function| &function.symbol).collect::<Vec<_>>(), ["listed", "packed", "stored"]);
        assert_eq!(function(&module, "vprintf").frame, Frame::Driver);

        let (id, walk) = module.iter().find(|(_, function)| function.symbol == "walk").unwrap();
        let moves = walk.frame.layout();
        assert_eq!((moves.reserved, moves.alloca.unwrap().alignment), (72, 16));
        let line = |file: &str, line| SourceLine { file: file.into(), line };
        assert_eq!(module.locate(id, walk.calls[0].address), [line("inner; {odd}.cuh", 20), line("outer.cu", 7)]);
        assert_eq!(module.locate(id, moves.alloca.unwrap().address), [line("outer.cu", 9)]);
        let kernel = module.kernels().next().unwrap();
        assert_eq!(module.locate(kernel, module[kernel].calls[0].address), []);
    }
}

#[test]
fn a_register_with_an_unknown_write_can_hold_anything() {
    for (write, expected) in [
        ("mov.u64 %r, g;", "&f&g()()"),
        ("@%p ld.param.u64 %r, [p];", "Unknown()()"),
        ("ld.v2.u64 {%q, %r}, [%s];", "Unknown()()"),
        ("add.u64 %r, %r, 8;", "Unknown()()"),
        ("call (%r), g;", "Unknown()()"),
    ] {
        let text =
            format!(".func f(); .func g(); .entry k() {{ mov.u64 %r, f; {write} p: .callprototype _; call %r, p; }}");
        assert_eq!(callees(&ptx::read(text.as_bytes()).unwrap(), "k").last().unwrap(), expected, "{write}");
    }
}

#[test]
fn a_cut_file_is_refused_with_the_line() {
    let cut = &CONSTRUCTS[..CONSTRUCTS.find("other_name, (argument)").unwrap()];
    let error = ptx::read(cut.as_bytes()).err().unwrap().to_string();
    assert!(error.ends_with("line 24: the text ends inside this function"), "{error}");
}

#[test]
#[ignore = "needs CUDA"]
fn nvccs_vtables_give_slots() {
    let path = support::nvcc("13.5", &["-arch=sm_90", "-ptx"], &support::case("virtual_false_cycle"), "ptx");
    let text = fs::read(path).unwrap();
    let module = ptx::read(&text).unwrap();
    assert_eq!(callees(&module, "_ZN6Square4areaEi"), ["Slot(8)(1)(2,1)"]);
    let table = module.tables.iter().find(|table| table.symbol == "_ZTV6Square").unwrap();
    assert_eq!(table.entries.iter().map(|entry| entry.slot).collect::<Vec<_>>(), [Some(0), Some(8)]);
    assert_eq!(module.toolkit.as_deref(), Some("13.5"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_is_refused_or_gives_a_whole_module(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..20usize, "[(){}\\[\\];:,.@%\"/*=0a \n]{0,2}"), 1..4)
    ) {
        let mut text = CONSTRUCTS.as_bytes().to_vec();
        for (at, length, insertion) in edits {
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + length), insertion.bytes());
        }
        if let Ok(module) = ptx::read(&text) {
            for (id, function) in module.iter() {
                for call in &function.calls {
                    prop_assert!(module.locate(id, call.address).len() <= 2);
                    match &call.callee {
Callee::Unresolved => unreachable!("PTX names every callee"),
                        Callee::Direct(callee) => prop_assert!(callee.index() < module.functions.len()),
                        Callee::Indirect(call) => prop_assert!(!call.sources.is_empty()),
                    }
                }
            }
        }
    }
}
