//! A cubin's headers, tables, attributes and line information.
#![no_main]

mod explain;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| explain::explain(bytes));
