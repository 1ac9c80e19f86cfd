//! Writes the body of a function: its frame, the work around its calls, and the choice between them.

use super::{Writer, join};
use crate::program::{Alloca, Kind, Node, Signature};
use crate::{one_in, pick};

/// Work that brings in the compiler's own callees, the driver's, or a jump table.
const SIDE_WORK: [&str; 9] = [
    "sum += sin((n + 1) * 1e30) * 9;",
    "sum += cosf((n + 1) * 1e20f) * 9;",
    "sum += pow(n + 0.5, 1.7) + sqrt(n + 2.0);",
    "sum += 1e-310 / (zero + 3e-308) + 1e-40f / (zero + 3e-38f);",
    "sum += ((long long)n << 40) / (zero + 7000000001LL);",
    "printf(\"%.0s%.0d\", \"\", zero);",
    "assert(zero == 0);",
    "{ volatile int *cell = (int *)malloc(8); if (cell) *cell = n; free((void *)cell); }",
    "switch (n % 9) { case 0: sink[1] = sum; break; case 1: sum *= sink[2]; break; case 2: sum ^= sink[3] << 2; break; \
     case 3: sink[4] = n; case 4: sum -= sink[5]; break; case 5: sink[6] = sink[7]; break; case 6: sum /= zero + 3; break; \
     case 7: __threadfence(); break; case 8: sum = __popc(sum); }",
];

impl Writer<'_> {
    pub(super) fn body(&mut self, index: usize) -> String {
        let node = &self.program.nodes[index];
        let live_values = if one_in(self.rng, 5) { self.rng.usize(4..40) } else { 0 };
        let mut lines = Vec::new();
        if matches!(node.kind, Kind::Constructor | Kind::Destructor(_)) {
            lines.push("int n = cursor; cursor = 0;".into());
        }
        lines.push(format!("if (trace < n * 16 + {index}) trace = n * 16 + {index};"));
        lines.push("int sum = n, way = route[n];".into());
        lines.push(node.signature.use_of_parameters());
        let array_uses = arrays(node, &mut lines);
        lines.extend((0..live_values).map(|i| format!("int live{i} = sink[{}];", i % 8)));
        lines.extend(one_in(self.rng, 3).then(|| pick(self.rng, &SIDE_WORK).into()));
        lines.extend(self.dispatch(index));
        lines.extend((0..live_values).map(|i| format!("sum = sum * live{i} + sink[0];")));
        lines.extend(array_uses);
        lines.push(node.signature.finish("sum"));
        join(lines.iter().filter(|line| !line.is_empty()).map(|line| format!("  {line}\n")), "")
    }

    /// Makes the call that the route names.
    fn dispatch(&mut self, index: usize) -> Vec<String> {
        let as_switch = one_in(self.rng, 3);
        let mut lines = Vec::new();
        for (way, (id, call)) in (1..).zip(self.program.calls(index)) {
            let (before, expression) = self.call(id, call);
            let statement = match self.program.nodes[call.target].signature {
                _ if call.tail => format!("return {expression};"),
                Signature::Void => format!("{expression};"),
                _ => format!("sum += (int){expression};"),
            };
            let block = format!("{{ {before} {statement} }} // {:?}", call.via);
            lines.push(if as_switch {
                format!("case {way}: {block}\n  break;")
            } else {
                format!("if (way == {way}) {block}")
            });
        }
        if as_switch {
            lines.insert(0, "switch (way) {".into());
            lines.push("}".into());
        }
        lines
    }
}

/// Declares and fills the function's arrays. Returns the statements that keep them alive across its calls.
fn arrays(node: &Node, lines: &mut Vec<String>) -> Vec<String> {
    let mut uses = Vec::new();
    if let words @ 1.. = node.scratch_words {
        lines.push(format!("alignas({}) volatile int scratch[{words}]; FILL(scratch, {words});", node.alignment));
        uses.push(format!("sum += scratch[n % {words}];"));
        if node.alignment > 4 {
            // An address that escapes must really be aligned.
            lines.push("sink[1] = (long long)HIDE(scratch);".into());
        }
    }
    if let Some(alloca) = node.alloca {
        lines.push("int amount = route[n + 1]; volatile int *row = sink;".into());
        lines.push(allocation(alloca));
        uses.push("sum += row[zero];".into());
    }
    uses
}

/// Allocates what [`Alloca::bytes`] says.
fn allocation(alloca: Alloca) -> String {
    let take = |words: &str| format!("row = (int *)alloca({words} * 4); FILL(row, {words});");
    let repeat = |times: &str, words: &str| {
        format!("_Pragma(\"unroll 1\") for (int turn = 0; turn < {times}; ++turn) {{ {} }}", take(words))
    };
    match alloca {
        Alloca::Plain => take("amount"),
        Alloca::Twice => format!("{0} volatile int *former = row; {0} row[0] = former[zero];", take("amount")),
        Alloca::Conditional => format!("if (amount > zero) {{ {} }}", take("amount")),
        Alloca::OverAligned => "asm volatile(\"{ .reg .u64 p; alloca.u64 p, %1, 128; cvta.local.u64 %0, p; }\" \
                                : \"=l\"(row) : \"l\"(amount * 4LL)); FILL(row, amount);"
            .into(),
        Alloca::InLoop => repeat("zero + 3", "amount / 4 * 4"),
        Alloca::ConstantInLoop => repeat("amount / 4", "8"),
        Alloca::Constant => take("50"),
        Alloca::ConstantConditional => format!("if (amount > zero) {{ {} }}", take("50")),
    }
}
