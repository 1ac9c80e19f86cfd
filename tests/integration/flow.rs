//! Pointers and objects are followed through the program: false cycles go, and each that can be closed stays.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use rayon::prelude::*;

use crate::support::{cubin, custack, json, repo, source, stdout};

const BUILDS: [&str; 3] = ["13.0/sm_90/release", "12.4/sm_80/debug", "13.5/sm_120/rdc"];

fn bounds(input: &Path) -> BTreeMap<String, Option<u64>> {
    let report = json(&["explain", "--all"], input);
    let kernels = report["kernels"].as_array().unwrap().iter();
    kernels.map(|kernel| (kernel["name"].as_str().unwrap().into(), kernel["stack_bytes"].as_u64())).collect()
}

#[test]
#[ignore = "needs CUDA"]
fn a_link_is_trusted_only_while_nothing_can_change_it() {
    let jobs: Vec<_> = BUILDS.into_iter().flat_map(|build| (0..=22).map(move |change| (build, change))).collect();
    let is_wrong = |&(build, change): &(&str, u32)| {
        let input = cubin(&repo("tests/fixtures/flow/links.cu"), build, &[&format!("-DCHANGE={change}")]);
        bounds(&input)["probe"].is_some() != (change == 0)
    };
    assert_eq!(jobs.into_par_iter().filter(is_wrong).collect::<Vec<_>>(), []);
}

#[test]
#[ignore = "needs CUDA"]
fn owners_callbacks_and_factories_get_bounds() {
    for build in BUILDS {
        let bounds = bounds(&cubin(&repo("tests/fixtures/flow/acyclic.cu"), build, &[]));
        assert!(bounds.values().all(Option::is_some), "{build}: {bounds:?}");
        // The arrays of three levels of the helper, and that of the last callback
        assert!(bounds["callbacks"] >= Some(3 * 64 + 800), "{build}: {bounds:?}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_class_that_nothing_constructs_and_a_hidden_table_close_no_cycle() {
    let text = "struct Surface { __device__ virtual float glow(float u) const { return u; } };
        struct Tree : Surface { Surface *left; __device__ Tree(Surface *); __device__ float glow(float u) const override; };
        __device__ Tree::Tree(Surface *left) : left(left) {}
        __device__ float Tree::glow(float u) const { return left->glow(u) * u; }
        __global__ void make(void *place) { *(Surface *)place = Surface(); *(Surface **)place = new Surface; }
        __global__ void shade(Surface *surface, float *out) { *out = surface->glow(*out); }

        using Step = double (*)(double);
        __device__ double twice(double x) { return 2 * x; }
        __device__ double halve(double x) { return x / 2; }
        __device__ double outer(double x) { static const Step inner[3] = {twice, halve, twice}; return 1 + inner[int(x)](x); }
        __device__ Step steps[2] = {outer, twice};
        __global__ void apply(double *x, int index) { *x = steps[index](*x); }";
    for build in BUILDS {
        let bounds = bounds(&cubin(&source("unconstructed.cu", text), build, &[]));
        assert!(bounds.values().all(Option::is_some), "{build}: {bounds:?}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn more_classes_than_a_set_holds_are_told_apart() {
    let mut text = "struct Texture { __device__ virtual int at(int n) const { return n; } };
        struct Material { __device__ virtual int shade(int n) const = 0; };
        template <int N> struct Matte : Material {
          const Texture *texture = new Texture;
          __device__ int shade(int n) const override { return texture->at(n) * (N + 2); }
        };
        __global__ void probe(Material **all, int *out) { *out = all[*out]->shade(*out); }
        __global__ void make(Material **all) {"
        .to_owned();
    for class in 0..100 {
        // The second kernel's argument may be an object, but those are too small for its stores.
        text += if class == 50 { "} __global__ void make_more(Material **all) {" } else { "" };
        write!(text, "all[{class}] = new Matte<{class}>;").unwrap();
    }
    assert!(bounds(&cubin(&source("many_classes.cu", &(text + "}")), BUILDS[0], &[]))["probe"].is_some());
}

#[test]
#[ignore = "needs CUDA"]
fn a_cycle_that_the_host_decides_may_exist_and_the_printed_fact_ends_it() {
    let text = "#include <new>
        struct Pattern { __device__ virtual float at(float u, float v) const { return u * v; } };
        struct Surface { __device__ virtual float glow(float u) const { return u; } };
        struct Lamp : Surface { Pattern *pattern; __device__ float glow(float u) const override { return 2 * pattern->at(u, u); } };
        __global__ void make(void **places) { new (places[0]) Lamp; new (places[1]) Pattern; new (places[2]) Surface; }
        __global__ void shade(Surface *surface, float *out) { *out = surface->glow(*out); }";
    let input = cubin(&source("placed_lamp.cu", text), BUILDS[0], &[]);
    let report = stdout(&mut custack([&input]));
    for phrase in
        ["`Lamp::glow` may call itself through a virtual call", "--calls Lamp::glow@compiled=at,Surface::glow\n", "PTX"]
    {
        assert!(report.contains(phrase), "{report}");
    }
    assert!(stdout(custack(["--calls", "Lamp::glow@compiled=at"]).arg(&input)).contains("safe: "));
}

#[test]
#[ignore = "needs CUDA"]
fn a_ray_tracer_is_blamed_only_for_the_list_that_the_host_holds() {
    for build in BUILDS {
        let report = json(&["explain"], &cubin(&repo("tests/fixtures/flow/tracer.cu"), build, &[]));
        let causes = report["kernels"].as_array().unwrap().iter().flat_map(|it| it["causes"].as_array().unwrap());
        let blamed: Vec<_> = causes.flat_map(|cause| cause["functions"].as_array().unwrap()).collect();
        assert!(
            !blamed.is_empty() && blamed.iter().all(|it| it.as_str().unwrap().contains("4List")),
            "{build}: {blamed:?}"
        );
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_debug_build_shows_that_a_table_is_constant() {
    for (qualifier, is_bounded) in [("const", true), ("", false)] {
        let text = format!(
            "using Step = int (*)(int);
            __device__ int twice(int n) {{ return 2 * n; }}
            __device__ int halve(int n) {{ return n / 2; }}
            __device__ {qualifier} Step inner[2] = {{twice, halve}};
            __device__ int outer(int n) {{ return 1 + inner[n & 1](n); }}
            __device__ Step steps[2] = {{outer, twice}};
            __global__ void apply(int *n) {{ *n = steps[*n](*n); }}"
        );
        let input = cubin(&source(&format!("{qualifier}table.cu"), &text), BUILDS[1], &[]);
        assert_eq!(bounds(&input)["apply"].is_some(), is_bounded, "{qualifier}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_helper_is_charged_only_for_the_callback_that_its_caller_hands_it() {
    let text = "#define FN __device__ __noinline__
        FN int small(int n) { return n + 1; }
        FN int large(int n) { volatile int words[500]; for (int i = 0; i < n; ++i) words[i] = i; return words[n / 2]; }
        FN int apply(int (*step)(int), int n) { volatile int words[8]; words[n & 7] = n; return step(n) + words[n / 9]; }
        FN int forward(int (*step)(int), int n) { return apply(step, n) * 3; }
        FN int again(int n) { return n > 1 ? forward(again, n / 2 + *(int *)(1L << 40)) * n : 0; }
        __global__ void light(int *out) { *out = forward(small, *out); }
        __global__ void heavy(int *out) { *out = forward(large, *out); }
        __global__ void endless(int *out) { *out = forward(again, *out); }";
    for build in BUILDS {
        let input = cubin(&source("helper.cu", text), build, &[]);
        let bounds = bounds(&input);
        assert!((Some(32)..Some(500)).contains(&bounds["light"]), "{build}: {bounds:?}");
        assert!(bounds["heavy"] > Some(2032) && bounds["endless"].is_none(), "{build}: {bounds:?}");
        let tree = stdout(custack(["graph", "--kernel", "light"]).arg(&input));
        assert!(tree.contains("small") && !tree.contains("large"), "{tree}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn an_inherited_constructor_takes_no_share_of_a_nesting() {
    let text = "struct Node { __device__ __noinline__ Node(int *n); };
        struct Leaf : Node { using Node::Node; };
        __device__ Node::Node(int *n) { volatile int words[40]; words[*n] = 1; if (words[1]) Leaf leaf(n + 1); *n = words[2]; }
        __global__ void probe(int *n) { Leaf leaf(n); }";
    let input = cubin(&source("inherited.cu", text), BUILDS[1], &[]);
    let bound = |flag| json(&["explain", flag, "Node=20"], &input)["kernels"][0]["stack_bytes"].as_u64().unwrap();
    assert!(bound("--nesting") >= bound("--depth"));
}

#[test]
#[ignore = "needs CUDA"]
fn no_target_is_lost_among_many_classes_or_in_a_block_of_computed_size() {
    let common = "#include <new>
        #define FN __device__ __noinline__
        FN int large(int n) { volatile int words[500]; for (int i = 0; i < n; ++i) words[i] = i; return words[n / 2]; }\n";
    let classes = "struct Base { __device__ virtual int run(int n) { return n; } };
        template <int N> struct Small : Base { __device__ int run(int n) override { return n + N; } };
        struct Large : Base { __device__ int run(int n) override { return large(n) * 3; } };
        template <int N> __device__ __forceinline__ Base *make(void *place, int id) {
          if constexpr (N == 0) return new (place) Large; else return id == N ? new (place) Small<N> : make<N - 1>(place, id);
        }
        __shared__ Base *volatile active;
        __device__ Small<1> fallback;
        FN Base *factory(void *place, int id) { return make<50>(place, id); }
        FN int run(int n) { return active->run(n) + 1; }
        __global__ void probe(int *out, int n) {
          alignas(8) char place[16];
          active = factory(place, n);
          *out = run(n);
          active = &fallback;
        }";
    let block = "FN int small(int n) { return n + 1; }
        struct Message { long header[4]; int (*done)(int); };
        __shared__ Message *volatile current;
        FN void upgrade() { current->done = large; }
        FN void count(unsigned *sizes, int bin) { sizes[bin] += 8; }
        FN Message *allocate(const unsigned *sizes) { return (Message *)malloc(sizes[0]); }
        FN int finish(Message *message, int n) { return message->done(n) + 1; }
        __global__ void probe(int *out, int n) {
          unsigned sizes[4] = {8, 8, 8, 8};
          for (int i = 0; i < 8; ++i) count(sizes, n > 50);
          Message *message = allocate(sizes);
          current = message;
          message->done = small;
          upgrade();
          *out = finish(message, threadIdx.x);
        }";
    for (name, text, build) in [("saturated.cu", classes, BUILDS[0]), ("computed_size.cu", block, BUILDS[2])] {
        let bound = bounds(&cubin(&source(name, &format!("{common}{text}")), build, &[]))["probe"];
        assert!(bound >= Some(2000), "{name}: {bound:?}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn an_address_in_shared_memory_survives_any_offset() {
    let common = "#define FN __device__ __noinline__
        using Step = int (*)(int);
        FN int small(int n) { return n + 1; }
        FN int large(int n) { volatile int words[500]; for (int i = 0; i < n; ++i) words[i] = i; return words[n / 2]; }
        FN int fire(const char *base, size_t offset, int n) { return (*(const Step *)(base + offset))(n) + 1; }
        FN size_t distance(const char *from, const char *to) { return to - from; }
        FN size_t place(size_t header, int index) { return header + (size_t)index * 8; }
        FN void plan(int *order, int n) { for (int i = 0; i < n; ++i) order[i & 3] = (i * 3 + n) & 3; }
        __global__ void probe(int *out, int n) {
          __shared__ Step steps[8];
          steps[threadIdx.x & 7] = large;
          __syncthreads();
          Step own[2] = {small, small};
          char *start = (char *)own;
          int order[4];
          plan(order, n);
          *out = fire(start, 0, n) + fire((char *)steps, OFFSET, n);
        }";
    for offset in ["distance(start, start + (n & 8))", "place(16, n & 3)", "order[0] * 8"] {
        let source = source("shared_offset.cu", &common.replace("OFFSET", offset));
        for build in BUILDS {
            let bound = bounds(&cubin(&source, build, &[]))["probe"];
            assert!(bound >= Some(2000), "{offset}, {build:?}: {bound:?}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_pointer_that_travels_in_pieces_is_not_lost() {
    let common = "#define FN __device__ __noinline__
        using Step = int (*)(int); using Wide = unsigned long long;
        FN int small(int n) { return n + 1; }
        FN int large(int n) { volatile int words[500]; for (int i = 0; i < n; ++i) words[i] = i; return words[n / 2]; }
        FN int run(Step &step, int n) { return step(n); }
        FN void put(unsigned *low, unsigned *high, int i, Wide value) { low[i] = value; high[i] = value >> 32; }\n";
    let at_an_odd_word = "struct Any { int kind; unsigned low, high; };
        __shared__ Any *volatile slot;
        __device__ int *volatile cursor;
        FN void choose(Step step) { Any *any = slot; any->low = (Wide)step; any->high = (Wide)step >> 32; }
        FN int call(Any *any, int n) { return ((Step)((Wide)any->high << 32 | any->low))(n); }
        __global__ void probe(int *out, int n) {
          Any *any = new Any{1, unsigned((Wide)small), unsigned((Wide)small >> 32)};
          slot = any; cursor = out + 4;
          choose(large);
          *out = call(any, n);
        }";
    let with_an_offset = "__device__ size_t offset;
        FN unsigned word(const unsigned *words, int i) { return words[i]; }
        FN void patch(unsigned *words, int i) {
          *(Step *)((char *)((Wide)word(words, i + 2) << 32 | word(words, i)) + offset) = large;
        }
        __global__ void probe(int *out, int n) {
          Step step = small; unsigned words[4];
          put(words, words + 2, n & 1, (Wide)&step); patch(words, n & 1);
          *out = run(step, n);
        }";
    let shuffled = "FN Wide leader(Step step) { return __shfl_sync(1, (Wide)step, 0); }
        FN int front(unsigned *words, int n) { return ((Step)((Wide)words[2] << 32 | words[0]))(n); }
        __global__ void probe(int *out, int n) {
          unsigned words[4];
          put(words, words + 2, 0, (Wide)small); put(words, words + 2, n > 99, leader(large));
          *out = front(words, n);
        }";
    let as_text = "FN void spell(char *text, Wide value) {
          for (int i = 0; i < 16; ++i) text[i] = \"ABCDEFGHIJKLMNOP\"[value >> (60 - 4 * i) & 15];
        }
        FN Wide parse(const char *text) { Wide sum = 0; for (int i = 0; i < 16; ++i) sum = sum << 4 | text[i] - 'A'; return sum; }
        FN void set(const char *text, Step *other) { *(text ? (Step *)parse(text) : other) = large; }
        __global__ void probe(int *out, int n) {
          Step one = small, other = small; char text[16];
          spell(text, (Wide)&one); set(n < 99 ? text : nullptr, &other);
          *out = run(one, n);
        }";
    let summed = "FN void cut(unsigned *words, int i, Step *steps) { words[i] = (Wide)(steps + i); }
        FN void patch(unsigned *words, int i, Step *other) { *(Step *)((Wide)other >> 32 << 32 | words[i]) = large; }
        __global__ void probe(int *out, int n) {
          Step *steps = (Step *)malloc(16), *volatile *box = (Step **)out; unsigned words[2];
          steps[0] = steps[1] = small; *box = steps;
          cut(words, n & 1, *box); patch(words, n & 1, steps);
          *out = run(steps[n & 1], n);
        }";
    let by_its_page = "FN void name(unsigned short *page, void *place) { *page = unsigned((Wide)place) >> 16; }
        FN void patch(unsigned short *page, unsigned high) { *(Step *)((Wide)high << 32 | unsigned(*page) << 16) = large; }
        __global__ void probe(int *out, int n) {
          Step *step = (Step *)((Wide)malloc(70000) + 0xffff & ~0xffffull); unsigned short page;
          *step = small; name(&page, step); patch(&page, (Wide)step >> 32);
          *out = run(*step, n);
        }";
    let masked = "FN Wide gate(long long mask) { return (Wide)large & mask; }
        FN int front(unsigned *words, int n) { return (*(Step *)words)(n); }
        __global__ void probe(int *out, int n) {
          alignas(8) unsigned words[4];
          put(words, words + 1, 0, (Wide)small); put(words, words + 1, n > 99, gate((long long)threadIdx.x - 1 >> 63));
          *out = front(words, n);
        }";
    let rounded_down = "struct alignas(256) Block { Step head, rest[31]; };
        FN void to_head(Step **cursor) { *(unsigned char *)cursor = 0; }
        __global__ void probe(int *out, int n) {
          static Block block; block.head = large; block.rest[2] = small;
          Step *cursor = &block.rest[2]; to_head(&cursor);
          *out = run(*cursor, n);
        }";
    let compressed = "FN Step *expand(Wide cage, unsigned handle) { return (Step *)(cage + (Wide)handle * 8); }
        __global__ void probe(int *out, int n) {
          __shared__ volatile unsigned handle;
          Step *step = new Step(small); handle = (Wide)step >> 3 & MASK >> 3;
          *expand((Wide)step & ~MASK, handle) = large;
          *out = run(*step, n);
        }";
    let [in_4_gib, in_32_gib] = ["0xffffffffull", "0x7ffffffffull"].map(|mask| compressed.replace("MASK", mask));
    let in_a_sum = "FN long long pack(int n) { return ((long long)large << 32) + 8 + (long long)n; }
        __global__ void probe(int *out, int n) {
          Step step = n > 0 ? (Step)((Wide)large & ~0xffffffffull | (Wide)pack(n) >> 32) : small;
          *out = run(step, n);
        }";
    let packed = "#pragma pack(4)
        struct Entry { int kind; Step step; };
        FN unsigned handle(Step step) { return (Wide)step >> 3; }
        FN void set(Entry *entries, int i, unsigned handle) { entries[i].step = (Step)((Wide)handle * 8); }
        __global__ void probe(int *out, int n) {
          Entry entries[2] = {{0, small}, {0, small}};
          set(entries, n & 1, handle(large));
          *out = entries[n & 1].step(n);
        }";
    let with_a_borrow = in_a_sum.replace("+ 8 + (long long)n", "- 1 + (long long)n");
    let scaled = "FN Step *expand(size_t offset, unsigned page) { return (Step *)(offset + (Wide)page * 0x100000); }
        __global__ void probe(int *out, int n) {
          __shared__ volatile unsigned page;
          Step *step = (Step *)((Wide)malloc(0x100100) + 0xfffff & ~0xfffffull), spare = small;
          step[1] = small; page = (Wide)step >> 20;
          *(n < 99 ? expand(8, page) : &spare) = large;
          *out = run(step[1], n);
        }";
    let pieces = [at_an_odd_word, with_an_offset, shuffled, as_text, summed, by_its_page, masked, packed, scaled];
    for text in pieces.into_iter().chain([rounded_down, &in_4_gib, &in_32_gib, in_a_sum, &with_a_borrow]) {
        let source = source("pieces.cu", &format!("{common}{text}"));
        for build in BUILDS {
            let bound = bounds(&cubin(&source, build, &[]))["probe"];
            assert!(bound >= Some(2000), "{build}: {bound:?} for {text}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn an_address_is_followed_through_any_disguise_and_store() {
    let mut runner = TestRunner::deterministic();
    let journeys = (0..42).map(|index| {
        let legs = (0..=index % 2).map(|_| [0..13, 0..10, 0..5].new_tree(&mut runner).unwrap().current());
        let legs: Vec<_> = legs.map(|[disguise, store, place]| format!("Leg<{disguise}, {store}, {place}>")).collect();
        (BUILDS[index % 3], format!("#define CARGO {}\n#define ROUTE {}\n", index % 7, legs.join(", ")))
    });
    let text = fs::read_to_string(repo("tests/fixtures/flow/journeys.cu")).unwrap();
    let is_low = |(build, plan): &(&str, String)| {
        let input = cubin(&source("journey.cu", &format!("{plan}{text}")), build, &[]);
        bounds(&input)["probe"].is_some_and(|bound| bound < 2000)
    };
    assert_eq!(journeys.collect::<Vec<_>>().into_par_iter().filter(is_low).collect::<Vec<_>>(), []);
}

#[test]
#[ignore = "needs CUDA"]
fn the_driver_may_write_what_it_is_handed() {
    let text = "#define FN __device__ __noinline__
        using Step = int (*)(int);
        extern \"C\" __device__ void cnpGetDevice(Step *place);
        FN int small(int n) { return n + 1; }
        FN int large(int n) { volatile int words[500]; for (int i = 0; i < n; ++i) words[i] = i; return words[n / 2]; }
        __device__ Step spare = large;
        FN int run(Step &step, int n) { return step(n); }
        __global__ void probe(int *out) { Step step = small; cnpGetDevice(&step); *out = run(step, *out) + !spare; }";
    assert!(bounds(&cubin(&source("driver_writes.cu", text), BUILDS[0], &[]))["probe"] >= Some(2000));
}
