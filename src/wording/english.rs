//! Counts, sizes and lists as they read in a sentence.

use std::fmt::Display;

/// `1 kernel`, `2 kernels`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The form of a verb that goes with a count.
pub fn verb(number: usize, singular: &'static str, plural: &'static str) -> &'static str {
    if number == 1 { singular } else { plural }
}

/// `a, b and c`, or with more than `most` items `a, b and 7 more`.
pub fn list(items: impl IntoIterator<Item = impl Display, IntoIter: ExactSizeIterator>, most: usize) -> String {
    let items = items.into_iter();
    let left_out = if items.len() > most + 1 { items.len() - most } else { 0 };
    let shown = items.len() - left_out;
    let mut words: Vec<_> = items.take(shown).map(|item| item.to_string()).collect();
    words.extend((left_out > 0).then(|| format!("{left_out} more")));
    match words.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

/// An amount of GPU memory.
pub fn memory(bytes: u64) -> String {
    match bytes.div_ceil(1 << 20) {
        mebibytes @ ..1024 => format!("{mebibytes} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes as f64 / 1024.0),
    }
}

/// `an H100`, `a V100`: by the sound of the first letter, since the names of GPUs are spelled out.
pub fn with_article(name: &str) -> String {
    format!("{} {name}", if name.starts_with(['A', 'H', 'L', 'M', 'R']) { "an" } else { "a" })
}

/// ` on sm_90`, or nothing.
pub fn on_arch(arch: Option<custack_model::Arch>) -> String {
    arch.map(|arch| format!(" on {arch}")).unwrap_or_default()
}

/// A name as a key or a value of `custack.toml`, on one line.
pub fn toml_string(name: &str) -> String {
    toml::Value::from(&*custack_model::names::printable(name)).to_string()
}
