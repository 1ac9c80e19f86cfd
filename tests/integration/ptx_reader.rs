//! The PTX reader, on rare constructs and on damaged text.

use std::fs;
use std::mem::discriminant;
use std::process::Command;

use custack_model::{Callee, Frame, Function, Module, PointerSource, SourceLine};
use custack_read::ptx;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};
use regex_lite::Regex;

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

    for text in ["\n", "\r\n"].map(|end| CONSTRUCTS.replace('\n', end)) {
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
        ("@%p mov.u64 %r, g;", "&f&g()()"),
        ("@%p ld.param.u64 %r, [p];", "Unknown()()"),
        ("ld.v2.u64 {%q, %r}, [%s];", "Unknown()()"),
        ("add.u64 %r, %r, 8;", "Unknown()()"),
        ("call (%r), g;", "Unknown()()"),
    ] {
        let start = ".reg .b64 %q, %r, %s; .reg .pred %p; setp.eq.u32 %p, %tid.x, 0; mov.u64 %r, f;";
        let text = format!(".func f(); .func g(); .entry k() {{ {start} {write} p: .callprototype _; call %r, p; }}");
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

/// All that the reader finds, but for the offsets in the text.
fn summary(text: &str) -> String {
    let module = ptx::read(text.as_bytes()).unwrap();
    let function = |(id, function): (_, &Function)| {
        let Function { symbol, is_kernel, linkage, address_taken, frame, calls, .. } = function;
        let lines: Vec<_> = calls.iter().map(|call| module.locate(id, call.address)).collect();
        let frame = (discriminant(frame), frame.layout().reserved, frame.layout().alloca.map(|it| it.alignment));
        let code = module.body(id).map(|body| (body.nodes.clone(), body.blocks.clone()));
        format!("{code:?} {:?}\n", (symbol, is_kernel, linkage, address_taken, frame, callees(&module, symbol), lines))
    };
    format!("{:?} {:?}\n{}", module.arch, module.tables, module.iter().map(function).collect::<String>())
}

/// The same tokens with other blanks and comments between them, or with none where none is needed.
fn respaced(text: &str, rng: &mut TestRng) -> String {
    const BLANKS: [&str; 7] =
        [" ", "\n", "\t\x0c", "\r\n", "/* call f; } \" */", "// { \r /* ptxas info : \"\n", "/*/:*/"];
    let tokens = Regex::new(
        r#"//.*|/\*(?s:.*?)\*/|\.version \S+|\bm(ul|ad)\.\w+|cvta\.to|"[^"]*"|\d[\w.]*|[%.]?[\w$]+(::\w+)*|\S"#,
    )
    .unwrap();
    let is_word = |letter: char| letter.is_alphanumeric() || "_$".contains(letter);
    let (mut out, mut previous) = (String::new(), "");
    for token in tokens.find_iter(text).map(|token| token.as_str()).filter(|token| !token.starts_with('/')) {
        let is_number = previous.starts_with(|first: char| first.is_ascii_digit()) || previous.starts_with(".version");
        let would_merge = previous.ends_with(is_word) && (token.starts_with(is_word) || is_number);
        if would_merge || rng.next_u32().is_multiple_of(2) {
            out += BLANKS[rng.next_u32() as usize % BLANKS.len()];
        }
        out += token;
        previous = token;
    }
    out
}

/// The codes of the causes that `explain` finds in a text that ptxas accepts.
fn causes_in_valid(text: &str) -> Vec<String> {
    let out = tempfile::tempdir().unwrap();
    let path = out.path().join("module");
    fs::write(&path, text).unwrap();
    let mut ptxas = Command::new(support::tool("12.4", "ptxas"));
    support::stdout(ptxas.args(["-arch=sm_90", "-c"]).arg(&path).current_dir(&out));
    let output =
        support::custack(["explain", "--format", "json"]).arg(&path).env("CUSTACK_PTXAS", "").output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let causes = report["kernels"].as_array().unwrap().iter().flat_map(|kernel| kernel["causes"].as_array().unwrap());
    causes.map(|cause| cause["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs CUDA"]
fn any_spacing_that_ptxas_accepts_gives_the_same_module() {
    let compiled = |case, flag| support::nvcc("12.4", &["-arch=sm_90", "-ptx", flag], &support::case(case), "ptx");
    let compiled = [compiled("virtual_composite", "-lineinfo"), compiled("table_reentrant", "-O3")];
    let texts = compiled.iter().map(|path| fs::read_to_string(path).unwrap()).chain([CONSTRUCTS.into()]);
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for text in texts {
        let causes = causes_in_valid(&text);
        for _ in 0..4 {
            let variant = respaced(&text, &mut rng);
            assert_eq!(causes_in_valid(&variant), causes);
            assert_eq!(summary(&variant), summary(&text));
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn no_form_that_ptxas_accepts_hides_a_cause() {
    let module = |before: &str, header: &str, body: &str| {
        format!(".version 8.0 .target sm_90 .address_size 64 {before} .entry k(.param .b64 n) {header} {{ {body} }}")
    };
    let f = ".func f() { call f; }";
    let through = ".reg .b64 r; ld.param.b64 r, [n]; ld.b64 r, [r]; p: .callprototype _(); call r, p;";
    for text in [
        module(f, ".pragma \"nounroll\"; .maxntid 32, 1, 1", "call f;"),
        module(f, "", ".pragma \"a\nb\"; call: call (), f;"),
        module(f, "", ".loc 1 2 3 call f;"),
        module(f, "", "call\n#line 3 \"a;\"\nf\n# 1 \"b\"\n;"),
        module(&format!(".extern .func g() {f}"), "", "call f;"),
        module(&format!("{f} .global .u64 a = 1, b[1] = {{f}};"), "", through),
        module("", "", &format!(".visible .func f(); .reg .b64 q; mov.b64 q, f; {through}")) + ".visible " + f,
        format!("/*{}*/", " ".repeat(100_000)) + &module(f, "", "call f;"),
    ] {
        assert!(causes_in_valid(&text).contains(&"recursion".into()), "{}", text.trim_start_matches(['/', '*', ' ']));
    }
    let restore = |change| {
        let body = format!(".reg .b64 a, s; ld.param.b64 a, [n]; stacksave.u64 s; {change} stackrestore.u64 s;");
        causes_in_valid(&module("", "", &body)).len()
    };
    assert_eq!((restore(""), restore("sub.u64 s, s, a;")), (0, 1));
}

#[test]
#[ignore = "needs CUDA"]
fn every_function_that_nvcc_writes_is_lifted_with_its_calls() {
    for (case, flag) in [("virtual_composite", "-G"), ("math_and_switch", "-O3"), ("self_recursion", "-O3")] {
        let text =
            fs::read(support::nvcc("13.5", &["-arch=sm_90", "-ptx", flag], &support::case(case), "ptx")).unwrap();
        let module = ptx::read(&text).unwrap();
        for (id, function) in module.iter().filter(|(_, function)| matches!(function.frame, Frame::Known(_))) {
            let body = module.body(id).unwrap_or_else(|| panic!("{case}: {}", function.symbol));
            assert_eq!(body.calls.iter().filter_map(|call| call.index).count(), function.calls.len());
        }
    }
}

#[test]
fn what_the_reader_does_not_know_is_an_error() {
    for unknown in ["#include \"calls.h\"\n", ".later 1 call f;"] {
        assert!(ptx::read(format!(".entry k() {{ {unknown} ret; }}").as_bytes()).is_err(), "{unknown}");
        assert!(ptx::read(format!("{unknown} .entry k() {{ ret; }}").as_bytes()).is_err(), "{unknown}");
    }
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
                prop_assert!(module.body(id).is_none_or(|body| body.calls.len() <= function.calls.len()));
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
