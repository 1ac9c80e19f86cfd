//! A cubin's headers, tables, attributes and line information.
#![no_main]

mod read_cubin;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| read_cubin::read(bytes));
