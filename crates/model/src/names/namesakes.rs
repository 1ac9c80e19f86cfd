//! Tells apart kernels whose names would print alike.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};
use sha2::{Digest, Sha256};

use super::demangle::{Detail, full, leading_scopes, readable};
use super::outline::{Name, items};
use super::shorten::{brief, qualified_name, short, tidy};
use super::stable::stable_key;
use super::wrappers::strip_clone_prefix;

const MAX_HINT_CHARS: usize = 48;
/// Each hint is tried against every namesake, so more of them than this get only digests.
const MAX_HINTED: usize = 128;
const MIN_DIGEST_DIGITS: usize = 6;

/// What follows a name to pick one of its namesakes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Qualifier {
    /// ` [with 4, float]`: some of the template arguments, in their order.
    Arguments(Vec<String>),
    /// ` [#3fa2c1]`: the start of a digest of the stable key.
    Digest(String),
}

impl Qualifier {
    /// A name without its qualifier, and that qualifier.
    pub fn split(text: &str) -> (&str, Option<Self>) {
        let after = |mark| text.strip_suffix(']')?.rsplit_once(mark);
        match (after(" [#"), after(" [with ")) {
            (Some((name, digits)), _) if !digits.is_empty() => (name, Some(Self::Digest(digits.into()))),
            (_, Some((name, list))) => (name, Some(Self::Arguments(items(list).into_iter().map(Into::into).collect()))),
            _ => (text, None),
        }
    }

    pub fn matches(&self, symbol: &str) -> bool {
        match self {
            Self::Arguments(wanted) => is_subsequence(wanted, &arguments(symbol)),
            Self::Digest(digits) => digest(&stable_key(symbol)).starts_with(digits),
        }
    }
}

impl fmt::Display for Qualifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arguments(arguments) => write!(f, " [with {}]", arguments.join(", ")),
            Self::Digest(digits) => write!(f, " [#{digits}]"),
        }
    }
}

/// A word that all kernels with one name share. It takes no demangling to find that of a C++ kernel.
pub fn family(symbol: &str) -> String {
    let bare = strip_clone_prefix(symbol);
    let scopes = leading_scopes(bare);
    // After a name that is not nested come the names of its parameters' types.
    match if bare.starts_with("_ZN") { scopes.last() } else { scopes.first() } {
        Some(&name) => name.into(),
        None => qualified_name(symbol).rsplit("::").next().unwrap_or_default().into(),
    }
}

/// The short or full name of each symbol, with what tells it from any namesake. Each is a pattern for its own symbol.
pub fn distinct_names(symbols: &[&str], is_full: bool) -> Vec<String> {
    let mut names: Vec<_> = symbols.iter().map(|symbol| if is_full { full(symbol) } else { short(symbol) }).collect();
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    for (index, name) in names.iter().enumerate() {
        groups.entry(name.clone()).or_default().push(index);
    }
    for (name, group) in groups.into_iter().filter(|(_, group)| group.len() > 1) {
        // One kernel has a symbol for each version of its library and each list of architectures.
        let keys: Vec<_> = group.iter().map(|&index| stable_key(symbols[index])).collect();
        let kernels: FxHashMap<_, _> = keys.iter().zip(&group).map(|(key, &index)| (&**key, symbols[index])).collect();
        if kernels.len() > 1 {
            let (distinct_keys, members): (Vec<_>, Vec<_>) = kernels.into_iter().unzip();
            let hints = if is_full || members.len() > MAX_HINTED { Vec::new() } else { hints(&name, &members) };
            let mut hints = hints.into_iter();
            let suffixes = digest_suffixes(&distinct_keys).into_iter().map(|it| hints.next().flatten().unwrap_or(it));
            let suffixes: FxHashMap<_, _> = distinct_keys.into_iter().zip(suffixes).collect();
            group.iter().zip(&keys).for_each(|(&index, key)| names[index] += &suffixes[key.as_str()]);
        }
    }
    names
}

/// What to append to a name for each of these distinct stable keys.
pub fn digest_suffixes(keys: &[&str]) -> Vec<String> {
    let digests: Vec<_> = keys.iter().map(|key| digest(key)).collect();
    let suffices =
        |&digits: &usize| digests.iter().map(|it| &it[..digits]).collect::<FxHashSet<_>>().len() == keys.len();
    let digits = (MIN_DIGEST_DIGITS..64).find(suffices).unwrap_or(64);
    digests.iter().map(|digest| Qualifier::Digest(digest[..digits].into()).to_string()).collect()
}

fn digest(key: &str) -> String {
    Sha256::digest(key).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// For each namesake the template arguments that differ, or else its parameters, if they are short and pick it alone.
fn hints(name: &str, symbols: &[&str]) -> Vec<Option<String>> {
    let lists: Vec<_> = symbols.iter().map(|symbol| arguments(symbol)).collect();
    // Parameters can't follow a name that has lost its inner namespaces or its end.
    let overloads: Vec<_> = symbols.iter().filter(|_| !name.contains('…')).map(|symbol| parameters(symbol)).collect();
    let is_short = |hint: &String| hint.chars().count() <= MAX_HINT_CHARS;
    let hint = |(index, own): (usize, &Vec<String>)| {
        let differs = |(at, item): &(usize, &String)| lists.iter().any(|list| list.get(*at) != Some(item));
        let differing: Vec<_> = own.iter().enumerate().filter(differs).map(|(_, item)| item.clone()).collect();
        let is_alone = lists.iter().filter(|list| is_subsequence(&differing, list)).count() == 1;
        is_alone.then(|| Qualifier::Arguments(differing).to_string()).filter(is_short).or_else(|| {
            let own = overloads.get(index)?;
            own.clone().filter(|_| overloads.iter().filter(|other| *other == own).count() == 1).filter(is_short)
        })
    };
    lists.iter().enumerate().map(hint).collect()
}

/// The function's template arguments, each in brief.
fn arguments(symbol: &str) -> Vec<String> {
    let text = readable(symbol, Detail::Name);
    let list = Name::parse(&text).segments.last().and_then(|last| last.arguments);
    let spell = |item: &str| if item.contains(['<', '{']) { brief(&Name::parse(item).segments) } else { tidy(item) };
    list.map(items).unwrap_or_default().into_iter().map(spell).collect()
}

fn parameters(symbol: &str) -> Option<String> {
    let text = readable(symbol, Detail::Declaration);
    let list = tidy(Name::parse(&text).segments.last()?.parameters?);
    // A pattern would take these for wildcards.
    let is_literal =
        !list.contains('[') && list.split('*').skip(1).all(|rest| rest.is_empty() || rest.starts_with(','));
    is_literal.then(|| format!("({list})"))
}

pub(super) fn is_subsequence<T: PartialEq>(wanted: &[T], list: &[T]) -> bool {
    let mut rest = list.iter();
    wanted.iter().all(|item| rest.any(|found| found == item))
}
