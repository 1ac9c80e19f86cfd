//! What a build is like, in terms that outlast it: no path, address or hash.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use custack_analysis::Settings;
use custack_model::names::{Pattern, own_name};
use custack_model::{Arch, Code};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::short_name::ShortName;
use crate::key::Key;

/// A function's identity: its key and its architecture.
pub type Id = (Key, Option<Arch>);

/// The kernels of a build, and the functions that they reach.
#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    /// Where several images hold a kernel, the worst of each figure.
    pub kernels: FxHashMap<Id, Kernel>,
    /// Functions that are called, and kernels that make calls.
    pub functions: FxHashMap<Id, Function>,
    /// What is missing from the above.
    pub not_analysed: BTreeSet<Gap>,
}

/// Code that could not be analysed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gap {
    /// The name of its file, without the folder.
    pub file: String,
    /// What it is for.
    pub arch: Option<Arch>,
    /// Why, as a sentence that starts with "it".
    pub reason: String,
}

/// A kernel's figures. `None` is "not known".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// Short, and not an identity.
    pub name: ShortName,
    /// The bound on its stack.
    pub stack_bytes: Option<u64>,
    /// Where there is no bound, the stack that it uses without any recursion, `alloca` or missing callee.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_stack_bytes: Option<u64>,
    /// What each level of a recursion of unstated depth adds.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub bytes_per_level: u64,
    /// For each thread.
    pub registers: Option<u64>,
    /// The sum of the sizes of its spill stores.
    pub spill_store_bytes: Option<u64>,
    /// The sum of the sizes of its spill loads.
    pub spill_load_bytes: Option<u64>,
    /// Static, for each block.
    pub shared_bytes: Option<u64>,
    /// The frame of the kernel itself.
    pub frame_bytes: Option<u64>,
    /// The keys of the callees that have no frame of their own here, since ptxas put what they need in the kernel's.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub holds: BTreeSet<Key>,
    /// Why it has no bound.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub causes: BTreeSet<Cause>,
    /// What a level adds in each of those causes, by the key of its first function; 0 for one that is no cycle. The
    /// first release did not store it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub levels: BTreeMap<Key, u64>,
    /// The frame of each function in those cycles, by its key. A level shows only the deepest way round. Earlier
    /// releases did not store it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cycle_frames: BTreeMap<Key, u64>,
    /// The functions under it on its deepest path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<Step>,
}

/// Why a kernel has no bound.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cause {
    /// The code of the finding.
    pub code: Code,
    /// The qualified name of the function at fault; for a cycle, the first in the alphabet.
    pub function: String,
}

/// A function on a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    /// Its stable key.
    pub key: Key,
    /// What one call of it adds to the stack.
    pub frame_bytes: u64,
    /// How many times it is on the stack.
    #[serde(default = "once", skip_serializing_if = "is_once")]
    pub times: u64,
}

/// For fields that are left out when they are 0.
pub fn is_zero(number: &u64) -> bool {
    *number == 0
}

fn once() -> u64 {
    1
}

fn is_once(times: &u64) -> bool {
    *times == 1
}

/// A node of the call graph, with its clones merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Short, and not an identity.
    pub name: ShortName,
    /// The largest among its clones.
    pub frame_bytes: Option<u64>,
    /// The keys of the functions that it calls directly.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub calls: BTreeSet<Key>,
    /// Whether it also calls through a pointer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub calls_pointers: bool,
}

/// The larger figure, where unknown is above all.
fn worst(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.zip(b).map(|(a, b)| a.max(b))
}

/// The largest size of each key.
pub fn largest(sizes: impl Iterator<Item = (Key, u64)>) -> BTreeMap<Key, u64> {
    let mut largest = BTreeMap::new();
    for (key, bytes) in sizes {
        let most = largest.entry(key).or_default();
        *most = bytes.max(*most);
    }
    largest
}

/// A key, its old size unless it is new, and its larger size now.
type Growth<'k> = (&'k str, Option<u64>, u64);

/// A key changes with a parameter's type, so a new key is taken for an old one of the same `family` that is gone, the
/// largest first.
fn grown<'k, F: Ord>(old: &BTreeMap<Key, u64>, new: &'k BTreeMap<Key, u64>, family: fn(&str) -> F) -> Vec<Growth<'k>> {
    let mut gone: BTreeMap<F, BinaryHeap<u64>> = BTreeMap::new();
    for (key, &bytes) in old.iter().filter(|(key, _)| !new.contains_key(*key)) {
        gone.entry(family(key)).or_default().push(bytes);
    }
    let mut sizes: Vec<_> = new.iter().collect();
    sizes.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
    let mut was = |key: &Key| old.get(key).copied().or_else(|| gone.get_mut(&family(key))?.pop());
    sizes.into_iter().map(|(key, &is)| (&**key, was(key), is)).filter(|&(_, was, is)| was < Some(is)).collect()
}

impl Kernel {
    /// The bound, or else the least that it uses.
    pub fn known_stack_bytes(&self) -> Option<u64> {
        self.stack_bytes.or(self.least_stack_bytes)
    }

    /// Each cause whose level is larger than in `old`, or that is not there.
    pub(crate) fn grown_levels(&self, old: &Self) -> Vec<Growth<'_>> {
        let is_stored = !old.levels.is_empty() || old.causes.is_empty();
        if is_stored { grown(&old.levels, &self.levels, |_| ()) } else { Vec::new() }
    }

    /// Each function in a cycle whose frame is larger than in `old`, or that was in none. If `old` has no cycle, the
    /// causes tell that.
    pub(crate) fn grown_cycle_frames(&self, old: &Self) -> Vec<Growth<'_>> {
        if old.cycle_frames.is_empty() { Vec::new() } else { grown(&old.cycle_frames, &self.cycle_frames, own_name) }
    }

    fn merge(&mut self, mut other: Self) {
        // The path is in the rank so that the result does not follow the order of the inputs.
        let rank = |kernel: &Self| (kernel.stack_bytes.is_none(), kernel.known_stack_bytes(), kernel.frame_bytes);
        let order = (rank(&other), &other.path).cmp(&(rank(self), &self.path));
        if order.then_with(|| str::cmp(&other.name, &self.name)).is_gt() {
            std::mem::swap(self, &mut other);
        }
        self.bytes_per_level = self.bytes_per_level.max(other.bytes_per_level);
        self.registers = worst(self.registers, other.registers);
        self.spill_store_bytes = worst(self.spill_store_bytes, other.spill_store_bytes);
        self.spill_load_bytes = worst(self.spill_load_bytes, other.spill_load_bytes);
        self.shared_bytes = worst(self.shared_bytes, other.shared_bytes);
        self.causes.extend(other.causes);
        self.levels = largest(std::mem::take(&mut self.levels).into_iter().chain(other.levels));
        self.cycle_frames = largest(std::mem::take(&mut self.cycle_frames).into_iter().chain(other.cycle_frames));
    }
}

impl Snapshot {
    /// Adds one image's copy of a kernel.
    pub fn add_kernel(&mut self, id: Id, kernel: Kernel) {
        match self.kernels.entry(id) {
            Entry::Occupied(present) => present.into_mut().merge(kernel),
            Entry::Vacant(place) => _ = place.insert(kernel),
        }
    }

    /// Adds one copy of a function.
    pub fn add_function(&mut self, id: Id, function: Function) {
        let present = match self.functions.entry(id) {
            Entry::Occupied(present) => present.into_mut(),
            Entry::Vacant(place) => {
                place.insert(function);
                return;
            }
        };
        // An object that only refers to a function says nothing against the one that defines it.
        present.frame_bytes = present.frame_bytes.max(function.frame_bytes);
        present.calls.extend(function.calls);
        present.calls_pointers |= function.calls_pointers;
    }

    /// Adds all of `other`.
    pub fn extend(&mut self, other: Self) {
        other.kernels.into_iter().for_each(|(id, kernel)| self.add_kernel(id, kernel));
        other.functions.into_iter().for_each(|(id, function)| self.add_function(id, function));
        self.not_analysed.extend(other.not_analysed);
    }

    /// Whether it says nothing about any kernel.
    pub fn is_empty(&self) -> bool {
        self.kernels.is_empty() && self.not_analysed.is_empty()
    }

    /// Leaves out what the user did not ask for, as the analysis of a binary does. Returns the patterns that match no
    /// kernel.
    pub fn narrow(&mut self, settings: &Settings) -> Vec<Pattern> {
        // A key whose unstable scopes were taken out no longer demangles, so the name is tried too.
        let matches =
            |pattern: &Pattern, id: &Id, kernel: &Kernel| pattern.matches(&id.0) || pattern.matches(&kernel.name);
        self.kernels.retain(|id, kernel| {
            settings.wants_arch(id.1)
                && (settings.wants_kernel(&id.0) || settings.kernels.iter().any(|it| matches(it, id, kernel)))
        });
        self.not_analysed.retain(|gap| settings.wants_arch(gap.arch));
        let is_unmatched = |pattern: &&Pattern| !self.kernels.iter().any(|(id, kernel)| matches(pattern, id, kernel));
        settings.kernels.iter().filter(is_unmatched).cloned().collect()
    }

    /// The function with this key.
    pub fn function(&self, key: &str, arch: Option<Arch>) -> Option<&Function> {
        self.functions.get(&(key.into(), arch))
    }
}
