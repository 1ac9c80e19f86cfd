//! Turns PTX into machine code with NVIDIA's ptxas, for exact frames.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use custack_model::names::printable;
use custack_model::{Arch, Frame, Module};
use memchr::memmem;

/// A ptxas on this machine.
#[derive(Debug)]
pub struct Assembler(PathBuf);

/// Why there is no cubin.
#[derive(Debug, thiserror::Error)]
#[error("{} could not assemble it for {arch}: {}", printable(&ptxas.to_string_lossy()), printable(reason))]
pub struct AssemblyError {
    ptxas: PathBuf,
    arch: Arch,
    reason: String,
}

impl Assembler {
    /// The one that `CUSTACK_PTXAS` names, or else `preferred`, or the first on `PATH`, in `CUDA_HOME`, `CUDA_PATH` or
    /// `/usr/local/cuda`.
    pub fn find(preferred: Option<&Path>) -> Option<Self> {
        if let Some(named) = env::var_os("CUSTACK_PTXAS") {
            return (!named.is_empty()).then(|| Self(named.into()));
        }
        if let Some(path) = preferred {
            return Some(Self(path.into()));
        }
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).chain(["/usr/local/cuda".into()]);
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).chain(toolkits.map(|toolkit| Path::new(&toolkit).join("bin")));
        let program = format!("ptxas{}", env::consts::EXE_SUFFIX);
        // A relative folder could be the one under analysis, whose programs are not ours to run.
        folders.filter(|it| it.is_absolute()).map(|it| it.join(&program)).find(|it| it.is_file()).map(Self)
    }

    /// The cubin that the driver would make of `text` on `arch`, if it had this ptxas. `module` is `text` as read, and
    /// `is_relocatable` tells whether it is known to be compiled for a device link.
    pub fn assemble(
        &self,
        text: &[u8],
        module: &Module,
        is_relocatable: bool,
        arch: Arch,
    ) -> Result<Vec<u8>, AssemblyError> {
        let failure = |error: io::Error| AssemblyError { ptxas: self.0.clone(), arch, reason: error.to_string() };
        self.run(text, &flags(text, module, is_relocatable), arch).map_err(failure)
    }

    fn run(&self, text: &[u8], flags: &[&str], arch: Arch) -> io::Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        let (source, cubin) = (folder.path().join("module.ptx"), folder.path().join("module.cubin"));
        fs::write(&source, text)?;
        let mut ptxas = Command::new(&self.0);
        ptxas.arg(format!("-arch={arch}")).args(flags).arg(&source).arg("-o").arg(&cubin).stdin(Stdio::null());
        let output = ptxas.output()?;
        if output.status.success() {
            return fs::read(cubin);
        }
        let said = String::from_utf8_lossy(&output.stderr).replace(&*source.to_string_lossy(), "");
        let complaint = said.lines().find(|line| line.contains("error") || line.contains("fatal"));
        let complaint = complaint.map(|line| line.trim_start_matches("ptxas").trim_start_matches([' ', ',']));
        Err(io::Error::other(complaint.map_or(output.status.to_string(), str::to_owned)))
    }
}

/// The flags that nvcc would have passed, as far as the PTX shows them.
fn flags(text: &[u8], module: &Module, is_relocatable: bool) -> Vec<&'static str> {
    let is_debug = crate::ptx::target(text).is_some_and(|mut names| names.any(|name| name == "debug"));
    let mut flags = match is_debug {
        true => vec!["-g", "--dont-merge-basicblocks", "--return-at-end"],
        false if memmem::find(text, b".file").is_some() => vec!["--generate-line-info"],
        false => Vec::new(),
    };
    // Such a module is part of a larger program.
    if is_relocatable
        || module.kernels().next().is_none()
        || module.functions.iter().any(|function| function.frame == Frame::External)
    {
        flags.push("--compile-only");
    }
    flags
}
