//! Recursions whose depth the code bounds, and others that only look so.
//!
//! A recursion has two numbers, `a` and `b`. It starts from inputs at the extremes, and goes one of two ways at each
//! level. A count in memory stops it at [`FUEL`] levels, far beyond any true bound, so a false proof is below the peak.

use fastrand::Rng;

use crate::trial::{Family, Launch, Run, Trial};
use crate::{one_in, pick};

const FUEL: usize = 100;
#[rustfmt::skip]
const INPUTS: [u64; 14] = [
    0, 1, 7, 63, 255, 1025, 0x7fff, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff, 0xffff_ffff_ffff_ff9c, u64::MAX >> 1, 1 << 63,
    u64::MAX,
];
/// The ways that a launch goes, a bit for each level.
const WAYS: [u32; 3] = [0, u32::MAX, 0x6db6_db6d];

const SIGNED: &[&str] = &["int", "int", "long long", "short"];
const UNSIGNED: &[&str] = &["unsigned", "unsigned", "unsigned long long", "unsigned char"];
const WIDE: &[&str] = &["int", "unsigned", "long long", "unsigned long long"];

/// In these, `x` is the input, `T` its type, `K` a small constant and `data` a number from memory.
struct Shape {
    types: &'static [&'static str],
    /// The first values of `a` and `b`.
    starts: &'static [&'static str],
    /// When it goes on.
    guards: &'static [&'static str],
    /// The next values, for each of the two ways.
    steps: &'static [[&'static str; 2]],
    /// Each replaces one of those, and may break the bound.
    flaws: &'static [Flaw],
}

#[derive(Clone, Copy)]
enum Flaw {
    Start(&'static str),
    Guard(&'static str),
    Step(&'static str),
}

use Flaw::{Guard, Start, Step};

#[rustfmt::skip]
const SHAPES: [Shape; 10] = [
    Shape {
        types: WIDE,
        starts: &["K, 0", "x < K ? x : K, 0", "x & 31, 0", "x % K, 0", "(unsigned char)x >> 3, 0", "data ? K : 3, 0"],
        guards: &["a > 0", "a > 2", "a >= 1"],
        steps: &[["a - 1, b"; 2], ["a - 1, b", "a / 2, b"]],
        flaws: &[Start("x, 0"), Start("(int)x < K ? x : K, 0"), Start("x > K ? x : K, 0"), Guard("a != 3"), Guard("a > 0 || data"), Step("a, b"), Step("a - zero, b"), Step("a - 2, b"), Step("a == 3 ? K : a - 1, b")],
    },
    Shape {
        types: WIDE,
        starts: &["0, 0", "1, 0", "x & 7, 0", "x > 0 ? x : 0, 0"],
        guards: &["a < K", "a <= K"],
        steps: &[["a + 1, b"; 2], ["a + 1, b", "a + 3, b"]],
        flaws: &[Start("x, 0"), Start("x < 3 ? x : 3, 0"), Guard("a != K"), Guard("(a & 15) < 20"), Step("data ? 0 : a + 1, b"), Step("(a + 1) & 3, b"), Step("a + (a < 4), b")],
    },
    Shape {
        types: SIGNED,
        starts: &["0, K", "0, x < K ? x : K", "x & 3, x & 31"],
        guards: &["a < b"],
        steps: &[["a + 1, b"; 2], ["a + 1, b", "a, b - 1"]],
        flaws: &[Start("0, x"), Start("x, K"), Guard("a != b"), Step("a + 1, b + 1"), Step("a + 1, b + data"), Step("b - 1, b")],
    },
    Shape {
        types: SIGNED,
        starts: &["x & 31, 0", "K, 0"],
        guards: &["a != 0", "a"],
        steps: &[["a - 1, b"; 2]],
        flaws: &[Start("x % K, 0"), Start("x < K ? x : K, 0"), Step("a - 2, b"), Step("-a, b")],
    },
    Shape {
        types: WIDE,
        starts: &["x, 0", "x, 0", "x & 0xfffff, 0", "(int)x, 0"],
        guards: &["a > 1", "a > K", "a > 1024", "a >= 16"],
        steps: &[["a / 2, b", "a - a / 2, b + a / 2"], ["a >> 1, b"; 2], ["a / 3, b", "a / 10, b"], ["a >> 2, b", "a / 2, b"]],
        flaws: &[Guard("a != 0"), Guard("a > 0"), Guard("a > zero"), Step("a - a / 16, b"), Step("a / (zero + 1), b"), Step("a / 2 + 2000, b"), Step("a - 1, b"), Step("a / 2 | a << 30, b")],
    },
    Shape {
        types: UNSIGNED,
        starts: &["x, 0"],
        guards: &["a != 0", "a > 0"],
        steps: &[["a << 1, b"; 2], ["a >> 1, b", "a / 10, b"], ["a & (a - 1), b"; 2]],
        flaws: &[Step("a - a / 2, b"), Step("a * 3, b"), Step("a << 1 | a >> 7, b"), Step("(long long)a >> 1 | 1, b"), Guard("a != 5")],
    },
    Shape {
        types: WIDE,
        starts: &["1, 0", "(x & 255) | 1, 0"],
        guards: &["a < 100000", "a <= 1024"],
        steps: &[["a * 2, b", "a * 2 + 1, b"], ["a * 3, b"; 2]],
        flaws: &[Start("x & 255, 0"), Start("x, 0"), Guard("a != 100000"), Step("a * 65536 * 65536, b"), Step("a * -2, b")],
    },
    Shape {
        types: UNSIGNED,
        starts: &["0, x", "x / 2, x", "0, x & 0xffff"],
        guards: &["a < b", "a < b && b - a > K"],
        steps: &[["a, a + (b - a) / 2", "a + (b - a) / 2 + 1, b"]],
        flaws: &[Guard("a <= b"), Step("a + (b - a) / 2, b"), Step("(T)(a + b) / 2 + 1, b"), Step("a + 1, b"), Step("a, b - data")],
    },
    Shape {
        types: SIGNED,
        starts: &["0, x & 0x3fff", "0, x & 0x3fffffff"],
        guards: &["b - a > 1", "b - a > K"],
        steps: &[["a, (a + b) / 2", "(a + b) / 2, b"], ["a, a + ((b - a) >> 1)", "a + ((b - a) >> 1), b"]],
        flaws: &[Start("0, x"), Guard("a < b"), Guard("a != b"), Step("a + data, b")],
    },
    Shape {
        types: WIDE,
        starts: &["x, 0", "x & 7, 0"],
        guards: &["a == 7", "a == 7 || a == 1"],
        steps: &[["0, b", "2, b"], ["a == 7 ? 1 : 0, b"; 2]],
        flaws: &[Guard("a != 3"), Step("a ^ 6, b"), Step("data ? 7 : 0, b"), Step("a | zero, b")],
    },
];

/// How a level reaches the next. In these, `PARAMETERS` has `a` and `b`, and `CALL(callee)` passes the next values.
#[rustfmt::skip]
const ROUTES: [(&str, &str); 8] = [
    ("", "descend"),
    ("", "descend"),
    ("FN int relay(PARAMETERS) { SCRATCH(3); return descend(EXTRA a, b) + scratch[zero]; }", "relay"),
    ("__device__ __forceinline__ int inlined(PARAMETERS) { return descend(EXTRA a, b) * 3; }", "inlined"),
    ("FN int leaf(PARAMETERS) { return a; }\n__device__ int (*table[2])(PARAMETERS) = {descend, leaf};", "table[zero]"),
    ("struct Base { __device__ virtual int next(PARAMETERS) = 0; };\n\
      struct Node : Base { __device__ int next(PARAMETERS) override { return descend(EXTRA a, b) + 1; } };\n\
      __device__ long long storage[2];\n#define PREPARE new (storage) Node;", "HIDE((Base *)storage)->next"),
    ("struct Span { T a, b; };\nFN int unpack(Span span) { return descend(EXTRA span.a, span.b) + 1; }\n\
      __device__ __forceinline__ int pack(PARAMETERS) { return unpack({a, b}); }", "pack"),
    ("FN int fetch(const T &a, const T &b) { return descend(EXTRA a, b) + 1; }\n\
      __device__ __forceinline__ int refer(PARAMETERS) { return fetch(a, b); }", "refer"),
];

/// Statements that break a bound from outside its shape: at each level, and in the kernel.
const INTRUSIONS: [(&str, &str); 5] = [
    ("if (data) restore(&a, &b, first_a, first_b);", ""),
    ("{ T cells[2] = {a, b}; cells[zero] = first_a; cells[zero + 1] = first_b; a = cells[0]; b = cells[1]; }", ""),
    ("if (data && fuel % 3 == 0) return again() + scratch[zero];", ""),
    ("", "fuel = FUEL; *out += descend(EXTRA x, ~x); fuel = FUEL; *out += descend(EXTRA -x, x);"),
    ("", "fuel = FUEL; *out += entries[zero](EXTRA x, ~x);"),
];

/// The source of a recursion, and what is true of it.
pub fn generate(rng: &mut Rng) -> (String, Trial) {
    let shape = &SHAPES[rng.usize(..SHAPES.len())];
    let (mut start, mut guard, mut steps) = (pick(rng, shape.starts), pick(rng, shape.guards), pick(rng, shape.steps));
    let (mut at_each_level, mut in_kernel) = ("", "");
    let family = pick(rng, &[Family::Bounded, Family::NearlyBounded]);
    match pick(rng, shape.flaws) {
        _ if family == Family::Bounded => {}
        _ if one_in(rng, 4) => (at_each_level, in_kernel) = pick(rng, &INTRUSIONS),
        Start(flawed) => start = flawed,
        Guard(flawed) => guard = flawed,
        Step(flawed) => steps[rng.usize(..2)] = flawed,
    }
    let (helpers, callee) = pick(rng, &ROUTES);
    let [left, right] = steps.map(|step| format!("{callee}(EXTRA {step})"));
    let calls = match rng.u32(..3) {
        0 => format!("sum = way ? {left} : {right};"),
        1 => format!("if (way) sum += {left};\n    if (!way) sum += {right};"),
        _ => format!("_Pragma(\"unroll 1\") for (int turn = zero; turn < 1; ++turn) sum += way ? {left} : {right};"),
    };
    // With enough parameters before them, the two numbers are passed on the stack.
    let extra = pick(rng, &[0, 0, 1, 3, 13]);
    let parameters: String = (0..extra).map(|index| format!("int p{index}, ")).collect();
    let uses: String = (0..extra).map(|index| format!(" + p{index}")).collect();
    let entries =
        if in_kernel.contains("entries") { "__device__ int (*entries[1])(PARAMETERS) = {descend};" } else { "" };
    let source = format!(
        "{prelude}using T = {kind};\n#define K {constant}\n#define FUEL {FUEL}\n#define data (zero + 1)\n\
         #define PARAMETERS {parameters}T a, T b\n#define EXTRA {arguments}\n\
         __device__ unsigned long long inputs[] = {{{inputs}}};\n__device__ unsigned ways[] = {{{ways}}};\n\
         __device__ volatile int fuel;\n__device__ unsigned path;\n__device__ T first_a, first_b;\n\
         FN int descend(PARAMETERS);\n{helpers}\n{entries}\n#ifndef PREPARE\n#define PREPARE\n#endif\n\
         static FN void restore(T *a, T *b, T to_a, T to_b) {{ *a = to_a; *b = to_b; }}\n\
         static FN int again() {{ return descend(EXTRA first_a, first_b) + 1; }}\n\
         INLINE void note(T a, T b) {{ first_a = a; first_b = b; }}\n\
         FN int descend(PARAMETERS) {{\n  SCRATCH({words});\n  int sum = 0, left = fuel, way = path >> (left & 31) & 1;\n  \
         fuel = left - 1;\n  if (left > 1 && ({guard})) {{\n    {at_each_level}\n    {calls}\n  }}\n  \
         return sum + scratch[zero]{uses};\n}}\n\
         __global__ void probe(int *out, int n) {{\n  PREPARE\n  T x = inputs[n / {way_count}];\n  \
         path = ways[n % {way_count}];\n  fuel = FUEL;\n  note({start});\n  *out = descend(EXTRA {start});\n  {in_kernel}\n}}\n",
        prelude = include_str!("prelude.cuh"),
        kind = pick(rng, shape.types),
        constant = pick(rng, &[4, 5, 8, 12, 20, 33]),
        arguments = "zero, ".repeat(extra),
        inputs = INPUTS.map(|input| format!("{input}ull")).join(", "),
        ways = WAYS.map(|way| format!("{way}u")).join(", "),
        words = rng.u32(2..8),
        way_count = WAYS.len(),
    );
    let run = Run {
        launches: (0..(INPUTS.len() * WAYS.len()) as u32).map(|n| Launch { n, trace: None }).collect(),
        few_facts: vec!["--depth".into(), format!("descend={FUEL}")],
        ..Run::default()
    };
    (source, Trial { family, runs: vec![run], ..Trial::default() })
}
