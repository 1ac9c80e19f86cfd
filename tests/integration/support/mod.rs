//! Builds test inputs with NVIDIA's real tools, and runs the `custack` binary on them.

pub mod containers;
pub mod corpus;
pub mod hostile;
pub mod project;
pub mod run;
pub mod usage;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The source of a kernel in `tests/fixtures/cases`.
pub fn case(name: &str) -> PathBuf {
    repo(&format!("tests/fixtures/cases/{name}.cu"))
}

/// Keeps plain `cargo test` free of downloads, also on a machine where they are cached.
fn require_full_tier() {
    let is_full = std::env::args().any(|argument| argument.ends_with("-ignored") || argument == "--bench");
    assert!(is_full, "this test uses a toolkit: mark it #[ignore = \"needs CUDA\"]");
}

/// A program of a pinned toolkit, which is installed on first use.
pub fn tool(toolkit: &str, name: &str) -> PathBuf {
    require_full_tier();
    Path::new(stdout(Command::new(repo("scripts/toolkit")).arg(toolkit)).trim()).join(name)
}

/// Each architecture, with the newest toolkit that builds it.
pub fn architectures() -> BTreeMap<String, &'static str> {
    let listed = |toolkit: &'static str| {
        let list = stdout(Command::new(tool(toolkit, "nvcc")).arg("--list-gpu-code"));
        list.lines().map(|arch| (arch.to_owned(), toolkit)).collect::<Vec<_>>()
    };
    ["12.9", "13.5"].into_iter().flat_map(listed).collect()
}

/// The headers of Eigen 3.4, which `tests/fixtures/libraries/eigen_reduce.cu` needs.
pub fn eigen() -> PathBuf {
    let folder = std::env::var_os("EIGEN3_INCLUDE_DIR").map_or("/usr/include/eigen3".into(), PathBuf::from);
    assert!(folder.is_dir(), "Eigen is not in {folder:?}: install libeigen3-dev, or set EIGEN3_INCLUDE_DIR");
    folder
}

/// Runs a command that must succeed, and returns what it printed.
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, stderr(&output));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The `custack` binary with these arguments, in a folder with no `custack.toml` above it.
pub fn custack(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_custack"));
    command.args(args).current_dir(std::env::temp_dir());
    command
}

/// The JSON that `custack ARGS --format json INPUT` prints.
pub fn json(args: &[&str], input: &Path) -> Value {
    serde_json::from_str(&stdout(custack(args).args(["--format", "json"]).arg(input))).unwrap()
}

/// Where built inputs are kept between runs.
fn cache() -> PathBuf {
    let folder = std::env::var_os("CUSTACK_TEST_CACHE").map_or(env!("CARGO_TARGET_TMPDIR").into(), PathBuf::from);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Makes a file once for each `key`. It appears whole, since tests run in parallel.
pub fn cached(name: &str, key: impl Hash, make: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let path = cache().join(format!("{:016x}", hasher.finish())).join(name);
    if !path.exists() {
        let scratch = tempfile::tempdir_in(cache()).unwrap();
        make(&scratch.path().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(scratch.path().join(name), &path).unwrap();
    }
    path
}

/// A file with this text.
pub fn source(name: &str, text: &str) -> PathBuf {
    cached(name, text, |path| fs::write(path, text).unwrap())
}

/// What nvcc writes for `source`. It may include `case.cuh` and `custack.h`.
pub fn nvcc(toolkit: &str, flags: &[&str], source: &Path, extension: &str) -> PathBuf {
    require_full_tier();
    let name = format!("{}.{extension}", source.file_stem().unwrap().to_str().unwrap());
    let headers = [repo("tests/fixtures/cases/case.cuh"), repo("include/custack.h")];
    // Line information records where the source is, and when it was written.
    let place = (source, source.metadata().unwrap().modified().unwrap());
    let key = (toolkit, flags, place, fs::read(source).unwrap(), headers.each_ref().map(|path| fs::read(path).ok()));
    cached(&name, key, |path| {
        let includes = headers.iter().map(|header| format!("-I{}", header.parent().unwrap().display()));
        stdout(Command::new(tool(toolkit, "nvcc")).args(includes).args(flags).arg(source).arg("-o").arg(path));
    })
}

/// The linked cubin of `source` for a build such as `13.0/sm_90/release`. The modes are release, debug and rdc.
pub fn cubin(source: &Path, build: &str, flags: &[&str]) -> PathBuf {
    let [toolkit, arch, mode] = build.split('/').collect::<Vec<_>>()[..] else { panic!("bad build {build}") };
    let arch = format!("-arch={arch}");
    let mode_flags: &[&str] = match mode {
        "release" => &[],
        "debug" => &["-G"],
        "rdc" => &["-rdc=true"],
        _ => panic!("bad mode in {build}"),
    };
    let compiled = nvcc(toolkit, &[&[arch.as_str(), "-cubin"], mode_flags, flags].concat(), source, "cubin");
    if mode != "rdc" {
        return compiled;
    }
    cached(compiled.file_name().unwrap().to_str().unwrap(), ("nvlink", &compiled), |path| {
        stdout(Command::new(tool(toolkit, "nvlink")).arg(&arch).arg(&compiled).arg("-o").arg(path));
    })
}
