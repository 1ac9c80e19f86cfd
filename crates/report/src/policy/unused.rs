//! Entries and markers that match nothing. Each is misspelt, or has outlived its code.

use std::collections::{BTreeMap, BTreeSet};

use super::Policy;
use super::budget::Audit;
use super::waiver::{Grounds, Waivers};
use crate::findings::unused::{self, finding, nearest};
use crate::findings::{Finding, Report};

pub fn findings(policy: Policy, waivers: &Waivers, audit: &Audit, report: &Report) -> Vec<Finding> {
    let mut findings = unused::facts(&report.fact_use, policy.settings);
    findings.extend(report.marker_use.unused().map(|message| finding(message, None)));
    // What is left out by a filter may be what they match.
    if policy.settings.kernels.is_empty() && policy.settings.archs.is_empty() {
        findings.extend(exceptions(policy, waivers));
        findings.extend(budgets(policy, audit).into_iter().filter(|_| policy.budgets));
        findings.extend(markers(waivers));
    }
    findings.sort_by_key(|finding| finding.labels.first().map(|label| label.place.line));
    findings
}

fn symbols(set: &BTreeSet<String>) -> impl Iterator<Item = &str> {
    set.iter().map(String::as_str)
}

fn exceptions(Policy { config, .. }: Policy, waivers: &Waivers) -> Vec<Finding> {
    let entries = config.exceptions().iter().enumerate();
    let unused = entries.filter(|(index, _)| !waivers.used.contains(&Grounds::Exception(*index)));
    let describe = |(_, entry): (usize, &toml::Spanned<super::config::Exception>)| {
        let exception = entry.get_ref();
        let subject = match (&exception.function, &exception.input) {
            (Some(name), _) if symbols(&waivers.at_fault).any(|symbol| name.0.matches(symbol)) => {
                format!("`{}`; its finding has another code or architecture", name.0)
            }
            (Some(name), _) => format!("`{}`{}", name.0, nearest(&name.0, symbols(&waivers.at_fault))),
            (None, input) => format!("`{}`", input.as_ref().map_or("", |glob| &glob.text)),
        };
        finding(format!("this exception matches no {} in {subject}", exception.finding), Some(config.place(entry)))
    };
    unused.map(describe).collect()
}

fn budgets(Policy { config, .. }: Policy, audit: &Audit) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (index, entry) in config.budgets().iter().enumerate() {
        let budget = entry.get_ref();
        let scope = if budget.arch.0.is_empty() { "" } else { " of its architectures" };
        for at in (0..budget.kernel.0.len().max(1)).filter(|&at| !audit.used.contains(&(index, at))) {
            let message = match budget.kernel.0.get(at) {
                Some(name) => {
                    let near = nearest(&name.0, symbols(&audit.candidates));
                    format!("this budget's `{}` matches no kernel{scope}{near}", name.0)
                }
                None => format!("this budget matches no kernel{scope}"),
            };
            findings.push(finding(message, Some(config.place(entry))));
        }
    }
    findings
}

fn markers(waivers: &Waivers) -> Vec<Finding> {
    // The last of a marker's entries says whether it had code anywhere.
    let markers: BTreeMap<_, _> = waivers.markers.iter().map(|(grounds, has_code)| (grounds, *has_code)).collect();
    let describe = |(grounds, has_code): (&Grounds, bool)| {
        let Grounds::Marker(function, marker) = grounds else { return None };
        let why = if has_code { "has no such finding" } else { "was inlined, or is not used" };
        Some(finding(
            format!("{} in `{function}`, line {}, matches nothing: the function {why}", marker.statement, marker.line),
            None,
        ))
    };
    markers.into_iter().filter(|(grounds, _)| !waivers.used.contains(grounds)).filter_map(describe).collect()
}
