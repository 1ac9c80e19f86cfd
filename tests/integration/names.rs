//! Demangling, shortening and matching, and `custack demangle`.

use std::fs::{self, File};

use custack_model::names::{self, FrontEnd, Pattern};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support;

const HIT: &str = "_ZNK5scene5GroupIfE3hitERK3Ray";

fn matches(pattern: &str, symbol: &str) -> bool {
    pattern.parse::<Pattern>().unwrap().matches(symbol)
}

#[test]
fn wrappers_come_off() {
    for (symbol, bare) in [
        ("$_Z1kv$_Z4walki", "_Z4walki"),
        ("$kernel$walk", "walk"),
        ("_Z4walki$3", "_Z4walki"),
        ("$__internal_0_$__cuda_sm20_div_u64", "__cuda_sm20_div_u64"),
        ("__nv_static_25__877e09e3_4_b_cu__Z4leafi__Z6stat_kPi", "_Z6stat_kPi"),
        ("main$_omp_fn$2", "main$_omp_fn$2"),
        ("$main$_omp_fn$2$walk", "walk"),
        ("$_Z1kIZ4mainE3$_0EvT_$walk", "walk"),
        ("$k$_ZZ4mainENK3$_0clEv", "_ZZ4mainENK3$_0clEv"),
    ] {
        assert_eq!(names::strip_clone_prefix(symbol), bare);
    }
}

#[test]
fn full_names_are_whole_declarations() {
    for (symbol, full) in [
        ("_ZN1AC1IiEET_", "A::A<int>(int)"),
        ("_ZN1AC2IiEET_f", "A::A<int>(int, float)"),
        ("_Z1fIiJEEvT_DpT0_", "void f<int>(int)"),
        ("_Z1fIJEiEvDpT_T0_", "void f<int>(int)"),
        ("_ZThn8_N1B3hitEv", "non-virtual thunk to B::hit()"),
        ("_ZTV5Shape", "vtable for Shape"),
        ("Z1fIiEvT", "void f<int>(int)"),
        ("_ZN4core3ptr4read17h0123456789abcdefE", "core::ptr::read"),
        ("_RNvCs1234_7mycrate6kernel", "mycrate::kernel"),
        ("__omp_offloading_803_5a1f2c__Z3runi_l27", "run(int)::{target region at line 27}"),
        ("saxpy_12_gpu", "saxpy_12_gpu"),
    ] {
        assert_eq!(names::full(symbol), full);
    }
}

#[test]
fn short_names_and_templates_are_the_same_before_and_after_demangling() {
    for (symbol, short, template) in [
        (HIT, "scene::Group<float>::hit", "scene::Group::hit"),
        ("_ZThn16_NK5scene5GroupIdE3hitERK3Ray", "scene::Group<double>::hit", "scene::Group::hit"),
        ("_Z4stepILi3EEvPf", "step<3>", "step"),
        (
            "_Z6renderI38AMaterialWithAVeryLongNameIndeedItIsSoEvT_",
            "render<… AMaterialWithAVeryLongNameIndeedItIsSo …>",
            "render",
        ),
        ("_ZN4cuda3std3__44swapIiEEvRT_", "cuda::std::swap<int>", "cuda::std::swap"),
        ("_ZN12_GLOBAL__N_14walkEi", "walk", "walk"),
        ("_ZZ4mainENKUliE0_clEi", "main::{lambda#2}::operator()", "main::{lambda#2}::operator()"),
        ("_ZN1VIiElsEi", "V<int>::operator<<", "V::operator<<"),
        ("_ZN1VltIiEEbT_", "V::operator< <int>", "V::operator<"),
        ("_ZNK1VcviEv", "V::operator int", "V::operator int"),
        ("_Z4walki.isra.0", "walk", "walk"),
        ("walk_$_1", "walk", "walk"),
    ] {
        for name in [symbol, &names::full(symbol)] {
            assert_eq!(
                (names::short(name).as_str(), names::qualified_name(name).as_str()),
                (short, template),
                "{name}"
            );
            assert!(matches(short, name) && matches(template, name), "{name}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_thrust_kernel_is_named_after_the_users_functor() {
    for (toolkit, expected) in
        [("12.4", "thrust::_kernel_agent<… MetricTaker …>"), ("13.5", "cub::transform_kernel<… MetricTaker …>")]
    {
        let source = support::repo("tests/fixtures/libraries/thrust_table.cu");
        let ptx = fs::read_to_string(support::nvcc(toolkit, &["-arch=sm_90", "-ptx"], &source, "ptx")).unwrap();
        let entry = ptx.lines().find(|line| line.contains(".entry") && line.contains("MetricTaker")).unwrap();
        let symbol = entry.rsplit(' ').next().unwrap().trim_end_matches('(');
        assert_eq!(names::short(symbol), expected);
        assert_eq!(names::user_functor(&names::full(symbol)).as_deref(), Some("MetricTaker"));
        assert!(matches(expected, symbol) && matches("*MetricTaker*", symbol));
    }
}

#[test]
fn a_functor_is_told_from_the_users_data() {
    for (name, functor) in [
        ("void cub::DeviceReduceKernel<Cell*, Cell, int, Merge>(Cell*)", Some("Merge")),
        ("void thrust::launch<thrust::device_ptr<Cell>, thrust::plus<Cell> >()", None),
        (
            "void Kokkos::Impl::launch<Kokkos::Impl::ParallelFor<run(int)::{lambda(int)#1}, Kokkos::Cuda> >()",
            Some("run::{lambda#1}"),
        ),
        ("void mine::launch<4, float*>()", None),
        (
            "void at::scatter<128, at::Op<true>::operator()<int>(int)::{lambda(int)#1}>()",
            Some("at::Op<true>::operator()<int>::{lambda#1}"),
        ),
        (
            "void at::fill<at::add(int)::{lambda()#1}::operator()() const::{lambda()#4}>()",
            Some("at::add::{lambda#1}::{lambda#4}"),
        ),
        (
            "void amrex::launch_global<256, amrex::ParallelFor<256, advect(int)::{lambda(int)#2}>(int)::{lambda()#1}>()",
            Some("advect::{lambda#2}"),
        ),
        ("void alpaka::gpuKernel<Fit, alpaka::Acc<alpaka::Api, unsigned int>, TrackSoA>()", Some("Fit")),
        (
            "void pbrt::Kernel<pbrt::ForAll<pbrt::Path::Shade(int)::{lambda(int)#1}, pbrt::Item>(int)::{lambda(int)#1}>()",
            Some("pbrt::Path::Shade::{lambda#1}"),
        ),
        ("void at::elementwise<4, at::AddFunctor<float>, std::array<char*, 3ul> >()", Some("at::AddFunctor<float>")),
    ] {
        assert_eq!(names::user_functor(name).as_deref(), functor, "{name}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn no_two_kernels_share_a_name_and_each_name_picks_its_kernel() {
    let source = support::repo("tests/fixtures/libraries/frameworks.cu");
    let cubin = support::nvcc("13.5", &["-arch=sm_90", "--extended-lambda", "-cubin"], &source, "cubin");
    let kernels = |flags: &[&str]| -> Vec<(String, String)> {
        let text = support::stdout(support::custack(["explain", "--all", "--format", "json"]).args(flags).arg(&cubin));
        let report: serde_json::Value = serde_json::from_str(&text).unwrap();
        let field = |kernel: &serde_json::Value, key: &str| kernel[key].as_str().unwrap().to_owned();
        report["kernels"].as_array().unwrap().iter().map(|it| (field(it, "name"), field(it, "symbol"))).collect()
    };
    let all = kernels(&[]);
    for expected in [
        "lib::launch<… app::integrate::{lambda#1} …>",
        "lib::launch<… app::clear::{lambda#1} …>",
        "lib::run<… app::FitTracks …> [with 64]",
        "lib::run<… app::FitTracks …> [with 128]",
        "scale(float*)",
        "scale(double*)",
    ] {
        assert!(all.iter().any(|(name, _)| name == expected), "{expected} in {all:?}");
    }
    assert_eq!(all.iter().filter(|(name, _)| name.contains(" [#")).count(), 2, "{all:?}");
    let table = support::stdout(support::custack(["resources"]).arg(&cubin));
    assert!(table.contains("app::integrate") && table.contains("app::clear"), "{table}");
    for (name, symbol) in &all {
        assert_eq!(kernels(&["--kernel", name]).iter().map(|(_, symbol)| symbol).collect::<Vec<_>>(), [symbol]);
    }
}

#[test]
fn a_pattern_matches_the_end_of_a_name_a_symbol_or_a_glob() {
    let forms = [HIT, &format!("$_Z1kv${HIT}"), &format!("{HIT}$2"), "_ZThn8_NK5scene5GroupIfE3hitERK3Ray"];
    for symbol in forms {
        for pattern in ["hit", "Group::hit", "Group<float>::hit", "hit(Ray const&)", HIT, "h*", "scene::*", "Gr*::hit"]
        {
            assert!(matches(pattern, symbol), "{pattern} {symbol}");
        }
        for pattern in ["it", "Group", "scene::hit", "::hit", "Group<int>::hit", "hit(int)", "Ray", "*Ray*"] {
            assert!(!matches(pattern, symbol), "{pattern} {symbol}");
        }
    }
    assert!(matches("main", "__omp_offloading_803_5a1f2c_main_l27"));
    assert!(matches("operator*", "_ZN1VmlEi") && !matches("operator*", "_ZN1VplEi"));
    assert!(matches("operator[]", "_ZN1VixEi"));
    assert!("".parse::<Pattern>().is_err() && "[a".parse::<Pattern>().is_err());
}

#[test]
fn the_marks_of_a_type_or_an_operator_are_no_wildcards() {
    for (pattern, named, other) in [
        ("walk<int*>", "_Z4walkIPiEvv", "_Z4walkIiEvv"),
        ("walk<int**>", "_Z4walkIPPiEvv", "_Z4walkIPiEvv"),
        ("walk<int* const>", "_Z4walkIKPiEvv", "_Z4walkIKiEvv"),
        ("walk<int [4]>", "_Z4walkIA4_iEvv", "_Z4walkIiEvv"),
        ("walk<Box<int>*>", "_Z4walkIP3BoxIiEEvv", "_Z4walkI3BoxIiEEvv"),
        ("walk(int (*)(int))", "_Z4walkPFiiE", "_Z4walkRFiiE"),
        ("walk(int (* const*)(int))", "_Z4walkPKPFiiE", "_Z4walkPKRFiiE"),
        ("int (&) [4] row<int>()", "_Z3rowIiERA4_iv", "_Z3rowIfERA4_iv"),
        ("walk(int Tree::*)", "_Z4walkM4Treei", "_Z4walki"),
        ("insert(Node *&, int)", "_Z6insertRP4Nodei", "_Z6insertR8NodeListi"),
        ("int* walk<int>()", "_Z4walkIiEPiv", "_Z4walkIfEPiv"),
        ("operator*(Big, Big)", "_Zml3BigS_", "_Zpl3BigS_"),
        ("operator*=(Big)", "_ZN3BigmLES_", "_ZN3BigpLES_"),
        ("operator int*", "_ZN1VcvPiEv", "_ZN1VcviEv"),
        ("operator new[]", "_ZN1VnaEm", "_ZN1VnwEm"),
        ("find(int) const", "_ZNK4Tree4findEi", "_ZN4Tree4findEi"),
        ("find(int) &&", "_ZNO4Tree4findEi", "_ZNR4Tree4findEi"),
    ] {
        assert!(matches(pattern, named) && !matches(pattern, other), "{pattern}");
    }
    for pattern in ["walk<*>", "walk<*Box*>", "walk<B?*>", "walk<Box*", "walk(*)", "walk<Box<int>, *>", "wa[kl]k"] {
        assert!(matches(pattern, "_Z4walkI3BoxIiEfEvi"), "{pattern}");
    }
}

#[test]
fn the_nearest_names_are_patterns_that_match() {
    let symbols = [HIT, "_Z8traversei", "_Z6launchI6MetricEvv"];
    let nearest = |pattern: &str| names::nearest(&pattern.parse().unwrap(), symbols.into_iter());
    assert_eq!(nearest("travrese"), ["traverse"]);
    assert_eq!(nearest("bvh::hit"), ["scene::Group::hit"]);
    assert_eq!(nearest("Metric"), ["*Metric*"]);
    assert!(nearest("zzzz").is_empty());
}

#[test]
#[ignore = "needs CUDA"]
fn stable_keys_survive_a_moved_checkout() {
    let text = "namespace ns1 { namespace { template <int N> __global__ void k(int* p) { *p = N; } } }
        static __device__ __noinline__ int leaf(int i) { return i * i; }
        static __global__ void s(int* p) { *p = leaf(*p); }
        void go() { ns1::k<1><<<1, 1>>>(0); ns1::k<2><<<1, 1>>>(0); s<<<1, 1>>>(0); }";
    let symbols = |folder: &str| {
        let source = support::cached("moved.cu", (folder, text), |path| fs::write(path, text).unwrap());
        let ptx = fs::read_to_string(support::nvcc("13.5", &["-rdc=true", "-ptx"], &source, "ptx")).unwrap();
        let heads = ptx.lines().filter(|line| line.contains(".entry") || line.contains(".func"));
        heads.map(|line| line.rsplit(' ').next().unwrap().trim_end_matches('(').to_owned()).collect::<Vec<_>>()
    };
    let keys =
        |symbols: &[String]| symbols.iter().map(|it| names::stable_key(it)).collect::<std::collections::BTreeSet<_>>();
    let (here, there) = (symbols("here"), symbols("there"));
    assert_ne!(here, there);
    assert_eq!(keys(&here), keys(&there));
    assert_eq!(keys(&here).len(), 4);
}

#[test]
fn stable_keys_survive_a_new_cub() {
    let key = |namespace: &str, argument| {
        names::stable_key(&format!("_ZN3cub{}{namespace}1kI{argument}EEvv", namespace.len()))
    };
    assert_eq!(key("CUB_200302_900_NS", 'i'), key("_V_300500_SM_800_900", 'i'));
    assert_ne!(key("CUB_200302_900_NS", 'i'), key("CUB_200302_900_NS", 'f'));
}

#[test]
fn symbols_tell_their_origin() {
    for (symbol, front_end) in [
        ("main$_omp_fn$2", FrontEnd::Gcc),
        ("saxpy_12_gpu", FrontEnd::Nvhpc),
        ("julia_step_1234", FrontEnd::Julia),
        ("julia_set", FrontEnd::Cuda),
        ("__raygen__main", FrontEnd::Optix),
    ] {
        assert_eq!(names::front_end(symbol), front_end);
    }
}

#[test]
fn names_stay_text_in_terminals_and_shells() {
    assert_eq!(names::printable("a\x1b[2J\u{202e}é"), r"a\u{1b}[2J\u{202e}é");
    for text in ["", "a b", "it's", "$(x)", "f<int>", "*"] {
        assert_eq!(shlex::split(&names::shell_quote(text)).unwrap(), [text]);
    }
}

#[test]
fn names_past_the_limits_are_left_mangled() {
    let nested = |depth| format!("_Z1fI{}i{}Evv", "1AI".repeat(depth), "E".repeat(depth));
    assert_eq!(names::qualified_name(&nested(200)), "f");
    assert_eq!(names::full(&nested(5000)), nested(5000));
    assert_eq!(names::short(&nested(5000)), "f…");
    // Each parameter doubles the text of the one before.
    let doubling: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|n| format!("S_IS{n}_S{n}_E")).collect();
    let doubling = format!("_Z1f1AIiE{doubling}");
    assert_eq!(names::full(&doubling), doubling);
}

#[test]
fn a_symbol_that_makes_the_demangler_backtrack_is_left_mangled() {
    let symbol = format!("_Z1fI{}Q{}v", "S_I".repeat(40), "E".repeat(41));
    let printed = support::stdout(&mut support::custack(["demangle", "--full", &symbol, &symbol, "_Z4walki"]));
    assert_eq!(printed, format!("{symbol}\n{symbol}\nwalk(int)\n"));
}

#[test]
fn the_command_takes_arguments_or_filters_a_text() {
    assert_eq!(support::stdout(&mut support::custack(["demangle", HIT, "plain"])), "scene::Group<float>::hit\nplain\n");
    let text = support::source("filter.txt", "in '_Z4walki' and \x1b[1m$k$_Z4walki\r\n$HOME$USER Zebra _Zx ‘Z1fIiEvT’");
    let filtered = support::stdout(support::custack(["demangle", "--full"]).stdin(File::open(text).unwrap()));
    assert_eq!(filtered, "in 'walk(int)' and \x1b[1mwalk(int)\r\n$HOME$USER Zebra _Zx ‘void f<int>(int)’");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_string_has_a_bounded_name_and_matches_itself(
        text in r"(_Z|_ZT[hvc]|__nv_static_|__omp_offloading_|_INTERNAL_|_GLOBAL__N_|thrust|operator|lambda|::|[0-9]|[NIEST_ivl$.]|[<>(){}\[\], *=é…-]){0,24}"
    ) {
        prop_assert!(names::short(&text).chars().count() <= 201);
        prop_assert!(text.contains(names::strip_clone_prefix(&text)));
        let _ = (names::full(&text), names::qualified_name(&text), names::stable_key(&text), names::user_functor(&text));
        if let Ok(pattern) = text.parse::<Pattern>() {
            names::nearest(&pattern, [HIT, &text].into_iter());
            prop_assert!(text.contains(['*', '[']) || pattern.matches(text.trim()));
        }
    }
}

#[test]
fn a_hash_or_a_counter_is_no_part_of_a_name() {
    for (symbol, edited, patterns) in [
        (
            "gather_50f19857_cuda_kernel_forward",
            "gather_4452b01d_cuda_kernel_forward",
            ["gather", "gather_cuda_kernel_forward"],
        ),
        ("julia_walk_12345", "julia_walk_987", ["walk", "julia_walk"]),
        ("_ZN8__main__4walkB2v1B4cw51Ex", "_ZN8__main__4walkB3v12B4cw51Ex", ["walk", "__main__::walk"]),
    ] {
        assert_eq!(names::stable_key(symbol), names::stable_key(edited));
        for pattern in patterns.map(|pattern| pattern.parse::<names::Pattern>().unwrap()) {
            assert!(pattern.matches(symbol) && pattern.matches(edited), "{pattern}");
        }
    }
}

#[test]
fn what_is_left_of_a_cut_off_name_matches_the_whole() {
    let symbol = "_ZN7tilelib6KernelIiEEvPT_";
    for cut in 5..symbol.len() {
        let pattern = names::qualified_name(&format!("{}...", &symbol[..cut]));
        assert!(pattern.parse::<names::Pattern>().unwrap().matches(symbol), "{pattern}");
    }
}
