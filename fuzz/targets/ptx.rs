//! PTX text: explained, and each of its functions lifted.
#![no_main]

mod explain;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    explain::explain(text);
    if let Ok(module) = custack_read::ptx::read(text) {
        module.iter().for_each(|(function, _)| drop(module.body(function)));
    }
});
