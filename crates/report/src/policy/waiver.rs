//! What the exceptions and the `CUSTACK_ALLOW` markers accept.

use std::collections::BTreeSet;

use custack_analysis::{AnalysedModule, Cause, CauseKind, Evidence};
use custack_model::{Arch, FunctionId, ImageLocation, Marker, Statement, names};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::Config;
use crate::findings::{Code, Kernel, NotAnalysed};

/// What accepts a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grounds {
    /// The exception at this index.
    Exception(usize),
    /// A marker in the function of this qualified name.
    Marker(String, Marker),
}

/// What is accepted of one kernel in one image.
#[derive(Default, PartialEq)]
struct OfKernel {
    /// For each of its causes, in order. A cause with no grounds is not accepted.
    causes: Vec<Vec<Grounds>>,
    /// The markers in the kernel itself.
    markers: Vec<Marker>,
}

/// What must be settled while an image's call graph is at hand.
#[derive(Default)]
pub struct Waivers {
    kernels: FxHashMap<(ImageLocation, String, Option<Arch>), OfKernel>,
    /// Every `CUSTACK_ALLOW`, and whether the function that it was written in has code of its own.
    pub markers: BTreeSet<(Grounds, bool)>,
    /// The grounds that match something.
    pub used: BTreeSet<Grounds>,
    /// The symbols that an exception could name.
    pub at_fault: BTreeSet<String>,
}

fn covers(allowed: &str, code: Code) -> bool {
    allowed == code.as_str() || (allowed == Code::Recursion.as_str() && code == Code::IndirectRecursion)
}

fn is_allow(marker: &Marker) -> bool {
    matches!(marker.statement, Statement::Allow(_))
}

fn marker_in(symbol: &str, marker: Marker) -> Grounds {
    Grounds::Marker(names::qualified_name(symbol), marker)
}

fn grounds(config: &Config, code: Code, symbol: &str, markers: &[Marker], arch: Option<Arch>) -> Vec<Grounds> {
    let exceptions = config.exceptions().iter().map(|entry| entry.get_ref()).enumerate().filter(|(_, entry)| {
        covers(entry.finding.as_str(), code)
            && entry.arch.covers(arch)
            && entry.function.as_ref().is_some_and(|name| name.0.matches(symbol))
    });
    let markers =
        markers.iter().filter(|it| matches!(it.statement, Statement::Allow(allowed) if covers(allowed, code)));
    exceptions.map(|(index, _)| Grounds::Exception(index)).chain(markers.map(|&it| marker_in(symbol, it))).collect()
}

impl Waivers {
    pub fn of(unit: &AnalysedModule, config: &Config) -> Self {
        let AnalysedModule { module, analysis, .. } = unit;
        let mut waivers = Self::default();
        for function in &module.functions {
            let allows = function.markers.iter().filter(|marker| is_allow(marker));
            waivers.markers.extend(allows.map(|&marker| (marker_in(&function.symbol, marker), true)));
        }
        let strays = module.stray_markers.iter().filter(|stray| is_allow(&stray.marker));
        waivers.markers.extend(strays.map(|stray| (marker_in(&stray.function, stray.marker), false)));
        if waivers.markers.is_empty() && config.exceptions().is_empty() {
            return waivers;
        }
        let by_cause: Vec<_> = analysis.causes.iter().map(|cause| waivers.accept(unit, cause, config)).collect();
        for &id in &unit.kernels {
            let causes: Vec<_> = analysis.causes_of(id).into_iter().map(|index| by_cause[index].clone()).collect();
            if !causes.is_empty() || !module[id].markers.is_empty() {
                let key = (unit.origin(id).clone(), module[id].symbol.to_string(), module.arch);
                waivers.add(key, OfKernel { causes, markers: module[id].markers.clone() });
            }
        }
        waivers
    }

    fn add(&mut self, key: (ImageLocation, String, Option<Arch>), kernel: OfKernel) {
        match self.kernels.get_mut(&key) {
            // Namesakes in one archive can't be told apart, so neither may pass on the other's grounds.
            Some(namesake) if *namesake != kernel => *namesake = OfKernel::default(),
            _ => drop(self.kernels.insert(key, kernel)),
        }
    }

    pub fn extend(&mut self, other: Self) {
        other.kernels.into_iter().for_each(|(key, kernel)| self.add(key, kernel));
        self.markers.extend(other.markers);
        self.used.extend(other.used);
        self.at_fault.extend(other.at_fault);
    }

    /// The grounds on which all of `cause` is accepted.
    fn accept(&mut self, unit: &AnalysedModule, cause: &Cause, config: &Config) -> Vec<Grounds> {
        let (mut all, mut rest) = (BTreeSet::new(), Vec::new());
        for &id in &cause.functions {
            let function = &unit.module[id];
            let own = grounds(config, cause.kind.into(), &function.symbol, &function.markers, unit.module.arch);
            if own.is_empty() && unit.analysis.stated_depth(id).is_none() {
                rest.push(id);
            }
            all.extend(own);
            self.at_fault.insert(names::strip_clone_prefix(&function.symbol).into());
        }
        self.used.extend(all.iter().cloned());
        if all.is_empty() || still_cycles(unit, cause, &rest) { Vec::new() } else { all.into_iter().collect() }
    }

    fn of_kernel(&self, kernel: &Kernel) -> Option<&OfKernel> {
        self.kernels.get(&(kernel.origin.clone(), kernel.symbol.clone(), kernel.arch))
    }

    /// The grounds for the cause at this index among the kernel's.
    pub fn for_cause(&self, kernel: &Kernel, index: usize) -> Vec<Grounds> {
        self.of_kernel(kernel).and_then(|own| own.causes.get(index)).cloned().unwrap_or_default()
    }

    /// The grounds for a finding whose subject is the kernel itself.
    pub fn for_kernel(&mut self, kernel: &Kernel, code: Code, config: &Config) -> Vec<Grounds> {
        let markers = self.of_kernel(kernel).map_or(&[][..], |own| &own.markers);
        let grounds = grounds(config, code, &kernel.symbol, markers, kernel.arch);
        self.used.extend(grounds.iter().cloned());
        self.at_fault.insert(kernel.symbol.clone());
        grounds
    }

    /// The grounds for leaving an image unanalysed.
    pub fn for_image(&mut self, image: &NotAnalysed, config: &Config) -> Vec<Grounds> {
        let matching = config.exceptions().iter().map(|entry| entry.get_ref()).enumerate().filter(|(_, entry)| {
            entry.arch.covers(image.arch) && entry.input.as_ref().is_some_and(|glob| glob.matches(&image.origin))
        });
        let grounds: Vec<_> = matching.map(|(index, _)| Grounds::Exception(index)).collect();
        self.used.extend(grounds.iter().cloned());
        grounds
    }
}

/// Whether the sorted functions `rest` have a cycle of the cause's kind among themselves.
///
/// Allowing a function accepts the cycles through it, and not others that merely touch them.
fn still_cycles(unit: &AnalysedModule, cause: &Cause, rest: &[FunctionId]) -> bool {
    let through_pointers = cause.kind == CauseKind::IndirectRecursion;
    let mut graph = DiGraph::<(), bool>::new();
    let nodes: Vec<NodeIndex> = rest.iter().map(|_| graph.add_node(())).collect();
    for (&caller, &from) in rest.iter().zip(&nodes) {
        for hop in unit.analysis.hops(caller) {
            let is_pointer = hop.evidence != Evidence::Direct;
            if let (Ok(to), true) = (rest.binary_search(&hop.callee), through_pointers || !is_pointer) {
                graph.add_edge(from, nodes[to], is_pointer);
            }
        }
    }
    let components = kosaraju_scc(&graph).into_iter().enumerate();
    let component: FxHashMap<_, _> =
        components.flat_map(|(index, members)| members.into_iter().map(move |node| (node, index))).collect();
    graph
        .raw_edges()
        .iter()
        .any(|call| call.weight == through_pointers && component[&call.source()] == component[&call.target()])
}
