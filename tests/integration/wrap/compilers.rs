//! Commands other than a plain nvcc that writes machine code to a plain file.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use super::{NOT_JUDGED, Project, RAW_WARNING, STRICT, names_only_the_other, said};
use crate::support::{stdout, tool};

impl Project {
    /// A script that, like Kokkos's `nvcc_wrapper`, compiles C++ sources as CUDA.
    pub(super) fn cxx_script(&self, name: &str, flags: &str) {
        let nvcc = format!("'{}' -arch=sm_90 -forward-unknown-to-host-compiler {flags}", self.nvcc.display());
        let cases = format!("two.o*) exec {nvcc} \"$@\";; *two.c*) exec {nvcc} -x cu \"$@\";;");
        self.script(name, &format!("case \"$*\" in {cases} *) exec g++ \"$@\";; esac"));
        fs::copy(self.path("two.cu"), self.path("two.cpp")).unwrap();
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_output_is_judged_behind_any_launcher_or_script() {
    let project = Project::new("13.5");
    project.cxx_script("cuda=13/nvcc", "");
    project.cxx_script("cxx", "");
    project.write("flags.rsp", "-o 'two.o' -c");
    project.script("expand", "exec ./cxx $(tr -d \"'\" < flags.rsp) \"$2\"");
    for command in [
        "./cuda=13/nvcc -c two.cpp",
        "nice -n 5 env -u FOO nvcc -c two.cu",
        "cmake -E env FOO=1 ./cxx -c two.cpp -o two.o",
        "./expand @flags.rsp two.cpp",
    ] {
        project.fails_on_the_other(&format!("custack wrap --deny {command}"), "two.o");
    }
    project.builds_in_silence(&format!("custack wrap ./cxx {STRICT} -DBOTH -c two.cpp"));
    project.fails_on_the_other("custack wrap --deny ./cxx two.cpp -o app", "app");
    names_only_the_other(
        &project.command("custack wrap sh -c").arg("./cxx -c two.cpp -o x.o").output().unwrap(),
        "warning",
    );
}

#[test]
#[ignore = "needs CUDA"]
fn options_that_a_script_adds_count() {
    let project = Project::new("13.5");
    project.cxx_script("strict", STRICT);
    project.fails_on_the_other("custack wrap ./strict -c two.cpp", "two.o");
    project.builds_in_silence("custack wrap ./strict -c two.cpp -DBOTH");
    project.cxx_script("separable", "-rdc=true");
    project.builds_in_silence("custack wrap --deny ./separable -c two.cpp");
    project.fails_on_the_other("custack wrap --deny ./separable two.o -o app", "app");
}

#[test]
#[ignore = "needs CUDA"]
fn werror_for_ptxas_alone_counts() {
    let project = Project::new("13.0");
    project.write("ptxas.opt", "-Werror\n");
    project.fails_on_the_other("custack wrap nvcc -Xptxas -optf=ptxas.opt -cubin two.cu", "two.cubin");
    project.fails_on_the_other("env PTXAS_FLAGS=-Werror custack wrap nvcc -cubin two.cu", "two.cubin");
    project.fails_on_the_other("custack wrap env PTXAS_FLAGS=-Werror nvcc -cubin two.cu", "two.cubin");
}

#[test]
#[ignore = "needs CUDA"]
fn werror_in_the_toolkits_profile_counts() {
    let project = Project::new("13.5");
    let bin = project.nvcc.parent().unwrap();
    fs::create_dir(project.path("bin")).unwrap();
    fs::copy(&project.nvcc, project.path("nvcc.copy")).unwrap();
    stdout(&mut project.command("install nvcc.copy bin/nvcc"));
    symlink(bin.join("ptxas"), project.path("bin/ptxas")).unwrap();
    let profile = fs::read_to_string(bin.join("nvcc.profile")).unwrap().replace("$(_HERE_)", bin.to_str().unwrap());
    project.write("bin/nvcc.profile", &format!("{profile}\nPTXAS_FLAGS += -Werror\n"));
    let plain = project.run("bin/nvcc -cubin two.cu");
    assert!(!plain.status.success() && said(&plain).contains(RAW_WARNING), "{}", said(&plain));
    project.fails_on_the_other("custack wrap bin/nvcc -cubin two.cu", "two.cubin");
}

#[test]
#[ignore = "needs CUDA"]
fn ptx_is_judged_whole_or_separable() {
    let project = Project::new("13.0");
    let nvcc = "custack wrap --deny nvcc -arch=compute_90";
    project.fails_on_the_other(&format!("{nvcc} -ptx two.cu"), "two.ptx");
    project.fails_on_the_other(&format!("{nvcc} -rdc=true two.cu -o app"), "app");
    project.builds_in_silence(&format!("{nvcc} -dc two.cu"));
    project.fails_on_the_other(&format!("{nvcc} -dlink two.o"), "a_dlink.o");
    project.fails_on_the_other(&format!("{nvcc} two.o -o app"), "app");
}

#[test]
#[ignore = "needs CUDA"]
fn clang_is_judged() {
    let project = Project::new("12.4");
    let source =
        "__attribute__((device, noinline)) int other(int* p) { return *p ? other(p + 1) * other(p + 2) : p[3]; }
        __attribute__((global)) void kernel(int* p) { *p = other(p); }";
    project.write("bare.cu", source);
    let clang = "clang++ -nocudainc -nocudalib --cuda-device-only --cuda-gpu-arch=sm_80 -Xclang -target-feature \
        -Xclang +ptx70 -Wno-unknown-cuda-version -O2 -c bare.cu -o bare.cubin";
    let run = |line: String| {
        let mut command = project.command(&line);
        command.arg(format!("--ptxas-path={}", tool("12.4", "ptxas").display())).output().unwrap()
    };
    assert!(said(&run(clang.into())).contains(RAW_WARNING));
    names_only_the_other(&run(format!("custack wrap {clang}")), "warning");
    names_only_the_other(&run(format!("custack wrap {clang} -Xcuda-ptxas -Werror")), "error");
    assert!(!project.path("bare.cubin").exists());
    names_only_the_other(&run(format!("custack wrap --deny {clang} -fgpu-rdc -fno-gpu-rdc")), "error");

    // With -S it runs no ptxas.
    let to_ptx = run(format!("custack wrap {} -Werror --start-no-unused-arguments", clang.replace("-c ", "-S ")));
    assert!(to_ptx.status.success(), "{}", said(&to_ptx));
    names_only_the_other(&to_ptx, "warning");

    project.script("build", &format!("{clang} \"$1\""));
    assert!(said(&run("custack wrap ./build".into())).contains(NOT_JUDGED));
}

#[test]
#[ignore = "needs CUDA"]
fn what_cannot_be_judged_keeps_its_warning_and_fails_a_strict_build() {
    let project = Project::new("13.5");
    project.script("build", &format!("'{}' -cubin two.cu -o hidden.cubin", project.nvcc.display()));
    for command in ["./build", "nvcc -c -Xcompiler -flto two.cu"] {
        let output = project.run(&format!("custack wrap {command}"));
        let text = said(&output);
        assert!(output.status.success() && text.contains(RAW_WARNING), "{text}");
        assert!(text.contains(NOT_JUDGED) || text.contains("[not-analysed]"), "{text}");
        assert_eq!(project.run(&format!("custack wrap --deny {command}")).status.code(), Some(1), "{command}");
    }
    assert!(project.path("hidden.cubin").exists() && !project.path("two.o").exists());
}

#[test]
#[ignore = "needs CUDA"]
fn only_a_regular_file_that_the_compiler_wrote_is_deleted() {
    let project = Project::new("13.5");
    symlink("/proc/self/fd/1", project.path("descriptor")).unwrap();
    let mut command = project.command("custack wrap --deny nvcc -cubin two.cu -o descriptor");
    let output = command.stdout(fs::File::create(project.path("captured")).unwrap()).output().unwrap();
    assert!(output.status.code() == Some(1) && said(&output).contains(NOT_JUDGED), "{}", said(&output));
    assert!(project.path("descriptor").is_symlink() && project.path("captured").exists());

    project.write("real.cubin", "");
    symlink("real.cubin", project.path("link.cubin")).unwrap();
    project.fails_on_the_other("custack wrap --deny nvcc -cubin two.cu -o link.cubin", "real.cubin");
    assert!(project.path("link.cubin").is_symlink());

    let name = OsStr::from_bytes(b"caf\xe9.cubin");
    names_only_the_other(
        &project.command("custack wrap --deny nvcc -cubin two.cu -o").arg(name).output().unwrap(),
        "error",
    );
    assert!(!project.folder.path().join(name).exists());

    stdout(&mut project.command("nvcc -cubin two.cu"));
    project.script("nvcc", "true");
    assert_eq!(project.run("custack wrap --deny ./nvcc -cubin two.cu").status.code(), Some(1));
    assert!(project.path("two.cubin").exists());
}

#[test]
#[ignore = "needs CUDA"]
fn host_code_passes_in_silence() {
    let project = Project::new("13.5");
    project.write("host.cpp", "int main() {}");
    for command in [
        "g++ -Werror -c host.cpp",
        "g++ host.o -o app",
        "ar qc libhost.a host.o",
        "g++ -flto -c host.cpp",
        "clang++ -flto -c host.cpp",
        "g++ -S host.cpp -o host.s",
        "g++ -x c++-header -c host.cpp -o host.gch",
        "clang++ -Werror -S host.cpp",
        "g++ -E host.cpp -o host.ii",
        "g++ -x c++ -M two.cu -MF two.d",
        "env nvcc -c host.cpp",
    ] {
        project.builds_in_silence(&format!("custack wrap --deny {command}"));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn cmake_guards_cuda_that_a_launcher_of_the_project_compiles_as_cxx() {
    let project = Project::new("13.5");
    project.cxx_script("cxx", "");
    project.script("launch", "shift; exec \"$SCRIPT\" \"$@\"");
    stdout(&mut project.configure_denying(
        r#"add_library(open OBJECT two.cpp)
           add_library(marked OBJECT two.cpp)
           target_compile_definitions(marked PRIVATE BOTH)
           set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "SCRIPT=../cxx ../launch")"#,
    ));
    names_only_the_other(&project.run("cmake --build build -t open"), "error");
    assert!(!stdout(&mut project.command("cmake --build build -t marked")).contains("warning"));
}
