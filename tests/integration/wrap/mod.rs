//! `custack wrap` around real compilers, caches and build systems.

mod compilers;
mod fix;
mod hidden;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use crate::support::{custack, repo, stderr, stdout, tool};

const STRICT: &str = "-Werror all-warnings";
const NOT_JUDGED: &str = "custack could not judge this step";
const RAW_WARNING: &str = "Stack size for entry function";

/// A folder with `two.cu` and `custack.h` in it, and a toolkit to build them with.
struct Project {
    folder: tempfile::TempDir,
    nvcc: PathBuf,
}

impl Project {
    fn new(toolkit: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("a project").tempdir().unwrap();
        let project = Self { folder, nvcc: tool(toolkit, "nvcc") };
        fs::copy(repo("tests/fixtures/markers/two.cu"), project.path("two.cu")).unwrap();
        fs::copy(repo("include/custack.h"), project.path("custack.h")).unwrap();
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn script(&self, name: &str, text: &str) {
        // A file that this process had open for writing may be busy in a child of another test.
        self.write("script.txt", &format!("#!/bin/sh\n{text}\n"));
        stdout(self.command("install -D script.txt").arg(name));
    }

    /// The command that `line` spells, in this folder. `custack` and `nvcc` stand for ours.
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace().map(|word| match word {
            "custack" => env!("CARGO_BIN_EXE_custack").into(),
            "nvcc" => self.nvcc.clone(),
            _ => word.into(),
        });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.folder).env("CCACHE_DIR", self.path("cache"));
        // The pip toolkits have no lib64, where nvcc looks.
        command.env("LIBRARY_PATH", self.nvcc.parent().unwrap().join("../lib"));
        command
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// Configures the CMake project in this folder, with the module and under `--deny`.
    fn configure_denying(&self, lists: &str) -> Command {
        self.write("Custack.cmake", &stdout(&mut custack(["cmake"])));
        let head = "cmake_minimum_required(VERSION 3.19)\nproject(two CXX)\ninclude(Custack.cmake)";
        self.write("CMakeLists.txt", &format!("{head}\n{lists}"));
        let mut configure = self.command("cmake -S . -B build -G Ninja -DCUSTACK_WRAP_OPTIONS=--deny");
        configure.arg(format!("-DCUSTACK_EXECUTABLE={}", env!("CARGO_BIN_EXE_custack")));
        configure
    }

    #[track_caller]
    fn builds_in_silence(&self, line: &str) {
        let output = self.run(line);
        assert_eq!((output.status.code(), said(&output).as_str()), (Some(0), ""), "{line}");
    }

    #[track_caller]
    fn fails_on_the_other(&self, line: &str, output_file: &str) {
        let output = self.run(line);
        assert_eq!(output.status.code(), Some(1), "{line}\n{}", said(&output));
        names_only_the_other(&output, "error");
        assert!(!self.path(output_file).exists(), "{line}");
    }
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned() + &stderr(output)
}

#[track_caller]
fn names_only_the_other(output: &Output, level: &str) {
    let text = said(output);
    assert_eq!(text.matches("[recursion]").count(), 1, "{text}");
    assert!(text.contains(&format!("{level}[recursion]: `other` calls itself")), "{text}");
    assert!(!text.contains("`known`") && !text.contains("known ") && !text.contains(RAW_WARNING), "{text}");
}

#[test]
#[ignore = "needs CUDA"]
fn only_the_unmarked_function_fails_the_build() {
    for toolkit in ["13.5", "13.0", "12.0"] {
        let project = Project::new(toolkit);
        let line = format!("custack wrap nvcc {STRICT} -c two.cu");
        project.builds_in_silence(&format!("{line} -DBOTH"));
        assert!(project.path("two.o").exists());
        project.fails_on_the_other(&line, "two.o");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn separable_code_is_judged_at_the_device_link() {
    for (toolkit, flags) in [("13.5", "-arch=sm_90"), ("13.0", "-arch=sm_90"), ("12.9", "-arch=sm_90 -dlto")] {
        let project = Project::new(toolkit);
        let nvcc = format!("custack wrap -- nvcc {STRICT} {flags}");
        project.builds_in_silence(&format!("{nvcc} -dc two.cu -o one.o"));
        project.fails_on_the_other(&format!("{nvcc} -dlink one.o"), "a_dlink.o");
        project.fails_on_the_other(&format!("{nvcc} one.o -o app"), "app");
        project.builds_in_silence(&format!("{nvcc} -rdc=true -DBOTH two.cu -o app"));
        assert!(project.path("app").exists());
    }
}

#[test]
#[ignore = "needs CUDA"]
fn without_werror_a_finding_is_one_warning_for_all_architectures_and_is_not_repeated_at_the_link() {
    let project = Project::new("13.5");
    let output = project.run("custack wrap nvcc -c two.cu -gencode arch=compute_80,code=[sm_80,sm_90]");
    assert!(output.status.success());
    names_only_the_other(&output, "warning");
    project.builds_in_silence("custack wrap --deny nvcc -arch=sm_90 two.o");
    project.fails_on_the_other("custack wrap --deny nvcc two.cu", "a.out");
}

#[test]
#[ignore = "needs CUDA"]
fn werror_is_found_wherever_it_hides() {
    let project = Project::new("13.5");
    project.write("outer.rsp", "-cubin\r\n--options-file inner.rsp\r\n");
    project.write("inner.rsp", "-Xptxas \"-O3,-Werror\" -o out\\ put.cubin");
    project.fails_on_the_other("custack wrap nvcc -optf=outer.rsp two.cu", "out put.cubin");
    project.builds_in_silence("custack wrap nvcc -optf=outer.rsp two.cu -DBOTH");
    assert!(project.path("out put.cubin").exists());
    let output = project.command("custack wrap nvcc -cubin two.cu").env("NVCC_APPEND_FLAGS", STRICT).output().unwrap();
    names_only_the_other(&output, "error");
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_depth_is_held_against_the_limit_in_the_configuration() {
    let project = Project::new("13.5");
    let line = format!("custack wrap nvcc {STRICT} -cubin two.cu -DDEPTH=500");
    project.write("custack.toml", "[[allow]]\nfunction = \"other\"\nfinding = \"recursion\"\nreason = \"shallow\"\n");
    let output = project.run(&line);
    assert!(output.status.code() == Some(1) && said(&output).starts_with("error[stack-overflow]"), "{}", said(&output));
    let config = fs::read_to_string(project.path("custack.toml")).unwrap();
    project.write("custack.toml", &format!("stack-limit = 65536\n{config}"));
    project.builds_in_silence(&line);
}

#[test]
#[ignore = "needs CUDA"]
fn the_wrapper_and_the_markers_change_no_instruction() {
    let project = Project::new("13.5");
    let sass = |line: &str| {
        stdout(&mut project.command(&format!("{line} two.cu -o app")));
        let text = stdout(Command::new(tool("13.5", "cuobjdump")).arg("-sass").arg(project.path("app")));
        text.lines().filter(|line| line.contains("/* 0x")).collect::<Vec<_>>().join("\n")
    };
    fs::copy(repo("tests/fixtures/markers/unmarked.h"), project.path("unmarked.h")).unwrap();
    for flags in ["-arch=sm_90", "-arch=sm_90 -rdc=true"] {
        let plain = sass(&format!("nvcc {flags} -include unmarked.h"));
        assert!(plain.contains("CALL"));
        assert_eq!(sass(&format!("custack wrap nvcc {flags} -DBOTH")), plain);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_cache_hit_is_judged_too() {
    let project = Project::new("13.5");
    for _ in 0..2 {
        project.fails_on_the_other(&format!("custack wrap ccache nvcc {STRICT} -c two.cu -o two.o"), "two.o");
    }
    assert!(stdout(&mut project.command("ccache --print-stats")).contains("direct_cache_hit\t1"));
}

#[test]
#[ignore = "needs CUDA"]
fn make_does_not_trust_a_failed_output() {
    let project = Project::new("13.5");
    project.write("Makefile", &format!("two.cubin: two.cu\n\t$(NVCC) {STRICT} -cubin $< -o $@\n"));
    let nvcc = format!("NVCC={} wrap {}", env!("CARGO_BIN_EXE_custack"), project.nvcc.display());
    for _ in 0..2 {
        let output = project.command("make").arg(&nvcc).output().unwrap();
        assert!(!output.status.success());
        names_only_the_other(&output, "error");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_compilers_own_warning_is_never_lost() {
    let project = Project::new("13.5");
    // The real compiler, whose output is then cut short.
    let script = format!("'{}' \"$@\" && truncate -s 900 two.cubin\n", project.nvcc.display());
    project.script("nvcc", &script);
    for (flags, builds) in [("", true), (STRICT, false)] {
        let output = project.run(&format!("custack wrap ./nvcc -cubin two.cu {flags}"));
        let text = said(&output);
        assert!(text.matches(RAW_WARNING).count() == 1 && text.contains("is truncated"), "{text}");
        assert_eq!((output.status.success(), project.path("two.cubin").exists()), (builds, builds));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn other_commands_and_other_messages_pass_through() {
    let project = Project::new("13.5");
    project.write("broken.cu", "__global__ void kernel() { nothing(); }");
    project.write("unused.cu", "__global__ void kernel() { int unused; }");
    project.write("empty.cu", "int main() {}");
    for line in [
        "nvcc --version",
        "nvcc -M two.cu",
        "nvcc -cubin broken.cu",
        "nvcc -cubin unused.cu",
        "nvcc empty.cu",
        "nvcc -c empty.cu",
        "nvcc -x c++ -c empty.cu",
        "nvcc --no-such-option",
        "ls --deny missing",
    ] {
        assert_eq!(project.run(&format!("custack wrap {line}")), project.run(line), "{line}");
    }
    let missing = project.run("custack wrap ./nvcc -c two.cu");
    assert!(missing.status.code() == Some(2) && said(&missing).contains("cannot run ./nvcc"));
}

#[test]
#[ignore = "needs CUDA"]
fn signals_reach_the_compiler_and_end_the_wrapper_too() {
    use std::io::Read;
    let project = Project::new("13.5");
    // It stands in for a long compile. The pause lets the wrapper get ready.
    project.script("nvcc", "sleep 0.3\necho started\nexec sleep 600\n");
    let mut wrapper = project.command("custack wrap ./nvcc -c two.cu").stdout(Stdio::piped()).spawn().unwrap();
    let mut pipe = wrapper.stdout.take().unwrap();
    pipe.read_exact(&mut [0; 8]).unwrap();
    stdout(Command::new("sh").args(["-c", &format!("kill -TERM {}", wrapper.id())]));
    assert_eq!(wrapper.wait().unwrap().signal(), Some(15));
    assert_eq!(pipe.read(&mut [0]).unwrap(), 0, "the pipe closes once the compiler is gone");
}

fn cmake_project_is_guarded(generator: &str) {
    let project = Project::new("13.5");
    // The module supplies the header.
    fs::remove_file(project.path("custack.h")).unwrap();
    project.write("Custack.cmake", &stdout(&mut custack(["cmake"])));
    project.write("custack.toml", "stack-limit = 65536\n");
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.19)
         project(two CUDA)
         include(Custack.cmake)
         set(CMAKE_CUDA_COMPILER_LAUNCHER ccache)
         string(APPEND CMAKE_CUDA_FLAGS \" -Werror all-warnings -DDEPTH=500\")
         foreach(name whole separable whole_marked separable_marked)
           add_executable(${name} two.cu)
         endforeach()
         set_target_properties(separable separable_marked PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
         set_target_properties(whole_marked separable_marked PROPERTIES COMPILE_DEFINITIONS BOTH)",
    );
    // Outside the sources, so that the configuration is not found by walking up.
    let build = tempfile::tempdir().unwrap();
    let mut configure = project.command("cmake -S . -DCMAKE_CUDA_ARCHITECTURES=90");
    configure.arg(format!("-DCUSTACK_EXECUTABLE={}", env!("CARGO_BIN_EXE_custack"))).env("CUDACXX", &project.nvcc);
    stdout(configure.args(["-G", generator, "-B"]).arg(build.path()));
    let make = |target| project.command("cmake --build").arg(build.path()).args(["-t", target]).output().unwrap();
    for target in ["whole", "separable", "whole", "separable"] {
        let output = make(target);
        assert!(!output.status.success(), "{target}");
        names_only_the_other(&output, "error");
    }
    for target in ["whole_marked", "separable_marked"] {
        let output = make(target);
        assert!(output.status.success() && !said(&output).contains("warning"), "{}", said(&output));
    }
    assert!(stdout(&mut project.command("ccache --print-stats")).contains("direct_cache_hit\t1"));
}

#[test]
#[ignore = "needs CUDA"]
fn one_line_guards_a_cmake_project_under_ninja() {
    cmake_project_is_guarded("Ninja");
}

#[test]
#[ignore = "needs CUDA"]
fn one_line_guards_a_cmake_project_under_make() {
    cmake_project_is_guarded("Unix Makefiles");
}
