//! A stated depth or nesting limits only the functions that it was meant for.

use super::{STEPS, bound, built};
use crate::support::project::assert_has;
use crate::support::{cubin, custack, repo, source, stdout};

#[test]
#[ignore = "needs CUDA"]
fn the_depth_of_a_destructor_does_not_bound_operator_delete() {
    let text = "#include \"case.cuh\"
        #define TAGGED __attribute__((abi_tag(\"v2\"))) FN
        struct Link { Link *next = nullptr; BODY virtual ~Link() { if (OWNS) delete next; } static __device__ void operator delete(void *); };
        __device__ long long pool[128];
        __device__ int left;
        __device__ OPERATOR void Link::operator delete(void *) {
          SCRATCH(50, left);
          if (RECURSES && left > 0) delete opaque(::new (pool + 2 * --left) Link);
          pool[127] = scratch[3];
        }
        __global__ void probe(Link *link, int n) { left = n; delete opaque(::new (link) Link); }";
    let of = |flags: &str| {
        cubin(&source("operator_delete.cu", text), "13.0/sm_90/release", &Vec::from_iter(flags.split(' ')))
    };
    let depth = "--depth Link::~Link=1";
    for variant in ["-DBODY=FN -DOWNS=0", "-DBODY=__device__ -DOWNS=1", "-DBODY=__device__ -DOWNS=0 -lineinfo"] {
        let input = of(&format!("-DOPERATOR=__forceinline__ -DRECURSES=1 {variant}"));
        for facts in [depth, "--depth Link::*=1", "--depth *=1", "--nesting ~*=1"] {
            assert_eq!(bound(&input, facts), None, "{variant} {facts}");
        }
        assert!(bound(&input, "--depth ~Link@compiled=21") >= Some(21 * 200), "{variant}");
        assert_has(&stdout(custack(["--format", "config"]).arg(&input)), "\"Link::~Link@compiled\" = N");
    }
    let tagged = of("-DOPERATOR=__noinline__ -DRECURSES=1 -DOWNS=0 -DBODY=TAGGED");
    assert_eq!(bound(&tagged, depth), None);
    assert!(bound(&tagged, &format!("{depth} --depth *delete=21")) >= Some(21 * 200));
    for body in ["FN", "__device__"] {
        assert!(
            bound(&of(&format!("-DOPERATOR=__forceinline__ -DRECURSES=0 -DOWNS=1 -DBODY={body}")), depth).is_some()
        );
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_nesting_marker_covers_overrides_and_no_other_namesake() {
    let text = "#include \"case.cuh\"
        #include \"custack.h\"
        struct Node { __device__ virtual int draw(int n) = 0; };
        struct Handle { Node *node; FN int draw(int n) { SCRATCH(40, n); return node->draw(n) + scratch[n]; } };
        struct Group : Node {
          Handle *child;
          FN int draw(int n) override { CUSTACK_MAX_NESTING(6); SCRATCH(40, n); return child->draw(n) + scratch[n]; }
        };
        __global__ void probe(Handle *handle, int n) { new (handle->node) Group; handle->draw(n); }";
    assert!(bound(&cubin(&source("namesake.cu", text), "13.0/sm_90/release", &[]), "") >= Some(12 * 160));
}

#[test]
#[ignore = "needs CUDA"]
fn a_lambda_takes_no_share_of_a_nesting_that_is_stated_by_a_glob() {
    let text = "#include \"case.cuh\"
        FN int walk(int *p) {
          SCRATCH(40, *p);
          auto next = [](int *p) __attribute__((noinline)) { SCRATCH(40, *p); return walk(p + 1) + scratch[*p]; };
          return *p ? next(p) + scratch[*p] : 0;
        }
        __global__ void probe(int *p) { *p = walk(p); }";
    let input = cubin(&source("lambda_nesting.cu", text), "13.0/sm_90/debug", &[]);
    assert!(bound(&input, "--nesting walk*=6") >= Some(11 * 160));
}

#[test]
#[ignore = "needs CUDA"]
fn a_fact_that_names_a_function_exactly_spares_its_namesakes() {
    let text = "FN int walk(int n) { LEVEL(n <= 0, walk(n - 1)); }
        extern \"C\" FN int walk(int *p, int n) { LEVEL(n <= 0, walk(p, n - 1)); }
        FN int climb(int n) { LEVEL(n <= 0, climb(n - 1)); }
        namespace { FN int climb(int *p, int n) { LEVEL(n <= 0, climb(p, n - 1)); } }
        struct Tree {
          FN int find(int n) const { LEVEL(n <= 0, find(n - 1)); }
          FN int find(int n) { LEVEL(n <= 1, find(n - 2)); }
        };
        __global__ void probe(int *p, Tree *tree, const Tree *fixed, int n) {
          *p = walk(n) + walk(p, n) + climb(n) + climb(p, n) + tree->find(n) + fixed->find(n);
        }";
    let input = built("namesakes.cu", text, "13.0/sm_90/release", &[]);
    let of = |names: [&str; 3]| bound(&input, &names.map(|name| format!("--depth {name}=3")).join(" "));
    assert!(of(["walk", "climb", "find"]).is_some());
    for names in [["walk(int)", "climb", "find"], ["walk", "::climb", "find"], ["walk", "climb", "find(int)"]] {
        assert_eq!(of(names), None, "{names:?}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_nesting_marker_spares_other_hierarchies_and_overloads() {
    let hierarchies = "struct Expr { __device__ virtual int eval(int) = 0; };
        struct Stmt { __device__ virtual int eval(int) = 0; };
        struct Call : Expr { Stmt *body = nullptr; FN int eval(int n) override { CUSTACK_MAX_NESTING(2); LEVEL(!body, body->eval(n)); } };
        struct Block : Stmt { Stmt *next; Expr *value; FN int eval(int n) override { LEVEL(n < 0, n ? next->eval(n - 1) : value->eval(0)); } };
        __global__ void probe(int *out, int n) {
          Call top, leaf; Block block;
          top.body = block.next = &block; block.value = &leaf;
          Expr *volatile start = &top; *out = start->eval(n);
        }";
    let overloads = "struct Tree {
          Tree *next;
          FN int visit(int n) const { CUSTACK_MAX_NESTING(2); LEVEL(n <= 0, next->visit(n)); }
          FN int visit(int n) { LEVEL(n < 0, next->next ? next->visit(n) : ((const Tree *)this)->visit(0)); }
        };
        __global__ void probe(const Tree *tree, int *out) { *out = tree->visit(*out); }";
    for text in [hierarchies, overloads] {
        assert_eq!(bound(&built("families.cu", text, "13.0/sm_90/release", &[]), ""), None, "{text}");
    }
    let through_memory = hierarchies.replace("Expr *volatile start = &top;", "Expr *start = *(Expr **)out;");
    assert_eq!(bound(&built("classes.cu", &through_memory, "13.0/sm_90/debug", &[]), ""), None);
    let one_base = through_memory
        .replace("struct Stmt { __device__ virtual int eval(int) = 0; }", "struct Stmt : virtual Expr {}");
    assert!(bound(&built("one_base.cu", &one_base, "13.0/sm_90/debug", &[]), "").is_some());
    let instances = "template <class T> struct Texture { __device__ virtual int sample(int) = 0; };
        template <class T, class From> struct Convert : Texture<T> {
          Texture<From> *from;
          FN int sample(int n) override { CUSTACK_MAX_NESTING(11); LEVEL(n <= 0, from->sample(n - 1)); }
        };
        __global__ void probe(int *out, int n) {
          Convert<float, int> one; Convert<int, float> other;
          one.from = &other; other.from = &one;
          Texture<float> *volatile start = &one; *out = start->sample(n);
        }";
    assert!(bound(&built("instances.cu", instances, "13.0/sm_90/release", &[]), "") >= Some(22 * 96));
}

#[test]
#[ignore = "needs CUDA"]
fn a_fact_does_not_fall_to_a_namesake_that_the_source_tells_apart() {
    let overloads = "struct Tree {
          FN int walk(int n) const { LEVEL(n <= 0, walk(n - 1)); }
          __device__ __forceinline__ int walk(int n) { return ((const Tree *)this)->walk(n); }
        };
        __global__ void probe(Tree *tree, int *out) { *out = tree->walk(*out); }";
    assert_eq!(bound(&built("inlined_overload.cu", overloads, "13.0/sm_90/release", &[]), "--depth walk(int)=1"), None);

    // The members are made once the base's constructor has returned.
    let inherited = "__device__ volatile int left;
        struct Node { FN Node(int n) { left = n; } };
        __device__ int grow();
        struct Leaf : Node { using Node::Node; int size = grow(); };
        FN int grow() { return left ? Leaf(left - 1).size + 1 : 0; }
        __global__ void probe(int *out) { *out = Leaf(*out).size; }";
    let input = built("inheriting.cu", inherited, "13.0/sm_90/debug", &[]);
    assert_eq!(bound(&input, "--depth Node=1"), None);
    assert!(bound(&input, "--depth Leaf::Node=21").is_some());
}

#[test]
#[ignore = "needs CUDA"]
fn namesakes_of_two_scopes_keep_their_own_depths() {
    let input = cubin(&repo("tests/fixtures/graph/many_cycles.cu"), "13.5/sm_90/rdc", &[]);
    let under = |facts: &str| bound(&input, &format!("--kernel side_by_side {facts}")).unwrap();
    let deep = under("--depth walk=3 --depth bvh::walk=30");
    assert_eq!(under("--depth bvh::walk=30 --depth walk=3"), deep);
    assert_eq!(under("--depth bvh::walk=30 --depth ::walk=31"), deep);
    assert!(under("--depth bvh::walk=30 --depth bvh::walk=3 --depth walk=3") < deep / 5);

    let config = stdout(custack(["--kernel", "side_by_side", "--format", "config"]).arg(&input));
    assert_has(&config, "\"walk\" = N\n\"bvh::walk\" = N");
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_in_an_unnamed_class_limits_no_neighbour_and_still_outranks_a_glob() {
    let text = "#define WALK SCRATCH(40, n); return (n > 0 ? walk(n - 1) : 0) + scratch[n % 40]
        #define NEIGHBOUR + other.walk(n)
        typedef struct { FN int walk(int n) { CUSTACK_MAX_DEPTH(20); WALK; } } Marked;
        __device__ struct { FN int walk(int n) { WALK; } } other;
        __global__ void probe(int *out, int n) { *out = Marked().walk(n) OTHER; }";
    // nvcc misspells the marker only after some other function.
    let build = |flag| built("unnamed.cu", &format!("{STEPS}{text}"), "12.4/sm_90/release", &[flag]);
    assert_eq!(bound(&build("-DOTHER=NEIGHBOUR"), "--depth Marked::walk=20"), None);
    assert_eq!(bound(&build("-DOTHER="), "--depth *=1"), None);
}

#[test]
#[ignore = "needs CUDA"]
fn a_destructor_that_frees_a_child_itself_is_not_taken_for_the_deleting_one() {
    let text = "struct Node {
          Node *child;
          FN virtual ~Node() { if (child) { child->Node::~Node(); operator delete(child); } }
          FN static void operator delete(void *);
        };
        __device__ Node *queue[32]; __device__ int waiting;
        FN void Node::operator delete(void *p) { if (waiting > 0) delete queue[--waiting]; free(p); }
        __global__ void probe(int *out, int n) { queue[n] = new Node(); delete queue[*out]; }";
    for build in ["13.0/sm_90/debug", "13.5/sm_90/rdc"] {
        assert_eq!(bound(&built("same_calls.cu", text, build, &[]), "--depth ~Node=2"), None, "{build}");
    }
}
