//! The prover. Each input is a real recursion, of which only the instructions are changed.
#![no_main]

mod mutator;

use custack_analysis::{Analysis, Facts};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(module) = custack_read::cubin::read(bytes, None) {
        drop(Analysis::new(&module, &Facts::default()));
    }
});
