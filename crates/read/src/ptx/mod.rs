//! Reads PTX: its calls are all there, but its frames are only what the source asks for.

mod body;
mod declarations;
mod declarators;
mod lift;
mod lines;
mod locals;
mod narrow;
mod pointers;
mod shared;
mod syntax;
mod tokens;

use custack_model::{Frame, Function, FunctionId, Module, ModuleKind, is_driver_function};
use lift::PtxLifter;
use lines::Lines;
pub use narrow::narrow;
use rustc_hash::{FxHashMap, FxHashSet};
pub(super) use shared::SharedVariables;
pub(crate) use syntax::target;
use syntax::{Kind, Statement, Statements};

pub(crate) use tokens::skip_blanks;

use super::markers::Markers;

/// Why a text is not valid PTX.
#[derive(Debug, thiserror::Error)]
#[error("it is not valid PTX: line {line}: {reason}")]
pub struct Error {
    line: usize,
    reason: &'static str,
}

/// Reads one module of PTX, from any compiler.
pub fn read(text: &[u8]) -> Result<Module<'_>, Error> {
    let mut reader = Reader::new(text, FxHashMap::default());
    reader.read()?;
    // An alias may be called before the line that says what it stands for.
    if !reader.aliases.is_empty() {
        reader = Reader::new(text, reader.aliases);
        reader.read()?;
    }
    Ok(reader.finish())
}

struct Reader<'a> {
    text: &'a [u8],
    statements: Statements<'a>,
    module: Module<'a>,
    ids: FxHashMap<&'a str, FunctionId>,
    aliases: FxHashMap<&'a str, &'a str>,
    /// The variables of the whole module.
    variables: FxHashSet<&'a str>,
    /// The bytes that start the name of a device function. Most instructions hold none of them.
    initials: [bool; 256],
    prototypes: FxHashMap<FunctionId, String>,
    lines: Lines<'a>,
    markers: Markers,
}

impl<'a> Reader<'a> {
    fn new(text: &'a [u8], aliases: FxHashMap<&'a str, &'a str>) -> Self {
        Self {
            text,
            statements: Statements::new(text, 0),
            module: Module { toolkit: toolkit(text), ..Module::new(ModuleKind::Ptx, None) },
            ids: FxHashMap::default(),
            aliases,
            variables: FxHashSet::default(),
            initials: [false; 256],
            prototypes: FxHashMap::default(),
            lines: Lines::new(text),
            markers: Markers::default(),
        }
    }

    fn read(&mut self) -> Result<(), Error> {
        let mut header = None;
        while let Some(statement) = self.statements.next() {
            match statement.kind {
                Kind::Directive => header = self.declaration(statement)?.map(|function| (function, statement)),
                Kind::Open => match header.take() {
                    Some((function, header)) => self.body(function, header)?,
                    None => return Err(self.error(statement, "this block belongs to no function")),
                },
                Kind::Unfinished => return Err(self.error(statement, "the text ends inside this statement")),
                Kind::Close | Kind::Label | Kind::Instruction => {
                    return Err(self.error(statement, "this stands outside any function"));
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Module<'a> {
        for (id, prototype) in self.prototypes {
            if let Some(taken) = &mut self.module.functions[id.index()].address_taken {
                taken.prototype = Some(prototype.into());
            }
        }
        self.markers.attach(&mut self.module);
        self.module.source_maps.push(Box::new(self.lines));
        let aliases = self.aliases.iter().filter_map(|(&alias, name)| Some((alias, *self.ids.get(name)?)));
        let functions = aliases.chain(self.ids.iter().map(|(&name, &id)| (name, id))).collect();
        let defined = self.module.iter().filter(|(_, it)| !matches!(it.frame, Frame::External | Frame::Driver));
        let headers = defined.map(|(id, function)| (id, function.address as usize)).collect();
        self.module.set_lifter(PtxLifter { text: self.text, functions, variables: self.variables, headers });
        pointers::trace(&mut self.module);
        self.module
    }

    /// The device function of this name, which is added if it is new.
    fn function(&mut self, name: &'a str) -> FunctionId {
        self.initials[usize::from(name.bytes().next().unwrap_or_default())] = true;
        self.function_or_kernel(name)
    }

    fn function_or_kernel(&mut self, name: &'a str) -> FunctionId {
        let name = self.aliases.get(name).copied().unwrap_or(name);
        let frame = if is_driver_function(name) { Frame::Driver } else { Frame::External };
        let id = self.ids.entry(name);
        *id.or_insert_with(|| self.module.add(Function { symbol: name.into(), frame, ..Function::default() }))
    }

    /// The device function of this name, if one has been declared. A kernel's address is good only for a launch.
    fn callable(&self, name: &str) -> Option<FunctionId> {
        let id = *self.ids.get(self.aliases.get(name).copied().unwrap_or(name))?;
        (!self.module[id].is_kernel).then_some(id)
    }

    fn take_address(&mut self, function: FunctionId, is_in_vtable: bool) {
        let taken = &mut self.module.functions[function.index()].address_taken;
        let only_in_vtables = is_in_vtable && taken.as_ref().is_none_or(|taken| taken.only_in_vtables);
        taken.get_or_insert_default().only_in_vtables = only_in_vtables;
    }

    fn error(&self, statement: Statement, reason: &'static str) -> Error {
        Error { line: 1 + memchr::memchr_iter(b'\n', &self.text[..statement.at]).count(), reason }
    }
}

/// From the comment that NVVM starts with: `Cuda compilation tools, release 13.0, V13.0.88`.
fn toolkit(text: &[u8]) -> Option<String> {
    let head = String::from_utf8_lossy(&text[..text.len().min(512)]);
    let release = head.split_once("tools, release ")?.1.split_once(',')?.0;
    release.parse::<f32>().is_ok().then(|| release.into())
}
