//! A large struct that is passed by value stays in the caller's frame, where the callee reaches it from its own.

use custack_model::names;

use crate::support::{cubin, json, source};

const BUILDS: [&str; 4] = ["13.0/sm_90/release", "12.4/sm_90/debug", "12.4/sm_90/rdc", "13.0/sm_90/rdc"];

fn assert_covers(text: &str, least: u64) {
    let source = source("by_value.cu", &format!("#include \"case.cuh\"\n{text}"));
    for build in BUILDS {
        let bound = json(&["explain", "--all"], &cubin(&source, build, &[]))["kernels"][0]["stack_bytes"].as_u64();
        assert!(bound.is_none_or(|bytes| bytes >= least), "{build}: {bound:?} for {text}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_function_pointer_is_found_there_at_any_index() {
    for entry in ["table.steps[at - 1]", "*(const Step *)((const char *)&table + 8 * at)"] {
        let text = "using Step = int (*)(int);
            FN int small(int n) { return n + 1; }
            FN int large(int n) { SCRATCH(1000, n); return scratch[n]; }
            struct Table { Step steps[128]; };
            FN int run(const Table table, long at, Step other) { return (at > 0 ? ENTRY : other)(at) + 1; }
            __global__ void probe(int *out, int n) { *out = run({{small, large, large, large}}, n, opaque(small)); }";
        assert_covers(&text.replace("ENTRY", entry), 4000);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_depth_is_not_proved_from_an_element_that_an_indexed_store_may_change() {
    let text = "FN int walk(int n) { SCRATCH(64, n); if (n <= 0) return scratch[1]; int r = walk(n - 1); return scratch[r & 63]; }
        struct Counts { int of[256]; };
        FN int start(Counts counts, int at, int n) { counts.of[at] = n; return walk(counts.of[3]) + 1; }
        __global__ void probe(int *out, int n) { *out = start({{1, 1, 1, 1}}, *out, n); }";
    assert_covers(text, 100 * 256);
}

#[test]
fn only_pointers_and_numbers_are_sure_to_be_passed_in_registers() {
    for (symbol, count) in [
        ("_Z3runPFiiERK5Tablej", Some(3)),
        ("_Z3runIiEvT_PS0_", Some(2)),
        ("_Z3run5Table", None),
        ("_Z3runI5TableEPFiiET_", None),
        ("_Z3runM5TableFiPFiiEE", None),
        ("_Z3runM5TableFiiRE", None),
        ("_Z3runIJiiiEEvDpRT_", None),
    ] {
        assert_eq!(names::scalar_parameters(symbol), count, "{symbol}");
    }
}
