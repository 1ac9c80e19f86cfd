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
    let partly_marked = text.replace("return fill(", "n += fill(alloca(n), n);\nreturn fill(");
    assert_never_below(8001, &partly_marked.replace("FORM", "__device__ __forceinline__"), "--alloca *=64");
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

#[test]
#[ignore = "needs CUDA"]
fn a_glob_counts_no_function_that_the_compiler_wrote() {
    let common = "__device__ volatile int left;
        #define BUILD(child) SCRATCH(64, n); if (left > 0) { left = left - 1; child; } value = scratch[left & 15]";
    let array = "struct Node { int value; FN Node(int n = 3) { BUILD(Node children[2]); } };";
    let inherited = "struct Node { int value; FN Node(int n); };
        struct Leaf : Node { using Node::Node; };
        FN Node::Node(int n) { BUILD(Leaf child(n)); }";
    let delegating = "struct Base { int id = left; };
        struct Node : virtual Base {
          int value;
          FN Node(int n, int m) : value(n * m) {}
          FN Node(int n) : Node(n, 2) { MARKER; BUILD(Node child(n)); }
        };";
    let kernel = "__global__ void probe(int *out, int n) { left = n; *out = Node(n).value; }";
    for (classes, facts) in [
        (array, "--depth *=2 --depth Node::Node=21"),
        (array, "--nesting *=22"),
        (inherited, "--depth *=2 --depth Node::Node=21"),
        (&delegating.replace("MARKER", "CUSTACK_MAX_DEPTH(21)"), "--depth *=2"),
        (&delegating.replace("MARKER", ""), "--nesting *=23"),
    ] {
        let bounds = bounds(&format!("{common}\n{classes}{kernel}"), facts);
        assert!(bounds.iter().all(|&bytes| bytes >= Some(21 * 256)), "{bounds:?} with {facts} for {classes}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_glob_yields_to_a_name_that_spells_the_function_otherwise() {
    let text = "FORM FN int walk(const int *at) { int n = *at; LEVEL(walk(at + 1)); }
        __global__ void probe(int *out) { *out = walk(out); }";
    assert!(bounds(&text.replace("FORM", ""), "--depth *=2 --depth other(int)=21").iter().all(Option::is_some));
    for (form, name) in [("", "walk(Pointer)"), ("extern \"C\"", "wal*(Pointer)")] {
        assert_eq!(bounds(&text.replace("FORM", form), &format!("--depth *=2 --depth {name}=21")), [None; 3], "{name}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_fact_of_a_kernel_is_also_about_an_inlined_namesake() {
    let text = "namespace detail { __device__ __forceinline__ int scan(int n) { return fill(alloca(n), n); } }
        __global__ void probe(int *out, int n) { *out = detail::scan(n) + 1; }
        __global__ void scan(int *out, int n) { *out = detail::scan(n); }";
    assert_never_below(4000, text, "--alloca *=64 --alloca scan=4000 --kernel probe");
}

#[test]
#[ignore = "needs CUDA"]
fn a_glob_that_is_too_low_for_one_member_holds_for_none_of_its_cycle() {
    let implicit = "struct Node;
        struct Owner { Node *node; FN ~Owner(); };
        struct Node { Owner next; };
        FN Owner::~Owner() { SCRATCH(64, 1); delete node; scratch[0] = 1; }
        __global__ void probe(Node **head) { delete *head; }";
    assert_never_below(21 * 256, implicit, "--depth *=1 --depth Owner::~Owner=21");
    let walk = "FN int walk(int n) { MARKER; LEVEL(walk(n - 1)); }
        __global__ void probe(int *out, int n) { *out = walk(n); }";
    assert_never_below(21 * 256, &walk.replace("MARKER", ""), "--depth *=2 --nesting walk=21");
    assert_never_below(21 * 256, &walk.replace("MARKER", "CUSTACK_MAX_DEPTH(21)"), "--nesting *=2");
    let deleting = "struct Link { Link *next; FN virtual ~Link() { SCRATCH(64, 1); delete next; scratch[0] = 1; } };
        __global__ void probe(Link **head) { Link *link = new Link; link->next = *head; *head = link; delete opaque(link); }";
    assert_never_below(21 * 256, deleting, "--depth *@compiled=2 --depth Link::~Link=21");
}

#[test]
#[ignore = "needs CUDA"]
fn a_glob_yields_to_a_name_that_leaves_out_an_inline_namespace() {
    let text = "namespace tree { inline namespace fast { namespace all { inline namespace v2 {
          FN int walk(int n, int *at) { LEVEL(walk(*at, at + 1)); }
        } } } }
        __global__ void probe(int *out, int n) { *out = tree::all::walk(n, out); }";
    assert_never_below(21 * 256, text, "--depth *=2 --depth tree::all::walk=21");
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_yields_to_a_larger_fact_that_spells_its_function_otherwise() {
    let text = "namespace tree { inline namespace fast {
          FN int walk(int n, int *at) { CUSTACK_MAX_KIND(2); LEVEL(walk(*at, at + 1)); }
        } }
        __global__ void probe(int *out, int n) { *out = tree::walk(n, out); }";
    assert_never_below(21 * 256, &text.replace("KIND", "DEPTH"), "--depth tree::walk=21");
    assert_never_below(21 * 256, &text.replace("KIND", "NESTING"), "--nesting tree::walk=21");
}

#[test]
#[ignore = "needs CUDA"]
fn a_glob_does_not_cut_a_cycle_at_an_implicit_member_that_took_in_the_named_function() {
    let text = "struct Node;
        struct Owner { Node *node; __device__ __forceinline__ ~Owner(); };
        struct Node { Owner left, right; };
        __device__ __forceinline__ Owner::~Owner() { SCRATCH(64, 1); delete node; scratch[0] = 1; }
        __global__ void probe(Node **head) { delete *head; }";
    assert_never_below(21 * 256, text, "--depth *=1 --depth Owner::~Owner=21");
}
