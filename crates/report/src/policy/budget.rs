//! Holds kernels against their budgets.

use custack_analysis::AnalysedModule;
use custack_analysis::occupancy::{Launch, Occupancy};
use custack_model::{Frame, FunctionId, ModuleKind};
use toml::Spanned;

use super::config::{Budget, Bytes};
use super::rules::{Policy, PolicyUse};
use crate::diagnostic::{Figure, UnknownFigure};
use crate::record::RecordId;

/// The symbols of each image that are kept, to suggest one for a pattern that matches nothing.
const MAX_CANDIDATES: usize = 64;

/// A kernel that breaks one bound of one budget.
pub struct BudgetViolation {
    /// Set once the kernel has a record.
    pub kernel: RecordId,
    /// The budget's index.
    pub budget: usize,
    pub figure: Figure,
    pub used: Result<u64, UnknownFigure>,
    pub allowed: u64,
    /// Where that bound stands in the text of `custack.toml`.
    pub offset: usize,
}

impl PolicyUse {
    pub fn hold_to_budgets(&mut self, policy: &Policy, code: &AnalysedModule) -> Vec<(FunctionId, BudgetViolation)> {
        let (budgets, (patterns, places)) = (policy.budgets(), &policy.budget_kernels);
        let for_all: Vec<_> =
            (0..budgets.len()).filter(|&at| budgets[at].get_ref().kernel.0.is_empty()).map(|at| (at, 0)).collect();
        let mut violations = Vec::new();
        for &id in code.kernels.iter().filter(|_| !budgets.is_empty()) {
            let symbol = &*code.module[id].symbol;
            let mut matched: Vec<_> = patterns.matching(symbol).into_iter().map(|at| places[at]).collect();
            matched.extend(&for_all);
            matched.retain(|&(at, _)| {
                budgets[at].get_ref().arch.covers(code.module.arch) && !budgets[at].get_ref().except.matches(symbol)
            });
            self.budgets.extend(&matched);
            if self.kernels.len() < MAX_CANDIDATES {
                self.kernels.insert(symbol.into());
            }
            matched.dedup_by_key(|(index, _)| *index);
            for (index, _) in matched {
                let budget = budgets[index].get_ref();
                for (figure, allowed, offset) in bounds(budget) {
                    let used = measure(figure, code, id, budget);
                    if !used
                        .is_ok_and(|used| if figure == Figure::Occupancy { used >= allowed } else { used <= allowed })
                    {
                        violations.push((
                            id,
                            BudgetViolation { kernel: RecordId(0), budget: index, figure, used, allowed, offset },
                        ));
                    }
                }
            }
        }
        violations
    }
}

/// Each bound of the budget, and where it stands.
fn bounds(budget: &Budget) -> impl Iterator<Item = (Figure, u64, usize)> {
    let size =
        |figure, most: &Option<Spanned<Bytes>>| most.as_ref().map(|it| (figure, it.get_ref().0, it.span().start));
    let bounds = [
        size(Figure::Stack, &budget.stack),
        budget.registers.as_ref().map(|most| (Figure::Registers, *most.get_ref(), most.span().start)),
        size(Figure::Spills, &budget.spills),
        size(Figure::Shared, &budget.shared),
        budget.occupancy.as_ref().map(|least| (Figure::Occupancy, least.get_ref().0, least.span().start)),
    ];
    bounds.into_iter().flatten()
}

fn measure(figure: Figure, code: &AnalysedModule, id: FunctionId, budget: &Budget) -> Result<u64, UnknownFigure> {
    let (module, resources) = (&code.module, &code.module[id].resources);
    let is_driver = |callee: FunctionId| module[callee].frame == Frame::Driver;
    let has_callees = || module[id].calls.iter().any(|call| !call.callee.direct().is_some_and(is_driver));
    let launch =
        Launch { block_size: budget.block_size, dynamic_shared_bytes: budget.dynamic_shared.map_or(0, |it| it.0) };
    let launch = launch.or_recorded(&code.provenance);
    match (figure, module.kind) {
        (_, ModuleKind::Ptx) => Err(UnknownFigure::OnlyPtx),
        (Figure::Stack, _) => code.analysis.bound(id).ok_or(UnknownFigure::NoBound),
        (Figure::Spills, _) => {
            let both = resources.spill_store_bytes.zip(resources.spill_load_bytes);
            both.map(|(stores, loads)| stores.max(loads)).ok_or(UnknownFigure::UnmarkedSpills)
        }
        (_, ModuleKind::Relocatable) if has_callees() => Err(UnknownFigure::Unlinked),
        (Figure::Registers, _) => resources.registers.map(u64::from).ok_or(UnknownFigure::NotRecorded),
        (Figure::Shared, _) => resources.declared_shared_bytes().ok_or(UnknownFigure::NotRecorded),
        (Figure::Occupancy, _) if launch.block_size.or(resources.launch_bound).is_none() => {
            Err(UnknownFigure::NoBlockSize)
        }
        (Figure::Occupancy, _) => {
            let occupancy = module.arch.and_then(|arch| Occupancy::of(arch, resources, launch));
            // As it is printed, so that a budget can be copied from `custack resources`.
            occupancy.map(|it| it.percent().round() as u64).ok_or(UnknownFigure::UnknownArch)
        }
    }
}
