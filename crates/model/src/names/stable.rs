//! A function's identity across builds.

use super::outline::is_version_namespace;
use super::wrappers::{split_digits, split_openmp, split_static, without_clone_marks, without_serial};

/// The symbol without what changes with the checkout's folder, the list of architectures or the version of CCCL,
/// and without a front end's serial number.
///
/// It stays mangled, since distinct symbols can demangle alike. A file-local function keeps its file's name.
pub fn stable_key(symbol: &str) -> String {
    let symbol = without_clone_marks(symbol);
    if let Some(key) = without_serial(symbol) {
        return key;
    }
    if let Some((module, name)) = split_static(symbol) {
        return format!("{}:{}", source_file(module).unwrap_or_default(), without_volatile_scopes(name));
    }
    match split_openmp(symbol) {
        Some((function, line, tail)) => format!("__omp_offloading_{}_l{line}{tail}", without_volatile_scopes(function)),
        None => without_volatile_scopes(symbol.split_once(".llvm.").map_or(symbol, |(name, _)| name)),
    }
}

fn without_volatile_scopes(symbol: &str) -> String {
    let mut key = String::with_capacity(symbol.len());
    let (mut copied, mut at) = (0, 0);
    while at < symbol.len() {
        let starts_a_scope = matches!(symbol.as_bytes()[at], b'_' | b'T' | b'C');
        match starts_a_scope.then(|| volatile_scope(&symbol[copied..at], &symbol[at..])).flatten() {
            Some(Scope { length_digits, length, stable }) => {
                key.extend([&symbol[copied..at - length_digits], "{", stable, "}"]);
                at += length;
                copied = at;
            }
            None => at += 1,
        }
    }
    key + &symbol[copied..]
}

struct Scope<'a> {
    length_digits: usize,
    length: usize,
    /// The part that doesn't change.
    stable: &'a str,
}

/// The unstable scope that starts `rest`, if one does. In a mangled name its length ends `before`.
fn volatile_scope<'a>(before: &str, rest: &'a str) -> Option<Scope<'a>> {
    let module_prefix = ["_GLOBAL__N_", "_INTERNAL"].into_iter().find(|prefix| rest.starts_with(prefix));
    if module_prefix.is_none() && !is_version_namespace(rest) {
        return None;
    }
    // The name before may end in a digit, so the shortest length that fits is the right one.
    let mangled = [2, 3].into_iter().filter_map(|digits| {
        Some((digits, before.get(before.len().checked_sub(digits)?..)?.parse().ok().filter(|&length| length > 9)?))
    });
    let demangled = rest.bytes().take(999).position(|byte| byte == b':').map(|length| (0, length));
    mangled.chain(demangled).find_map(|(length_digits, length)| {
        let scope = rest.get(..length)?;
        let stable = module_prefix.map_or(Some(""), |prefix| source_file(scope.get(prefix.len()..)?))?;
        Some(Scope { length_digits, length, stable })
    })
}

/// `b_cu` in nvcc's module id, `_<hash>_4_b_cu_<hash>`, or `b` in the older `_40_tmpxft_<id>_<id>_6_b_cpp1_ii_<hash>`.
fn source_file(module: &str) -> Option<&str> {
    if let Some((_, temporary)) = module.split_once("tmpxft_") {
        let file = temporary.splitn(4, '_').nth(3)?.split_once("_cpp1_ii")?.0;
        return Some(file.rsplit_once("_compute_").map_or(file, |(file, _)| file));
    }
    let sized = |text| {
        let (length, rest) = split_digits(text);
        rest.strip_prefix('_')?.get(..length.parse().ok()?)
    };
    let module = module.trim_start_matches('_');
    module.split_once('_').filter(|(hash, _)| hash.len() == 8).map_or_else(|| sized(module), |(_, rest)| sized(rest))
}
