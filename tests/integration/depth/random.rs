//! Holds the prover against runs of random recursions.

use std::fmt::Write;

use custack_analysis::{Analysis, Facts};
use custack_model::ModuleKind;
use custack_read::ptx;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use soundness::interpreter::Interpreter;

/// Where a program keeps its depth, its greatest depth and its count of calls. The prover knows nothing of those.
const COUNTERS: u64 = 0x4000_0000;
const MAX_CALLS: u32 = 150;
const EXTREMES: [i64; 12] = [0, 1, 2, 7, 255, -1, -2, 0x7fff_ffff, -0x8000_0000, 0xffff_ffff, i64::MAX, i64::MIN];

struct Writer<'r> {
    rng: &'r mut TestRng,
    bits: u32,
    text: String,
    names: u32,
}

impl Writer<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.next_u32() as usize % choices.len()]
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// `#` stands for the width.
    fn line(&mut self, line: &str) {
        writeln!(self.text, "{}", line.replace('#', &self.bits.to_string())).unwrap();
    }

    /// One of these instructions applied to `from`, where `$` is the result, `%` is `from` and `?` is the other argument.
    fn step(&mut self, from: &str, choices: &[&str]) -> String {
        let (to, step, other) = (self.name("r"), self.pick(choices), self.pick(&["a", "b"]));
        self.line(&(step.replace('$', &to).replace('%', from).replace('?', other) + ";"));
        to
    }

    fn next_level(&mut self, from: &str) -> String {
        let steps = [
            "add.s# $, %, 1",
            "add.s# $, %, 3",
            "sub.s# $, %, 1",
            "sub.s# $, %, 2",
            "shr.u# $, %, 1",
            "shr.s# $, %, 2",
            "shl.b# $, %, 3",
            "div.s# $, %, 2",
            "div.u# $, %, 3",
            "and.b# $, %, 6",
            "min.s# $, %, 5",
            "mov.b# $, ?",
            "div.s# t, %, 2; sub.s# $, %, t",
            "sub.s# t, %, 1; and.b# $, %, t",
            "neg.s# $, %",
            "setp.lt.s# p, ?, 3; add.s# t, %, 1; selp.b# $, t, %, p",
            "sub.s# t, ?, %; shr.u# u, t, #-1; add.s# t, t, u; shr.s# t, t, 1; add.s# $, %, t",
            "{ .param .b# x; .param .b# y; st.param.b# [x], %; call (y), lower, (x); ld.param.b# $, [y]; }",
        ];
        let last_bit = (self.bits - 1).to_string();
        let steps = steps.map(|step| step.replace("#-1", &last_bit));
        self.step(from, &steps.each_ref().map(String::as_str))
    }

    fn skip_unless(&mut self, label: &str) {
        let test = self.pick(&["lt.s", "le.s", "gt.s", "ge.s", "lt.u", "le.u", "ge.u", "eq.s"]);
        let (left, right) = (self.pick(&["a", "a", "b"]), self.pick(&["0", "1", "4", "9", "-3", "b"]));
        self.line(&format!("setp.{test}# p, {left}, {right}; @p bra {label};"));
    }

    /// The second argument travels in the caller's frame.
    fn call(&mut self, callee: &str, a: &str, b: &str) {
        self.line(&format!("st.local.b# [slot], {b}; mov.b64 q, slot; {{ .param .b# x; .param .b64 y;"));
        self.line(&format!("st.param.b# [x], {a}; st.param.b64 [y], q; call {callee}, (x, y); }}"));
    }

    fn open(&mut self, header: &str) {
        self.line(&format!("{header} {{ .reg .b# a, b, t, u, r<999>; .reg .b32 d, n; .reg .b64 q; .reg .pred p;"));
        self.line(".local .align 8 .b8 slot[2048];");
    }

    fn recursive_call(&mut self, callee: &str) {
        let (start, end) = (self.name("L"), self.name("L"));
        let reload =
            self.pick(&["", "", "ld.local.b# a, [slot+8];", "st.local.b# [slot+8], b;", "st.local.b8 [slot+9], 1;"]);
        self.line(&format!("{reload} {start}:"));
        (0..self.pick(&[1, 1, 2])).for_each(|_| self.skip_unless(&end));
        let (a, b) = (self.next_level("a"), if self.pick(&[true, false]) { self.next_level("b") } else { "b".into() });
        self.call(callee, &a, &b);
        if self.pick(&[true, false, false, false]) {
            let a = self.next_level("a");
            self.line(&format!("mov.b# a, {a}; bra {start};"));
        }
        self.line(&format!("{end}:"));
    }

    fn program(&mut self) {
        let header = |name| format!(".func {name}(.param .b# first, .param .b64 second)");
        let receive = "ld.param.b# a, [first]; ld.param.b64 q, [second]; ld.b# b, [q];";
        self.line(&format!(".version 8.0 .target sm_90 {};", header("f")));
        self.open(".func (.param .b# y) lower(.param .b# x)");
        self.line("ld.param.b# a, [x]; setp.lt.s# p, a, 1; @p bra L; sub.s# a, a, 1; L: st.param.b# [y], a; ret; }");

        self.open(&header("f"));
        self.line(receive);
        self.line("st.local.b# [slot+8], a;");
        self.line(&format!("mov.b64 q, {COUNTERS}; ld.global.b32 n, [q+8]; add.u32 n, n, 1; st.global.b32 [q+8], n;"));
        self.line(&format!("setp.gt.u32 p, n, {MAX_CALLS}; @p ld.global.b32 d, [q+12]; @p bra STOP;"));
        self.line("ld.global.b32 d, [q]; add.u32 d, d, 1; st.global.b32 [q], d;");
        self.line("ld.global.b32 n, [q+4]; max.u32 n, n, d; st.global.b32 [q+4], n;");
        (0..self.pick(&[1, 2, 3])).for_each(|_| self.recursive_call("f"));
        self.line(&format!("mov.b64 q, {COUNTERS}; sub.u32 d, d, 1; st.global.b32 [q], d; ret;"));
        self.line("STOP: setp.eq.u32 p, d, 0; @p bra OUT; st.global.b32 [q], d; OUT: ret; }");

        self.open(".entry k(.param .b64 first, .param .b64 second)");
        self.line("ld.param.b# a, [first]; ld.param.b# b, [second];");
        let starts = [
            "mov.b# $, 0",
            "mov.b# $, 6",
            "and.b# $, %, 15",
            "min.s# $, %, 9",
            "min.u# $, %, 9",
            "rem.s# $, %, 4",
            "mov.b# $, %",
        ];
        let [a, b] = ["a", "b"].map(|parameter| self.step(parameter, &starts));
        self.call("f", &a, &b);
        self.line("ret; }");
    }
}

/// `CUSTACK_RANDOM_RECURSIONS` asks for more programs.
#[test]
fn no_run_goes_deeper_than_the_proof() {
    let programs = std::env::var("CUSTACK_RANDOM_RECURSIONS").map_or(24, |count| count.parse().unwrap());
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut reached = 0;
    for index in 0..programs {
        let mut writer = Writer { rng: &mut rng, bits: [32, 32, 64][index % 3], text: String::new(), names: 0 };
        writer.program();
        let text = writer.text;
        let mut module = ptx::read(text.as_bytes()).unwrap();
        // Depths are proved only for code whose frames are taken as exact.
        module.kind = ModuleKind::Linked;
        let analysis = Analysis::new(&module, &Facts::default());
        let Some(proved) = analysis.causes[0].depth.proof.as_ref().and_then(|fact| fact.claim.number()) else {
            continue;
        };
        let peak = |(a, b): (i64, i64)| {
            let mut interpreter = Interpreter::new(&module, &|_| None);
            interpreter.write(COUNTERS, 8, Some(0));
            interpreter.write(COUNTERS + 8, 4, Some(0));
            // A run with too many calls stops at a branch on the unknown word after the counters.
            interpreter.launch(module.kernels().next().unwrap(), &[a as u64, b as u64]);
            interpreter.read(COUNTERS + 4, 4).unwrap()
        };
        let deepest = EXTREMES.iter().flat_map(|&a| EXTREMES.map(|b| (a, b))).map(peak).max().unwrap();
        assert!(deepest <= proved, "{deepest} levels, and {proved} proved:\n{text}");
        reached += usize::from(deepest == proved && proved > 1);
    }
    assert!(reached >= programs / 20, "only {reached} recursions reached their proved depth");
}
