//! custack beside another tool that does a part of its job.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use crate::inputs::library;
use crate::measure::{costs, custack, table, warm};
use crate::support::{self, tool};
use crate::{floor, inputs};

const LIBRARIES: [&str; 7] = ["torch", "cudf", "cublas", "cublaslt", "curand", "nccl", "tensorflow"];

fn command(program: &Path, args: &[&str], input: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(args).arg(input);
    command
}

fn comparison(title: &str, peer: &str) {
    table(title, &["input", "custack", "memory", peer, "memory", "times faster", "times less memory"]);
}

/// Prints one row.
fn compare(name: &str, least_runs: usize, ours: &dyn Fn() -> Command, peer: &dyn Fn() -> Command) {
    let [ours, peer] = costs(least_runs, [ours, peer]);
    let (speed, memory) = (peer.seconds / ours.seconds, peer.peak_mib / ours.peak_mib);
    println!("| {name} | {ours} | {peer} | {speed:.1} | {memory:.1} |");
}

pub fn libraries() {
    let peer = "`cuobjdump -res-usage`";
    let columns = ["input", "custack", "memory", peer, "memory", "times faster", "unpacking alone", "times that"];
    table("`custack explain` on shipped libraries", &columns);
    let list = tempfile::NamedTempFile::new().unwrap();
    let ratios = LIBRARIES.map(library).map(|library| {
        let (file, cuobjdump) = (library.binary(), tool(&library.cuobjdump.unwrap(), "cuobjdump"));
        warm(&file);
        let peer = || command(&cuobjdump, &["-res-usage"], &file);
        let [ours, peer, floor] =
            costs(5, [&|| custack(&["explain"], &[&file]), &peer, &floor::unpacking(&file, list.path())]);
        let (speed, over_floor) = (peer.seconds / ours.seconds, ours.seconds / floor.seconds);
        println!("| {} | {ours} | {peer} | {speed:.1} | {} | {over_floor:.2} |", library.name, floor.time());
        speed
    });
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    println!("| geometric mean | | | | | {mean:.1} | | |");
}

pub fn wheels() {
    table("`custack explain` on a wheel", &["input", "custack", "memory", "inflating alone", "times that"]);
    for name in ["cublas", "tensorflow", "torch"] {
        let wheel = library(name).wheel();
        warm(&wheel);
        let [ours, floor] = costs(3, [&|| custack(&["explain"], &[&wheel]), &|| floor::inflating(&wheel)]);
        println!("| {name} | {ours} | {} | {:.2} |", floor.time(), ours.seconds / floor.seconds);
    }
}

pub fn small_cubin() {
    comparison("`custack explain` on one small cubin", "`cuobjdump -res-usage`");
    let (file, cuobjdump) = (inputs::small_cubin(), tool("13.5", "cuobjdump"));
    compare("self_recursion", 3, &|| custack(&["explain"], &[&file]), &|| command(&cuobjdump, &["-res-usage"], &file));
}

pub fn disassembly() {
    comparison("`custack explain` beside reading the calls from a disassembly", "`cuobjdump -sass`");
    let (file, cuobjdump) = (library("curand").binary(), tool("13.5", "cuobjdump"));
    warm(&file);
    let peer = || {
        let mut peer = command(&cuobjdump, &["-sass", "-arch", "sm_90"], &file);
        // It runs nvdisasm.
        peer.env("PATH", cuobjdump.parent().unwrap());
        peer
    };
    compare("curand, sm_90", 1, &|| custack(&["explain", "--arch", "sm_90"], &[&file]), &peer);
}

pub fn log() {
    comparison("`custack explain` on a build log", "`c++filt`");
    let file = inputs::log(1_000_000_000);
    warm(&file);
    let peer = || {
        let mut peer = Command::new("c++filt");
        peer.stdin(File::open(&file).unwrap());
        peer
    };
    compare("1 GB", 1, &|| custack(&["explain"], &[&file]), &peer);
}

pub fn wrap() {
    table("What `custack wrap` adds to a compile", &["source", "nvcc", "memory", "wrapped", "memory", "added"]);
    let (nvcc, source) = (tool("13.5", "nvcc"), support::repo("tests/fixtures/libraries/eigen_reduce.cu"));
    let folder = tempfile::tempdir().unwrap();
    let include = format!("-I{}", support::eigen().display());
    let output = folder.path().join("eigen_reduce.o");
    let flags =
        ["-std=c++17", "--expt-relaxed-constexpr", &include, "-arch=sm_90", "-c", "-o", output.to_str().unwrap()];
    let wrapped = || custack(&[&["wrap", nvcc.to_str().unwrap()], &flags[..]].concat(), &[&source]);
    let [plain, wrapped] = costs(3, [&|| command(&nvcc, &flags, &source), &wrapped]);
    println!("| eigen_reduce.cu | {plain} | {wrapped} | {:+.1}% |", (wrapped.seconds / plain.seconds - 1.0) * 100.0);
    // Compiles differ by more than wrap adds, so its own work is also timed alone.
    let [alone] = costs(3, [&|| custack(&["check"], &[&output])]);
    println!("| checking its object alone | | | {alone} | {:+.2}% |", alone.seconds / plain.seconds * 100.0);
}

pub fn fix() {
    let columns = ["input", "fix", "memory", "explain", "memory", "cp", "memory", "fix ÷ (explain + cp)"];
    table("`custack fix` beside `explain` and a copy", &columns);
    let (path, folder) = (library("tensorflow").binary(), tempfile::tempdir().unwrap());
    let output = folder.path().join("copy");
    let facts = ["--arch=sm_52,sm_60,sm_61,sm_70", "--depth=InnerMostDimReducer::reduce=12"];
    warm(&path);
    let [fix, explain, copy] = costs(
        3,
        [
            &|| custack(&["fix", facts[0], facts[1], "--output"], &[&output, &path]),
            &|| custack(&["explain", facts[0], facts[1]], &[&path]),
            &|| command(Path::new("cp"), &[path.to_str().unwrap()], &output),
        ],
    );
    println!("| tensorflow | {fix} | {explain} | {copy} | {:.2} |", fix.seconds / (explain.seconds + copy.seconds));
}
