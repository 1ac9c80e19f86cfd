//! `wrap --fix`: one marker, no warning and no limit.

use super::{Project, STRICT, names_only_the_other};
use crate::support::{custack, stdout};

const MARKED: &str = r#"#include "custack.h"
__device__ __noinline__ int walk(int* p) { CUSTACK_MAX_DEPTH(500); return *p ? walk(p + 1) * walk(p + 2) : p[3]; }
__global__ void kernel(int* p) { *p = walk(p); }
int main() {}"#;

#[test]
#[ignore = "needs CUDA"]
fn whole_and_separable_builds_are_fixed_also_from_a_cache() {
    let project = Project::new("13.5");
    project.write("one.cu", MARKED);
    let flags = format!("-arch=sm_90 {STRICT}");
    project.builds_in_silence(&format!("custack wrap --fix nvcc {flags} -dc one.cu -o part.o"));
    for (step, checked) in [
        ("ccache nvcc -c one.cu", "one.o"),
        ("ccache nvcc -c one.cu", "one.o"),
        ("nvcc one.cu -o whole", "whole"),
        ("nvcc -dlink part.o -o link.o", "link.o"),
        ("nvcc part.o -o separable", "separable"),
    ] {
        project.builds_in_silence(&format!("custack wrap --fix {step} {flags}"));
        stdout(&mut project.command(&format!("custack check {checked}")));
    }
    assert!(stdout(&mut project.command("ccache --print-stats")).contains("direct_cache_hit\t1"));
    let unfixed = project.run(&format!("custack wrap ccache nvcc -c one.cu {flags}"));
    assert!(super::said(&unfixed).contains("custack wrap --fix") && !unfixed.status.success());
    names_only_the_other(&project.run(&format!("custack wrap --fix nvcc -cubin two.cu {STRICT}")), "error");
}

#[test]
#[ignore = "needs CUDA"]
fn one_variable_keeps_a_cmake_project_fixed_as_its_facts_change() {
    let project = Project::new("13.5");
    project.write("Custack.cmake", &stdout(&mut custack(["cmake"])));
    project.write("one.cu", &MARKED.replace("CUSTACK_MAX_DEPTH(500);", ""));
    project.write("custack.toml", "[depth]\nwalk = 100");
    let lists = format!(
        "cmake_minimum_required(VERSION 3.19)
         project(two CUDA)
         include(Custack.cmake)
         string(APPEND CMAKE_CUDA_FLAGS \" {STRICT}\")
         add_executable(separable one.cu)
         set_target_properties(separable PROPERTIES CUDA_SEPARABLE_COMPILATION ON)"
    );
    project.write("CMakeLists.txt", &lists);
    let mut configure = project.command("cmake -S . -B build -G Ninja -DCMAKE_CUDA_ARCHITECTURES=90 -DCUSTACK_FIX=ON");
    stdout(
        configure.arg(format!("-DCUSTACK_EXECUTABLE={}", env!("CARGO_BIN_EXE_custack"))).env("CUDACXX", &project.nvcc),
    );
    assert!(!stdout(&mut project.command("cmake --build build")).contains("warning"));
    stdout(&mut project.command("custack check build/separable"));

    project.write("custack.toml", "[depth]\nwalk = 500");
    assert!(!project.run("custack check build/separable").status.success());
    stdout(&mut project.command("cmake --build build"));
    stdout(&mut project.command("custack check build/separable"));
}
