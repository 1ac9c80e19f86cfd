//! What became of the markers in the code.

use std::collections::BTreeMap;

use custack_analysis::AnalysedModule;
use custack_model::{Function, Marker, Module, ModuleKind, Statement, Unplaced, names};
use rustc_hash::FxHashSet;

/// The fate of each marker, by its function's qualified name and its line. One that is of use in any template instance,
/// object or architecture counts as used.
#[derive(Default)]
pub struct MarkerUse(BTreeMap<(String, u32), (MarkerFate, Statement)>);

/// What became of a marker. Where its copies differ, the first of these is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MarkerFate {
    /// The function has this many allocas, and its markers are not shown to cover them.
    TooFew(u32),
    /// Another linked object has a private function of that name without it.
    Ambiguous,
    /// Its function is in a class with no name of its own.
    UnnamedClass,
    /// It bounds or accepts something.
    Used,
    /// The function is not recursive.
    NoCycle,
    /// The function has no alloca.
    NoAlloca,
    /// The function has no finding of the code that it allows.
    NoFinding,
    /// The function was inlined, or is not used.
    NoCode,
}

impl MarkerUse {
    pub fn of(code: &AnalysedModule) -> Self {
        let mut usage = Self::default();
        if code.module.kind == ModuleKind::Undecoded {
            return usage;
        }
        let cycles = code.analysis.causes.iter().filter(|cause| cause.cycle.is_some());
        let recursive: FxHashSet<_> = cycles.flat_map(|cause| &cause.functions).collect();
        for (id, function) in code.module.iter() {
            for &marker in &function.markers {
                let fate = fate(&code.module, function, marker, recursive.contains(&id));
                usage.note(names::qualified_name(&function.symbol), marker, fate);
            }
        }
        for stray in &code.module.stray_markers {
            let fate = match stray.reason {
                Unplaced::NoCode => MarkerFate::NoCode,
                Unplaced::Ambiguous => MarkerFate::Ambiguous,
                Unplaced::UnnamedClass => MarkerFate::UnnamedClass,
            };
            usage.note(names::qualified_name(&stray.function), stray.marker, fate);
        }
        usage
    }

    pub fn note(&mut self, function: String, Marker { line, statement }: Marker, fate: MarkerFate) {
        let outcome = (fate, statement);
        self.0.entry((function, line)).and_modify(|known| *known = outcome.min(*known)).or_insert(outcome);
    }

    pub fn merge(&mut self, other: Self) {
        for (function, marker, fate) in other.into_markers() {
            self.note(function, marker, fate);
        }
    }

    pub fn into_markers(self) -> impl Iterator<Item = (String, Marker, MarkerFate)> {
        self.0.into_iter().map(|((function, line), (fate, statement))| (function, Marker { line, statement }, fate))
    }
}

fn fate(module: &Module, function: &Function, marker: Marker, is_recursive: bool) -> MarkerFate {
    match (marker.statement, function.frame.layout().alloca) {
        (Statement::MaxDepth(_) | Statement::MaxNesting(_), _) if !is_recursive => MarkerFate::NoCycle,
        (Statement::MaxAlloca(_), None) => MarkerFate::NoAlloca,
        (Statement::MaxAlloca(_), Some(alloca)) if module.marked_alloca(function).is_none() => {
            MarkerFate::TooFew(alloca.sites)
        }
        (Statement::Allow(_), _) => MarkerFate::NoFinding,
        _ => MarkerFate::Used,
    }
}
