//! The writer, on every cubin that the reader finds.
#![no_main]

use custack_read::cubin;
use custack_read::input::{self, Content, Image, Options};
use custack_read::patch::{Edit, Error, patched};

fn edit(image: Image<'_>) -> Option<Edit> {
    let Content::Cubin(bundle) = image.content else { return None };
    let module = cubin::read(bundle.cubin, image.arch).ok()?;
    let kernel = module[module.kernels().next()?].symbol.to_string();
    Some(Edit { image: image.origin, kernel, bytes: 5001 })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let edits: Vec<_> =
        input::scan_bytes("input", bytes, &Options::default(), edit).results.into_iter().flatten().collect();
    match patched(bytes, &edits) {
        Ok(new) => assert_eq!(new.len(), bytes.len()),
        Err(error) => assert!(!matches!(error, Error::Verification), "the writer made a file that it rejects"),
    }
});
