//! A cubin whose functions have names that mean something to a browser, a terminal or Graphviz.

use std::fs;
use std::path::PathBuf;

use super::{cached, cubin, source};

/// The kernel, the recursive function that it calls, and that one's callee. Shortening cuts them: pass `--full-names`.
pub const NAMES: [&str; 3] = [
    "</script><!--<script>window.ran=1</script>",
    "<img src=x onerror=\"window.ran=1\">&lt;\\N\"];x->y",
    "\u{1b}[2J\u{202e}\n`'$&\\",
];

const SOURCE: &str = r#"
extern "C" __device__ __noinline__ int NAME2(int n) { volatile int a[9]; a[n % 9] = n; return a[n / 9]; }
extern "C" __device__ __noinline__ int NAME1(int n) { return n < 2 ? NAME2(n) : NAME1(n - 1) * NAME1(n - 2); }
extern "C" __global__ void NAME0(int* out) { *out = NAME1(*out); }
"#;

/// No compiler takes such names, so it is given others of the same length, which are then overwritten.
pub fn cubin_with_hostile_names() -> PathBuf {
    let stand_ins: Vec<_> =
        NAMES.iter().enumerate().map(|(at, name)| format!("{:q<1$}", format!("f{at}"), name.len())).collect();
    let text = stand_ins
        .iter()
        .enumerate()
        .fold(SOURCE.to_owned(), |text, (at, name)| text.replace(&format!("NAME{at}"), name));
    let plain = cubin(&source("hostile.cu", &text), "13.5/sm_90/rdc", &[]);
    cached("<b>\"&'.cubin", (&plain, NAMES), |path| {
        let mut bytes = fs::read(&plain).unwrap();
        for (stand_in, name) in stand_ins.iter().zip(NAMES) {
            for at in memchr::memmem::find_iter(&bytes, stand_in).collect::<Vec<_>>() {
                bytes[at..at + name.len()].copy_from_slice(name.as_bytes());
            }
        }
        fs::write(path, bytes).unwrap();
    })
}
