//! Which causes each function reaches.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::Cause;
use super::graph::{CallGraph, Components, node};

/// Stands for some causes. Functions with the same one reach the same causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CauseSet(usize);

const EMPTY: CauseSet = CauseSet(0);

#[derive(Default)]
struct Union {
    /// Indices of causes.
    own: Vec<usize>,
    parts: Vec<CauseSet>,
    lacks_fact: bool,
    all: OnceCell<Vec<usize>>,
}

/// A function that adds no cause to those of its callees shares their set, so a set is listed once however many
/// kernels reach it, and by however long a chain.
pub(super) struct Reach {
    sets: Vec<Union>,
    of_component: Vec<CauseSet>,
}

impl Reach {
    pub fn new(graph: &CallGraph, components: &Components, causes: &[Cause]) -> Self {
        let mut causes_in: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, cause) in causes.iter().enumerate() {
            causes_in.entry(components.of(node(cause.functions[0]))).or_default().push(index);
        }
        let (mut sets, mut known) = (vec![Union::default()], FxHashMap::default());
        let mut of_component = vec![EMPTY; components.members.len()];
        for (index, members) in components.members.iter().enumerate().filter(|_| !causes.is_empty()) {
            let callees = members.iter().flat_map(|&member| graph.successors(member));
            let mut parts: Vec<_> =
                callees.map(|it| of_component[components.of(it)]).filter(|&it| it != EMPTY).collect();
            parts.sort_unstable();
            parts.dedup();
            let own = causes_in.remove(&index).unwrap_or_default();
            if own.is_empty() && parts.len() <= 1 {
                of_component[index] = parts.pop().unwrap_or(EMPTY);
                continue;
            }
            of_component[index] =
                *known.entry((own, parts)).or_insert_with_key(|(own, parts): &(Vec<usize>, Vec<CauseSet>)| {
                    let lacks_fact = own.iter().any(|&cause| !causes[cause].unstated.is_empty())
                        || parts.iter().any(|part| sets[part.0].lacks_fact);
                    sets.push(Union { own: own.clone(), parts: parts.clone(), lacks_fact, all: OnceCell::new() });
                    CauseSet(sets.len() - 1)
                });
        }
        Self { sets, of_component }
    }

    pub fn of(&self, component: usize) -> CauseSet {
        self.of_component[component]
    }

    /// Whether one of its causes is not bounded.
    pub fn lacks_fact(&self, set: CauseSet) -> bool {
        self.sets[set.0].lacks_fact
    }

    /// The indices of its causes, in order.
    pub fn causes(&self, set: CauseSet) -> &[usize] {
        self.sets[set.0].all.get_or_init(|| {
            let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![set]);
            while let Some(set) = pending.pop() {
                found.extend(&self.sets[set.0].own);
                pending.extend(self.sets[set.0].parts.iter().filter(|&&part| seen.insert(part)));
            }
            found.sort_unstable();
            found
        })
    }
}
