//! Makes rows of analysed modules and of logs.

use std::sync::Arc;

use custack_analysis::occupancy::{Launch, Occupancy};
use custack_analysis::{AnalysedModule, Settings};
use custack_model::log::{Figures, Log, Record, Tool};
use custack_model::{
    Arch, CompilerStack, ConstantBanks, Frame, FunctionId, ImageLocation, ModuleKind, ModuleMemory, Resources, Variable,
};
use rustc_hash::FxHashSet;

use super::breakdown::Dissector;
use super::pool::is_clone;
use super::{Basis, ModuleRow, NamePool, NamedVariable, Report, Row};
use crate::Item;
use crate::findings::{NotAnalysed, words};

/// Makes the report of each item of the input, on any thread.
pub struct Collector<'s> {
    settings: &'s Settings,
    launch: Launch,
    /// The names in its rows.
    pub names: NamePool,
}

impl<'s> Collector<'s> {
    /// Kernels that `settings` names get a breakdown.
    pub fn new(settings: &'s Settings, launch: Launch) -> Self {
        Self { settings, launch, names: NamePool::new(settings) }
    }

    /// The report of one item, unsorted.
    pub fn part(&self, item: &Item) -> Report {
        let unreadable = |origin, arch, reason| Report {
            not_analysed: vec![NotAnalysed { origin, arch, reason, kernels: None }],
            ..Report::default()
        };
        match item {
            Item::Code(unit) => Report { fact_use: unit.analysis.fact_use.clone(), ..self.unit(unit) },
            Item::Log(origin, log) => self.log(log, &Arc::new(origin.clone())),
            Item::Unreadable(origin, arch, reason) => unreadable(origin.clone(), *arch, reason.clone()),
        }
    }

    /// The wanted kernels of a module, and the device functions that are worth a row.
    fn unit(&self, unit: &AnalysedModule) -> Report {
        let origins: Vec<_> = unit.origins.iter().cloned().map(Arc::new).collect();
        // A function's clones follow it.
        let originals: Vec<_> = unit.module.iter().filter(|(_, it)| !is_clone(&it.symbol)).map(|(id, _)| id).collect();
        let host = |id| originals.get(originals.binary_search(&id).err()?.checked_sub(1)?);
        let dissector = self.is_by_name().then(|| Dissector::new(unit, self));
        let reached = dissector.as_ref().map(|it| it.reached_from(&unit.kernels).into_iter().collect());
        let row = |id: FunctionId| Row {
            breakdown: dissector.as_ref().filter(|_| unit.module[id].is_kernel).map(|it| Box::new(it.breakdown(id))),
            cloned_into: host(id).map(|&host| self.names.get(&unit.module[host].symbol)),
            ..self.row(unit, id, origins[unit.module[id].object].clone())
        };
        let functions: Vec<_> =
            unit.kernels.iter().copied().chain(self.device_functions(unit, reached)).map(row).collect();
        if functions.is_empty() && self.is_by_name() {
            return Report::default();
        }
        let modules = unit.module.inventories.iter().zip(origins).map(|(inventory, origin)| ModuleRow {
            offset: origin.offset,
            origin,
            arch: unit.module.arch,
            memory: inventory.memory().clone(),
            variables: self.is_by_name().then(|| self.named(inventory.module_variables())),
        });
        Report { functions, modules: modules.collect(), ..Report::default() }
    }

    /// The same for a log, which doesn't say whose callee a device function is.
    fn log(&self, log: &Log, origin: &Arc<ImageLocation>) -> Report {
        let is_wanted = |record: &&Record| {
            let figures = [record.figures.frame_bytes, record.figures.spill_store_bytes];
            let is_notable = record.is_kernel || self.is_by_name() || figures.iter().any(|bytes| *bytes != Some(0));
            (is_notable || self.settings.all)
                && self.settings.wants_arch(record.arch)
                && self.settings.wants_kernel(&record.symbol)
        };
        let functions =
            log.records.iter().filter(is_wanted).map(|record| self.log_row(record, origin.clone())).collect();
        let modules = log.modules.iter().map(|figures| ModuleRow {
            origin: origin.clone(),
            offset: None,
            arch: None,
            memory: ModuleMemory { global_bytes: figures.global_bytes, constant_banks: banks(figures) },
            variables: None,
        });
        let note = (log.unattributed_lines > 0).then(|| {
            let lines = words::count(log.unattributed_lines as usize, "line");
            format!("a log has {lines} of figures that can't be tied to one function, as in a parallel build")
        });
        Report { functions, modules: modules.collect(), notes: Vec::from_iter(note), ..Report::default() }
    }

    fn is_by_name(&self) -> bool {
        !self.settings.kernels.is_empty()
    }

    /// Largest first.
    pub(super) fn named(&self, mut variables: Vec<Variable>) -> Vec<NamedVariable> {
        variables.sort_by(|one, other| (other.bytes, &one.symbol).cmp(&(one.bytes, &other.symbol)));
        let name =
            |Variable { symbol, storage, bytes }| NamedVariable { name: self.names.get(&symbol), storage, bytes };
        variables.into_iter().map(name).collect()
    }

    /// Those that take stack or spill, or with `all` each. Where kernels are named, only those `reached`.
    fn device_functions(
        &self,
        unit: &AnalysedModule,
        reached: Option<FxHashSet<FunctionId>>,
    ) -> impl Iterator<Item = FunctionId> {
        let wanted = unit.module.iter().filter(move |(id, function)| {
            let is_defined = match function.frame {
                Frame::External | Frame::Driver => false,
                Frame::Unread => unit.module.kind == ModuleKind::Undecoded,
                Frame::Known(_) | Frame::NotUnderstood(_) => true,
            };
            let Resources { frame_bytes, spill_store_bytes, .. } = function.resources;
            let takes_stack =
                frame_bytes.max(spill_store_bytes) > Some(0) || function.frame.layout() != Default::default();
            !function.is_kernel
                && is_defined
                && (takes_stack || self.settings.all)
                && reached.as_ref().map_or_else(|| self.settings.wants_kernel(&function.symbol), |it| it.contains(id))
        });
        wanted.map(|(id, _)| id)
    }

    fn row(&self, unit: &AnalysedModule, id: FunctionId, origin: Arc<ImageLocation>) -> Row {
        let (module, function) = (&unit.module, &unit.module[id]);
        let stack_bytes = unit.analysis.bound(id);
        let is_read = module.kind != ModuleKind::Undecoded;
        let has_cause = || unit.analysis.causes_of(id).iter().any(|&at| !unit.analysis.causes[at].unstated.is_empty());
        Row {
            origin,
            name: self.names.function(&function.symbol),
            arch: module.arch,
            kernel: function.is_kernel,
            cloned_into: None,
            basis: match module.kind {
                ModuleKind::Linked => Basis::Linked,
                ModuleKind::Relocatable => Basis::Relocatable,
                ModuleKind::Ptx => Basis::Ptx,
                _ => Basis::Undecoded,
            },
            resources: function.resources.clone(),
            stack_bytes,
            least_stack_bytes: (stack_bytes.is_none() && is_read).then(|| unit.analysis.need(id).min_bytes),
            compiler_stack_bytes: function.compiler_stack.bytes(),
            unbounded: match module.kind {
                ModuleKind::Undecoded => function.compiler_stack == CompilerStack::Unknown,
                ModuleKind::Ptx => has_cause(),
                _ => stack_bytes.is_none(),
            },
            occupancy: self.occupancy(function.is_kernel, module.arch, &function.resources),
            module: (function.object < module.inventories.len()).then_some(function.object),
            breakdown: None,
        }
    }

    fn log_row(&self, record: &Record, origin: Arc<ImageLocation>) -> Row {
        let figures = &record.figures;
        let is_nvlink = record.tool == Tool::Nvlink;
        let mut resources = Resources {
            registers: figures.registers,
            frame_bytes: figures.frame_bytes.map(u64::from),
            spill_store_bytes: figures.spill_store_bytes.map(u64::from),
            spill_load_bytes: figures.spill_load_bytes.map(u64::from),
            shared_bytes: figures.shared_bytes.map(u64::from),
            local_bytes: figures.local_bytes.map(u64::from),
            constant_banks: banks(figures),
            barriers: figures.barriers,
            ..Resources::default()
        };
        if let Some(arch) = record.arch.filter(|_| is_nvlink) {
            resources.note_linked(arch);
        }
        // ptxas leaves a figure of 0 out of its line with the registers.
        let launched = Resources { shared_bytes: resources.shared_bytes.or(Some(0)), ..resources.clone() };
        let unbounded = record.warnings > 0;
        Row {
            origin,
            name: self.names.get(&record.symbol),
            arch: record.arch,
            kernel: record.is_kernel,
            cloned_into: None,
            basis: if is_nvlink { Basis::NvlinkLog } else { Basis::PtxasLog },
            stack_bytes: None,
            least_stack_bytes: figures.stack_bytes.max(figures.frame_bytes).filter(|_| unbounded).map(u64::from),
            compiler_stack_bytes: figures.stack_bytes.filter(|_| !unbounded).map(u64::from),
            unbounded,
            occupancy: self.occupancy(record.is_kernel, record.arch, &launched),
            resources,
            module: None,
            breakdown: None,
        }
    }

    fn occupancy(&self, is_kernel: bool, arch: Option<Arch>, resources: &Resources) -> Option<Box<Occupancy>> {
        Occupancy::of(arch.filter(|_| is_kernel)?, resources, self.launch).map(Box::new)
    }

    pub(super) fn launch(&self) -> Launch {
        self.launch
    }
}

fn banks(figures: &Figures) -> ConstantBanks {
    figures.constant_banks.iter().map(|&(bank, bytes)| (bank, bytes.into())).collect()
}
