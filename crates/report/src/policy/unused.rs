//! Statements that match nothing. Each is misspelt, or has outlived its code.

use std::cell::Cell;
use std::collections::BTreeSet;

use custack_analysis::{FactUse, Settings};
use custack_model::names::{self, Pattern};
use custack_model::{FactSource, SourceLine, Statement};

use super::rules::{Policy, PolicyUse};
use crate::diagnostic::{Diagnostic, Kind, Label, Unused};
use crate::markers::{MarkerFate, MarkerUse};
use crate::record::Suppression;

/// A statement, and its line if it stands in `custack.toml`.
type Found = (Unused, Option<SourceLine>);

/// One diagnostic for each, those of `custack.toml` last and in the order of their lines.
pub fn unused(
    settings: &Settings,
    policy: Option<&Policy>,
    facts: &FactUse,
    mut markers: MarkerUse,
    usage: &PolicyUse,
) -> Vec<Diagnostic> {
    // What a filter leaves out may be what an exception or a budget matches.
    let policy = policy.filter(|_| settings.kernels.is_empty() && settings.archs.is_empty());
    let mut found = unused_facts(settings, facts);
    for suppression in &usage.suppressions {
        if let Suppression::Marker(function, marker) = suppression {
            markers.note(function.clone(), *marker, MarkerFate::Used);
        }
    }
    for (function, marker, fate) in markers.into_markers() {
        if fate != MarkerFate::Used && (policy.is_some() || !matches!(marker.statement, Statement::Allow(_))) {
            found.push((Unused::Marker(function, marker, fate), None));
        }
    }
    if let Some(policy) = policy {
        found.extend(unused_exceptions(policy, usage));
        found.extend(unused_budgets(policy, usage));
    }
    found.sort_by_key(|(_, place)| place.as_ref().map(|place| place.line));
    let diagnostic = |(unused, place): Found| Diagnostic {
        labels: Vec::from_iter(place.map(Label::in_config)),
        ..Diagnostic::new(Kind::Unused(Box::new(unused)))
    };
    found.into_iter().map(diagnostic).collect()
}

/// Suggests names for the first few patterns that match nothing, since each costs a look at every candidate.
struct Suggester<'s> {
    candidates: &'s BTreeSet<String>,
    served: Cell<usize>,
}

impl<'s> Suggester<'s> {
    const MAX_PATTERNS: usize = 5;

    fn new(candidates: &'s BTreeSet<String>) -> Self {
        Self { candidates, served: Cell::new(0) }
    }

    fn nearest(&self, pattern: &Pattern) -> Vec<String> {
        match self.served.replace(self.served.get() + 1) {
            ..Self::MAX_PATTERNS => names::nearest(pattern, self.candidates.iter().map(String::as_str)),
            _ => Vec::new(),
        }
    }
}

fn unused_facts(settings: &Settings, usage: &FactUse) -> Vec<Found> {
    let (mut found, suggester) = (Vec::new(), Suggester::new(&usage.candidates));
    for (id, fact) in settings.facts.iter() {
        let place = match &fact.source {
            // What a filter leaves out may be what the facts of the whole project match.
            FactSource::Config(_) if !settings.archs.is_empty() => continue,
            FactSource::Config(line) => Some(line.clone()),
            _ => None,
        };
        let unmatched = |target: Option<&Pattern>| Unused::Fact {
            fact: fact.clone(),
            target: target.cloned().map(Box::new),
            nearest: suggester.nearest(target.unwrap_or(&fact.subject)),
        };
        let hosts = usage.inlined_into.range((id, String::new())..).take_while(|(fact, _)| *fact == id);
        let hosts: Vec<_> = hosts.map(|(_, host)| host.clone()).collect();
        if let Some((_, function, shortfall)) = usage.shortfalls.iter().find(|(fact, ..)| *fact == id) {
            found.push((Unused::PartialFact(fact.clone(), function.clone(), shortfall.clone()), place));
        } else if usage.applied.contains(&id) {
            let missing =
                (0..).zip(fact.claim.targets()).filter(|(index, _)| !usage.found_targets.contains(&(id, *index)));
            found.extend(missing.map(|(_, target)| (unmatched(Some(target)), place.clone())));
        } else if !hosts.is_empty() {
            found.push((Unused::InlinedFact(fact.clone(), hosts), place));
        } else if usage.overridden.contains(&id) {
            found.push((Unused::OverriddenFact(fact.clone()), place));
        } else {
            found.push((unmatched(None), place));
        }
    }
    found
}

fn unused_exceptions(policy: &Policy, usage: &PolicyUse) -> Vec<Found> {
    let (mut found, suggester) = (Vec::new(), Suggester::new(&usage.at_fault));
    let (patterns, indices) = &policy.excepted_functions;
    let naming_a_fault = usage.at_fault.iter().flat_map(|symbol| patterns.matching(symbol)).map(|at| indices[at]);
    let naming_a_fault: BTreeSet<_> = naming_a_fault.collect();
    for (index, entry) in policy.config.exceptions().iter().enumerate() {
        let exception = entry.get_ref();
        if usage.suppressions.contains(&Suppression::Exception(index, exception.reason.0.clone())) {
            continue;
        }
        let function = exception.function.as_ref().map(|name| &name.0);
        let unused = Unused::Exception {
            code: exception.finding,
            subject: function
                .map(Pattern::to_string)
                .or(exception.input.as_ref().map(|glob| glob.text.clone()))
                .unwrap_or_default(),
            has_other_finding: naming_a_fault.contains(&index),
            nearest: function.map(|name| suggester.nearest(name)).unwrap_or_default(),
        };
        found.push((unused, Some(policy.config.place(entry))));
    }
    found
}

fn unused_budgets(policy: &Policy, usage: &PolicyUse) -> Vec<Found> {
    let (mut found, suggester) = (Vec::new(), Suggester::new(&usage.kernels));
    for (index, entry) in policy.budgets().iter().enumerate() {
        let budget = entry.get_ref();
        for at in (0..budget.kernel.0.len().max(1)).filter(|&at| !usage.budgets.contains(&(index, at))) {
            let kernel = budget.kernel.0.get(at).map(|name| name.0.clone());
            let nearest = kernel.as_ref().map(|name| suggester.nearest(name)).unwrap_or_default();
            found.push((
                Unused::Budget { kernel, has_archs: !budget.arch.0.is_empty(), nearest },
                Some(policy.config.place(entry)),
            ));
        }
    }
    found
}
