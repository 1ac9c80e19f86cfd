//! Finds the user's own lambda or functor among the template arguments of a framework's kernel.
//!
//! It goes by shape: a lambda that wraps no other, or else a class from outside the kernel's namespace, or else a class
//! that the kernel is given directly. The lists below only keep well-known parts from being taken for the user's.

use super::outline::{Name, Segment, items};

/// Libraries whose own types stand in each other's kernels, and whose inner namespaces tell the user nothing.
const LIBRARIES: [&str; 4] = ["thrust", "cub", "Kokkos", "RAJA"];
const SUPPORT_NAMESPACES: [&str; 5] = ["cuda", "std", "camp", "desul", "__gnu_cxx"];
const BUILTIN_TYPES: &str = "void bool char short int long unsigned signed float double true false decltype nullptr \
    wchar_t __int128 __half __half2 __nv_bfloat16 __nv_bfloat162 dim3 uchar ushort uint ulong longlong ulonglong";
/// Library templates whose arguments are data, whoever defined their types.
const DATA_HOLDERS: &str = "device_ptr pointer reference device_reference normal_iterator constant_iterator \
    counting_iterator pair KeyValuePair View plus minus multiplies less greater equal_to maximum minimum WorkTag";
/// Levels of template arguments that are searched.
const MAX_DEPTH: usize = 24;

/// Whether a name is in one of the well-known libraries.
pub(super) fn is_library(name: &Name) -> bool {
    LIBRARIES.contains(&name.root())
}

/// The text of the likeliest functor among the template arguments of `holders`, which are in the namespace `home`.
pub(super) fn find<'a>(holders: &[Segment<'a>], home: &str) -> Option<&'a str> {
    let mut search = Search { home, found: Vec::new() };
    search.visit(holders, 0);
    let found = search.found;
    let data: rustc_hash::FxHashSet<_> = found.iter().filter(|it| it.role == Role::Data).map(|it| it.text).collect();
    Some(found.iter().filter(|it| !data.contains(it.text)).min_by_key(|it| it.role)?.text)
}

/// What a type does in the kernel's name, from the likeliest functor to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Lambda,
    Operation,
    IteratorOperation,
    /// From the kernel's own namespace, as in a program that is its own framework.
    Neighbour,
    Unknown,
    Data,
}

struct Candidate<'a> {
    text: &'a str,
    role: Role,
}

struct Search<'a, 'h> {
    home: &'h str,
    found: Vec<Candidate<'a>>,
}

impl<'a> Search<'a, '_> {
    fn visit(&mut self, holders: &[Segment<'a>], depth: usize) {
        for holder in holders.iter().filter(|holder| depth < MAX_DEPTH && !is_policy(holder.name)) {
            for text in holder.arguments.map(items).unwrap_or_default() {
                self.visit_argument(holder.name, text, depth);
            }
        }
    }

    fn visit_argument(&mut self, holder: &str, text: &'a str, depth: usize) {
        let argument = Name::parse(text);
        if is_library(&argument) || SUPPORT_NAMESPACES.contains(&argument.root()) {
            return self.visit(&argument.segments, depth + 1);
        }
        if !is_class(text, &argument)
            || (argument.root() == self.home && argument.segments.iter().any(|it| is_policy(it.name)))
        {
            return;
        }
        let role = if text.ends_with('*') { Role::Data } else { role(holder, &argument, depth) };
        let is_frameworks = role != Role::Lambda && argument.root() == self.home;
        let start = self.found.len();
        if is_frameworks || text.contains("lambda") || text.contains("$_") {
            self.visit(&argument.segments, depth + 1);
        }
        let inner = self.found.split_off(start);
        let wraps_a_lambda = inner.iter().any(|it| it.role == Role::Lambda);
        self.found.extend(inner.into_iter().filter(|it| is_frameworks || it.role == Role::Lambda));
        let text = text.trim_end_matches('*').trim_end_matches(" const");
        match (is_frameworks, role) {
            (true, Role::Operation) if depth == 0 => self.found.push(Candidate { text, role: Role::Neighbour }),
            (false, _) if !wraps_a_lambda => self.found.push(Candidate { text, role }),
            _ => {}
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
    } else if is_lambda {
        Role::Lambda
    } else if depth == 0 || wraps_an_operation || holder.ends_with("_f") {
        Role::Operation
    } else {
        Role::Unknown
    }
}
