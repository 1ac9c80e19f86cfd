//! Machine code. Each input is a real cubin, of which only the instructions are changed.
#![no_main]

mod explain;
mod mutator;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| explain::explain(bytes));
