//! A fact or a marker covers only the allocas that it can be shown to, whatever was inlined.

use super::{WITH_LINES, bound, built};
use crate::support::{case, cubin, source};

#[test]
#[ignore = "needs CUDA"]
fn no_fact_about_the_source_covers_the_alloca_of_an_inlined_function() {
    for (build, flags) in WITH_LINES {
        let input = cubin(&case("alloca_fact_inlined"), build, flags);
        assert_eq!(bound(&input, "--alloca filter=320"), None, "{build}");
        assert_eq!(bound(&input, "--alloca row=5120"), None, "{build}");
        assert_eq!(bound(&input, "--alloca filter=320 --alloca row=5120"), None, "{build}");
    }
    let input = cubin(&case("alloca_fact_inlined"), "13.0/sm_90/release", &[]);
    assert_eq!(bound(&input, "--alloca filter=320 --alloca row=5120"), None);
    assert!(bound(&input, "--alloca filter@compiled=5440") >= Some(5440));
}

#[test]
#[ignore = "needs CUDA"]
fn a_sole_alloca_may_belong_to_a_stated_function_that_was_inlined() {
    let text = "#include \"case.cuh\"
        __device__ __forceinline__ int row(int n) { volatile char *p = (char *)alloca(n); p[0] = 1; return p[n / 2]; }
        FN int outer(int n) { return row(n) + 1; }
        __global__ void probe(int *out, int n) { *out = outer(n); }";
    let input = cubin(&source("sole_alloca.cu", text), "13.0/sm_90/release", &[]);
    assert_eq!(bound(&input, "--alloca outer=0"), None);
    assert!(bound(&input, "--alloca outer=16 --alloca row=4096") >= Some(4096));
}

#[test]
#[ignore = "needs CUDA"]
fn each_turn_of_a_loop_is_charged_its_rounding() {
    let text = r#"__global__ void probe(int *out, int n) {
        _Pragma("unroll 1") for (int turn = 0; turn < n; ++turn) {
          volatile int *row;
          asm volatile("{ .reg .u64 p; alloca.u64 p, 16, 1024; cvta.local.u64 %0, p; }" : "=l"(row));
          row[0] = turn;
          *out += row[0];
        }
      }"#;
    let input = cubin(&source("aligned_turns.cu", text), "13.0/sm_90/release", &[]);
    assert!(bound(&input, "--alloca probe@compiled=320") >= Some(19 * 1024));
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_whose_alloca_is_gone_pays_for_no_other() {
    let text = "FN int fill(void *p, int n) { for (int i = 0; i < n; ++i) ((volatile char *)p)[i] = 1; return n; }
        __device__ __forceinline__ int sort(int n) { return fill(alloca(100 * n), 100 * n); }
        FN int run(int n) {
          CUSTACK_MAX_ALLOCA(64);
          int sum = fill(alloca(FIRST), FIRST);
          CUSTACK_MAX_ALLOCA(64);
          if (TRACES) sum += fill(alloca(n), n);

          return sum + LAST;
        }
        __global__ void probe(int *out, int n) { *out = run(n); }";
    let of = |flags: &str| bound(&built("gone.cu", text, "13.0/sm_90/release", &Vec::from_iter(flags.split(' '))), "");
    assert_eq!(of("-DFIRST=n -DTRACES=0 -DLAST=sort(n)"), None);
    assert_eq!(of("-DFIRST=n -DTRACES=0 -DLAST=sort(n) -lineinfo"), None);
    let own = text.replace("LAST", "fill(alloca(100 * n), 100 * n)");
    assert_eq!(
        bound(&built("fixed.cu", &own, "13.0/sm_90/release", &["-DFIRST=64", "-DTRACES=0", "-lineinfo"]), ""),
        None
    );
    assert_eq!(of("-DFIRST=n -DTRACES=1 -DLAST=0 -lineinfo"), None);
    assert!(of("-DFIRST=n -DTRACES=1 -DLAST=0 -G") >= Some(128));
}

#[test]
#[ignore = "needs CUDA"]
fn the_alloca_that_a_template_leaves_is_not_taken_for_the_one_that_it_drops() {
    let text = "FN int fill(void *p, int n) { for (int i = 0; i < n; ++i) ((volatile char *)p)[i] = 1; return n; }
        template <bool Small> __device__ KIND int work(int n) {
          CUSTACK_MAX_ALLOCA(256);
          if (Small) return fill(alloca(n), n);
          return fill(alloca(100 * n), 100 * n);
        }
        __global__ void probe(int *out, int n) { *out = work<SMALL>(n); }";
    for kind in ["-DKIND=__noinline__", "-DKIND=__forceinline__"] {
        let of = |flags: &[&str]| built("dropped.cu", text, "13.0/sm_90/release", &[flags, &[kind]].concat());
        assert_eq!(bound(&of(&["-DSMALL=false", "-lineinfo"]), ""), None, "{kind}");
        let facts = if kind.contains("force") { "--alloca probe@compiled=256" } else { "" };
        assert!(bound(&of(&["-DSMALL=true", "-lineinfo"]), facts) >= Some(256), "{kind}");
        assert_eq!(["", "--alloca work=256"].map(|facts| bound(&of(&["-DSMALL=false"]), facts)), [None; 2], "{kind}");
    }
}

/// `TAKE` is an alloca that the compiler knows nothing of, so that it neither moves nor frees it.
const ALLOCAS: &str = r#"FN int fill(void *p, int n) { for (int i = 0; i < n; ++i) ((volatile char *)p)[i] = 1; return n; }
    #define TAKE(p, kind, bytes) void *p; asm volatile("{ .reg .u64 t; alloca.u64 t, %1; cvta.local.u64 %0, t; }" : "=l"(p) : kind(bytes))
    __device__ __forceinline__ int lane() { return threadIdx.x; }
    FN int run(int n, int m);
    __global__ void probe(int *out, int n) { *out = run(n, *out) + lane(); }
"#;

#[test]
#[ignore = "needs CUDA"]
fn no_statement_pays_for_a_second_alloca() {
    let merged = "if (n < 10) sum += fill(alloca(m), m); else sum *= fill(alloca(m), m - 1);";
    let constants = r#"_Pragma("unroll 1") for (int i = 0; i < m; ++i) { TAKE(p, "n", 64); sum += fill(p, 64); }"#;
    let marked = "CUSTACK_MAX_ALLOCA(20);\nint sum = fill(alloca(n), n);\n";
    for (first, second, facts) in [
        (marked, "sum += fill(alloca(m), m);", ""),
        (marked, merged, ""),
        (marked, constants, ""),
        ("int sum = few(n);\n", merged, "--alloca few=20"),
    ] {
        let text = format!(
            "{ALLOCAS}__device__ __forceinline__ int few(int n) {{ return fill(alloca(n), n); }}
             FN int run(int n, int m) {{ {first} {second} return sum; }}"
        );
        for (build, flags) in [WITH_LINES[0], WITH_LINES[2]] {
            assert_eq!(bound(&built("second.cu", &text, build, flags), facts), None, "{build} {first} {second}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_loop_may_repeat_the_alloca_of_an_inlined_function() {
    for size in [r#""l", (long long)n"#, r#""n", 64"#] {
        let text = format!(
            r#"{ALLOCAS}__device__ __forceinline__ int row(int n) {{ TAKE(p, {size}); return fill(p, n); }}
               FN int run(int n, int m) {{ _Pragma("unroll 1") while (m--) n += row(n); return n; }}"#
        );
        for flags in [&[][..], &["-lineinfo"]] {
            let input = built("repeated.cu", &text, "13.0/sm_90/release", flags);
            assert_eq!(["--alloca *=64", "--alloca row=64"].map(|facts| bound(&input, facts)), [None; 2], "{size}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_fact_about_several_functions_covers_no_optimised_alloca() {
    let text = "__device__ __forceinline__ int row(int n) { return fill(alloca(100 * n), 100 * n); }
        FN int part(int n) { return fill(alloca(n), n); }
        FN int part(float x) { return row(x) + 1; }
        FN int run(int n, int m) { return part(n) + part((float)m); }";
    let input = built("overloads.cu", &format!("{ALLOCAS}{text}"), "13.0/sm_90/release", &[]);
    assert_eq!(["--alloca part=20", "--alloca par*=20"].map(|facts| bound(&input, facts)), [None; 2]);
    assert!(bound(&input, "--alloca part(int)=20 --alloca part(float)@compiled=2000") >= Some(2000));
}

#[test]
#[ignore = "needs CUDA"]
fn a_sole_alloca_is_charged_the_largest_figure_of_any_function() {
    let text = "FN int run(int n, int m) { return fill(alloca(n), n); }";
    let input = built("rivals.cu", &format!("{ALLOCAS}{text}"), "13.0/sm_90/release", &["-lineinfo"]);
    assert!(bound(&input, "--alloca run=64").unwrap() < 200);
    for rival in ["pro*", "gone@compiled"] {
        assert!(bound(&input, &format!("--alloca run=64 --alloca {rival}=4096")) >= Some(4096), "{rival}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_does_not_cover_an_alloca_on_its_own_line() {
    let text = "FN int run(int n, int m) {
          void *p = alloca(100 * n); CUSTACK_MAX_ALLOCA(16);
          return fill(alloca(16), 16) + fill(p, 100 * n);
        }";
    for (build, flags) in WITH_LINES {
        assert_eq!(bound(&built("before.cu", &format!("{ALLOCAS}{text}"), build, flags), ""), None, "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_callee_is_not_charged_for_the_alloca_of_its_kernel() {
    let text = "FN int fill(void *p, int n) { for (int i = 0; i < n; ++i) ((volatile char *)p)[i] = 1; return n; }
        FN int row(int n) { return fill(alloca(n), n); }
        __global__ void probe(int *out, int n) { *out = fill(alloca(n * 64), n) + row(n); }";
    let bytes = bound(&built("two_owners.cu", text, "13.0/sm_90/release", &[]), "--alloca probe=4096 --alloca row=64");
    assert!((Some(4160)..Some(4400)).contains(&bytes), "{bytes:?}");
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_does_not_cover_the_same_line_of_another_file() {
    let text = "FN int run(int n, int m) {
        #line 100 \"grammar.y\"
          CUSTACK_MAX_ALLOCA(16);
          int sum = fill(alloca(16), 16);
        #line 101 \"actions.inc\"
          return sum + fill(alloca(100 * n), 100 * n);
        }";
    for (build, flags) in WITH_LINES {
        assert_eq!(bound(&built("generated.cu", &format!("{ALLOCAS}{text}"), build, flags), ""), None, "{build}");
    }
}
