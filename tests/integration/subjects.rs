//! A fact lands only on the functions that its NAME means, and a target of a call matches all that it may mean.

use std::path::Path;

use custack_model::names::{self, Pattern, SubjectNames};
use custack_model::{Function, Linkage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{cubin, custack, json, nvcc, source, stdout};

fn pattern(text: &str) -> Pattern {
    text.parse().unwrap()
}

fn module<'s>(kernel: &'s str, symbols: &[&'s str]) -> Vec<Function<'s>> {
    let function = |symbol: &'s str| Function {
        symbol: symbol.into(),
        is_kernel: symbol == kernel,
        linkage: if names::is_clone(symbol) { Linkage::Local } else { Linkage::Global },
        ..Function::default()
    };
    symbols.iter().copied().chain([kernel]).map(function).collect()
}

/// Whether a fact is about the first of the functions of a CUDA C++ module.
fn is_about(name: &str, symbols: &[&str]) -> bool {
    pattern(name).is_about(symbols[0], &module("_Z1kv", symbols))
}

/// The NAME that a report offers for the first of them.
fn offered(symbols: &[&str]) -> String {
    SubjectNames::new(&module("_Z1kv", symbols)).of(symbols[0], &names::qualified_name(symbols[0]))
}

#[test]
fn what_is_written_keeps_a_fact_from_a_namesake_even_where_its_own_function_was_inlined() {
    for (name, meant, other) in [
        ("mg::level", "_ZN2mg5levelEi", "_ZN2mg8restrict5levelEi"),
        ("mg", "_Z2mgi", "_ZN2mg8restrictEi"),
        ("Foo", "_Z3Fooi", "_ZN3FooI15linear_operatorE5applyEi"),
        ("Tag", "_Z3Tagi", "_ZN1VcvN12_GLOBAL__N_13TagEEv"),
        ("run::{lambda(int)#1}::operator()", "_ZZ3runiENKUliE_clEi", "_ZZ3runiENKUllE_clEl"),
        ("Tree::visit(int)::W::go", "_ZZN4Tree5visitEiEN1W2goEi", "_ZZNK4Tree5visitEiEN1W2goEi"),
        ("V::q() &&::W::go()", "_ZZNO1V1qEvEN1W2goEv", "_ZZNKR1V1qEvEN1W2goEv"),
        ("walk(...)", "_Z4walkz", "_Z4walki"),
        ("walk<unsigned int>", "_Z4walkIjEvv", "_Z4walkI11unsignedintEvv"),
        ("walk<… Fit …>", "_Z4walkI3FitEvv", "_Z4walkI9FitTracksEvv"),
        ("walk[abi:v1]", "_Z4walkB2v1i", "_Z4walkB2v2i"),
        ("(anonymous namespace)::walk", "_ZN12_GLOBAL__N_14walkEi", "_Z4walki"),
        ("walk<(anonymous namespace)::Tag>", "_Z4walkIN12_GLOBAL__N_13TagEEvv", "_Z4walkI3TagEvv"),
        (
            "_INTERNAL_0badf00d_4_a_cu_k::f",
            "_ZN27_INTERNAL_12345678_4_a_cu_k1fEi",
            "_ZN27_INTERNAL_12345678_4_b_cu_k1fEi",
        ),
        ("V::operator int (*)(int)", "_ZN1VcvPFiiEEv", "_ZN1VcvPFilEEv"),
        ("walk", "walk", "walk$2"),
        ("walk", "$k$walk", "$k$walk$2"),
        ("walk", "$k$walk_$_1", "walk_$_1"),
        ("walk", "walk__static__0123456789abcdef", "walk__static__twice"),
        ("walk", "_Z4walki$2", "Z4walki"),
        ("escape", "_Z6escapei", "julia_escape_256"),
        ("fold", "fold", "fold_2_gpu"),
        ("walk", "_Z4walk9buf_2_gpu", "walk_2_gpu"),
        ("walk(int)", "_Z4walki", "_Z4walkILi3EEvi"),
        ("walk<...>(int)", "_Z4walkILi3EEvi", "_Z4walki"),
        ("int walk(int)", "_Z4walki", "_Z4walkILi3EEii"),
        ("int walk<int>()", "_Z4walkIiEiv", "_Z4walkIiEjv"),
        ("run(int)::W::go", "_ZZ3runiEN1W2goEi", "_ZZ3runEN1W2goEi"),
        ("run(int)::{target region at line 7}", "__omp_offloading_8_5__Z3runi_l7", "__omp_offloading_8_5__Z3runl_l7"),
        ("non-virtual thunk to B::hit()", "_ZThn8_N1B3hitEv", "_ZN1B3hitEv"),
        ("walk[abi:a][abi:z]", "_Z4walkB1aB1zi", "_Z4walkB1bB1zi"),
        ("walk(S::{unnamed type#1})", "_Z4walkN1SUt_E", "_Z4walkN1SUt0_E"),
        ("walk(S::{unnamed type#2})", "_Z4walkN1SUt0_E", "_Z4walkN1SUt1_E"),
        ("S::walk", "_ZN1S4walkEi", "_ZZN1S4walkEiEd_NKUliE_clEi"),
        ("*::walk(int)", "_ZN1S4walkEi", "_ZNK1S4walkEi"),
        ("*::walk(int) const", "_ZNK1S4walkEi", "_ZN1S4walkEi"),
        ("_*", "_Z5_stepi", "_Z4walki"),
        ("Tree<int*>::*", "_ZN4TreeIPiE4walkEi", "_ZN4TreeIiE4walkEi"),
        ("*::operator*", "_ZN3BigmlEi", "_ZN3BigplEi"),
    ] {
        assert!(is_about(name, &[meant]) && !is_about(name, &[other]), "{name}: {other}");
        assert!(is_about(&offered(&[other]), &[other]), "{other}");
    }
}

#[test]
fn a_namesake_in_a_hidden_namespace_is_covered_but_asked_about_beside_an_exact_fit() {
    for (name, exact, loose) in [
        ("::walk", "_Z4walki", "_ZN12_GLOBAL__N_14walkEi"),
        ("mg::walk", "_ZN2mg4walkEi", "_ZN2mg12_GLOBAL__N_14walkEi"),
        ("mg::walk", "_ZN2mg4walkEi", "_ZN2mg3__24walkEi"),
        ("mg::__1::walk", "_ZN2mg3__14walkEi", "_ZN2mg3__24walkEi"),
        ("walk<Tag>", "_Z4walkI3TagEvv", "_Z4walkIN12_GLOBAL__N_13TagEEvv"),
    ] {
        assert!(is_about(name, &[loose]) && is_about(name, &[exact, loose]), "{name}");
        assert!(!is_about(name, &[loose, exact]), "{name}");
        assert!(is_about(&offered(&[loose, exact]), &[loose, exact]), "{loose}");
    }
    // A name that is the end of both means both.
    assert!(is_about("walk", &["_ZN12_GLOBAL__N_14walkEi", "_Z4walki"]));
    assert!(is_about("::walk", &["_ZN27_INTERNAL_12345678_4_a_cu_k4walkEl", "_Z4walki"]));
}

#[test]
fn a_name_that_a_compiler_did_make_is_unwrapped() {
    let (region, warp) = ("saxpy_12_gpu", "gather_50f19857_cuda_kernel_forward");
    for (name, symbol, kernel) in [
        ("walk", "julia_walk_12345", "_Z1k13CuDeviceArray"),
        ("wa*", "julia_walk_12345", "_Z1k13CuDeviceArray"),
        ("saxpy", region, region),
        ("gather", warp, warp),
        ("main", "__omp_offloading_803_5a1f2c_main_l27", "k"),
    ] {
        assert!(pattern(name).is_about(symbol, &module(kernel, &[symbol])), "{name}");
    }
    assert!(!pattern("saxpy").is_about(region, &module(region, &["saxpy"])));
    for (name, symbol, kernel) in [("fold", "fold_2_gpu", region), ("escape", "julia_escape_256", "julia_draw_512")] {
        assert!(!pattern(name).is_about(symbol, &module(kernel, &[symbol])), "{name}");
    }
    let mut functions = module("k", &["touch$1", "touch"]);
    functions[0].linkage = Linkage::Local;
    assert!(pattern("touch").is_about("touch$1", &functions));
}

#[test]
fn a_target_matches_all_that_it_may_mean() {
    let invoker = format!("_ZZ1kvENUlP40{}E_4_FUNES0_", "N".repeat(40));
    let unreadable = format!("_ZN5scene3hitI{}i{}EEvv", "1AI".repeat(5000), "E".repeat(5000));
    for (name, symbol) in [
        ("mg::*", "_ZN2mg8restrictEi"),
        ("restrict", "_Z8restrictIiEPiT_"),
        ("restrict(int)", "_Z8restrictIiEPFiiET_"),
        ("apply", "_ZN3FooI15linear_operatorE5applyEi"),
        ("Foo::*", "_ZN3FooI11my_operatorIiEE5applyEi"),
        ("V::*", "_ZN1Vcv3BoxIL4Mode1EEEv"),
        ("operator new", "_ZN1VnwIiEEPvmT_S2_"),
        ("operator char16_t", "_ZN1VcvDsEv"),
        ("julia_*", "$k$julia_escape_256"),
        ("walk$2", "$k$walk$2"),
        ("walk", "$my$kernel$walk"),
        ("scene::hit", &unreadable),
        ("_ZN4Mesh*", "$k$_ZThn16_N4Mesh4areaEi"),
        ("_ZN4Mesh*Ei", "_ZN4Mesh4areaEi.isra.0"),
        ("_ZThn8_N4Mesh4areaEi", "_ZThn16_N4Mesh4areaEi"),
        ("_ZN4MeshD2Ev", "_ZThn8_N4MeshD0Ev"),
        ("$k$_ZN4Mesh4areaEi", "$k$_ZThn8_N4Mesh4areaEi"),
        ("_ZN4MeshD2*", "_ZN4MeshD0Ev"),
        ("operator()(…) const", &invoker),
        ("_ZZ1kvENKUl*", &invoker),
        (&invoker.replace("ENUl", "ENKUl").replace("4_FUN", "cl"), &invoker),
        ("_ZZ1kvENKUlT_E_clIiEEDaS_", "_ZZ1kvENUlT_E_4_FUNIiEEiS_"),
        ("k::$_0::operator()(int) const", "_ZZ1kvEN3$_08__invokeEi"),
    ] {
        assert!(pattern(name).may_match(symbol) && !pattern("other").may_match(symbol), "{name}");
    }
    assert!(!is_about("*hit*", &[&unreadable]));
}

#[test]
fn a_const_or_a_return_type_with_no_parameters_singles_out_nothing() {
    assert!(!is_about("S::walk const", &["_ZN1S4walkEi"]));
    assert!(!is_about("float walk<...>", &["_Z4walkIiEii"]));
}

#[test]
fn a_glob_resembles_what_it_misses_only_by_its_lists_or_hidden_scopes() {
    let symbol = "_ZN12_GLOBAL__N_12OpIfE5applyILi9EEEii";
    for glob in ["Op<*>::apply", "(anonymous namespace)::Op::*", "::Op::a*", "int Op<*>::apply(Index) const"] {
        assert!(pattern(glob).resembles(symbol), "{glob}");
    }
    assert!(!pattern("Other<*>::apply").resembles(symbol));
}

#[test]
fn only_the_symbols_of_one_function_share_a_source_function() {
    for (one, other, is_same) in [
        ("_ZN1AD0Ev", "_ZThn8_N1AD1Ev", true),
        ("_ZN1AC1Ei", "$k$_ZN1AC2Ei", true),
        ("_ZN1B3hitEv$1", "_ZThn8_N1B3hitEv", true),
        ("_ZZN1AC1EvEN1WD0Ev", "_ZZN1AC2EvEN1WD2Ev", true),
        ("_ZZ4makeiEN3JobD0Ev", "_ZZ4makeiEN3JobD1E_0v", false),
        ("_ZN3AD0D1Ev", "_ZN3AD1D1Ev", false),
        ("_Z4walki", "_ZN12_GLOBAL__N_14walkEi", false),
        ("_ZZ5twiceiEN1W2goEi", "_ZZ5twiceiEN1W2goE_0i", false),
    ] {
        assert_eq!(names::source_function(one) == names::source_function(other), is_same, "{one}");
    }
}

#[test]
fn types_that_only_print_alike_make_two_signatures() {
    for (one, other, is_same) in [
        ("_ZN1A4evalEPZ4tagsvE3Tag", "_ZThn8_N1B4evalEPZ4tagsvE3Tag", true),
        ("_ZN1A4evalEPZ4tagsvE3Tag", "_ZN1B4evalEPZ4tagsvE3Tag_0", false),
        ("_ZZ4makeiEN3Job4evalE_0i", "_ZN1B4evalEi", true),
        ("_ZN1A4evalEPFvPDoFvvEE", "_ZN1B4evalEPDoFvPFvvEE", false),
        ("_ZNK1AcvK3ValEv", "_ZZ5probePiiENK1Lcv3ValEv", false),
        ("_ZN1AcvPFvPFizEiEEv", "_ZN1BcvPFvPFizEfEEv", false),
        ("_ZN1A4evalEN1SUt_E", "_ZN1B4evalEN1SUt0_E", false),
        ("_ZN13_GLOBAL__N__a1A4evalENS_3TagE", "_ZN1B4evalEN13_GLOBAL__N__a3TagE", true),
        ("_ZN1A4evalEN13_GLOBAL__N__a3TagE", "_ZN1B4evalEN13_GLOBAL__N__b3TagE", false),
    ] {
        assert_eq!(names::signature(one) == names::signature(other), is_same, "{other}");
    }
}

/// The choices for each part of a symbol: a namespace, a class, a method, its `const`, its parameters, and what is
/// declared in it. The first three make the name of the source.
const PARTS: [&[&str]; 6] = [
    &["", "8restrict", "12_GLOBAL__N_1", "3__1", "2mg"],
    &["4Tree", "3FooI15linear_operatorE", "3FooI3TagE", "3FooIN12_GLOBAL__N_13TagEE", "3FooIjE", "3FooI11unsignedintE"],
    &["4walk", "8restrict", "6walk$2", "14walk__static__", "cvPFiiE", "cvPFilE", "ml", "ix", "lt", "ls"],
    &["", "K", "O"],
    &["i", "z", "Pi", "3Tag", "N12_GLOBAL__N_13TagE"],
    &["", "NKUliE_clEi", "NKUllE_clEi", "NKUliE0_clEi", "N1W2goEi"],
];

fn symbol(choices: [usize; 6]) -> String {
    let [scope, class, method, qualifier, parameters, local] =
        std::array::from_fn(|part| PARTS[part][choices[part] % PARTS[part].len()]);
    let encoding = format!("N{qualifier}3app{scope}{class}{method}E{parameters}");
    if local.is_empty() { format!("_Z{encoding}") } else { format!("_ZZ{encoding}E{local}") }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_printed_name_of_a_function_is_about_no_other(mut choices: [usize; 6], part in 0..6usize, choice: usize) {
        let own = symbol(choices);
        choices[part] = choice;
        let other = symbol(choices);
        let (full, short) = (names::full(&own), names::short(&own));
        let offered = offered(&[&own, &other]);
        prop_assert!(is_about(&full, &[&own, &other]) && is_about(&offered, &[&own, &other]), "{full}");
        prop_assert!(pattern(&full).may_match(&own) && pattern("app::*").may_match(&own), "{full}");
        prop_assert!(own == other || !is_about(&full, &[&other, &own]), "{full}: {other}");
        // A short name leaves out hidden namespaces, so it stands for whichever has none.
        let is_other_name = own != other && part < 3 && short != names::short(&other);
        prop_assert!(!is_other_name || !is_about(&short, &[&other]), "{short}: {other}");
    }
}

fn bound(input: &Path, flags: &[&str]) -> Option<u64> {
    json(&[&["explain", "--all"], flags].concat(), input)["kernels"][0]["stack_bytes"].as_u64()
}

#[test]
#[ignore = "needs CUDA"]
fn a_c_function_that_is_named_like_a_clone_needs_a_fact_of_its_own() {
    let text = r#"#include "case.cuh"
        #include "custack.h"
        extern "C" FN int walk(int d) { CUSTACK_MAX_DEPTH(2); SCRATCH(8, d); return d ? walk(d - 1) + scratch[d] : 0; }
        extern "C" FN int walk$2(int d) { SCRATCH(60, d); return d ? walk$2(d - 1) + scratch[d] : 0; }
        __global__ void probe(int *out, int n) { *out = walk(n & 1) + walk$2(n); }"#;
    for build in ["13.0/sm_90/release", "13.0/sm_90/rdc"] {
        let input = cubin(&source("dollar.cu", text), build, &[]);
        assert_eq!((bound(&input, &[]), bound(&input, &["--depth", "walk=2"])), (None, None), "{build}");
        assert!(bound(&input, &["--depth", "walk$2=10"]) > Some(2400), "{build}");
        assert!(stdout(&mut custack([&input])).contains("--depth 'walk$2=N'"), "{build}");
        assert_eq!(bound(&input, &["--depth", "walk=10", "--depth", "*=2"]), None, "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_fact_about_an_inlined_function_does_not_fall_to_a_template() {
    let text = r#"#include "case.cuh"
        __device__ __forceinline__ int walk(int d) { return d + 1; }
        template <int N> FN int walk(int d) { SCRATCH(60, d); return d ? walk<N>(d - 1) + scratch[d] : 0; }
        __global__ void probe(int *out, int n) { *out = walk(n) + walk<3>(n); }"#;
    let input = cubin(&source("inlined_namesake.cu", text), "13.0/sm_90/release", &[]);
    assert_eq!(bound(&input, &["--depth", "walk(int)=1"]), None);
    assert_eq!(bound(&input, &["--depth", "walk(int)=10", "--depth", "*=2"]), None);
    assert!(bound(&input, &["--depth", "walk<...>(int)=10"]) > Some(2400));
}

#[test]
#[ignore = "needs CUDA"]
fn a_table_is_not_constant_for_its_namesakes_sake() {
    let text = r#"#include "case.cuh"
        FN int light(int n) { return n + 1; }
        FN int heavy(int n) { SCRATCH(500, n); return scratch[n]; }
        typedef int (*Step)(int);
        namespace mg {
          __device__ Step steps[2] = {light, light};
          namespace __2 { __device__ Step steps[2] = {light, light}; }
        }
        __global__ void probe(int *out, int n) { mg::__2::steps[out[1]] = heavy; *out = mg::__2::steps[n](mg::steps[n](n)); }"#;
    let input = nvcc("13.0", &["-dc", "-arch=sm_90"], &source("two_tables.cu", text), "o");
    assert_eq!(bound(&input, &["--const-table", "mg::steps"]), None);
    assert!(bound(&input, &["--const-table", "steps"]).is_some());
}

#[test]
#[ignore = "needs CUDA"]
fn a_namesake_gets_no_proof_from_the_ptx_of_another_function() {
    let text = r#"#include "case.cuh"
        extern "C" FN int walk(int d) { SCRATCH(8, d); return d > 0 ? walk(d - 1) + scratch[d] : 0; }
        extern "C" FN int walk$2(int d) { SCRATCH(60, d); return d > 0 ? walk$2(d - 1) + scratch[d] : 0; }
        __global__ void probe(int *out, int n) { *out = walk(2) + walk$2(n); }"#;
    let input = nvcc("13.0", &["-arch=sm_90", "-fatbin"], &source("dollar_proof.cu", text), "fatbin");
    assert_eq!(bound(&input, &[]), None);
    assert!(bound(&input, &["--depth", "walk$2=10"]) > Some(2400));
}

#[test]
#[ignore = "needs CUDA"]
fn a_proof_or_a_fact_must_hold_for_each_weak_definition() {
    let text = r#"#include "case.cuh"
        FN inline int light(int n) { return n + 1; }
        FN inline int heavy(int n) { SCRATCH(500, n); return scratch[n]; }
        typedef int (*Step)(int);
        __device__ __forceinline__ int helper(Step step, int n) { return step(n) + 2; }
        FN inline int walk(int d) { SCRATCH(8, d); return d > 0 ? walk(d - scratch[d] * PART - 1) + scratch[d] : 0; }
        FN inline int run(Step step, int n) {
          return (PART ? helper(step, n) : step(n)) + helper(light, n);
        }
        #if PART
        __device__ int use(Step step, int n) { return walk(n & 3) + run(step, n); }
        #else
        __device__ Step steps[2] = {light, heavy};
        __global__ void recurse(int *out, int n) { *out = walk(3); }
        __global__ void point(int *out, int n) { *out = run(steps[n], n); }
        #endif"#;
    let file = source("weak.cu", text);
    let first = nvcc("13.0", &["-dc", "-arch=sm_90", "-G", "-DPART=0"], &file, "o");
    let (recurse, point) = (["--kernel", "recurse"], ["--kernel", "point", "--calls", "run=light"]);
    assert!(bound(&first, &point).is_some_and(|bytes| bytes < 200));
    assert!(bound(&first, &recurse).is_some());
    for flags in ["-G", "-lineinfo"] {
        let second = nvcc("13.0", &["-dc", "-arch=sm_90", flags, "-DPART=1"], &file, "o");
        let with_both = |flags: &[&str]| bound(&second, &[flags, &[first.to_str().unwrap()]].concat());
        assert!(with_both(&point).is_none_or(|bytes| bytes > 2000), "{flags}");
        assert_eq!(with_both(&recurse), None, "{flags}");
    }
}
