//! Build logs, in any encoding.
#![no_main]

use custack::input::decoded;
use custack::readers::log::{self, Keep};

libfuzzer_sys::fuzz_target!(|text: &[u8]| drop(log::read(decoded(text), Keep::All)));
