//! A fact about the source covers only the calls and allocas that it can be shown to, whatever was inlined.

use std::path::Path;
use std::process::Command;

use crate::support::project::assert_has;
use crate::support::{case, cubin, custack, json, nvcc, repo, source, stdout, tool};

/// Builds with each kind of line information.
const WITH_LINES: [(&str, &[&str]); 3] =
    [("13.0/sm_90/release", &["-lineinfo"]), ("13.0/sm_90/rdc", &["-lineinfo"]), ("12.4/sm_90/debug", &[])];

fn bound(input: &Path, facts: &str) -> Option<u64> {
    let flags: Vec<_> = ["explain", "--all"].into_iter().chain(facts.split_whitespace()).collect();
    json(&flags, input)["kernels"][0]["stack_bytes"].as_u64()
}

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
fn stated_targets_leave_the_calls_of_an_inlined_function_alone() {
    let text = "#include \"case.cuh\"
        FN int light(int n) { SCRATCH(4, n); return scratch[n & 3]; }
        FN int heavy(int n) { SCRATCH(1000, n); return scratch[n]; }
        __device__ int (*steps[2])(int) = {light, heavy};
        __device__ __forceinline__ int finish(int n) { return steps[n & 1](n); }
        FN int process(int n) {
          return finish(steps[n > 99](n));
        }
        __global__ void probe(int *out, int n) { *out = process(n); }";
    let file = source("two_calls.cu", text);
    for (build, flags) in WITH_LINES {
        let input = cubin(&file, build, flags);
        assert!(bound(&input, "--calls process=light") > Some(4000), "{build}");
        assert!(bound(&input, "--calls process=light --calls finish=light") > Some(4000), "{build}");
        assert!(bound(&input, "--calls *=light").unwrap() < 200, "{build}");
    }
    let input = cubin(&file, "13.0/sm_90/release", &[]);
    assert!(bound(&input, "--calls process=light") > Some(4000));
    assert!(bound(&input, "--calls process@compiled=light").unwrap() < 200);
}

#[test]
#[ignore = "needs CUDA"]
fn a_sole_call_may_belong_to_a_function_that_was_inlined() {
    let text = "#include \"case.cuh\"
        FN int light(int n) { return n + 1; }
        FN int heavy(int n) { SCRATCH(500, n); return scratch[n]; }
        __device__ int (*step)(int) = heavy;
        __device__ __forceinline__ int helper(int n) { return step(n); }
        __device__ int (*kept[2])(int) = {heavy, light};
        FN int host(int n) { int (*own)(int) = light; return own(n) + helper(n); }
        __global__ void probe(int *out, int n) { *out = host(n); }";
    let input = cubin(&source("sole_call.cu", text), "13.0/sm_90/rdc", &[]);
    for facts in
        ["--calls host=light", "--calls host=light --calls helper=heavy", "--calls *=light --calls helper=heavy,gone"]
    {
        assert!(bound(&input, facts) >= Some(2000), "{facts}");
    }
}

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

/// A recursion that keeps 96 bytes over each call.
const LEVEL: &str = "#include \"case.cuh\"
    #include \"custack.h\"
    #define LEVEL(stop, call) SCRATCH(24, n); if (stop) return scratch[3]; int r = call; return r + scratch[r & 15]
";

fn built(name: &str, text: &str, build: &str, flags: &[&str]) -> std::path::PathBuf {
    cubin(&source(name, &format!("{LEVEL}{text}")), build, flags)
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
fn a_stated_lambda_takes_in_the_function_that_its_pointer_leads_to() {
    let text = "FN int light(int n) { return n + 1; }
        struct Twice { FN int operator()(int n) const { return 2 * n; } };
        FN int call(int (*step)(int), int n) { return step(n) + 1; }
        __global__ void probe(int *out, int n) {
          int (*volatile heavy)(int) = [](auto x) -> int { SCRATCH(500, x); return scratch[x]; };
          *out = call(n > 10 ? heavy : light, n) + Twice{}(n);
        }";
    let input = built("generic_lambda.cu", text, "12.4/sm_90/rdc", &[]);
    assert!(bound(&input, "--calls call@compiled=light,operator()") >= Some(2000));
}

const STEPS: &str = "FN int light(int n) { return n + 1; }
    FN int heavy(int n) { SCRATCH(500, n); return scratch[n]; }
    __device__ int (*steps[2])(int) = {light, heavy};
";

#[test]
#[ignore = "needs CUDA"]
fn a_call_that_was_merged_with_that_of_an_inlined_function_keeps_its_targets() {
    // No row of the line table names `rest`.
    let text = "__device__ __forceinline__ int rest(int (*step)(int), int n) { return step(n); }
        FN int run(int (*step)(int), int n) {
          if (n < 10) return step(n) + 1;
          return rest(step, n) * n;
        }
        __device__ __forceinline__ int lane() { return threadIdx.x; }
        __global__ void probe(int *out, int n) { *out = run(steps[n >= 10], n) + lane(); }";
    for (build, flags) in WITH_LINES {
        let input = built("merged_call.cu", &format!("{STEPS}{text}"), build, flags);
        assert!(bound(&input, "--calls run=light") >= Some(2000), "{build}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_debug_information_of_one_object_says_nothing_of_the_code_of_another() {
    let text = "extern __device__ int (*steps[2])(int);
        __device__ __forceinline__ int rest(int n) { return steps[n & 1](n); }
        inline FN int run(int n) { return steps[n > 99](n) + rest(n); }
        __global__ void KERNEL(int *out, int n) { *out = run(n); }";
    let object =
        |text: &str, flags: &[&str]| built("weak.cu", text, "13.0/sm_90/release", &[flags, &["-rdc=true"]].concat());
    let objects = [object(&format!("{STEPS}{text}"), &["-DKERNEL=one"]), object(text, &["-DKERNEL=other", "-G"])];
    let folder = tempfile::tempdir().unwrap();
    let linked = folder.path().join("linked.cubin");
    stdout(Command::new(tool("13.0", "nvlink")).arg("-arch=sm_90").args(objects).arg("-o").arg(&linked));
    assert!(bound(&linked, "--calls run=light") >= Some(2000));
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
fn a_constant_table_says_nothing_of_its_other_fields() {
    let text = "struct Entry { int (*step)(int); void *user; };
        __device__ Entry entries[2] = {{light, nullptr}, {light, nullptr}};
        FN int run(int n) { return ((int (*)(int))entries[n & 1].user)(n) + 1; }
        __global__ void probe(void **user, int *out, int n) { entries[n & 1].user = *user; *out = run(n); }";
    for build in ["13.0/sm_90/release", "13.0/sm_90/rdc"] {
        let input = built("other_fields.cu", &format!("{STEPS}{text}"), build, &[]);
        assert!(bound(&input, "--const-table entries") >= Some(2000), "{build}");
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
fn stated_targets_leave_the_calls_that_build_and_destroy_an_array() {
    for member in ["Cell()", "Cell(int = 1)", "Cell(...)", "~Cell()"] {
        let members = &format!("FN {member} {{ HEAVY }}");
        let text = "struct Cell { int value; MEMBERS };
            FN void touch(Cell *cell) { cell->value = 1; }
            __device__ void (*volatile hook)(Cell *) = touch;
            FN int run(int n) { Cell cells[40]; hook(cells + n); return cells[n].value; }
            __global__ void probe(int *out, int n) { *out = run(n); }";
        let text = text.replace("MEMBERS", members).replace("HEAVY", "SCRATCH(500, 1); value = scratch[threadIdx.x];");
        let input = built("array.cu", &text, "12.4/sm_90/debug", &[]);
        for fact in ["run@compiled=touch", "*="] {
            assert!(bound(&input, &format!("--calls {fact}")) >= Some(2000), "{fact}: {members}");
        }
        let unoptimised = built("array.cu", &text, "13.0/sm_90/release", &["-Xcicc=-O0"]);
        assert!(bound(&unoptimised, "--calls *=touch") >= Some(2000), "{members}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_call_in_a_default_argument_or_an_initialiser_is_not_the_callers_own() {
    let before = "FN int scaled(int n, int by = source(1)) { return n * by; }
        FN int run(int n) {
          return hook(n) + scaled(n);
        }";
    let after = "struct Job {
          static FN int run(int n) {
            return hook(n) + scaled(n);
          }
          static FN int scaled(int n, int by = source(1)) { return n * by; }
        };
        __device__ int run(int n) { return Job::run(n); }";
    let headers = format!("-I{}", repo("tests/fixtures/tricks").display());
    let on_one_line = "struct Job { int by = source(1); }; FN int run(int n) { return hook(n) + Job{}.by; }";
    for functions in [before, after, on_one_line] {
        let text = format!(
            "#include \"steps.cuh\"
             __device__ Step volatile hook = light, source = heavy;
             {functions}
             __global__ void probe(int *out, int n) {{ *out = run(n); }}"
        );
        let input = built("default_argument.cu", &text, "12.4/sm_90/debug", &[&headers]);
        assert!(bound(&input, "--calls run=light --calls scaled=heavy") >= Some(400), "{functions}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_target_is_kept_whose_name_leaves_out_a_default_template_argument() {
    let text = "template <class T, class = void> FN int apply(T n) { SCRATCH(500, n); return scratch[n]; }
        namespace small { template <class T> FN int apply(T n) { return n + 1; } }
        __device__ int (*table[])(int) = {small::apply<int>, apply<int>};
        __global__ void probe(int *out, int n) { *out = table[n](n); }";
    let input = built("default_type.cu", text, "13.0/sm_90/rdc", &[]);
    assert!(bound(&input, "--calls probe@compiled=apply<int>") >= Some(2000));
}

#[test]
#[ignore = "needs CUDA"]
fn a_target_is_kept_whose_symbol_has_other_scopes_than_its_name() {
    for (scope, name) in
        [("inline namespace v2", "ops::step"), ("extern \"C\"", "ops::*"), ("extern \"C\"", "st*(int)")]
    {
        let text = format!(
            "namespace ops {{
               template <class = int> FN int step(int n) {{ return n + 1; }}
               {scope} {{ FN int step(int n) {{ SCRATCH(500, n); return scratch[n]; }} }}
             }}
             __device__ int (*table[])(int) = {{ops::step<>, ops::step}};
             __global__ void probe(int *out, int n) {{ *out = table[n](n); }}"
        );
        let input = built("scopes.cu", &text, "13.0/sm_90/rdc", &[]);
        assert!(bound(&input, &format!("--calls probe@compiled={name}")) >= Some(2000), "{scope}: {name}");
    }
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

#[test]
#[ignore = "needs CUDA"]
fn the_description_of_a_replaced_weak_function_proves_nothing() {
    let strong = "__device__ __forceinline__ int rest(int n) { return steps[n > 2](n); }
        FN int run(int n) { return steps[n > 99](n) + rest(n); }
        __global__ void probe(int *out, int n) { *out = run(n); }";
    let weak = "extern __device__ int (*steps[2])(int);
        #define TWICE(call) call; call
        __attribute__((nv_weak)) FN int run(int n) { TWICE(TWICE(TWICE(n = steps[0](n)))); return n; }";
    let objects = [format!("{STEPS}{strong}"), weak.into()].map(|text| {
        nvcc(
            "13.0",
            &["-arch=sm_90", "-cubin", "-G", "-rdc=true"],
            &source("part.cu", &format!("{LEVEL}{text}")),
            "cubin",
        )
    });
    let folder = tempfile::tempdir().unwrap();
    let linked = folder.path().join("linked.cubin");
    stdout(Command::new(tool("13.0", "nvlink")).arg("-arch=sm_90").args(objects).arg("-o").arg(&linked));
    assert!(bound(&linked, "--calls run=light") >= Some(2000));
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_target_may_have_commas() {
    let text =
        "template <int words, int step> FN int fill(int n, int m) { SCRATCH(words, n); return scratch[m * step]; }
        __device__ int (*table[])(int, int) = {fill<4, 1>, fill<100, 2>, fill<1000, 3>};
        __global__ void probe(int *out, int n) { *out = table[n](n, 1); }";
    let input = built("commas.cu", text, "13.0/sm_90/rdc", &[]);
    let bytes = bound(&input, "--calls probe@compiled=fill<4,1>,fill<100,2>(int,int)").unwrap();
    assert!((400..4000).contains(&bytes), "{bytes}");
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
fn a_member_initialiser_is_not_taken_for_the_call_that_was_stated() {
    let text = "#include \"steps.cuh\"
        __device__ Step volatile hook = light, source = heavy;
        struct Job { int id; int by = source(1); };
        FN int run(int n) {
          Job job = {n};
          return hook(n) + job.by;
        }
        __global__ void probe(int *out, int n) { *out = run(n); }";
    let headers = format!("-I{}", repo("tests/fixtures/tricks").display());
    let input = built("initialiser.cu", text, "13.0/sm_90/debug", &[&headers]);
    assert!(bound(&input, "--calls run=light") >= Some(400));
}

#[test]
#[ignore = "needs CUDA"]
fn stated_targets_leave_the_direct_calls_of_position_independent_code() {
    let text = "FN int run(int (*step)(int), int n) { return step(n) + heavy(n); }
        __global__ void probe(int *out, int n) { *out = run(steps[n > 99], n); }";
    for build in ["12.4/sm_90/debug", "12.9/sm_90/rdc"] {
        let input = built("pic.cu", &format!("{STEPS}{text}"), build, &["-Xptxas=--position-independent-code=true"]);
        assert!(bound(&input, "--calls run@compiled=light") >= Some(2000), "{build}");
    }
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
fn a_conversion_is_a_stated_target_however_its_name_prints() {
    let text = "struct Base { virtual __device__ operator int() & = 0; };
        struct Plain { virtual FN operator int() { return 1; } };
        struct Heavy : Base { FN operator int() & override { SCRATCH(500, 1); return scratch[threadIdx.x]; } };
        FN int run(Base *one, Plain *other) { return int(*one) + int(*other); }
        __global__ void probe(int *out, int n) { *out = run(new Heavy, new Plain); }";
    let input = built("conversion.cu", text, "13.0/sm_90/debug", &[]);
    let report = json(&["explain", "--all", "--calls", "run@compiled=operator int"], &input);
    assert!(report["kernels"][0]["stack_bytes"].as_u64() >= Some(2000));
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
