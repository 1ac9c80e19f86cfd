//! The rules that code is held to, and which of them found a use.

use std::collections::BTreeSet;

use custack_model::names::PatternSet;
use toml::Spanned;

use super::baseline::Baseline;
use super::config::{Budget, Config};
use crate::record::Suppression;

/// The rules that code is held to.
#[derive(Debug)]
pub struct Policy {
    /// With a baseline, only what is new or worse fails.
    pub baseline: Option<Baseline>,
    /// Whether a statement that matches nothing fails.
    pub denies_unused: bool,
    pub(crate) config: Config,
    pub(crate) is_whole_program: bool,
    /// The `kernel` patterns of all budgets, and for each the index of its budget and its index there.
    pub(super) budget_kernels: (PatternSet, Vec<(usize, usize)>),
    /// The `function` patterns of the exceptions, and for each the index of its exception.
    pub(super) excepted_functions: (PatternSet, Vec<usize>),
}

impl Policy {
    /// The rules for a whole program: its exceptions, markers and budgets. It must have a kernel.
    pub fn for_program(config: Config) -> Self {
        let budgets = config.budgets().iter().enumerate();
        let kernels = budgets.flat_map(|(index, budget)| {
            (0..).zip(&budget.get_ref().kernel.0).map(move |(at, name)| (name.0.clone(), (index, at)))
        });
        let (patterns, places): (Vec<_>, _) = kernels.unzip();
        let budget_kernels = (patterns.into_iter().collect(), places);
        Self { is_whole_program: true, budget_kernels, ..Self::for_build_step(config) }
    }

    /// The rules for the output of one step of a build, which may hold any part of the program: no budget applies,
    /// and it need have no kernel.
    pub fn for_build_step(config: Config) -> Self {
        let exceptions = config.exceptions().iter().enumerate();
        let functions = exceptions.filter_map(|(index, it)| Some((it.get_ref().function.as_ref()?.0.clone(), index)));
        let (patterns, indices): (Vec<_>, _) = functions.unzip();
        Self {
            baseline: None,
            denies_unused: false,
            config,
            is_whole_program: false,
            budget_kernels: Default::default(),
            excepted_functions: (patterns.into_iter().collect(), indices),
        }
    }

    pub(crate) fn budgets(&self) -> &[Spanned<Budget>] {
        if self.is_whole_program { self.config.budgets() } else { &[] }
    }
}

/// What the exceptions, the `CUSTACK_ALLOW` markers and the budgets have matched.
#[derive(Default)]
pub struct PolicyUse {
    pub(super) suppressions: BTreeSet<Suppression>,
    /// The budgets that hold for some kernel, with the index of each `kernel` pattern that matched, or 0.
    pub(super) budgets: BTreeSet<(usize, usize)>,
    /// The symbols that an exception could name.
    pub(super) at_fault: BTreeSet<String>,
    /// Some of the kernels that a budget could name.
    pub(super) kernels: BTreeSet<String>,
}

impl PolicyUse {
    pub fn merge(&mut self, other: Self) {
        self.suppressions.extend(other.suppressions);
        self.budgets.extend(other.budgets);
        self.at_fault.extend(other.at_fault);
        self.kernels.extend(other.kernels);
    }
}
