//! Symbols, and the patterns that users match them with.
#![no_main]

use custack_model::names::{self, Pattern};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (symbol, pattern) = text.split_once('\n').unwrap_or((text, text));
    names::full(symbol);
    names::short(symbol);
    names::qualified_name(symbol);
    names::stable_key(symbol);
    names::user_functor(symbol);
    names::front_end(symbol);
    assert!(!names::printable(symbol).contains(char::is_control));
    if let Ok(pattern) = pattern.parse::<Pattern>() {
        pattern.matches(symbol);
        names::nearest(&pattern, [symbol].into_iter());
    }
});
