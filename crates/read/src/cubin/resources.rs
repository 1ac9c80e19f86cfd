//! The figures of a cubin that no stack bound depends on. They are read only when they are wanted.

use std::cell::OnceCell;
use std::ops::Range;

use custack_model::{
    Arch, ConstantBanks, Frame, FrameLayout, Function, Inventory, LocalAccess, Module, ModuleMemory, Resources,
    Storage, Variable,
};
use rustc_hash::FxHashMap;

use super::data::bank_of;
use super::elf::{Elf, Section, Symbol, words};
use super::section::CodeSection;
use super::{Cubin, Error, address, attributes, section_of};
use crate::ptx::SharedVariables;
use crate::sass::{Code, local};

/// The release, times ten, from which ptxas is known to mark each spill.
const MARKS_SPILLS: u32 = 129;
/// The kind of annotation that marks one.
const SPILL_REFILL: u32 = 1;

/// What a section of data takes room in.
#[derive(Clone, Copy)]
enum Room {
    Shared,
    Local,
    Bank(u32),
    Global,
}

/// What the sections that belong to one function, or to the module, add up to.
#[derive(Clone, Default)]
struct Totals {
    shared: u64,
    local: u64,
    global: u64,
    banks: ConstantBanks,
}

/// Fills in the [`Resources`] and the [`Inventory`] of `module`, which [`read`](super::read) made of the same bytes.
///
/// `ptx` gives the PTX that came with the cubin. It is called only for the names of shared variables.
pub fn read_resources<'a>(
    bytes: &'a [u8],
    ptx: impl Fn() -> Option<Vec<u8>> + 'a,
    module: &mut Module<'a>,
) -> Result<(), Error> {
    let cubin = Cubin::parse(bytes)?;
    let arch = module.arch.unwrap_or_else(|| cubin.elf.arch());
    let starts = module.functions.iter().map(|function| function.address).collect();
    let (memory, by_owner, declared) = Default::default();
    let mut stock = Stock { cubin, arch, starts, memory, by_owner, ptx: Box::new(ptx), declared };
    let mut totals = stock.totals();
    for group in module.functions.chunk_by_mut(|one, next| section_of(one.address) == section_of(next.address)) {
        let index = section_of(group[0].address);
        let Some(section) = stock.elf().section(index).filter(|_| index != 0) else { continue };
        stock.fill_section(section, std::mem::take(&mut totals[index]), &mut group[0].resources);
        stock.fill_spills(section, group);
        // What is recorded for a clone is 0, or its kernel's total.
        for clone in &mut group[1..] {
            let moves = matches!(clone.frame, Frame::Known(_)).then(|| clone.frame.layout());
            clone.resources.frame_bytes = moves.map(frame_as_ptxas_counts);
        }
    }
    let Totals { global, banks, .. } = totals.into_iter().next().unwrap_or_default();
    stock.memory = ModuleMemory { global_bytes: Some(global), constant_banks: banks };
    module.inventories.push(Box::new(stock));
    Ok(())
}

/// A cubin's [`Inventory`].
struct Stock<'a> {
    cubin: Cubin<'a>,
    arch: Arch,
    /// The address of each function, sorted.
    starts: Vec<u64>,
    memory: ModuleMemory,
    /// The named variables, by the code section that they belong to or 0.
    by_owner: OnceCell<FxHashMap<usize, Vec<Variable>>>,
    ptx: Box<dyn Fn() -> Option<Vec<u8>> + 'a>,
    declared: OnceCell<SharedVariables>,
}

impl Inventory for Stock<'_> {
    fn memory(&self) -> &ModuleMemory {
        &self.memory
    }

    fn module_variables(&self) -> Vec<Variable> {
        self.variables_of(0).filter(|variable| variable.storage != Storage::Shared).collect()
    }

    fn shared_variables(&self, kernel: &Function) -> Vec<Variable> {
        let owned = self.variables_of(section_of(kernel.address));
        let named: Vec<_> = owned.filter(|variable| variable.storage == Storage::Shared).collect();
        let total = kernel.resources.declared_shared_bytes().unwrap_or(0);
        if !named.is_empty() || total == 0 {
            return named;
        }
        let declared = self.declared.get_or_init(|| SharedVariables::read(&self.ptx_text())).of(&kernel.symbol);
        // PTX for another architecture can declare other sizes, and ptxas can drop a variable.
        let sum = declared.iter().map(|variable| variable.bytes).fold(0, u64::saturating_add);
        if sum <= total { declared } else { Vec::new() }
    }

    fn local_accesses(&self, function: &Function) -> Option<Vec<LocalAccess>> {
        let section = self.elf().section(section_of(function.address))?;
        let code = self.code(section)?;
        let range = self.extent(section, function.address, code)?;
        let marked = self.marked_spills(section);
        let spills = marked.as_deref().map(|marked| within(marked, &range));
        let surroundings = CodeSection::new(&self.cubin, section.index, code, Vec::new());
        let mut accesses = local::accesses(code, range, function.is_kernel, spills, &surroundings);
        accesses.iter_mut().for_each(|access| access.address = address(section.index, access.address as u32));
        Some(accesses)
    }
}

impl<'a> Stock<'a> {
    fn elf(&self) -> &Elf<'a> {
        &self.cubin.elf
    }

    fn room(&self, section: Section<'a>) -> Option<Room> {
        if !section.is_loaded() || section.is_code() {
            return None;
        }
        match self.elf().section_name_onward(section) {
            name if name.starts_with(b".nv.shared.") => Some(Room::Shared),
            name if name.starts_with(b".nv.local.") => Some(Room::Local),
            name if name.starts_with(b".nv.global") => Some(Room::Global),
            name => bank_of(name).map(|bank| Room::Bank(bank.into())),
        }
    }

    fn variables_of(&self, owner: usize) -> impl Iterator<Item = Variable> {
        let read = || {
            let mut by_owner = FxHashMap::<_, Vec<_>>::default();
            let symbols = self.elf().symbols().filter(|symbol| symbol.is_variable() && symbol.size > 0);
            for (owner, variable) in symbols.filter_map(|symbol| self.variable(symbol)) {
                by_owner.entry(owner).or_default().push(variable);
            }
            by_owner
        };
        self.by_owner.get_or_init(read).get(&owner).into_iter().flatten().cloned()
    }

    fn variable(&self, symbol: Symbol<'a>) -> Option<(usize, Variable)> {
        let section = self.elf().section(symbol.section)?;
        let storage = match self.room(section)? {
            Room::Shared => Storage::Shared,
            Room::Bank(_) => Storage::Constant,
            Room::Global => Storage::Global,
            Room::Local => return None,
        };
        let name = self.elf().name(symbol);
        // ptxas calls a function's own variable `$__NAME__LINE`.
        let own = name.strip_prefix("$__").and_then(|rest| rest.rsplit_once("__")).map_or(&*name, |(own, _)| own);
        Some((section.owner(), Variable { symbol: own.into(), storage, bytes: symbol.size }))
    }

    /// `-lineinfo` keeps the very PTX that was compiled, with a NUL at the end of each line.
    fn ptx_text(&self) -> Vec<u8> {
        let as_text = |lines: &[u8]| lines.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }).collect();
        self.elf().named(".nv_debug_ptx_txt").map(as_text).or_else(&self.ptx).unwrap_or_default()
    }

    /// By the index of the code section that owns them, with the module's at 0.
    fn totals(&self) -> Vec<Totals> {
        let mut all = vec![Totals::default(); self.elf().sections().count()];
        for section in self.elf().sections() {
            let (Some(room), Some(totals)) = (self.room(section), all.get_mut(section.owner())) else { continue };
            match room {
                Room::Shared => totals.shared = totals.shared.saturating_add(section.size()),
                Room::Local => totals.local = totals.local.saturating_add(section.size()),
                Room::Global => totals.global = totals.global.saturating_add(section.size()),
                Room::Bank(bank) => totals.banks.add(bank, section.size()),
            }
        }
        all
    }

    /// Gives the first function of a code section the figures that are recorded for the section.
    fn fill_section(&self, section: Section<'a>, totals: Totals, resources: &mut Resources) {
        resources.registers = resources.registers.or(Some(section.registers()).filter(|&count| count > 0));
        resources.barriers = Some(section.barriers());
        resources.shared_bytes = Some(totals.shared);
        resources.local_bytes = Some(totals.local);
        resources.constant_banks = totals.banks;
        if !self.elf().is_relocatable() {
            resources.note_linked(self.arch);
        }
        for (attribute, data) in attributes::records(self.elf().attributes(section.index)) {
            let byte = data.first().map_or(0, |&byte| u32::from(byte));
            match attribute {
                attributes::BARRIERS => resources.barriers = Some(byte),
                attributes::VIRTUAL_RESOURCES => resources.virtual_resources = byte,
                attributes::MAX_THREADS | attributes::REQUIRED_THREADS => {
                    resources.launch_bound = Some(words(data).fold(1, u32::saturating_mul)).filter(|&bound| bound > 0);
                }
                _ => {}
            }
        }
    }

    /// Counts the spills of the functions of one section. They stay unknown where spills may be there unmarked.
    fn fill_spills(&self, section: Section<'a>, functions: &mut [Function]) {
        // A kernel's clones may keep their data in its frame, so only the whole section can be frameless.
        let is_frameless = functions.iter().all(|function| match function.frame {
            Frame::Known(moves) => moves == FrameLayout::default(),
            Frame::Unread => function.resources.frame_bytes == Some(0) && function.compiler_stack.bytes() == Some(0),
            _ => false,
        });
        let marked = if is_frameless { None } else { self.marked_spills(section) };
        for function in functions {
            let count = || {
                let code = self.code(section)?;
                let range = self.extent(section, function.address, code)?;
                let spills = marked.as_deref().map(|marked| within(marked, &range));
                local::spill_bytes(code, range, function.is_kernel, spills)
            };
            let bytes = if is_frameless { Some((0, 0)) } else { count() };
            (function.resources.spill_store_bytes, function.resources.spill_load_bytes) = bytes.unzip();
        }
    }

    /// The offsets of a section's spills, sorted. `None` where its toolkit may not have marked them.
    fn marked_spills(&self, section: Section<'a>) -> Option<Vec<u32>> {
        let records = self.elf().attributes(section.index);
        let mut offsets = Vec::new();
        for data in attributes::of(records, attributes::ANNOTATIONS) {
            let mut words = words(data);
            while let (Some(SPILL_REFILL), Some(offset)) = (words.next(), words.next()) {
                offsets.push(offset);
            }
        }
        offsets.sort_unstable();
        let release = || attributes::of(records, attributes::CUDA_API_VERSION).flat_map(words).next();
        (!offsets.is_empty() || release() >= Some(MARKS_SPILLS)).then_some(offsets)
    }

    fn code(&self, section: Section<'a>) -> Option<Code<'a>> {
        Code::new(self.elf().data(section).ok().filter(|_| section.is_code())?, self.arch)
    }

    /// The offsets of the function that starts at `start`.
    fn extent(&self, section: Section<'a>, start: u64, code: Code) -> Option<Range<u32>> {
        let next = self.starts.get(self.starts.partition_point(|&other| other <= start));
        let end = next.filter(|&&next| section_of(next) == section.index).map_or(section.size(), |&next| next);
        Some(start as u32..end as u32).filter(|range| code.holds(range))
    }
}

fn within<'o>(offsets: &'o [u32], range: &Range<u32>) -> &'o [u32] {
    let position = |bound: u32| offsets.partition_point(|&offset| offset < bound);
    &offsets[position(range.start)..position(range.end)]
}

/// ptxas adds the most that a realignment can take, given that the stack pointer is a multiple of 8.
fn frame_as_ptxas_counts(moves: FrameLayout) -> u64 {
    moves.fixed_bytes().saturating_add(moves.alignment.saturating_sub(8))
}
