//! The lifter. Each input is a real cubin, of which only the instructions are changed.
#![no_main]

mod mutator;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(module) = custack_read::cubin::read(bytes, None) else { return };
    // Printing a body follows every index in it.
    module.iter().filter_map(|(id, _)| module.body(id)).for_each(|body| drop(body.to_string()));
});
