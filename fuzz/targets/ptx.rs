//! PTX text.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| drop(custack::readers::ptx::read(text)));
