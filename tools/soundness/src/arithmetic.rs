//! Random integer functions, to hold a lifter against what a GPU computes.
//!
//! They are free of undefined behaviour, so the results from one GPU hold for every architecture and mode.

use std::ffi::CString;

use anyhow::{Context, Result};
use custack_model::body::Symbol;
use fastrand::Rng;

use crate::driver::Gpu;
use crate::interpreter::Interpreter;
use crate::{one_in, pick};

/// How many 64-bit words a kernel writes to `out`.
const OUTPUTS: usize = 6;
/// The variables `uniform` and `varying` both hold these. A kernel reads the row that its `n` names.
const INPUTS: [[u64; 4]; 6] = [
    [0, 1, 2, 3],
    [u64::MAX, 0xffff_ffff, 1 << 63, 0x8000_0000],
    [0x7fff_ffff_ffff_ffff, 0x1_0000_0000, 0x7fff_ffff, u64::MAX - 1],
    [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb, 0x2545_f491_4f6c_dd1d],
    [1024, 1025, 0xffff_ffff_0000_0400, 37],
    [0x0123_4567_89ab_cdef, 0x0123_4567_0000_0001, 0xfedc_ba98_89ab_cdef, 0xffff_ffff_ffff_8001],
];

/// In these, `@` is an operand of the same width, `~` one of the other width, `?` a test, `#` a constant and `$` a
/// constant shift. `U` and `S` are the unsigned and the signed type, and `B` is their bits less one.
#[rustfmt::skip]
const EXPRESSIONS: [&str; 56] = [
    "@ + @", "@ - @", "@ + #", "@ - @ - @", "@ + @ + @", "0 - @", "@ * @", "@ * #", "@ * @ + @", "@ & @", "@ | @", "@ ^ @",
    "@ & #", "@ | #", "(@ ^ -1) & @", "@ << $", "@ >> $", "(S)@ >> $", "(@ << $) + @", "(@ >> $) + @", "@ << (@ & B)",
    "@ >> (@ & B)", "(S)@ >> (@ & B)", "@ / (U)(# | 2)", "(S)@ / 2", "(S)@ / 7", "(S)@ % 8", "@ % 10", "@ / (@ | 1)",
    "@ % (@ | 1)", "(S)@ / (S)(@ >> 1 | 1)", "(S)@ % (S)(@ >> 1 | 1)", "min(@, @)", "max((S)@, (S)@)", "min((S)@, (S)#)",
    "abs((S)(@ | 1))", "pick(?, @, @)", "?", "~", "(int)~", "(short)@", "(unsigned char)(@ >> $)",
    "(u64)(u32)@ * (u32)@ >> 32", "(long long)(int)@ * (int)@", "min(max((S)@, (S)0), (S)1000)",
    "max(max((S)@, (S)@), (S)@)", "min(@ + @, @)", "max((S)(@ - @), (S)#)", "@ << 5 | @ >> (B - 4)", "(signed char)@",
    "__byte_perm(@, @, 0x5140)", "__umul64hi(@, @)", "__mul64hi(@, @)", "__mulhi(@, @)", "(@ << $) - @", "@ - (@ >> $)",
];
const TESTS: [&str; 10] = [
    "@ < @",
    "@ >= #",
    "@ > #",
    "(S)@ <= (S)@",
    "(S)@ > (S)#",
    "(S)@ < 0",
    "@ == @",
    "@ != 0",
    "(@ & #) != 0",
    "@ <= @",
];
const CONSTANTS: [u64; 10] = [1, 2, 3, 7, 16, 1000, 1024, 0x7fff_ffff, 0xffff_ffff_ffff_fff0, 0x12_3456_789a];

/// The source of `count` kernels, `f0(u64 *out, int n)` and so on.
pub fn source(seed: u64, count: usize) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed) };
    let rows = INPUTS.map(|row| row.map(|word| format!("{word}ull")).join(", ")).join(", ");
    let mut text = format!(
        "using u32 = unsigned;\nusing u64 = unsigned long long;\n\
         __constant__ u64 uniform[] = {{{rows}}};\n__device__ volatile u64 varying[] = {{{rows}}};\n\
         #define pick(test, one, other) ((test) ? (one) : (other))\n"
    );
    (0..count).for_each(|index| text += &writer.kernel(index));
    text
}

/// What each of the `count` kernels of a cubin writes for each row of inputs, on the first GPU: a line of JSON each.
pub fn run(cubin: &[u8], count: usize) -> Result<String> {
    let gpu = Gpu::open()?;
    let (module, out) = (gpu.load(cubin)?, gpu.allocate(OUTPUTS * 8)?);
    let results = |index| {
        let kernel = gpu.kernel(module, &CString::new(format!("f{index}"))?)?.context("a kernel is missing")?;
        let row = |n| {
            gpu.run(kernel, 1, 1, out, n)?;
            let words: [u32; 2 * OUTPUTS] = gpu.read(out)?;
            Ok(std::array::from_fn(|at| u64::from(words[2 * at + 1]) << 32 | u64::from(words[2 * at])))
        };
        let rows: Vec<[u64; OUTPUTS]> = (0..INPUTS.len() as u32).map(row).collect::<Result<_>>()?;
        Ok(serde_json::to_string(&rows)? + "\n")
    };
    (0..count).map(results).collect()
}

/// How the words that bodies give compare with a GPU's.
#[derive(Default)]
pub struct Agreement {
    /// How many the GPU wrote.
    pub all: usize,
    /// How many of those the bodies give a number for.
    pub known: usize,
    /// Each number that differs.
    pub wrong: Vec<String>,
}

/// Interprets the bodies of a cubin's kernels, and holds them against the `results` that [`run`] gave for any build.
pub fn interpret(cubin: &[u8], results: &str) -> Result<Agreement> {
    // Both arrays cross a multiple of 2^32, so that their addresses need carries.
    const INPUT: u64 = 0x7f00_ffff_fff0;
    const OUT: u64 = 0x7e00_ffff_fff8;
    const DRIVER_BANK: u64 = 0x7d00_0000_0000;
    let module = custack_read::cubin::read(cubin, None)?;
    // Both variables hold the inputs, and one is alone in its bank.
    let locate = |symbol: &Symbol| Some(if *symbol == Symbol::Bank(0) { DRIVER_BANK } else { INPUT });
    let mut agreement = Agreement::default();
    for (index, line) in results.lines().enumerate() {
        let name = format!("f{index}");
        let kernel = module.kernels().find(|&id| module[id].symbol == name).context("a kernel is missing")?;
        for (row, expected) in (0..).zip(serde_json::from_str::<Vec<[u64; OUTPUTS]>>(line)?) {
            let mut interpreter = Interpreter::new(&module, &locate);
            for (address, &word) in (INPUT..).step_by(8).zip(INPUTS.as_flattened()) {
                interpreter.write(address, 8, Some(word));
            }
            // Debug code finds that bank's generic address somewhere in the driver's.
            (DRIVER_BANK..).step_by(8).take(64).for_each(|address| interpreter.write(address, 8, Some(INPUT)));
            agreement.all += OUTPUTS;
            if interpreter.launch(kernel, &[OUT, row]).is_none() {
                continue;
            }
            for (output, expected) in (0..).zip(expected) {
                let Some(found) = interpreter.read(OUT + 8 * output, 8) else { continue };
                agreement.known += 1;
                if found != expected {
                    agreement.wrong.push(format!("{name}, row {row}, out[{output}]: {found:#x}, not {expected:#x}"));
                }
            }
        }
    }
    Ok(agreement)
}

struct Writer {
    rng: Rng,
}

impl Writer {
    fn kernel(&mut self, index: usize) -> String {
        let table = pick(&mut self.rng, &["uniform", "varying"]);
        let linkage = pick(&mut self.rng, &["", "static "]);
        let (inner, before, after) = (self.statements(2, 1), self.statements(3, 1), self.statements(2, 1));
        let again = if one_in(&mut self.rng, 3) {
            format!("y ^= g{index}(b, y, c, z, a, x, turns - 1) >> 1;")
        } else {
            String::new()
        };
        let call = if self.rng.bool() { format!("z ^= g{index}(a, x, b, y, c, z, n & 1);") } else { String::new() };
        format!(
            "{linkage}__device__ __noinline__ u64 g{index}(u32 a, u64 x, u32 b, u64 y, u32 c, u64 z, int turns) {{\n  \
             {inner}\n  if (turns > 0) {{ {again} }}\n  return x + y + z + (a ^ b ^ c);\n}}\n\
             extern \"C\" __global__ void f{index}(u64 *out, int n) {{\n  \
             u64 x = {table}[4 * n], y = {table}[4 * n + 1], z = {table}[4 * n + 2], w = {table}[4 * n + 3];\n  \
             u32 a = w, b = w >> 32, c = x + n;\n  {before}\n  {call}\n  {after}\n  \
             out[0] = a; out[1] = b; out[2] = c; out[3] = x; out[4] = y; out[5] = z;\n}}\n"
        )
    }

    fn statements(&mut self, count: usize, nesting: u32) -> String {
        (0..count).map(|_| self.statement(nesting)).collect::<Vec<_>>().join("\n  ")
    }

    fn statement(&mut self, nesting: u32) -> String {
        let is_wide = self.rng.bool();
        let target = self.variable(is_wide);
        match if nesting == 0 { u32::MAX } else { self.rng.u32(..16) } {
            0..=2 => format!("if ({}) {{ {} }} else {{ {} }}", self.test(1), self.statements(2, 0), self.statement(0)),
            3 | 4 => format!("_Pragma(\"unroll 1\") for (int i = a & 3; i >= 0; --i) {{ {} }}", self.statements(2, 0)),
            5 => format!("{{ volatile auto kept = {target}; {} {target} ^= kept; }}", self.statement(0)),
            6 => format!(
                "{{ decltype({target}) row[4] = {{a, b, {target}, 5}}; row[b & 3] += c; {target} += row[a & 3]; }}"
            ),
            7 => {
                let cases: Vec<_> = (0..6).map(|case| format!("case {case}: {} break;", self.statement(0))).collect();
                format!("switch (c & 7) {{ {} }}", cases.join(" "))
            }
            _ => format!("{target} = {};", self.expression(is_wide, 2)),
        }
    }

    fn variable(&mut self, is_wide: bool) -> &'static str {
        pick(&mut self.rng, if is_wide { &["x", "y", "z"] } else { &["a", "b", "c"] })
    }

    fn expression(&mut self, is_wide: bool, depth: u32) -> String {
        if depth == 0 || (depth == 1 && self.rng.bool()) {
            return self.variable(is_wide).to_owned();
        }
        let template = pick(&mut self.rng, &EXPRESSIONS);
        self.fill(&format!("(U)({template})"), is_wide, depth - 1)
    }

    fn test(&mut self, depth: u32) -> String {
        let (template, is_wide) = (pick(&mut self.rng, &TESTS), self.rng.bool());
        let test = self.fill(&format!("({template})"), is_wide, depth);
        if one_in(&mut self.rng, 4) {
            format!("({test} {} {})", pick(&mut self.rng, &["&&", "||", "!="]), self.test(0))
        } else {
            test
        }
    }

    fn fill(&mut self, template: &str, is_wide: bool, depth: u32) -> String {
        let (unsigned, signed, bits) = if is_wide { ("u64", "long long", 64) } else { ("u32", "int", 32) };
        let expand = |letter: char| match letter {
            '@' => self.expression(is_wide, depth),
            '~' => self.expression(!is_wide, depth),
            '?' => self.test(depth),
            '#' => format!("({unsigned}){}ull", pick(&mut self.rng, &CONSTANTS)),
            '$' => self.rng.u32(1..bits).to_string(),
            'U' => unsigned.to_owned(),
            'S' => signed.to_owned(),
            'B' => (bits - 1).to_string(),
            other => other.to_string(),
        };
        template.chars().map(expand).collect()
    }
}
