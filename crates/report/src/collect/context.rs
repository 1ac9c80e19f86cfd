//! Copies functions, causes and paths out of an analysed module.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use custack_analysis::{AnalysedModule, CauseKind, CauseSet, Evidence, PlainDeletions, ResolvedCall};
use custack_model::names::{Pattern, SubjectNames};
use custack_model::{ClaimKind, Frame, FunctionId, ImageLocation, ModuleKind, Provenance, SourceLine, names};
use rustc_hash::FxHashMap;

use crate::causes::Causes;
use crate::depth::Depth;
use crate::diagnostic::{Label, PathStep};
use crate::name::{self, Name, NamePool};
use crate::options::Options;
use crate::policy::PolicyUse;
use crate::record::{Basis, Cause, FunctionRecord, Suppression};
use crate::witness::Witness;

/// The lines that are given for one step of a path.
const MAX_CALL_SITES: usize = 3;

/// One analysed module, with what its records share.
pub struct Context<'c> {
    pub code: &'c AnalysedModule<'c>,
    pub options: &'c Options,
    pub names: &'c NamePool,
    /// By object.
    pub locations: Vec<Arc<ImageLocation>>,
    provenance: Arc<Provenance>,
    subjects: SubjectNames<'c>,
    deletions: OnceCell<PlainDeletions>,
    /// These two go by the index of the cause in the analysis. A cause is copied when a record first reaches it.
    causes: Vec<OnceCell<Arc<Cause>>>,
    suppressions: Vec<Vec<Suppression>>,
    cause_sets: RefCell<FxHashMap<CauseSet, Arc<Causes>>>,
}

impl<'c> Context<'c> {
    pub fn new(code: &'c AnalysedModule, options: &'c Options, names: &'c NamePool, usage: &mut PolicyUse) -> Self {
        let causes = &code.analysis.causes;
        let suppressions = |cause| options.policy.as_ref().map(|policy| usage.suppress_cause(policy, code, cause));
        Self {
            code,
            options,
            names,
            locations: code.origins.iter().cloned().map(Arc::new).collect(),
            provenance: Arc::new(code.provenance.clone()),
            subjects: SubjectNames::new(&code.module.functions),
            deletions: OnceCell::new(),
            causes: vec![OnceCell::new(); causes.len()],
            suppressions: causes.iter().map(suppressions).map(Option::unwrap_or_default).collect(),
            cause_sets: RefCell::default(),
        }
    }

    pub fn name(&self, function: FunctionId) -> Arc<Name> {
        self.names.function(&self.code.module[function].symbol)
    }

    /// Copies of one function, in several kernels or objects, count as one.
    pub fn originals(&self, functions: &[FunctionId]) -> Vec<Arc<Name>> {
        let original = |&id: &FunctionId| self.names.get(names::strip_clone_prefix(&self.code.module[id].symbol));
        let mut names = functions.iter().map(original).collect();
        name::sort_and_dedup(&mut names);
        names
    }

    pub fn cause(&self, index: usize) -> &Arc<Cause> {
        self.causes[index].get_or_init(|| {
            let cause = &self.code.analysis.causes[index];
            let level = |cycle| self.code.analysis.need(cause.functions[0]).bytes_per_level_of(cycle);
            Arc::new(Cause {
                kind: cause.kind,
                functions: self.originals(&cause.functions),
                unstated: self.originals(&cause.unstated),
                remedies: cause.unstated.iter().map(|&function| self.remedy(cause, function)).collect(),
                cycle: cause.cycle,
                depth: Depth::of(cause, |id| self.name(id)),
                bytes_per_level: cause.cycle.and_then(level).unwrap_or(0),
                suppressions: self.suppressions[index].clone(),
            })
        })
    }

    fn causes_of(&self, function: FunctionId) -> Arc<Causes> {
        let analysis = &self.code.analysis;
        let copy =
            || Causes::new(analysis.causes_of(function).iter().map(|&index| self.cause(index).clone()).collect());
        self.cause_sets.borrow_mut().entry(analysis.cause_set(function)).or_insert_with(|| Arc::new(copy())).clone()
    }

    fn remedy(&self, cause: &custack_analysis::Cause, id: FunctionId) -> (ClaimKind, String) {
        let module = &self.code.module;
        let function = &module[id];
        let name = self.subjects.of(&function.symbol, self.name(id).qualified());
        let as_compiled_if = |is_needed, name: String| if is_needed { name + Pattern::AS_COMPILED } else { name };
        let outlasts_source = function.is_deleting_destructor()
            && self.deletions.get_or_init(|| PlainDeletions::new(&module.functions)).excludes(function);
        match cause.kind {
            _ if cause.nested.binary_search(&id).is_ok() => {
                (ClaimKind::Nesting, as_compiled_if(outlasts_source, names::own_name(&function.symbol)))
            }
            CauseKind::Recursion | CauseKind::IndirectRecursion => {
                (ClaimKind::Depth, as_compiled_if(outlasts_source, name))
            }
            CauseKind::Alloca => (ClaimKind::Alloca, name + Pattern::AS_COMPILED),
            CauseKind::NoTarget => (ClaimKind::Calls, name + Pattern::AS_COMPILED),
            _ => (ClaimKind::Frame, name),
        }
    }

    /// The record of a function, without the parts that are there on request.
    pub fn record(&self, id: FunctionId) -> FunctionRecord {
        let AnalysedModule { module, analysis, .. } = self.code;
        let function = &module[id];
        let reserved_at_launch = if function.is_kernel { self.code.reserved_at_launch(id) } else { 0 };
        let usage = analysis.need(id);
        FunctionRecord {
            location: self.locations[function.object].clone(),
            name: self.name(id),
            arch: module.arch,
            basis: match module.kind {
                ModuleKind::Linked => Basis::Linked,
                ModuleKind::Relocatable => Basis::Relocatable,
                ModuleKind::Ptx => Basis::Ptx,
                _ => Basis::Undecoded,
            },
            provenance: self.provenance.clone(),
            is_kernel: function.is_kernel,
            compiler_stack: function.compiler_stack,
            stack_bytes: analysis.bound(id),
            usage_without_proofs: Some(analysis.need_without_proofs(id)).filter(|it| *it != usage).map(Box::new),
            usage,
            reserved_at_launch,
            available_bytes: reserved_at_launch.max(self.options.settings.limit()),
            causes: self.causes_of(id),
            resources: function.resources.clone(),
            markers: function.markers.clone().into(),
            cloned_into: None,
            occupancy: None,
            module: None,
            breakdown: None,
            call_graph: None,
        }
    }

    pub fn label(&self, function: FunctionId, address: u64) -> Option<Label> {
        let AnalysedModule { module, provenance, .. } = self.code;
        let mut lines = module.locate(function, address).into_iter();
        let place = lines.next()?;
        let inlined_at: Vec<_> = lines.collect();
        let written_at = std::fs::metadata(&*self.code.origin(function).input).and_then(|file| file.modified()).ok();
        // ptxas takes the stamps from the files that PTX names, so where custack ran it they prove nothing.
        let stamps = module.source_maps.get(module[function].object).filter(|_| !provenance.is_jit);
        let witness = |line: &SourceLine| Witness {
            stamp: stamps.and_then(|map| map.stamp(&line.file)),
            written_at,
            is_own_build: !self.options.is_for_whole_program(),
        };
        let witnesses = std::iter::once(&place).chain(&inlined_at).map(witness).collect();
        Some(Label { place, inlined_at, callee: None, witnesses })
    }

    pub fn call_label(&self, call: ResolvedCall) -> Option<Label> {
        let label = self.label(call.caller, self.code.module[call.caller].calls[call.call].address)?;
        Some(Label { callee: Some(self.name(call.callee)), ..label })
    }

    /// The line of a call. Where it is indirect, also those of the caller's other calls that can go to the same callee.
    fn call_sites(&self, call: ResolvedCall) -> Vec<SourceLine> {
        let AnalysedModule { module, analysis, .. } = self.code;
        let mut calls = vec![call];
        if call.evidence != Evidence::Direct {
            let is_alike = |other: &ResolvedCall| {
                other.callee == call.callee && other.evidence.likelihood() <= call.evidence.likelihood()
            };
            calls.extend(analysis.hops(call.caller).into_iter().filter(is_alike));
        }
        let line = |call: ResolvedCall| {
            let mut lines = module.locate(call.caller, module[call.caller].calls[call.call].address);
            // The outermost line is the caller's own. In a library's kernel it is the user's functor that matters.
            lines
                .iter()
                .rposition(|line| !line.is_in_library())
                .map(|own| lines.swap_remove(own))
                .or_else(|| lines.pop())
        };
        calls.into_iter().filter_map(line).collect::<BTreeSet<_>>().into_iter().take(MAX_CALL_SITES).collect()
    }

    /// `start`, and the callee of each of `calls`.
    pub fn path(&self, start: FunctionId, calls: &[ResolvedCall]) -> Vec<PathStep> {
        let AnalysedModule { module, analysis, .. } = self.code;
        let (mut steps, mut depth) = (Vec::new(), 0_u64);
        for id in std::iter::once(start).chain(calls.iter().map(|call| call.callee)) {
            let (growth, onward) = (analysis.growth(id, depth), calls.get(steps.len()));
            depth = depth.saturating_add(growth);
            steps.push(PathStep {
                name: self.name(id),
                frame_bytes: (module[id].frame != Frame::External).then_some(growth),
                call_sites: onward.map(|&call| self.call_sites(call)).unwrap_or_default(),
                is_indirect: onward.is_some_and(|call| call.evidence != Evidence::Direct),
            });
        }
        steps
    }
}
