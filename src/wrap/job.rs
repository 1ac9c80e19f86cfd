//! Works out from a command line what device code it may finish, and where it will put it.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::args::{CompilerArgs, OptionFileError};
use super::compiler::{Compiler, is_command_line, is_host_compiler};
use super::link;

/// With one of these, a compiler makes no device code.
const NO_DEVICE_CODE: &str = "-E --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies \
    -fdevice-syntax-only --fdevice-syntax-only -fsyntax-only -dryrun --dryrun -### \
    -clean --clean-targets --help --version -code-ls --list-gpu-code -arch-ls --list-gpu-arch";
/// The options with which clang compiles for the device, even after `--cuda-host-only`.
const FOR_DEVICE: &str = "--cuda-device-only --cuda-compile-host-device --offload-device-only --offload-host-device";
/// Options that stop a compiler short of a link. Each comes after the extension of what it writes.
const IMAGES: [(&str, &str); 7] = [
    ("cubin", "-cubin --cubin"),
    ("fatbin", "-fatbin --fatbin"),
    ("ptx", "-ptx --ptx"),
    ("optixir", "-optix-ir --optix-ir"),
    ("ltoir", "-ltoir --ltoir"),
    (EMBEDDING_SOURCE, "-cuda --cuda"),
    ("s", "-S"),
];
/// The extension of the C++ source in which `nvcc -cuda` embeds a fatbin.
const EMBEDDING_SOURCE: &str = "cu.cpp.ii";
/// How the options start with which clang, GCC and NVHPC make device code.
const OFFLOAD_OPTIONS: [&str; 8] =
    ["--cuda-", "--offload-", "-foffload", "-fopenmp-targets", "-fgpu-rdc", "-gpu=", "-mp=gpu", "--target=nvptx"];

/// The extensions of sources that a script may compile as CUDA.
const HOST_SOURCES: &[&str] = &["c", "cc", "cpp", "cxx", "c++", "C"];
/// The extensions of outputs that show by themselves whether they hold device code.
const CODE_FILES: &[&str] = &["o", "obj", "cubin", "fatbin", "ptx"];

/// A command that may finish device code.
#[derive(Debug)]
pub struct Job {
    /// What runs, as far as the command shows it.
    pub compiler: Compiler,
    /// The last step that it takes.
    pub phase: Phase,
    /// The files that it may write.
    pub outputs: Vec<PathBuf>,
    /// The files that it may link.
    pub link_inputs: Vec<PathBuf>,
    /// Whether the command shows that it makes device code. Otherwise only its steps and its output can.
    pub is_cuda: bool,
    /// How many CUDA sources it names.
    pub cuda_sources: usize,
    /// Whether it names a source that a script may compile as CUDA.
    pub names_source: bool,
    /// Whether an unwritten output means that device code may have gone elsewhere, with no step to show it.
    pub must_write: bool,
    /// When an nvcc that something else starts is asked to list its steps.
    pub listing: Listing,
    /// Whether a script or an unknown compiler may add options.
    pub may_hide_options: bool,
    /// Whether the stack warning would be an error.
    pub is_strict: bool,
    /// Whether its sources leave the stack to the device link.
    pub is_relocatable: bool,
    /// Whether it may be run a second time. A source on standard input can't be.
    pub is_repeatable: bool,
    /// Whether `--keep` can show what this run makes, where the output hides it or also takes in finished code.
    pub needs_intermediates: bool,
    /// Why the command can't be judged, whatever it writes.
    pub obstacle: Option<Obstacle>,
    /// The ptxas of the build's own toolkit.
    pub ptxas: Option<PathBuf>,
}

/// When nvcc is given `--time`. It takes only one, and crashes with it when it preprocesses to standard output, which
/// any script may have it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// It would do harm, or the output tells as much.
    Never,
    /// Only if its intermediate files are not kept, which also show that it ran.
    UnlessKept,
    /// Nothing else tells what the command ran.
    Always,
}

/// The last step that a compiler takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Each source becomes a file with this extension.
    Compile(&'static str),
    /// Relocatable code is linked into a file with this extension.
    DeviceLink(&'static str),
    /// A static library is made.
    Archive,
    /// A program or a shared library is made.
    Link,
}

/// Why a command can't be judged.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    /// Part of the command is unknown.
    #[error(transparent)]
    OptionFile(OptionFileError),
    /// The verdict would come too late.
    #[error("with -run, the program runs before it can be judged")]
    Runs,
}

impl Job {
    /// The job that `command` does, unless a compiler's own arguments show that it finishes no device code.
    pub fn of(command: &[OsString], environment: impl Fn(&str) -> OsString) -> Option<Self> {
        Self::with(Compiler::of(command), command, &environment)
    }

    fn with(compiler: Compiler, command: &[OsString], environment: &dyn Fn(&str) -> OsString) -> Option<Self> {
        let variable = |name: &str| Compiler::assigned(command, name).unwrap_or_else(|| environment(name));
        let mut args = CompilerArgs::read(compiler.arguments(command, variable));
        let own_ptxas = compiler.ptxas(command);
        let profile = own_ptxas.as_ref().and_then(|ptxas| std::fs::read(ptxas.with_file_name("nvcc.profile")).ok());
        let tool_flags = |name| with_profile(variable(name), name, profile.as_deref().unwrap_or_default());
        let mut ptxas = args.for_tool("-Xptxas", &tool_flags("PTXAS_FLAGS"));
        let mut nvlink = args.for_tool("-Xnvlink", &tool_flags("NVLINK_FLAGS"));
        let unread = args.error.take().or(ptxas.error.take()).or(nvlink.error.take()).map(Obstacle::OptionFile);

        let (phase, sources) = (phase(&args), cuda_sources(&args));
        let is_relocatable = is_relocatable(&args) || ptxas.has("-c --compile-only");
        let links = matches!(phase, Phase::DeviceLink(_) | Phase::Link) && !args.has("-nodlink --no-device-link");
        // A script of that name may compile any source as CUDA.
        let is_nvcc = own_ptxas.is_some();
        let lacks_sources = args.inputs.is_empty() || (is_nvcc && !links && sources.is_empty());
        let stops_early = args.has(NO_DEVICE_CODE)
            || args.is_on("--cuda-host-only --offload-host-only", FOR_DEVICE)
            || (is_relocatable && !links);
        let is_idle = unread.is_none() && (stops_early || lacks_sources);
        match compiler {
            // A launcher such as xargs adds the sources, and may not have them a second time.
            Compiler::Nvcc(1..) | Compiler::Clang(1..) if is_idle && !stops_early => {
                return Self::with(Compiler::Other, command, environment)
                    .map(|job| Self { is_repeatable: false, ..job });
            }
            Compiler::Nvcc(_) | Compiler::Clang(_) if is_idle => return None,
            // Any of these words may be a launcher's or another command's.
            _ => {}
        }
        let offloads = OFFLOAD_OPTIONS.iter().any(|start| args.attached(start).next().is_some());
        let is_strict = args.items("-Werror").any(|kind| kind == b"all-warnings")
            || tool_is_strict(&ptxas)
            || (links && tool_is_strict(&nvlink));
        let toolkit = args.paths("--cuda-path").last().map(|toolkit| toolkit.join("bin/ptxas"));
        let may_hide_options = !is_nvcc && !matches!(compiler, Compiler::Clang(_));
        let outputs = outputs(&args, phase, if is_nvcc { &sources } else { &args.inputs }, compiler.is_nvcc());
        let has_source = args.inputs.iter().any(|input| is_source(input, &sources));
        let is_one_script = may_hide_options && !command.windows(2).any(|pair| is_command_line(&pair[0], &pair[1]));
        let names_its_code = is_one_script
            && (has_source || matches!(phase, Phase::DeviceLink(_)))
            && outputs.iter().any(|output| has_extension(output, CODE_FILES));
        // A cache may preprocess a source to look it up, and a hit runs nothing.
        let is_cached = has_source && command.iter().any(|word| word.as_encoded_bytes().ends_with(b"cache"));
        let shows_harm = args.last("-time").is_some()
            || (args.has("-E --preprocess -dryrun --dryrun") && (has_source || args.last("-x").is_some()));
        let listing = if names_its_code || is_cached || shows_harm {
            Listing::Never
        } else if is_one_script {
            Listing::UnlessKept
        } else {
            Listing::Always
        };
        let may_be_nvcc = may_hide_options && !args.inputs.iter().any(|word| is_host_compiler(word));
        let is_host_assembly = args.has("-S") && args.attached("--target=nvptx").next().is_none();
        let shows_cuda = is_nvcc || ((offloads || args.last("-arch").is_some()) && !is_host_assembly);
        let hides_new_code = matches!(phase, Phase::Archive | Phase::Link | Phase::Compile(EMBEDDING_SOURCE));
        Some(Self {
            phase,
            cuda_sources: sources.len(),
            names_source: args.inputs.iter().any(|path| has_extension(path, HOST_SOURCES)),
            must_write: may_be_nvcc && !is_idle && (names_its_code || is_cached),
            listing,
            may_hide_options,
            outputs,
            link_inputs: link::inputs(&args, own_ptxas.as_deref(), &variable("LIBRARY_PATH")),
            is_cuda: !is_idle && (shows_cuda || !sources.is_empty()),
            is_strict: is_strict && !args.has("-w --disable-warnings"),
            is_relocatable,
            is_repeatable: !args.inputs.iter().any(|input| is_stream(input)),
            needs_intermediates: hides_new_code && can_keep(&args, &sources),
            obstacle: unread.or(args.has("-run --run").then_some(Obstacle::Runs)),
            ptxas: toolkit.filter(|ptxas| ptxas.is_file()).or(own_ptxas),
            compiler,
        })
    }

    /// Whether it may run a device link.
    pub fn links(&self) -> bool {
        matches!(self.phase, Phase::DeviceLink(_) | Phase::Link)
    }
}

fn phase(args: &CompilerArgs) -> Phase {
    let object = if cfg!(windows) { "obj" } else { "o" };
    let image = IMAGES.into_iter().find(|(_, names)| args.has(names)).map(|(extension, _)| extension);
    if args.has("-dlink --device-link") {
        Phase::DeviceLink(image.unwrap_or(object))
    } else if image.is_some() || args.has("-c --compile -dc --device-c -dw --device-w") {
        Phase::Compile(image.unwrap_or(object))
    } else if args.has("-lib --lib") {
        Phase::Archive
    } else {
        Phase::Link
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension == *known))
}

fn is_source(input: &PathBuf, cuda_sources: &[PathBuf]) -> bool {
    cuda_sources.contains(input) || has_extension(input, HOST_SOURCES)
}

fn is_stream(input: &Path) -> bool {
    input == "-" || input.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// The inputs that the command shows to hold device code.
fn cuda_sources(args: &CompilerArgs) -> Vec<PathBuf> {
    let is_cuda = |path: &&PathBuf| match args.last("-x") {
        Some(language) => matches!(language, b"cu" | b"cuda"),
        None => args.has("-xcuda") || has_extension(path, &["cu", "cup", "ptx"]),
    };
    args.inputs.iter().filter(is_cuda).cloned().collect()
}

fn is_relocatable(args: &CompilerArgs) -> bool {
    let mut targets = ["-arch", "-code", "-gencode"].into_iter().flat_map(|option| args.items(option));
    let offloads_openmp = args.has("-fopenmp") && args.attached("--offload-arch").next().is_some();
    args.last("-rdc") == Some(b"true")
        || args.has("-dc --device-c -dlto --dlink-time-opt -lto --lto -ltoir --ltoir")
        || args.is_on("-fgpu-rdc -fcuda-rdc", "-fno-gpu-rdc -fno-cuda-rdc")
        || targets.any(|target| target.starts_with(b"lto_"))
        || (offloads_openmp && cuda_sources(args).is_empty())
}

/// The value of the variable `name` once nvcc has read `profile`.
fn with_profile(mut value: OsString, name: &str, profile: &[u8]) -> OsString {
    for line in String::from_utf8_lossy(profile).lines() {
        let Some((left, right)) = line.trim_start().strip_prefix(name).and_then(|it| it.split_once('=')) else {
            continue;
        };
        match (left.trim(), right.strip_prefix('+')) {
            ("", None) if !right.contains(name) => value = right.into(),
            ("?", _) if !value.is_empty() => {}
            ("" | "+" | "?", rest) => value.push(format!(" {}", rest.unwrap_or(right))),
            _ => {}
        }
    }
    value
}

fn tool_is_strict(tool: &CompilerArgs) -> bool {
    tool.has("--warning-as-error") || tool.last("-Werror").is_some()
}

fn outputs(args: &CompilerArgs, phase: Phase, sources: &[PathBuf], is_nvcc: bool) -> Vec<PathBuf> {
    let mut named: Vec<_> = args.paths("-o").collect();
    if is_nvcc {
        named = Vec::from_iter(named.pop());
    } else {
        named.extend(args.attached("-o"));
        named = named.into_iter().collect::<IndexSet<_>>().into_iter().collect();
    }
    if !named.is_empty() {
        return named;
    }
    let folder = args.paths("-odir").last().unwrap_or_default();
    let default = |unix: &str, windows: &str| vec![folder.join(if cfg!(windows) { windows } else { unix })];
    match phase {
        Phase::Compile(extension) => {
            let names = sources.iter().filter_map(|source| source.file_name());
            names.map(|name| folder.join(name).with_extension(extension)).collect()
        }
        Phase::DeviceLink(extension) => vec![folder.join("a_dlink").with_extension(extension)],
        Phase::Archive => default("a.a", "a.lib"),
        Phase::Link if sources.is_empty() && !is_nvcc => Vec::new(),
        Phase::Link => default("a.out", "a.exe"),
    }
}

/// Whether the intermediate files are ours to place, and would all have names of their own.
fn can_keep(args: &CompilerArgs, sources: &[PathBuf]) -> bool {
    let compiled: Vec<_> = args.inputs.iter().filter(|input| is_source(input, sources)).collect();
    let stems: HashSet<_> = compiled.iter().map(|path| path.file_stem()).collect();
    // A command that names no file, such as `make`, may run many compilers at once.
    let names_files = !compiled.is_empty() || args.inputs.iter().any(|it| has_extension(it, &["o", "obj", "a", "lib"]));
    !args.has("-keep --keep -save-temps --save-temps -objtemp --objdir-as-tempdir")
        && args.last("-keep-dir").is_none()
        && names_files
        && stems.len() == compiled.len()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn job(line: &str) -> Option<Job> {
        Job::of(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), |_| OsString::new())
    }

    #[test]
    fn commands_that_finish_no_device_code_are_no_jobs() {
        for line in [
            "clang++ -E a.cu",
            "clang++ -fgpu-rdc -c a.cu",
            "ccache nvcc -rdc=true -c a.cu",
            "nvcc --version",
            "nvcc -M a.cu",
            "nvcc -dc a.cu",
            "nvcc -c -dlto a.cu",
            "nvcc -c --relocatable-device-code true a.cu",
            "nvcc -c -gencode=arch=compute_90,code=[lto_90] a.cu",
        ] {
            assert!(job(line).is_none(), "{line}");
        }
    }

    #[test]
    fn only_a_known_compilers_last_word_makes_a_command_idle() {
        for line in [
            "sudo -E script a.cpp",
            "taskset -c 0 script -rdc=true a.o",
            "xargs nvcc -c",
            "clang++ -fgpu-rdc -fno-gpu-rdc -c a.cu",
            "clang++ --cuda-host-only --cuda-compile-host-device -c a.cu",
            "clang -target nvptx64 -S a.c",
        ] {
            assert!(job(line).is_some(), "{line}");
        }
    }

    #[test]
    fn the_outputs_are_named_as_nvcc_names_them() {
        for (line, outputs) in [
            ("nvcc -c src/a.b.cu c.cu -odir out", "out/a.b.o out/c.o"),
            ("ccache nvcc-12.4 -x cu -c a.cpp -MT t.o -o first.o --output-file=last.o", "last.o"),
            ("nvcc -cubin a.ptx -Xcompiler -o", "a.cubin"),
            ("nvcc -dlink -fatbin a.o", "a_dlink.fatbin"),
            ("env A=b nvcc a.o", "a.out"),
            ("g++ -Werror -o nvcc main.o", "nvcc"),
            ("cmake -E env A=b mpicxx -O -c a.cpp -oa.obj", "a.obj"),
        ] {
            assert_eq!(job(line).unwrap().outputs, outputs.split(' ').map(Path::new).collect::<Vec<_>>(), "{line}");
        }
    }

    #[test]
    fn only_the_flags_that_make_the_warning_an_error_are_strict() {
        for (flags, is_strict) in [
            ("-c -Werror all-warnings", true),
            ("-c --Werror=reorder,all-warnings", true),
            ("-c -Xptxas=-v,--warning-as-error", true),
            ("-dlink -Xnvlink -Werror", true),
            ("-c -Xnvlink -Werror", false),
            ("-c -Xcompiler -Werror", false),
            ("-c -Werror reorder", false),
            ("-c -Werror all-warnings -w", false),
        ] {
            assert_eq!(job(&format!("nvcc a.cu {flags}")).unwrap().is_strict, is_strict, "{flags}");
        }
    }
}
