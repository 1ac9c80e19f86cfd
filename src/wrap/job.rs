//! Works out from a command line whether nvcc will finish any device code, and where it will put it.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::nvcc_args::NvccArgs;

/// Programs that run the compiler which is named after them.
const LAUNCHERS: [&str; 8] = ["ccache", "sccache", "buildcache", "distcc", "icecc", "env", "nice", "time"];

/// With one of these, nvcc stops before the stack is known, writes nothing, or has run the program by the time it ends.
const NOTHING_TO_JUDGE: &str = "-E --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies \
    -cuda --cuda -ptx --ptx -optix-ir --optix-ir -ltoir --ltoir -tilebc --tilebc -tilecubin --tilecubin \
    -tilefatbin --tilefatbin -fdevice-syntax-only --fdevice-syntax-only -dryrun --dryrun -clean --clean-targets \
    -run --run -h --help -V --version -code-ls --list-gpu-code -arch-ls --list-gpu-arch";

/// A run of nvcc in which the compiler could warn about the stack.
#[derive(Debug, PartialEq, Eq)]
pub struct Job {
    /// Where nvcc stands in the command.
    pub compiler: usize,
    /// The files that it writes.
    pub outputs: Vec<PathBuf>,
    /// Whether it runs the device link.
    pub links: bool,
    /// Whether the stack warning would be an error.
    pub is_strict: bool,
    /// Whether its sources leave the stack to the device link.
    pub is_relocatable: bool,
    /// Whether the output also takes in finished code, which `--keep` can tell from what this run makes.
    pub needs_intermediates: bool,
}

/// The last phase that nvcc runs.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Each source becomes a file with this extension.
    Compile(&'static str),
    DeviceLink(&'static str),
    Archive,
    Link,
}

impl Job {
    /// The job that `command` does, if it is one to judge. The error says why that can't be told.
    pub fn of(command: &[OsString], variable: impl Fn(&str) -> String) -> Result<Option<Self>, String> {
        let Some(compiler) = find_nvcc(command) else { return Ok(None) };
        let arguments = command[compiler + 1..].iter().map(|word| word.to_string_lossy().into_owned());
        let words = NvccArgs::read(arguments.collect(), variable)?;
        if words.has(&NOTHING_TO_JUDGE.split(' ').collect::<Vec<_>>()) {
            return Ok(None);
        }
        let (phase, sources, is_relocatable) = (phase(&words), sources(&words), is_relocatable(&words));
        let links =
            matches!(phase, Phase::DeviceLink(_) | Phase::Link) && !words.has(&["-nodlink", "--no-device-link"]);
        let outputs = outputs(&words, phase, &sources);
        // A source on standard input can't be compiled twice, and a device such as /dev/null can't be read back.
        let is_stream =
            sources.contains(&Path::new("-")) || outputs.iter().any(|path| path.exists() && !path.is_file());
        if is_stream || !(links || (!is_relocatable && !sources.is_empty())) {
            return Ok(None);
        }
        let needs_intermediates = matches!(phase, Phase::Archive | Phase::Link) && can_keep(&words, &sources);
        Ok(Some(Self {
            compiler,
            outputs,
            links,
            is_strict: is_strict(&words, links),
            is_relocatable,
            needs_intermediates,
        }))
    }
}

fn find_nvcc(command: &[OsString]) -> Option<usize> {
    let name = |word: &OsString| Path::new(word).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let is_nvcc = |word: &OsString| {
        name(word).strip_prefix("nvcc").is_some_and(|version| !version.contains(|c: char| c.is_alphabetic()))
    };
    let is_launcher = |word: &OsString| LAUNCHERS.contains(&&*name(word)) || word.as_encoded_bytes().contains(&b'=');
    command.iter().position(|word| !is_launcher(word)).filter(|&at| is_nvcc(&command[at]))
}

fn phase(words: &NvccArgs) -> Phase {
    let object = if cfg!(windows) { "obj" } else { "o" };
    let image = [("cubin", ["-cubin", "--cubin"]), ("fatbin", ["-fatbin", "--fatbin"])];
    let image = image.into_iter().find(|(_, names)| words.has(names)).map(|(extension, _)| extension);
    if words.has(&["-dlink", "--device-link"]) {
        Phase::DeviceLink(image.unwrap_or(object))
    } else if image.is_some() || words.has(&["-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"]) {
        Phase::Compile(image.unwrap_or(object))
    } else if words.has(&["-lib", "--lib"]) {
        Phase::Archive
    } else {
        Phase::Link
    }
}

/// The inputs that hold device code to compile.
fn sources(words: &NvccArgs) -> Vec<&Path> {
    let is_source = |path: &&Path| match words.last("-x") {
        Some(language) => language == "cu",
        None => path.extension().is_some_and(|extension| ["cu", "cup", "ptx"].iter().any(|known| extension == *known)),
    };
    words.inputs.iter().map(Path::new).filter(is_source).collect()
}

fn is_relocatable(words: &NvccArgs) -> bool {
    let mut targets = ["-arch", "-code", "-gencode"].into_iter().flat_map(|option| words.items(option));
    words.last("-rdc") == Some("true")
        || words.has(&["-dc", "--device-c", "-dlto", "--dlink-time-opt", "-lto", "--lto"])
        || targets.any(|target| target.starts_with("lto_"))
        || words.items("-Xptxas").any(|item| matches!(item, "-c" | "--compile-only"))
}

fn outputs(words: &NvccArgs, phase: Phase, sources: &[&Path]) -> Vec<PathBuf> {
    if let Some(output) = words.last("-o") {
        return vec![output.into()];
    }
    let folder = Path::new(words.last("-odir").unwrap_or_default());
    let named = |unix: &str, windows: &str| vec![folder.join(if cfg!(windows) { windows } else { unix })];
    match phase {
        Phase::Compile(extension) => {
            let names = sources.iter().filter_map(|source| source.file_name());
            names.map(|name| folder.join(name).with_extension(extension)).collect()
        }
        Phase::DeviceLink(extension) => vec![folder.join("a_dlink").with_extension(extension)],
        Phase::Archive => named("a.a", "a.lib"),
        Phase::Link => named("a.out", "a.exe"),
    }
}

fn is_strict(words: &NvccArgs, links: bool) -> bool {
    let tool_is_strict = |option| words.items(option).any(|item| matches!(item, "-Werror" | "--warning-as-error"));
    let nvcc_is_strict = words.items("-Werror").any(|kind| kind == "all-warnings");
    (nvcc_is_strict || tool_is_strict("-Xptxas") || (links && tool_is_strict("-Xnvlink")))
        && !words.has(&["-w", "--disable-warnings"])
}

/// Whether the intermediate files are ours to place, and would all have names of their own.
fn can_keep(words: &NvccArgs, sources: &[&Path]) -> bool {
    let is_compiled = |path: &&Path| {
        sources.contains(path)
            || path.extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"c"))
    };
    let mut stems = HashSet::new();
    !words.has(&["-keep", "--keep", "-save-temps", "--save-temps", "-objtemp", "--objdir-as-tempdir"])
        && words.last("-keep-dir").is_none()
        && words.inputs.iter().map(Path::new).filter(is_compiled).all(|path| stems.insert(path.file_stem()))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn job(line: &str) -> Option<Job> {
        Job::of(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), |_| String::new()).unwrap()
    }

    #[test]
    fn commands_that_finish_no_device_code_are_no_jobs() {
        for line in [
            "g++ -o nvcc main.o",
            "ccache g++ -c nvcc.cu",
            "nvcc_wrapper -c a.cu",
            "nvcc --version",
            "nvcc -M a.cu",
            "nvcc -c host.cpp -include a.cu",
            "nvcc -dc a.cu",
            "nvcc -c -dlto a.cu",
            "nvcc -c --relocatable-device-code true a.cu",
            "nvcc -c -gencode=arch=compute_90,code=[lto_90] a.cu",
            "nvcc -c a.cu -o /dev/null",
            "nvcc -x cu -c -",
            "nvcc -lib a.o",
        ] {
            assert_eq!(job(line), None, "{line}");
        }
    }

    #[test]
    fn the_outputs_are_named_as_nvcc_names_them() {
        for (line, outputs) in [
            ("nvcc -c src/a.b.cu c.cu -odir out", "out/a.b.o out/c.o"),
            ("ccache /opt/nvcc-12.4 -x cu -c a.cpp -MT t.o -o first.o --output-file=last.o", "last.o"),
            ("nvcc -cubin a.ptx -Xcompiler -o", "a.cubin"),
            ("nvcc -dlink -fatbin a.o", "a_dlink.fatbin"),
            ("env A=b nvcc a.o", "a.out"),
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
