//! The depth and alloca markers that bound nothing.

use std::collections::BTreeMap;

use custack_analysis::AnalysedModule;
use custack_model::names::{self, printable};
use custack_model::{Function, Marker, ModuleKind, Statement, Unplaced};
use rustc_hash::FxHashSet;

use super::words;

/// What became of the markers in the input.
///
/// One that is of use in any template instance, object or architecture counts as used.
#[derive(Clone, Debug, Default)]
pub struct MarkerUse(BTreeMap<Place, (Fate, Statement)>);

/// A function's template, and the line in it.
type Place = (String, u32);

/// From the most telling to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    TooFew { allocas: u32 },
    Ambiguous,
    Used,
    NoCycle,
    NoAlloca,
    NoCode,
}

impl MarkerUse {
    pub(super) fn of(unit: &AnalysedModule) -> Self {
        let mut usage = Self::default();
        if unit.module.kind == ModuleKind::Undecoded {
            return usage;
        }
        let cycles = unit.analysis.causes.iter().filter(|cause| cause.cycle.is_some());
        let recursive: FxHashSet<_> = cycles.flat_map(|cause| &cause.functions).collect();
        for (id, function) in unit.module.iter() {
            for &marker in &function.markers {
                usage.note(&function.symbol, marker, fate(function, marker, recursive.contains(&id)));
            }
        }
        for stray in &unit.module.stray_markers {
            let fate = if stray.reason == Unplaced::Ambiguous { Fate::Ambiguous } else { Fate::NoCode };
            usage.note(&stray.function, stray.marker, fate);
        }
        usage
    }

    fn note(&mut self, symbol: &str, Marker { line, statement }: Marker, fate: Fate) {
        // Whether an allowance is of use is for the policy to say.
        if !matches!(statement, Statement::Allow(_)) {
            self.insert((names::qualified_name(symbol), line), (fate, statement));
        }
    }

    fn insert(&mut self, place: Place, outcome: (Fate, Statement)) {
        self.0.entry(place).and_modify(|known| *known = outcome.min(*known)).or_insert(outcome);
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(place, outcome)| self.insert(place, outcome));
    }

    /// A sentence for each marker that bounds nothing.
    pub fn unused(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|((function, line), (fate, statement))| {
            let why = match *fate {
                Fate::Used => return None,
                Fate::TooFew { allocas } => format!(
                    "the function's code has {}, perhaps from a function that was inlined, and each needs a marker",
                    words::count(allocas as usize, "alloca")
                ),
                Fate::Ambiguous => "another linked object has a private function of that name without it".into(),
                Fate::NoCycle => "the function is not recursive in this build".into(),
                Fate::NoAlloca => "the function's frame has a fixed size in this build".into(),
                Fate::NoCode => "the function was inlined, or is not used".into(),
            };
            Some(format!("{statement} in `{}`, line {line}, matches nothing: {why}", printable(function)))
        })
    }
}

fn fate(function: &Function, marker: Marker, is_recursive: bool) -> Fate {
    match (marker.statement, function.frame.layout().alloca) {
        (Statement::MaxDepth(_), _) if !is_recursive => Fate::NoCycle,
        (Statement::MaxAlloca(_), None) => Fate::NoAlloca,
        (Statement::MaxAlloca(_), Some(alloca)) if function.marked_alloca().is_none() => {
            Fate::TooFew { allocas: alloca.sites }
        }
        _ => Fate::Used,
    }
}
