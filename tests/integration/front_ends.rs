//! What other compilers and the Python front ends really write. `scripts/front-ends` installs them and runs these.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{custack, repo, source, stdout, tool};

fn installed(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CUSTACK_FRONT_ENDS").expect("scripts/front-ends runs this test")).join(path)
}

fn fixture(name: &str) -> PathBuf {
    repo("tests/fixtures/front_ends").join(name)
}

/// Runs shell `commands` in a new folder. `$FIXTURES` holds the sources, and `$CUDA_HOME` a toolkit that clang takes.
fn built(commands: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = std::env::var_os("PATH").unwrap();
    let folders = ["venv/bin", "cu/bin", "tile/nvidia/cu13/bin"].map(installed);
    let path = std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&path))).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", commands]).current_dir(&folder).env("PATH", path);
    stdout(shell.env("FIXTURES", fixture("")).env("CUDA_HOME", installed("cu")).env("NVCC", tool("13.5", "nvcc")));
    folder
}

fn text(args: &[&str], input: impl AsRef<Path>) -> String {
    stdout(custack(args).arg(input.as_ref()).env("CUSTACK_PTXAS", tool("13.5", "ptxas")))
}

fn json(args: &[&str], input: impl AsRef<Path>) -> Value {
    serde_json::from_str(&text(&[args, &["--all", "--format", "json"]].concat(), input)).unwrap()
}

fn kernels(input: impl AsRef<Path>) -> Vec<String> {
    let report = json(&["explain"], input);
    let mut names: Vec<_> =
        report["kernels"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()).collect();
    names.sort();
    names
}

/// Asserts what is advised for a deep `walk`: how to set the limit, and how to get lines.
#[track_caller]
fn assert_advice(input: impl AsRef<Path>, words: [&str; 2]) {
    let said = text(&["explain", "--depth", "walk=100"], input);
    assert!(words.iter().all(|words| said.contains(words)), "{said}");
}

#[track_caller]
fn assert_not_analysed(input: impl AsRef<Path>, why: &str) {
    let output = custack(["check"]).arg(input.as_ref()).output().unwrap();
    assert!(!output.status.success() && format!("{output:?}").contains(why), "{output:?}");
}

const CLANG: &str = "clang++-19 -O1 --cuda-path=$CUDA_HOME --cuda-gpu-arch=sm_80 -Wno-unknown-cuda-version";
const OPENMP: &str = "clang-19 -O1 -fopenmp --offload-arch=sm_80 --cuda-path=$CUDA_HOME -L/usr/lib/llvm-19/lib \
    --libomptarget-nvptx-bc-path=/usr/lib/llvm-19/lib";
const GCC: &str = "gcc-12 -O0 -fopenmp -foffload=nvptx-none -foffload-options=-misa=sm_80 -fno-pie -no-pie";

#[test]
#[ignore = "needs scripts/front-ends"]
fn a_clang_build_has_each_kernel_once() {
    for (compile, link) in [("", ""), ("--offload-new-driver -fgpu-rdc", "--offload-link")] {
        let libraries = "-L$CUDA_HOME/lib64 -lcudart_static";
        let build = built(&format!("{CLANG} {compile} -c $FIXTURES/walk.cu; {CLANG} {link} walk.o {libraries}"));
        assert_eq!(kernels(&build), ["render"]);
        assert_advice(&build, ["cudaDeviceSetLimit", "-gline-tables-only"]);
    }
    assert!(text(&[], built(&format!("{CLANG} -gline-tables-only -c $FIXTURES/walk.cu"))).contains("walk.cu:2"));
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn an_openmp_build_has_each_kernel_once() {
    let build = built(&format!("{OPENMP} -c $FIXTURES/walk.c; {OPENMP} walk.o"));
    assert_eq!(kernels(&build), ["main::{target region at line 7}"]);
    assert_advice(&build, ["LIBOMPTARGET_STACK_SIZE=", "-gline-tables-only"]);
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn gccs_ptx_is_found_and_its_soft_stack_declared() {
    let program = built(&format!("{GCC} $FIXTURES/walk.c"));
    assert_advice(&program, ["GOMP_NVPTX_NATIVE_GPU_THREAD_STACK_SIZE=", "build with -g "]);
    assert!(!text(&[], &program).contains("unresolved-call"));
    assert_not_analysed(&program, "soft stack");
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn code_that_is_not_compiled_yet_or_not_cuda_is_listed() {
    let hip = "echo '__attribute__((device)) int x;' > f.hip
        clang++-19 -nogpuinc -nogpulib --offload-arch=gfx90a -c f.hip";
    for (commands, why) in [
        (format!("{OPENMP} -fopenmp-target-jit $FIXTURES/walk.c"), "LLVM bitcode"),
        (format!("{CLANG} --offload-new-driver -fgpu-rdc -foffload-lto -c $FIXTURES/walk.cu"), "LLVM bitcode"),
        (format!("{CLANG} -flto -c $FIXTURES/walk.cu"), "host compiler's LTO"),
        (format!("{GCC} -c $FIXTURES/walk.c"), "host compiler's LTO"),
        (hip.into(), "AMD"),
        (format!("{hip} --offload-device-only"), "AMD"),
        ("clang-19 -flto -c $FIXTURES/walk.c".into(), "no CUDA device code"),
    ] {
        assert_not_analysed(built(&commands), why);
    }
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn rust_gets_its_own_advice() {
    let rustc = "RUSTC_BOOTSTRAP=1 rustc --edition 2021 -O --crate-type lib --emit asm --target nvptx64-nvidia-cuda \
        -C target-cpu=sm_80 $FIXTURES/walk.rs";
    assert_advice(built(rustc), ["set_resource_limit", "-C debuginfo=line-directives-only"]);
    assert!(text(&[], built(&format!("{rustc} -C debuginfo=line-directives-only"))).contains("walk.rs:25"));
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn cupys_cache_has_a_row_for_each_kernel() {
    let cache = built("CUPY_CACHE_DIR=$PWD python $FIXTURES/cupy_cache.py");
    assert_eq!(kernels(&cache), ["fill", "render", "scale<float>"]);
    assert_advice(&cache, ["cupy.cuda.runtime.deviceSetLimit(", "options=(\"-lineinfo\",)"]);
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn numbas_cache_has_a_row_for_each_kernel() {
    let cache = built("NUMBA_CACHE_DIR=$PWD python $FIXTURES/numba_cache.py");
    assert_eq!(kernels(&cache), ["__main__::render"]);
    assert_advice(&cache, ["Numba has no", "lineinfo=True"]);
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn warps_kernels_keep_their_names_when_their_source_changes() {
    let caches = built("python $FIXTURES/warp_cache.py $PWD/old 2; python $FIXTURES/warp_cache.py $PWD/new 3");
    let [old, new] = ["old", "new"].map(|name| caches.path().join(name));
    let symbol = |cache| json(&["explain", "--kernel", "gather"], cache)["kernels"][0]["symbol"].clone();
    assert_ne!(symbol(&old), symbol(&new));
    assert_eq!(kernels(&new), ["gather"]);
    let changes = text(&["diff", old.to_str().unwrap()], &new);
    assert!(!changes.contains("added") && !changes.contains("removed"), "{changes}");
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn tritons_occupancy_is_what_cuxray_finds() {
    let cuxray = "PATH=$(dirname $NVCC):$PATH cuxray triton --all --no-cache --json cache > cuxray.json";
    let folder = built(&format!("TRITON_CACHE_DIR=$PWD/cache python $FIXTURES/triton_cache.py; {cuxray}"));
    let theirs: Value = serde_json::from_slice(&fs::read(folder.path().join("cuxray.json")).unwrap()).unwrap();
    let ours = json(&["resources"], folder.path().join("cache"));
    let (ours, theirs) = (ours["functions"].as_array().unwrap(), theirs["kernels"].as_array().unwrap());
    assert_eq!((ours.len(), theirs.len()), (3, 3));
    for kernel in theirs {
        let occupancy =
            ours.iter().map(|it| &it["occupancy"]).find(|it| it["block_size"] == kernel["threads"]).unwrap();
        let percent = 100.0 * occupancy["warps"].as_f64().unwrap() / occupancy["max_warps"].as_f64().unwrap();
        assert!((percent - kernel["occupancy_pct"].as_f64().unwrap()).abs() < 0.06, "{occupancy} {kernel}");
    }
    let table = text(&["resources"], folder.path().join("cache"));
    assert!(table.contains("4 warps, 5 stages") && table.contains("8 warps, 3 stages"), "{table}");
    assert!(!table.contains("no dynamic shared memory"), "{table}");
}

#[test]
#[ignore = "needs scripts/front-ends"]
fn tile_ir_beside_its_cubin_and_optix_intrinsics_are_no_findings() {
    let tile = source("tile.cu", "#include <cuda_tile.h>\n__tile_global__ void fill(int* p) { *p = 1; }");
    let optix = "extern \"C\" __global__ void __raygen__main(unsigned* p) {
        asm volatile(\"call (%0), _optix_get_launch_index_x, ();\" : \"=r\"(*p)); }";
    for arguments in [
        format!("-std=c++20 --enable-tile -arch=sm_100 -c {}", tile.display()),
        format!("-arch=sm_75 -ptx {}", source("optix.cu", optix).display()),
    ] {
        let report = json(&["explain"], built(&format!("$NVCC {arguments}")));
        assert!(report["kernel_count"] == 1 && report["findings"] == Value::Array(Vec::new()), "{report}");
    }
}
