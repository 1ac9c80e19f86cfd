//! One unit of device code.

use std::ops::Index;

use super::body::Lifters;
use super::{Arch, Function, FunctionId, Inventory, Linkage, SourceLine, SourceMap, StrayMarker, Table};

/// The functions of one cubin, one PTX file or one log, or of several objects linked together.
pub struct Module<'a> {
    /// What it was read from, which decides how far its figures can be trusted.
    pub kind: ModuleKind,
    /// The architecture, where the input names it.
    pub arch: Option<Arch>,
    /// The release of the toolkit that wrote it, such as `13.0`.
    pub toolkit: Option<String>,
    /// Whether it was built with -G.
    pub is_debug: bool,
    /// Whether the device link may add objects to it, and with them targets for its calls through pointers.
    pub is_partial: bool,
    /// Every function that it defines or refers to.
    pub functions: Vec<Function<'a>>,
    /// The variables that are initialised with function addresses.
    pub tables: Vec<Table<'a>>,
    /// Where the memory of each object goes, indexed by [`Function::object`]. Only cubins have one, and only on request.
    pub inventories: Vec<Box<dyn Inventory + 'a>>,
    /// The markers that could not be given to a function.
    pub stray_markers: Vec<StrayMarker>,
    /// The line information of each object that went into it, indexed by [`Function::object`].
    pub source_maps: Vec<Box<dyn SourceMap + 'a>>,
    /// Where [`Module::body`] gets the code of each object.
    pub lifters: Lifters<'a>,
}

/// What a module was read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModuleKind {
    /// Machine code that is ready to load. Frames are exact.
    Linked,
    /// Machine code before the device link. Frames are exact, and callees may be missing.
    Relocatable,
    /// Machine code that custack does not decode. Only the compiler's figures are known.
    Undecoded,
    /// PTX. The calls are all there, but a frame is only the least that ptxas will make of it.
    Ptx,
    /// A build log. Only the compiler's figures are known.
    Log,
}

impl ModuleKind {
    /// Whether the sum of the frames along a path is what the GPU uses, rather than a floor.
    pub fn has_exact_frames(self) -> bool {
        matches!(self, Self::Linked | Self::Relocatable)
    }
}

impl<'a> Module<'a> {
    /// A module with nothing in it yet.
    pub fn new(kind: ModuleKind, arch: Option<Arch>) -> Self {
        Self {
            kind,
            arch,
            toolkit: None,
            is_debug: false,
            is_partial: false,
            functions: Vec::new(),
            tables: Vec::new(),
            inventories: Vec::new(),
            stray_markers: Vec::new(),
            source_maps: Vec::new(),
            lifters: Lifters::default(),
        }
    }

    /// Adds a function.
    pub fn add(&mut self, function: Function<'a>) -> FunctionId {
        self.functions.push(function);
        FunctionId::new(self.functions.len() - 1)
    }

    /// Every function with its id.
    pub fn iter(&self) -> impl Iterator<Item = (FunctionId, &Function<'a>)> {
        self.functions.iter().enumerate().map(|(index, function)| (FunctionId::new(index), function))
    }

    /// The entry functions.
    pub fn kernels(&self) -> impl Iterator<Item = FunctionId> {
        self.iter().filter(|(_, function)| function.is_kernel).map(|(id, _)| id)
    }

    /// The source of an address in `function`: its own line, then each line that it was inlined at.
    pub fn locate(&self, function: FunctionId, address: u64) -> Vec<SourceLine> {
        self.source_maps.get(self[function].object).map(|map| map.locate(address)).unwrap_or_default()
    }

    /// As [`SourceMap::inlined_functions`], for an address in `function`.
    pub fn likely_inlining(&self, function: &Function, address: u64) -> Option<Vec<String>> {
        self.source_maps.get(function.object)?.inlined_functions(address)
    }

    /// As [`SourceMap::proved_inlining`]. Beside an optimised object, a weak function may stand for that one's code too.
    pub fn proved_inlining(&self, function: &Function, address: u64) -> Option<Vec<String>> {
        let is_alone = self.is_debug || function.linkage != Linkage::Weak;
        self.source_maps.get(function.object).filter(|_| is_alone)?.proved_inlining(address)
    }

    /// Whether the code at an address of `function` is proved to have been written in its body. Besides what was inlined,
    /// it holds the default arguments and member initialisers that it uses, with the lines where those were written.
    /// Those share its first line if one macro defines them all.
    pub fn is_in_body(&self, function: &Function, address: u64) -> bool {
        let is_among_its_lines = |map: &dyn SourceMap| {
            let (body, line) = (map.body(address)?, map.locate(address).pop()?);
            Some(body.start().file == body.end().file && body.contains(&line) && line != *body.start())
        };
        self.proved_inlining(function, address).is_some_and(|inlined| inlined.is_empty())
            && is_among_its_lines(&*self.source_maps[function.object]) == Some(true)
    }
}

impl<'a> Index<FunctionId> for Module<'a> {
    type Output = Function<'a>;

    fn index(&self, id: FunctionId) -> &Function<'a> {
        &self.functions[id.index()]
    }
}
