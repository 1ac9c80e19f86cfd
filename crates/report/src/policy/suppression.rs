//! What the exceptions and the `CUSTACK_ALLOW` markers accept.

use std::collections::BTreeSet;

use custack_analysis::{AnalysedModule, Cause};
use custack_model::{Arch, Code, Marker, Statement, names};

use super::config::Exception;
use super::rules::{Policy, PolicyUse};
use crate::account::NotAnalysed;
use crate::record::Suppression;

impl PolicyUse {
    /// The exceptions and markers that accept all of `cause`, or none. It takes the call graph to tell.
    pub fn suppress_cause(&mut self, policy: &Policy, code: &AnalysedModule, cause: &Cause) -> Vec<Suppression> {
        let (mut all, mut allowed) = (BTreeSet::new(), BTreeSet::new());
        for &id in &cause.functions {
            let function = &code.module[id];
            let own = self.suppress(policy, cause.kind.code(), &function.symbol, &function.markers, code.module.arch);
            if !own.is_empty() {
                allowed.insert(id);
            }
            all.extend(own);
        }
        // Allowing a function accepts the cycles through it, and not others that merely touch them.
        let is_settled = |id| allowed.contains(&id) || code.analysis.stated_depth(id).is_some();
        if all.is_empty() || (cause.cycle.is_some() && code.analysis.still_cycles(cause, is_settled)) {
            Vec::new()
        } else {
            all.into_iter().collect()
        }
    }

    /// The exceptions and markers that accept a finding in one function.
    pub(super) fn suppress(
        &mut self,
        policy: &Policy,
        code: Code,
        symbol: &str,
        markers: &[Marker],
        arch: Option<Arch>,
    ) -> Vec<Suppression> {
        if !policy.config.exceptions().is_empty() {
            self.at_fault.insert(names::strip_clone_prefix(symbol).into());
        }
        let (patterns, indices) = &policy.excepted_functions;
        let naming_it = patterns.matching(symbol).into_iter().map(|at| indices[at]);
        let mut found = self.exceptions(policy, naming_it, arch, |it| it.finding.covers(code));
        let allows = |it: &&Marker| matches!(it.statement, Statement::Allow(allowed) if allowed.covers(code));
        found.extend(markers.iter().filter(allows).map(|&it| Suppression::Marker(names::qualified_name(symbol), it)));
        self.suppressions.extend(found.iter().cloned());
        found
    }

    /// The exceptions that leave an image unanalysed.
    pub(super) fn suppress_image(&mut self, policy: &Policy, image: &NotAnalysed) -> Vec<Suppression> {
        let names_it = |it: &Exception| it.input.as_ref().is_some_and(|glob| glob.matches(&image.location));
        self.exceptions(policy, 0..policy.config.exceptions().len(), image.arch, names_it)
    }

    fn exceptions(
        &mut self,
        policy: &Policy,
        among: impl Iterator<Item = usize>,
        arch: Option<Arch>,
        matches: impl Fn(&Exception) -> bool,
    ) -> Vec<Suppression> {
        let exceptions = among.map(|index| (index, policy.config.exceptions()[index].get_ref()));
        let matching = exceptions.filter(|(_, exception)| exception.arch.covers(arch) && matches(exception));
        let found: Vec<_> = matching.map(|(index, it)| Suppression::Exception(index, it.reason.0.clone())).collect();
        self.suppressions.extend(found.iter().cloned());
        found
    }
}
