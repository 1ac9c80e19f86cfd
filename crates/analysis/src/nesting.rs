//! Groups of functions that share one limit on how often they are on the stack.

use std::collections::BTreeMap;

use custack_model::{Claim, ClaimKind, Function, names};

use super::facts::{FactId, Lookup, Shortfall};

/// What limits how often a member of a cycle is on the stack at once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limit {
    /// For the member alone.
    pub depth: Option<u64>,
    /// For it and others together.
    pub group: Option<Group>,
}

/// Members of one cycle that are on the stack at most `total` times in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group {
    /// The index of one of its members.
    pub id: usize,
    /// `None` while the user has yet to state it.
    pub total: Option<u64>,
}

impl Limit {
    /// The most times that the member can be on the stack, if anything limits that.
    pub fn most(self) -> Option<u64> {
        [self.depth, self.group.and_then(|group| group.total)].into_iter().flatten().min()
    }
}

/// The limits that facts and markers put on each member of a cycle. A set of targets is no function, and has none.
/// `marked` is what [`marked_totals`](super::family::marked_totals) gives.
pub(super) fn stated_limits(
    members: &[Option<&Function>],
    marked: &[Option<(usize, u64)>],
    facts: &Lookup,
) -> Vec<Limit> {
    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
    enum StatedBy {
        Fact(FactId),
        /// A fact that matches this symbol by another function's name, as a glob does a lambda in it, and any NAME does
        /// a constructor that is inherited from it. The user who counted that function's levels may not have counted these.
        Namesake(String),
        /// The markers in the functions of this family.
        Marker(usize),
    }
    // A glob that is too low for one member was not meant for this cycle. Others pass as often as that one, such as a
    // thunk or an implicit destructor, and nobody would think to exempt them.
    let outranked_at = |(member, marked): (&Option<&Function>, &Option<(usize, u64)>)| {
        member.map(|it| facts.outranked_globs(it, marked.map(|(_, total)| total)))
    };
    let outranked = members.iter().zip(marked).filter_map(outranked_at).flatten().collect();
    let depth = |function: &Function| {
        let marked = function.marked_depth().filter(|&it| !facts.replaces(ClaimKind::Depth, &function.symbol, it));
        let (fact, marker) = facts.limit(ClaimKind::Depth, function, marked, &outranked);
        fact.and_then(|id| facts.facts[id].claim.number()).or(marker).map(|depth| depth.max(1))
    };
    let nesting = |member: usize| {
        let function = members[member]?;
        let (fact, marker) = facts.limit(ClaimKind::Nesting, function, marked[member], &outranked);
        match fact.map(|id| (id, &facts.facts[id].claim)) {
            Some((id, &Claim::Nesting(total))) => {
                let is_inherited = names::is_inheriting_constructor(&function.symbol);
                let is_apart =
                    is_inherited || (facts.facts[id].subject.is_glob() && names::is_in_lambda(&function.symbol));
                let by = if is_apart { StatedBy::Namesake(function.symbol.to_string()) } else { StatedBy::Fact(id) };
                Some((by, Some(total.max(1))))
            }
            _ => marker.map(|(family, total)| (StatedBy::Marker(family), Some(total))),
        }
    };
    let groups = groups(members, nesting);
    members.iter().zip(groups).map(|(member, group)| Limit { depth: member.and_then(depth), group }).collect()
}

/// Notes the facts that match a deleting destructor among `members` and give it no limit. See [`Lookup::limit`].
pub(super) fn note_deleting_destructors(members: &[Option<&Function>], limits: &[Limit], facts: &Lookup) {
    let open = members.iter().zip(limits).filter(|(_, limit)| limit.most().is_none());
    for function in open.filter_map(|(member, _)| *member).filter(|function| facts.may_outlast_source(function)) {
        for kind in [ClaimKind::Depth, ClaimKind::Nesting] {
            let matching = facts.matching(kind, &function.symbol);
            matching.for_each(|fact| facts.note_shortfall(fact, &function.symbol, Shortfall::Deleting));
        }
    }
}

/// The groups to ask the user about: where several functions of one name lack a depth, as the overrides of a method
/// do, people know how deep they nest in all, and not each one's share. `is_open` tells the members that lack one.
pub(super) fn unstated_groups(
    members: &[Option<&Function>],
    limits: &[Limit],
    is_open: impl Fn(usize) -> bool,
) -> Vec<Option<Group>> {
    let name = |member: usize| Some(names::own_name(&members[member]?.symbol));
    let mut open: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (member, function) in members.iter().enumerate().filter(|(member, _)| is_open(*member)) {
        open.entry(name(member)).or_default().extend(function.map(|it| names::source_function(&it.symbol)));
    }
    open.retain(|_, functions| functions.iter().any(|function| *function != functions[0]));
    if open.is_empty() {
        return Vec::new();
    }
    groups(members, |member| {
        Some((Some(name(member)).filter(|it| open.contains_key(it) && limits[member].most().is_none())?, None))
    })
}

/// Puts the members to which `key` gives the same key in one group, with the total that it gives.
///
/// One call in the source can put several symbols of its function on the stack: a thunk and its target, or two variants
/// of a destructor. The user counts it once, so no two of those may share a group.
fn groups<K: Ord + Clone>(
    members: &[Option<&Function>],
    key: impl Fn(usize) -> Option<(K, Option<u64>)>,
) -> Vec<Option<Group>> {
    let mut keyed: Vec<_> =
        (0..members.len()).filter_map(|member| Some((member, members[member]?, key(member)?))).collect();
    // This order puts the thunks of all functions in one group, and their targets in another.
    keyed.sort_by_key(|(_, function, _)| names::source_symbol(&function.symbol));
    let (mut symbols_so_far, mut ids) = (BTreeMap::new(), BTreeMap::new());
    let mut groups = vec![None; members.len()];
    for (member, function, (key, total)) in keyed {
        let variant = symbols_so_far.entry((key.clone(), names::source_function(&function.symbol))).or_insert(0);
        groups[member] = Some(Group { id: *ids.entry((key, *variant)).or_insert(member), total });
        *variant += 1;
    }
    groups
}
