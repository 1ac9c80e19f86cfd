//! Finds the inputs of a link, and matches them with the modules that its device link lists.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use custack_read::input::{self, Content};
use indexmap::IndexSet;
use memchr::memmem;
use object::read::archive::ArchiveFile;
use object::{Architecture, Object, ObjectKind, ObjectSection, ReadCache, ReadRef};

use super::args::{CompilerArgs, path};

/// The name of the section that nvcc puts relocatable code in, as a table of strings has it.
const RELOCATABLE_SECTION: &[u8] = b"\0__nv_relfatbin\0";
/// nvcc adds the device runtime by itself. It has machine code, which the link takes in.
const RUNTIME_MODULE: &[u8] = b"_22_cuda_device_runtime_cu_";

/// The files that a command may link. `ptxas` lies in its toolkit.
pub fn inputs(args: &CompilerArgs, ptxas: Option<&Path>, library_path: &OsStr) -> Vec<PathBuf> {
    // nvcc takes lists where GCC takes one name.
    let listed = |option| {
        let pieces = |list: PathBuf| {
            let pieces = list.as_os_str().as_encoded_bytes().split(|&byte| byte == b',').map(path);
            Vec::from_iter(pieces.chain([list.clone()]))
        };
        args.paths(option).chain(args.attached(option)).flat_map(pieces)
    };
    let toolkit = ptxas.into_iter().flat_map(|ptxas| ["../lib64", "../lib"].map(|it| ptxas.with_file_name(it)));
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system = ["/usr/local/lib", &multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from);
    let folders: Vec<_> = listed("-L").chain(toolkit).chain(env::split_paths(library_path)).chain(system).collect();
    let archives = listed("-l").filter_map(|name| {
        let file = match name.as_os_str().as_encoded_bytes() {
            [b':', file @ ..] => path(file),
            _ if cfg!(windows) => name.with_added_extension("lib"),
            _ => OsString::from_iter(["lib".as_ref(), name.as_os_str(), ".a".as_ref()]).into(),
        };
        folders.iter().map(|folder| folder.join(&file)).find(|archive| archive.is_file())
    });
    let named = args.inputs.iter().cloned().chain(listed("-Wl")).chain(listed("-Xlinker"));
    let inputs = named.chain(archives).flat_map(|input| thin_members(&input).unwrap_or_else(|| vec![input]));
    inputs.collect::<IndexSet<_>>().into_iter().collect()
}

/// The files that a thin archive stands for.
fn thin_members(file: &Path) -> Option<Vec<PathBuf>> {
    let cache = open(file)?;
    let is_thin = cache.read_bytes_at(0, 8).is_ok_and(|magic| magic == object::archive::THIN_MAGIC);
    let members = is_thin.then(|| ArchiveFile::parse(&cache).ok())??.members();
    members.map(|member| Some(file.parent()?.join(path(member.ok()?.name())))).collect()
}

/// Opening a pipe could block.
fn open(file: &Path) -> Option<ReadCache<fs::File>> {
    file.is_file().then(|| fs::File::open(file).ok())?.map(ReadCache::new)
}

/// What the headers of an object, a library or a program say of how it was linked.
#[derive(Default)]
pub struct Linkage {
    /// Whether it is a program or a shared library.
    pub is_program: bool,
    /// The modules that its device links took in.
    modules: Vec<Vec<u8>>,
}

impl Linkage {
    /// Reads the headers of `file`, if it has any.
    pub fn of(file: &Path) -> Option<Self> {
        let cache = open(file)?;
        let file = object::File::parse(&cache).ok()?;
        let list = ["__nv_module_id", "__nv_mod"].iter().find_map(|name| file.section_by_name(name)?.data().ok());
        let entries = list.unwrap_or_default().split(|&byte| byte == 0);
        let modules = entries.filter_map(|entry| entry.strip_prefix(b"def ")).map(<[u8]>::to_vec).collect();
        // A cubin is an executable too, for a machine that the parser does not know.
        let is_host = file.architecture() != Architecture::Unknown;
        Some(Self { is_program: is_host && file.kind() != ObjectKind::Relocatable, modules })
    }

    /// Whether it lists the modules of a device link.
    pub fn has_device_link(&self) -> bool {
        !self.modules.is_empty()
    }

    /// Whether no more device code can be linked into it.
    pub fn is_whole(&self) -> bool {
        self.is_program || self.has_device_link()
    }

    /// Whether it holds a device link that none of `inputs` held.
    pub fn has_new_device_link<'i>(&self, inputs: impl Iterator<Item = &'i PathBuf>) -> bool {
        let entries = self.modules.iter().map(|module| [b"def ", &module[..], b"\0"].concat());
        search(entries.collect(), inputs, b"").1 > 0
    }

    /// The `inputs` that its modules came from, and the number of modules that are in none.
    pub fn objects<'i>(&self, inputs: impl Iterator<Item = &'i PathBuf>) -> (Vec<&'i PathBuf>, usize) {
        let own = self.modules.iter().filter(|module| memmem::find(module, RUNTIME_MODULE).is_none());
        search(own.map(|module| [&module[..], b"\0"].concat()).collect(), inputs, RELOCATABLE_SECTION)
    }
}

/// The first of `files` that have `mark` and each of the `wanted` strings, and the number of strings that none has.
fn search<'f>(
    mut wanted: Vec<Vec<u8>>,
    mut files: impl Iterator<Item = &'f PathBuf>,
    mark: &[u8],
) -> (Vec<&'f PathBuf>, usize) {
    let mut holders = Vec::new();
    while !wanted.is_empty()
        && let Some(file) = files.next()
    {
        let (before, Some(bytes)) = (wanted.len(), read_marked(file, mark)) else { continue };
        wanted.retain(|text| memmem::find(&bytes, text).is_none());
        holders.extend((wanted.len() < before).then_some(file));
    }
    (holders, wanted.len())
}

/// The bytes of a regular file that has `mark` in it.
fn read_marked(file: &Path, mark: &[u8]) -> Option<Vec<u8>> {
    file.is_file().then(|| fs::read(file).ok())?.filter(|bytes| memmem::find(bytes, mark).is_some())
}

/// Whether `file` has relocatable code, and PTX with no machine code beside it.
pub fn has_relocatable_ptx(file: &Path) -> bool {
    let is_ptx = |image: input::Image| matches!(image.content, Content::Ptx(_));
    read_marked(file, RELOCATABLE_SECTION).is_some()
        && input::scan(&[file.into()], &input::Options::default(), is_ptx).results.contains(&true)
}
