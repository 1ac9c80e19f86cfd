//! What compilers put around a function's own symbol.

use std::borrow::Cow;

use crate::{Function, Linkage};

const STATIC_PREFIX: &str = "__nv_static_";

/// The function's own symbol, without `$KERNEL$` before it, `$3` after it, or the `__nv_static_` prefix.
pub fn strip_clone_prefix(symbol: &str) -> &str {
    without_module(without_clone_marks(symbol))
}

/// The symbol that the function has in PTX, which is all of it but `$KERNEL$`. There `walk$1` is not `walk`.
pub fn ptx_symbol(symbol: &str) -> &str {
    cloned_callee(symbol).unwrap_or(symbol)
}

pub(super) fn without_module(symbol: &str) -> &str {
    split_static(symbol).map_or(symbol, |(_, name)| name)
}

pub(super) fn is_cpp_or_rust(symbol: &str) -> bool {
    symbol.starts_with("_Z") || symbol.starts_with("_R")
}

/// As [`source_symbol`], unless this is a C function that is only named like a copy. A copy is private to its object,
/// and nvcc numbers copies only in code that is yet to be linked.
pub fn original_symbol<'f>(function: &'f Function) -> &'f str {
    let own = without_module(ptx_symbol(&function.symbol));
    if is_cpp_or_rust(own) || (function.linkage == Linkage::Local && !is_clone(&function.symbol)) {
        source_symbol(&function.symbol)
    } else if function.linkage == Linkage::Local || exported_at(own).is_some() {
        split_suffix(own).0
    } else {
        own
    }
}

/// As [`strip_clone_prefix`], and for an optimiser's copy the function that it was made from.
pub fn source_symbol(symbol: &str) -> &str {
    split_suffix(strip_clone_prefix(symbol)).0
}

/// Whether the symbol is `$KERNEL$CALLEE`: a copy of a function that ptxas made for one kernel.
pub fn is_clone(symbol: &str) -> bool {
    symbol.starts_with('$')
}

/// Whether the symbol is such a copy, made for `kernel`.
pub fn is_clone_in(symbol: &str, kernel: &str) -> bool {
    symbol.strip_prefix('$').and_then(|rest| rest.strip_prefix(kernel)).is_some_and(|rest| rest.starts_with('$'))
}

pub(super) fn without_clone_marks(symbol: &str) -> &str {
    without_clone_number(ptx_symbol(symbol))
}

/// `CALLEE` in `$KERNEL$CALLEE`. Either can hold a `$` of its own.
fn cloned_callee(symbol: &str) -> Option<&str> {
    let both = symbol.strip_prefix('$')?;
    let starts_a_symbol = |rest: &&str| {
        let bare = rest.strip_prefix('_').unwrap_or(rest);
        !bare.is_empty() && !bare.starts_with(|c: char| c.is_ascii_digit()) && !bare.starts_with("omp_fn")
    };
    let mut tails = both.match_indices('$').map(|(at, _)| &both[at + 1..]);
    tails.clone().find(|rest| rest.starts_with("_Z")).or_else(|| tails.find(starts_a_symbol))
}

fn without_clone_number(symbol: &str) -> &str {
    let bare = symbol.trim_end_matches(|c: char| c.is_ascii_digit());
    match bare.strip_suffix('$') {
        // GCC numbers the OpenMP regions of a function this way, and they are not clones.
        Some(name) if bare.len() < symbol.len() && !name.is_empty() && !name.ends_with("_omp_fn") => name,
        _ => symbol,
    }
}

/// The module id and the name in `__nv_static_<length>_<module id>_<name>`.
pub(super) fn split_static(symbol: &str) -> Option<(&str, &str)> {
    let (length, rest) = symbol.strip_prefix(STATIC_PREFIX)?.split_once('_')?;
    let (module, name) = rest.split_at_checked(length.parse().ok()?)?;
    Some((module, name.strip_prefix('_').filter(|name| !name.is_empty())?))
}

/// Splits off what an optimiser appends to its copies: `.isra.0`, `.llvm.77`, or `_$_1` where PTX allows no dot.
pub(super) fn split_suffix(symbol: &str) -> (&str, &str) {
    let starts = [".", "_$_"].into_iter().filter_map(|mark| symbol.find(mark)).chain(exported_at(symbol));
    let start = starts.min().filter(|&at| at > 0 && !symbol[at..].starts_with("._omp_fn"));
    symbol.split_at(start.unwrap_or(symbol.len()))
}

/// The start of the mark and hash with which clang exports a file-local function.
fn exported_at(symbol: &str) -> Option<usize> {
    let is_hash = |hash: &str| hash.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'_');
    let find = |mark: &str| symbol.rfind(mark).filter(|at| symbol[at + mark.len()..].get(..8).is_some_and(is_hash));
    find("__intern__").or_else(|| find("__static__"))
}

/// For a thunk, the symbol of its target.
pub(super) fn without_thunk(symbol: &str) -> Cow<'_, str> {
    split_thunk(symbol).map_or(symbol.into(), |(_, encoding)| format!("_Z{encoding}").into())
}

/// For a thunk, its description and the encoding of its target (a symbol less its `_Z`).
pub(super) fn split_thunk(symbol: &str) -> Option<(&'static str, &str)> {
    fn after_offset(text: &str) -> Option<&str> {
        match text.split_at_checked(1)? {
            ("h", rest) => Some(rest.split_once('_')?.1),
            ("v", rest) => Some(rest.split_once('_')?.1.split_once('_')?.1),
            _ => None,
        }
    }
    let rest = symbol.strip_prefix("_ZT")?;
    match rest.strip_prefix('c') {
        Some(rest) => Some(("covariant return thunk to ", after_offset(after_offset(rest)?)?)),
        None if rest.starts_with('h') => Some(("non-virtual thunk to ", after_offset(rest)?)),
        None => Some(("virtual thunk to ", after_offset(rest)?)),
    }
}

/// The function and line in `__omp_offloading_<id>_<id>_<function>_l<line>`, and what follows the line.
pub(super) fn split_openmp(symbol: &str) -> Option<(&str, &str, &str)> {
    let rest = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
    rest.rmatch_indices("_l").find_map(|(at, _)| {
        let (line, tail) = split_digits(&rest[at + 2..]);
        (!line.is_empty() && at > 0).then_some((&rest[..at], line, tail))
    })
}

/// The routine and line in NVHPC's `<routine>_<line>_gpu`, which a reduction follows with `__red`, or in its
/// `nvkernel_<routine>_F<file>L<line>_<serial>`.
pub(super) fn split_nvhpc(symbol: &str) -> Option<(&str, &str)> {
    if let Some(region) = symbol.strip_prefix("nvkernel_") {
        return region.rmatch_indices("_F").find_map(|(at, _)| {
            let (line, tail) = split_digits(split_digits(&region[at + 2..]).1.strip_prefix('L')?);
            (!line.is_empty() && tail.starts_with('_')).then_some((&region[..at], line))
        });
    }
    let bare = symbol.strip_suffix("__red").or(symbol.strip_suffix("_red")).unwrap_or(symbol);
    let (routine, line) = bare.strip_suffix("_gpu")?.rsplit_once('_')?;
    (!line.is_empty() && split_digits(line).1.is_empty()).then_some((routine, line))
}

/// The kernel and the direction in Warp's `<kernel>_<hash>_cuda_kernel_<direction>`.
pub(super) fn split_warp(symbol: &str) -> Option<(&str, &str)> {
    let (hashed, direction) = symbol.rsplit_once("_cuda_kernel_")?;
    let (kernel, hash) = hashed.rsplit_once('_')?;
    let is_hash = hash.len() == 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hash && matches!(direction, "forward" | "backward")).then_some((kernel, direction))
}

/// The function in `julia_<function>_<serial number>`. The number tells it from a kernel that draws a Julia set.
pub(super) fn split_julia(symbol: &str) -> Option<&str> {
    let (function, serial) = symbol.strip_prefix("julia_")?.rsplit_once('_')?;
    (serial.len() >= 3 && split_digits(serial).1.is_empty()).then_some(function)
}

/// What stands before and after Numba's tag `[abi:v<serial number>]`, which the tag of its options follows.
pub(super) fn split_numba(symbol: &str) -> Option<(&str, &str)> {
    symbol.strip_prefix("_ZN")?;
    symbol.match_indices('B').find_map(|(at, _)| {
        let (length, rest) = split_digits(&symbol[at + 1..]);
        let (serial, tail) = split_digits(rest.strip_prefix('v')?);
        (length.parse() == Ok(serial.len() + 1) && !serial.is_empty() && tail.starts_with('B'))
            .then_some((&symbol[..at], tail))
    })
}

/// The symbol without the hash or serial number that Warp, Julia and Numba put in it, and that any edit changes.
pub(super) fn without_serial(symbol: &str) -> Option<String> {
    split_warp(symbol)
        .map(|(kernel, direction)| format!("{kernel}_cuda_kernel_{direction}"))
        .or_else(|| split_julia(symbol).map(|function| format!("julia_{function}")))
        .or_else(|| split_numba(symbol).map(|(before, after)| [before, after].concat()))
}

/// The digits that start `text`, and the rest.
pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
