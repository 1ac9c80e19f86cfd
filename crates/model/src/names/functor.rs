//! Finds the user's own functor among the template arguments of a library's kernel.

use super::demangle::{Detail, readable};
use super::outline::{Name, Segment, items};
use super::shorten::brief;

const LIBRARIES: [&str; 4] = ["thrust", "cub", "Kokkos", "RAJA"];
const SUPPORT_NAMESPACES: [&str; 5] = ["cuda", "std", "camp", "desul", "__gnu_cxx"];
const BUILTIN_TYPES: &str = "void bool char short int long unsigned signed float double true false decltype nullptr \
    wchar_t __int128 __half __half2 __nv_bfloat16 __nv_bfloat162 dim3 uchar ushort uint ulong longlong ulonglong";
/// Library templates whose arguments are data, whoever defined their types.
const DATA_HOLDERS: &str = "device_ptr pointer reference device_reference normal_iterator constant_iterator \
    counting_iterator pair KeyValuePair View plus minus multiplies less greater equal_to maximum minimum WorkTag";
/// Levels of template arguments that are searched.
const MAX_DEPTH: usize = 24;

/// The user's functor or lambda in a Thrust, CUB, Kokkos or RAJA function.
pub fn user_functor(symbol: &str) -> Option<String> {
    find(&Name::parse(&readable(symbol, Detail::Name)))
}

/// Whether a qualified name is in one of those libraries.
pub fn is_library(name: &str) -> bool {
    name.split_once("::").is_some_and(|(root, _)| LIBRARIES.contains(&root))
}

pub(super) fn find(name: &Name) -> Option<String> {
    if !LIBRARIES.contains(&name.root()) {
        return None;
    }
    let mut found = Vec::new();
    collect(name, 0, &mut found);
    let data: rustc_hash::FxHashSet<_> = found.iter().filter(|it| it.role == Role::Data).map(|it| it.text).collect();
    let best = found.iter().filter(|it| !data.contains(it.text)).min_by_key(|it| it.role)?;
    Some(brief(&Name::parse(best.text).segments))
}

/// What a user's type does in the library's name, from the likeliest functor to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Operation,
    IteratorOperation,
    Unknown,
    Data,
}

struct UserType<'a> {
    text: &'a str,
    role: Role,
}

fn collect<'a>(name: &Name<'a>, depth: usize, found: &mut Vec<UserType<'a>>) {
    for holder in name.segments.iter().filter(|holder| depth < MAX_DEPTH && !is_policy(holder.name)) {
        for text in holder.arguments.map(items).unwrap_or_default() {
            let argument = Name::parse(text);
            if LIBRARIES.contains(&argument.root()) || SUPPORT_NAMESPACES.contains(&argument.root()) {
                collect(&argument, depth + 1, found);
            } else if is_class(text, &argument) {
                let role = if text.ends_with('*') { Role::Data } else { role(holder.name, &argument, depth) };
                found.push(UserType { text: text.trim_end_matches('*').trim_end_matches(" const"), role });
            }
        }
    }
}

fn is_policy(name: &str) -> bool {
    name.contains("policy") || name.contains("Policy") || name.starts_with("execute_")
}

/// Not a number, an enumerator such as `(Mode)1`, or a built-in type such as `float4`.
fn is_class(text: &str, name: &Name) -> bool {
    let root = name.root();
    let is_builtin = |word: &str| word == root || word == root.trim_end_matches(['1', '2', '3', '4']);
    root.starts_with(|c: char| c.is_alphabetic() || "_{'$".contains(c))
        && (!text.starts_with('(') || text.starts_with("(anonymous"))
        && !BUILTIN_TYPES.split(' ').any(is_builtin)
}

fn role(holder: &str, argument: &Name, depth: usize) -> Role {
    let wraps_an_operation = ["functor", "function", "Parallel", "op_wrapper"].iter().any(|word| holder.contains(word));
    let is_lambda = argument.segments.last().is_some_and(Segment::is_lambda);
    if DATA_HOLDERS.split(' ').any(|word| word == holder) {
        Role::Data
    } else if holder.to_ascii_lowercase().contains("iterator") {
        Role::IteratorOperation
    } else if depth == 0 || wraps_an_operation || holder.ends_with("_f") || is_lambda {
        Role::Operation
    } else {
        Role::Unknown
    }
}
