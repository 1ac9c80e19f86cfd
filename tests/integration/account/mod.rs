//! Nothing that a GPU would run escapes `check`, and every image is accounted for.

mod folders;
mod hidden;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use custack_analysis::Settings;
use custack_model::Arch;
use custack_read::input::Account;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use crate::support::containers::{archive, wheel, wrapped};
use crate::support::{cached, custack, nvcc, source, stderr, stdout, tool};

const WALK: &str = "__device__ __noinline__ int walk(const int* p, int n) {
    return n < 2 ? p[n] : walk(p, p[n]) * walk(p + 1, p[n + 1]) + p[n];
}\n";
const FLAT_WALK: &str = "__device__ __noinline__ int walk(const int* p, int n) { return p[n]; }\n";
const RENDER: &str = "__global__ void render(int* p) { p[0] = walk(p, p[1]); }\n";
const MAIN: &str = "int main() { render<<<1, 1>>>(0); }\n";
const SM_80_AND_PTX_90: &str = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=compute_90";

fn built(flags: &str, text: &str, extension: &str) -> PathBuf {
    nvcc("13.0", &flags.split(' ').collect::<Vec<_>>(), &source("kernel.cu", text), extension)
}

fn recursive(flags: &str, extension: &str) -> PathBuf {
    built(flags, &[WALK, RENDER].concat(), extension)
}

fn harmless(flags: &str, extension: &str) -> PathBuf {
    built(flags, "__global__ void fine(int* p) { p[0] = 1; }", extension)
}

fn recursive_from_sm_90() -> String {
    format!("#if __CUDA_ARCH__ >= 900\n{WALK}#else\n{FLAT_WALK}#endif\n{RENDER}")
}

/// What nvcc links from `objects`.
fn linked(flags: &str, objects: &[PathBuf]) -> PathBuf {
    cached("linked", (flags, objects), |path| {
        let nvcc = tool("13.0", "nvcc");
        let libraries = nvcc.parent().unwrap().join("../lib");
        stdout(Command::new(nvcc).args(flags.split(' ')).arg("-L").arg(libraries).args(objects).arg("-o").arg(path));
    })
}

fn folder(files: &[PathBuf]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (index, file) in files.iter().enumerate() {
        fs::copy(file, folder.path().join(format!("{index}-{}", file.file_name().unwrap().display()))).unwrap();
    }
    folder
}

fn run(args: &[&str], input: &Path) -> Output {
    custack(args).arg(input).env("CUSTACK_PTXAS", tool("13.0", "ptxas")).output().unwrap()
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned() + &stderr(output)
}

#[track_caller]
fn assert_check(args: &[&str], input: impl AsRef<Path>, status: i32, words: &str) {
    let output = run(&[&["check"], args].concat(), input.as_ref());
    assert!(output.status.code() == Some(status) && said(&output).contains(words), "{}", said(&output));
}

fn account(input: &Path, archs: &[Arch]) -> Account {
    let settings = Settings { archs: archs.into(), ..Settings::default() };
    custack::analyse(&[input.into()], &custack::Options { settings, ..Default::default() }).account.images
}

#[test]
#[ignore = "needs CUDA"]
fn no_name_hides_a_kernel_or_a_folder() {
    let kernel = "extern \"C\" __global__ void cudaStreamCollide(int* p) { p[0] = walk(p, p[1]); }";
    assert_check(&[], built("-arch=sm_90 -c", &[WALK, kernel].concat(), "o"), 1, "cudaStreamCollide");
    let build = folder(&[harmless("-arch=sm_90 -cubin", "cubin")]);
    fs::create_dir(build.path().join("CompilerIdCUDA")).unwrap();
    fs::copy(recursive("-arch=sm_90 -c", "o"), build.path().join("CompilerIdCUDA/a.o")).unwrap();
    assert_check(&[], build, 1, "`walk` calls itself");
}

#[test]
#[ignore = "needs CUDA"]
fn an_object_is_left_out_only_if_its_very_code_is_in_the_link() {
    let object = built("-arch=sm_90 -dc", &[FLAT_WALK, RENDER].concat(), "o");
    let link = linked("-arch=sm_90 -dlink", std::slice::from_ref(&object));
    let fresh = folder(&[object.clone(), link.clone()]);
    assert_check(&[], &fresh, 0, "1 kernel");
    assert_eq!(account(fresh.path(), &[]), Account { analysed: 1, same_code: 2, ..Account::default() });

    // An object's identifier follows from its path and its first symbol, so an edit keeps it.
    let stale = folder(&[]);
    let compile = |text: &str, flags: &[&str]| {
        fs::write(stale.path().join("k.cu"), text).unwrap();
        stdout(
            Command::new(tool("13.0", "nvcc")).args(["-arch=sm_90", "-cudadevrt=none"]).args(flags).current_dir(&stale),
        );
    };
    compile(&[FLAT_WALK, RENDER].concat(), &["-dc", "k.cu"]);
    compile("", &["-dlink", "k.o"]);
    compile(&[WALK, RENDER].concat(), &["-dc", "k.cu"]);
    assert_check(&[], stale, 1, "`walk` calls itself");

    // nvlink drops `render`, which this program never launches.
    let library =
        built("-arch=sm_90 -dc", &[WALK, RENDER, "__device__ int helper(int x) { return x + 1; }"].concat(), "o");
    let user =
        "__device__ int helper(int); __global__ void t(int* p) { *p = helper(*p); } int main() { t<<<1, 1>>>(0); }";
    let library = archive("librender.a", "rc", &[library]);
    let program = linked("-arch=sm_90", &[built("-arch=sm_90 -dc", user, "o"), library.clone()]);
    assert_check(&[], folder(&[library, program]), 1, "`walk` calls itself");

    let both = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -dc";
    let object = built(both, &(recursive_from_sm_90() + MAIN), "o");
    assert_check(
        &[],
        folder(&[linked("-arch=sm_80", std::slice::from_ref(&object)), object]),
        1,
        "`walk` calls itself",
    );
}

#[test]
#[ignore = "needs CUDA"]
fn the_code_judged_is_what_the_gpu_will_run() {
    let object = built(&format!("{SM_80_AND_PTX_90} -c"), &recursive_from_sm_90(), "o");
    for flags in [&[][..], &["--gpu", "B200"], &["--arch", "sm_80,sm_90"]] {
        assert_check(flags, &object, 1, "`walk` calls itself");
    }
    assert_check(&["--arch", "sm_86"], &object, 0, "1 kernel");
    assert_check(&["--arch", "sm_86,sm_75"], &object, 2, "no device code for sm_75");

    let ptx = recursive("-arch=compute_80 -ptx", "ptx");
    let compiled = cached("jit.cubin", &ptx, |path| {
        stdout(Command::new(tool("13.0", "ptxas")).arg("-arch=sm_100").arg(&ptx).arg("-o").arg(path));
    });
    let limit = |flags: &[&str], input| {
        said(&run(&[&["explain", "--depth", "walk=200", "--format", "limit"], flags].concat(), input))
    };
    let (object, expected) = (recursive("-arch=sm_80 -c", "o"), limit(&[], &compiled));
    assert_ne!(limit(&[], &object), expected);
    assert_eq!(limit(&["--gpu", "B200"], &object), expected);

    // The project's GPU adds the code that it runs, and hides none.
    let config = source("custack.toml", "version = 1\ngpu = \"B200\"");
    assert_eq!(limit(&["--config", config.to_str().unwrap()], &object), expected);
    let mixed = folder(&[recursive("-arch=sm_80 -cubin", "cubin"), harmless("-arch=sm_100 -cubin", "cubin")]);
    assert_check(&["--config", config.to_str().unwrap()], &mixed, 1, "`walk` calls itself");
    assert_check(&["--gpu", "B200"], &mixed, 0, "it has sm_80");
    assert_check(&["--gpu", "T4"], &mixed, 1, "the T4 can't run it");
}

#[test]
#[ignore = "needs CUDA"]
fn a_separable_program_is_linked_again_for_a_newer_gpu() {
    let program = linked("-arch=sm_90", &[built("-arch=sm_90 -dc", &[WALK, RENDER, MAIN].concat(), "o")]);
    assert_eq!(account(&program, &[]), Account { analysed: 1, same_code: 2, ..Account::default() });
    assert_check(&["--arch", "sm_100"], &program, 1, "sm_100");
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_depth_is_judged_on_what_ptxas_makes_of_ptx() {
    assert_check(&["--depth", "walk=100000"], recursive("-arch=compute_90 -c", "o"), 1, "render");
}

/// A file, the images in it, and the GPUs among sm_75, sm_86, sm_90 and sm_100 on which it runs a recursive kernel.
#[derive(Clone, Debug)]
struct Sample {
    file: PathBuf,
    images: usize,
    recurses_on: &'static [u16],
    /// Words of the reason why it can't be read.
    unreadable: Option<&'static str>,
}

fn samples() -> Vec<Sample> {
    let code = |file, images, recurses_on| Sample { file, images, recurses_on, unreadable: None };
    let unread = |file, why| Sample { file, images: 1, recurses_on: &[], unreadable: Some(why) };
    let edited = |name, file: PathBuf, edit: fn(Vec<u8>) -> Vec<u8>| {
        cached(name, &file, |path| fs::write(path, edit(fs::read(&file).unwrap())).unwrap())
    };
    let string =
        edited("string", recursive("-arch=compute_80 -ptx", "ptx"), |ptx| [b"\0\x01ab", &ptx[..], b"\0"].concat());
    let host_lto =
        nvcc("12.4", &["-arch=sm_90", "-c", "-Xcompiler=-flto"], &source("k.cu", &[WALK, RENDER].concat()), "o");
    vec![
        code(harmless("-arch=sm_75 -c", "o"), 2, &[]),
        code(harmless("-arch=sm_86 -cubin", "cubin"), 1, &[]),
        code(source("notes.txt", "nothing to see"), 0, &[]),
        code(recursive("-arch=sm_80 -cubin", "cubin"), 1, &[86]),
        code(recursive("-arch=sm_90a -cubin", "cubin"), 1, &[90]),
        code(recursive("-arch=compute_90 -ptx", "ptx"), 1, &[90, 100]),
        code(built(&format!("{SM_80_AND_PTX_90} -c"), &recursive_from_sm_90(), "o"), 2, &[90, 100]),
        code(wheel(&[archive("a.a", "rc", &[recursive("-arch=sm_86 -dc", "o")])]), 2, &[86, 90, 100]),
        code(wrapped(&string, "elf64-x86-64", ".rodata"), 1, &[86, 90, 100]),
        unread(edited("cut.o", recursive("-arch=sm_90 -c", "o"), |bytes| bytes[..999].into()), "truncated"),
        unread(host_lto, "host compiler's LTO"),
        unread(recursive("-arch=sm_90 -optix-ir", "optixir"), "OptiX-IR"),
        unread(edited("a.7z", source("a", "packed"), |bytes| [b"7z\xbc\xaf\x27\x1c", &bytes[..]].concat()), "7z"),
    ]
}

#[test]
#[ignore = "needs CUDA"]
fn code_that_cannot_be_read_fails_with_its_reason() {
    for Sample { file, unreadable, .. } in samples() {
        if let Some(why) = unreadable {
            assert_check(&[], folder(&[harmless("-arch=sm_90 -cubin", "cubin"), file]), 1, why);
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_account_adds_up_and_check_passes_only_what_is_harmless() {
    let config =
        ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let mixes = (subsequence(samples(), 1..4), subsequence(vec![75_u16, 86, 90, 100], 0..3), any::<bool>());
    let base = harmless("-arch=sm_75 -fatbin", "fatbin");
    proptest!(config, |((samples, gpus, by_name) in mixes)| {
        let files = samples.iter().map(|sample| sample.file.clone());
        let input = folder(&files.chain([base.clone()]).collect::<Vec<_>>());
        let archs: Vec<_> = gpus.iter().map(|&sm| Arch::new(sm)).collect();
        let Account { analysed, same_code, left_out, not_analysed } = account(input.path(), &archs);
        let images = 2 + samples.iter().map(|sample| sample.images).sum::<usize>();
        prop_assert_eq!(analysed + same_code + left_out.values().sum::<usize>() + not_analysed, images);
        prop_assert_eq!(not_analysed, samples.iter().filter(|sample| sample.unreadable.is_some()).count());

        let mut flags: Vec<_> = archs.iter().map(|arch| format!("--arch={arch}")).collect();
        flags.extend(by_name.then(|| "--kernel=*e*".into()));
        let output = run(&["check"].into_iter().chain(flags.iter().map(String::as_str)).collect::<Vec<_>>(), input.path());
        let recurses = samples.iter().flat_map(|sample| sample.recurses_on).any(|sm| gpus.is_empty() || gpus.contains(sm));
        prop_assert_eq!(output.status.success(), !recurses && not_analysed == 0, "{}", said(&output));
    });
}

#[test]
#[ignore = "needs CUDA"]
fn portable_ptx_beside_a_specific_cubin_counts_if_it_shows_more() {
    let same = recursive("-arch=sm_90a -c", "o");
    assert_eq!(account(&same, &[]), Account { analysed: 1, same_code: 2, ..Account::default() });
    let fallback = format!("#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{FLAT_WALK}#else\n{WALK}#endif\n{RENDER}");
    assert_check(&[], built("-arch=sm_90a -c", &fallback, "o"), 1, "`walk` calls itself");
}

#[test]
#[ignore = "needs CUDA"]
fn the_device_runtime_adds_no_architecture_to_a_program() {
    let text = "__global__ void child() {} __global__ void render(int*) { child<<<1, 1>>>(); }";
    let program = linked("-arch=sm_90", &[built("-arch=sm_90 -dc", &[text, MAIN].concat(), "o")]);
    assert_eq!(account(&program, &[]).analysed, 1);
}
