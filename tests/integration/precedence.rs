//! What overrules a fact for a function also does for each symbol through which that function is entered.

use crate::support::{cubin, json, source};

const COMMON: &str = "#include \"case.cuh\"
    #include \"custack.h\"
    #define LEVEL(call) SCRATCH(64, n); if (n <= 0) return scratch[3]; int r = call; return r + scratch[r & 15]
    FN int fill(void *p, int n) { for (int i = 0; i < n; ++i) ((volatile char *)p)[i] = 1; return n; }
";

/// The bound of each build under these facts.
fn bounds(text: &str, facts: &str) -> [Option<u64>; 3] {
    let source = source("precedence.cu", &format!("{COMMON}{text}"));
    let flags: Vec<_> = ["explain", "--all"].into_iter().chain(facts.split(' ')).collect();
    ["13.0/sm_90/release", "12.4/sm_90/debug", "13.0/sm_90/rdc"]
        .map(|build| json(&flags, &cubin(&source, build, &[]))["kernels"][0]["stack_bytes"].as_u64())
}

fn assert_never_below(least: u64, text: &str, facts: &str) {
    let bounds = bounds(text, facts);
    assert!(bounds.iter().flatten().all(|&bytes| bytes >= least), "{bounds:?} with {facts} for {text}");
}

#[test]
#[ignore = "needs CUDA"]
fn a_glob_does_not_cut_a_cycle_at_what_only_passes_calls_on() {
    let thunk = "struct Pad { __device__ virtual int pad() { return 0; } };
        struct Shape { __device__ virtual int hit(int n) = 0; };
        struct Group : Pad, Shape { Shape *next; FN int hit(int n) override { CUSTACK_MAX_DEPTH(21); LEVEL(next->hit(n - 1)); } };
        __global__ void probe(int *out, int n) { Group g; g.next = opaque<Shape>(&g); *out = g.next->hit(n); }";
    let destructor = "struct Link { Link *next; FN virtual ~Link() { CUSTACK_MAX_DEPTH(21); SCRATCH(64, 1); delete next; scratch[0] = 1; } };
        __global__ void probe(Link **head) { Link *link = new Link; link->next = *head; *head = link; delete opaque(link); }";
    let lambda = "__device__ int (*volatile again)(int);
        __global__ void probe(int *out, int n) { again = [](int n) -> int { MARKER; LEVEL(again(n - 1)); }; *out = again(n); }";
    for text in [thunk, destructor, &lambda.replace("MARKER", "CUSTACK_MAX_DEPTH(21)")] {
        assert_never_below(21 * 256, text, "--depth *=2");
    }
    assert_never_below(21 * 256, &lambda.replace("MARKER", ""), "--depth *=2 --depth operator()=21");
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_that_covers_nothing_still_outranks_a_glob() {
    let text = "FORM int row(int n) {
          CUSTACK_MAX_ALLOCA(4000);
          return fill(alloca(n), n);
        }
        FN int run(int n) { return row(n) + 1; }
        __global__ void probe(int *out, int n) { *out = run(n); }";
    assert_never_below(4000, &text.replace("FORM", "__device__ __forceinline__"), "--alloca *=64");
    assert_never_below(4000, &text.replace("FORM", "template <int = 0> FN"), "--alloca *@compiled=64");
}

#[test]
#[ignore = "needs CUDA"]
fn a_fact_about_compiled_code_yields_only_to_a_later_one_that_allows_more() {
    let text = "FN int walk(int n) { LEVEL(walk(n - 1)); }
        __global__ void probe(int *out, int n) { *out = walk(n); }";
    let deep = bounds(text, "--depth walk=21");
    assert!(deep.iter().all(Option::is_some));
    assert_eq!(bounds(text, "--depth walk@compiled=2 --depth walk(int)=21"), deep);
    assert_eq!(bounds(text, "--depth walk@compiled=21 --depth walk(int)=2"), deep);
}

#[test]
#[ignore = "needs CUDA"]
fn a_glob_for_a_class_spares_a_constructor_that_is_inherited_from_it() {
    let text = "__device__ volatile int left;
        struct Node { FN Node(int n) { left = n; } };
        __device__ int grow();
        struct Leaf : Node { using Node::Node; int size = grow(); };
        FN int grow() { int n = left; LEVEL(Leaf(n - 1).size); }
        __global__ void probe(int *out, int n) { *out = Leaf(n).size; }";
    assert_eq!(bounds(text, "--depth Node*=1"), [None; 3]);
}
