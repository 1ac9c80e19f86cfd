//! Build logs, in any encoding.
#![no_main]

mod explain;

libfuzzer_sys::fuzz_target!(|text: &[u8]| explain::explain(text));
