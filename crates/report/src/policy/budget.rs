//! Holds kernels against their budgets.

use std::collections::BTreeSet;

use custack_analysis::occupancy::{Launch, Occupancy};
use custack_analysis::{AnalysedModule, Settings};
use custack_model::names::{self, shell_quote};
use custack_model::{Frame, FunctionId, ModuleKind, SourceLine};

use super::Config;
use super::config::Budget;
use super::offence::Offence;
use crate::findings::{Code, Finding, Kernel, Label, Severity, words};

/// The kernels that a finding lists.
const MAX_LISTED: usize = 8;
/// The symbols of each image that are kept, to suggest one for a pattern that matches nothing.
const MAX_CANDIDATES: usize = 64;

/// What a budget can bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Stack,
    Registers,
    Spills,
    Shared,
    Occupancy,
}

/// A kernel that breaks one bound of one budget.
pub struct Breach {
    /// The budget's index, and the bound in it.
    pub bound: (usize, Figure),
    pub kernel: Kernel,
    /// The figure, or why it is not known.
    used: Result<u64, &'static str>,
    allowed: u64,
}

/// What the budgets found in some code.
#[derive(Default)]
pub struct Audit {
    pub breaches: Vec<Breach>,
    /// The budgets that hold for some kernel, with the index of each `kernel` pattern that matched, or 0.
    pub used: BTreeSet<(usize, usize)>,
    pub candidates: BTreeSet<String>,
}

impl Figure {
    const ALL: [Self; 5] = [Self::Stack, Self::Registers, Self::Spills, Self::Shared, Self::Occupancy];

    fn key(self) -> &'static str {
        match self {
            Self::Stack => "stack",
            Self::Registers => "registers",
            Self::Spills => "spills",
            Self::Shared => "shared",
            Self::Occupancy => "occupancy",
        }
    }

    /// The budget's bound on it, and where that stands.
    fn bound(self, budget: &Budget, config: &Config) -> Option<(u64, SourceLine)> {
        let most = match self {
            Self::Stack => &budget.stack,
            Self::Registers => &budget.registers,
            Self::Spills => &budget.spills,
            Self::Shared => &budget.shared,
            Self::Occupancy => return budget.occupancy.as_ref().map(|it| (it.get_ref().0, config.place(it))),
        };
        most.as_ref().map(|most| (*most.get_ref(), config.place(most)))
    }

    fn measure(self, unit: &AnalysedModule, id: FunctionId, budget: &Budget) -> Result<u64, &'static str> {
        let (module, resources) = (&unit.module, &unit.module[id].resources);
        let is_driver = |callee: FunctionId| module[callee].frame == Frame::Driver;
        let has_callees = || module[id].calls.iter().any(|call| !call.callee.direct().is_some_and(is_driver));
        match (self, module.kind) {
            (_, ModuleKind::Ptx) => Err("it is only PTX: check code that is compiled for a GPU"),
            (Self::Stack, _) => unit.analysis.bound(id).ok_or("it has no bound: `custack explain` tells what to state"),
            (Self::Spills, _) => {
                let both = resources.spill_store_bytes.zip(resources.spill_load_bytes);
                both.map(|(stores, loads)| stores.max(loads))
                    .ok_or("the toolkit did not mark spills; 12.9 and later do")
            }
            (_, ModuleKind::Relocatable) if has_callees() => {
                Err("it can grow at the device link: check the linked code")
            }
            (Self::Registers, _) => resources.registers.map(u64::from).ok_or("the input does not record it"),
            (Self::Shared, _) => resources.declared_shared_bytes().ok_or("the input does not record it"),
            (Self::Occupancy, _) if budget.block_size.or(resources.launch_bound).is_none() => {
                Err("the kernel has no __launch_bounds__: give the budget a `block-size`")
            }
            (Self::Occupancy, _) => {
                let launch =
                    Launch { block_size: budget.block_size, dynamic_shared_bytes: budget.dynamic_shared.unwrap_or(0) };
                let occupancy = module.arch.and_then(|arch| Occupancy::of(arch, resources, launch));
                // As it is printed, so that a budget can be copied from `custack resources`.
                occupancy.map(|it| it.percent().round() as u64).ok_or("the architecture's limits are not known")
            }
        }
    }

    fn phrase(self, amount: u64) -> String {
        match self {
            Self::Stack => format!("needs {amount} bytes of stack"),
            Self::Registers => format!("uses {amount} registers"),
            Self::Spills => format!("spills {amount} bytes"),
            Self::Shared => format!("uses {amount} bytes of shared memory"),
            Self::Occupancy => format!("has an occupancy of {amount}%"),
        }
    }
}

impl Audit {
    pub fn of(unit: &AnalysedModule, config: &Config) -> Self {
        let mut audit = Self::default();
        let symbol = |id: FunctionId| &*unit.module[id].symbol;
        for (index, budget) in config.budgets().iter().map(|budget| budget.get_ref()).enumerate() {
            let bounds = Figure::ALL.map(|figure| Some((figure, figure.bound(budget, config)?.0)));
            for &id in unit.kernels.iter().filter(|_| budget.arch.covers(unit.module.arch)) {
                if audit.applies(index, budget, symbol(id)) {
                    let breach = |&(figure, allowed): &(Figure, u64)| {
                        let used = figure.measure(unit, id, budget);
                        let keeps = |used| if figure == Figure::Occupancy { used >= allowed } else { used <= allowed };
                        let breach = || Breach { bound: (index, figure), kernel: Kernel::new(unit, id), used, allowed };
                        (!used.is_ok_and(keeps)).then(breach)
                    };
                    audit.breaches.extend(bounds.iter().flatten().filter_map(breach));
                } else if audit.candidates.len() < MAX_CANDIDATES {
                    audit.candidates.insert(symbol(id).into());
                }
            }
        }
        audit
    }

    fn applies(&mut self, index: usize, budget: &Budget, symbol: &str) -> bool {
        let matching = budget.kernel.0.iter().enumerate().filter(|(_, name)| name.0.matches(symbol));
        let matching: Vec<_> = matching.map(|(at, _)| at).chain(budget.kernel.0.is_empty().then_some(0)).collect();
        let applies = !matching.is_empty() && !budget.except.matches(symbol);
        self.used.extend(matching.into_iter().filter(|_| applies).map(|at| (index, at)));
        applies
    }

    pub fn extend(&mut self, other: Self) {
        self.breaches.extend(other.breaches);
        self.used.extend(other.used);
        self.candidates.extend(other.candidates);
    }
}

impl Breach {
    pub fn offence(&self) -> Offence {
        Offence {
            amount: self.used.ok(),
            allowed: Some(self.allowed),
            bytes_per_level: 0,
            ..Offence::of_kernel(Code::Budget, self.bound.1.key(), &self.kernel)
        }
    }

    /// How far it is from the budget, for ranking. An unknown figure is further than any.
    pub fn excess(&self) -> u64 {
        self.used.map_or(u64::MAX, |used| used.abs_diff(self.allowed))
    }

    fn place(&self, settings: &Settings) -> String {
        let arch = self.kernel.arch.map(|arch| format!(" on {arch}")).unwrap_or_default();
        format!("`{}`{arch}", settings.name(&self.kernel.symbol))
    }
}

/// The finding for breaches of one bound, the worst first.
pub fn finding(breaches: &[&Breach], config: &Config, settings: &Settings) -> Finding {
    let (worst, (index, figure)) = (breaches[0], breaches[0].bound);
    let budget = config.budgets()[index].get_ref();
    let (kernel, allowed) = (worst.place(settings), worst.allowed);
    let mut message = match worst.used {
        Ok(used) if figure == Figure::Occupancy => {
            format!("{kernel} {}, below its budget of {allowed}%", figure.phrase(used))
        }
        Ok(used) => format!("{kernel} {}, over its budget of {allowed}", figure.phrase(used)),
        Err(_) => {
            format!("the `{}` figure of {kernel} is unknown, so it can't keep its budget of {allowed}", figure.key())
        }
    };
    if breaches.len() > 1 {
        message += &format!(" (the worst of {})", words::count(breaches.len(), "kernel"));
    }
    let mut finding = Finding::new(Code::Budget, Severity::Error, message);
    finding.functions =
        breaches.iter().map(|it| it.kernel.symbol.clone()).collect::<BTreeSet<_>>().into_iter().collect();
    let label = |(_, place)| Label { place, text: "the budget".into(), inlined_at: Vec::new() };
    finding.labels.extend(figure.bound(budget, config).map(label));
    if breaches.len() > 1 {
        finding.note("kernels", listing(breaches, settings));
    }
    budget.reason.iter().for_each(|reason| finding.note("reason", &reason.0));
    match worst.used {
        Err(why) => finding.note("why", why),
        Ok(_) => {
            let (name, input) = (names::qualified_name(&worst.kernel.symbol), &worst.kernel.origin.input);
            let command = format!("custack resources {} --kernel {}", shell_quote(input), shell_quote(&name));
            finding.note("help", format!("`{command}` shows where it goes"));
        }
    }
    finding
}

fn listing(breaches: &[&Breach], settings: &Settings) -> String {
    let line = |breach: &&Breach| {
        format!("{:>7}  {}", breach.used.map_or("unknown".into(), |used| used.to_string()), breach.place(settings))
    };
    let more = (breaches.len() > MAX_LISTED).then(|| format!("and {} more", breaches.len() - MAX_LISTED));
    breaches.iter().take(MAX_LISTED).map(line).chain(more).collect::<Vec<_>>().join("\n")
}
