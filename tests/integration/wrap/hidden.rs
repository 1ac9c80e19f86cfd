//! Commands whose words mislead, so that only what they ran and wrote can tell.

use std::fs;
use std::process::Output;

use super::{NOT_JUDGED, Project, RAW_WARNING, STRICT, names_only_the_other, said};
use crate::support::stdout;

impl Project {
    /// A project with a script `cxx` that runs nvcc.
    fn with_script(toolkit: &str) -> Self {
        let project = Self::new(toolkit);
        project.script("cxx", &format!("exec '{}' \"$@\"", project.nvcc.display()));
        project
    }

    /// Runs `text`, as one word, through `shell` under `--deny`.
    fn denying(&self, shell: &str, text: &str) -> Output {
        self.command(&format!("custack wrap --deny {shell}")).arg(text).output().unwrap()
    }
}

#[track_caller]
fn fails_unjudged(output: &Output, reason: &str) {
    let text = said(output);
    assert!(output.status.code() == Some(1) && text.contains(NOT_JUDGED) && text.contains(reason), "{text}");
}

#[test]
#[ignore = "needs CUDA"]
fn the_words_of_a_launcher_or_of_another_command_excuse_nothing() {
    let project = Project::with_script("13.5");
    names_only_the_other(&project.denying("env -S", "./cxx -cubin two.cu -o out"), "error");
    let scan_and_compile = format!("./cxx -M two.cu -o two.d && ./cxx {STRICT} -cubin two.cu -o out");
    names_only_the_other(&project.denying("sh -ec", &format!("{scan_and_compile};")), "error");
    assert!(project.path("two.d").exists() && !project.path("out").exists());
    assert_eq!(said(&project.denying("sh -ec", &format!("{scan_and_compile} -DBOTH"))), "");
    stdout(&mut project.command("custack wrap --deny ./cxx -E two.cu"));
    project.builds_in_silence("custack wrap --deny ./cxx -dc two.cu");
    project.fails_on_the_other("custack wrap --deny ionice -c 3 ./cxx -rdc=true two.o -o app", "app");
    project.fails_on_the_other("custack wrap --deny nvcc -cuda two.cu", "two.cu.cpp.ii");
    project.builds_in_silence("custack wrap --deny nvcc -cuda two.cu -DBOTH");
}

#[test]
#[ignore = "needs CUDA"]
fn device_code_that_goes_elsewhere_is_not_judged_and_fails() {
    let project = Project::with_script("13.5");
    let both = project.denying("sh -c", "./cxx -cubin two.cu -DBOTH -o marked.cubin && ./cxx -cubin two.cu");
    fails_unjudged(&both, "two.cubin");
    project.write("Makefile", "two.ptx:\n\t./cxx -ptx two.cu\n");
    fails_unjudged(&project.run("custack wrap --deny make"), "two.ptx");
    project.write("sources", "two.cu");
    fails_unjudged(&project.run("custack wrap --deny xargs -a sources nvcc -cubin"), "two.cubin");
}

#[test]
#[ignore = "needs CUDA"]
fn an_old_file_of_the_outputs_name_is_not_judged_in_its_place() {
    let project = Project::new("13.5");
    stdout(&mut project.command("nvcc -cubin two.cu -DBOTH"));
    fs::create_dir(project.path("sub")).unwrap();
    let output = project.run("custack wrap --deny cmake -E chdir sub nvcc -cubin ../two.cu");
    fails_unjudged(&output, "did not write two.cubin");
    assert!(said(&output).contains(RAW_WARNING) && project.path("two.cubin").exists());
}

#[test]
#[ignore = "needs CUDA"]
fn a_cache_hit_in_another_folder_is_not_passed() {
    let project = Project::with_script("13.5");
    fs::rename(project.path("two.cu"), project.path("two.cpp")).unwrap();
    project.script("sub/cuda", "exec ../cxx -x cu \"$@\"");
    for _ in 0..2 {
        let output = project.run("custack wrap --deny env -C sub ccache ./cuda -c ../two.cpp -o two.o");
        fails_unjudged(&output, "did not write two.o");
    }
    project.write("sub/host.cpp", "");
    project.builds_in_silence("custack wrap --deny env -C sub ccache g++ -c host.cpp -o host.o");
}

#[test]
#[ignore = "needs CUDA"]
fn a_host_object_passes_but_goes_with_a_step_that_fails() {
    let project = Project::with_script("13.5");
    project.write("host.cpp", "int host;");
    project.builds_in_silence("custack wrap --deny g++ -flto -c host.cpp -o host.o");
    fails_unjudged(&project.denying("sh -c", "g++ -c host.cpp -o host.o && ./cxx -cubin two.cu"), "two.cubin");
    assert!(!project.path("host.o").exists());
}

#[test]
#[ignore = "needs CUDA"]
fn a_script_may_preprocess_or_time_its_own_steps() {
    let project = Project::with_script("13.5");
    project.write("host.cpp", "int host;");
    project.script("probes", "./cxx -E host.cpp > host.ii && exec ./cxx --time own.csv \"$@\"");
    project.builds_in_silence("custack wrap --deny ./probes -dc two.cu");
    project.fails_on_the_other("custack wrap --deny ./probes two.o -o app", "app");
    assert!(fs::read_to_string(project.path("own.csv")).unwrap().contains("nvlink"));
    project.script("preprocesses", "exec ./cxx -E \"$@\"");
    assert_eq!(project.run("custack wrap --deny ./preprocesses host.cpp"), project.run("./preprocesses host.cpp"));
    stdout(&mut project.command("custack wrap --deny ./cxx --dryrun two.cu -o app"));
}

#[test]
#[ignore = "needs CUDA"]
fn kept_files_show_what_a_script_adds_to_a_link_or_makes_of_it() {
    let project = Project::with_script("13.5");
    project.write("host.cpp", "int host;");
    stdout(&mut project.command("g++ -c host.cpp"));
    project.script("adds", "exec ./cxx two.cu \"$@\"");
    project.fails_on_the_other("custack wrap --deny ./adds host.o -o app", "app");
    fs::rename(project.path("two.cu"), project.path("two.cpp")).unwrap();
    for flag in ["-ptx", "-cubin", "-c"] {
        project.script("stops", &format!("exec ./cxx -x cu {flag} \"$@\""));
        fails_unjudged(&project.run("custack wrap --deny ./stops two.cpp"), "did not write a.out");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_device_link_is_judged_where_it_is_made_and_not_where_it_is_passed_on() {
    let project = Project::with_script("12.0");
    stdout(&mut project.command("nvcc -dc two.cu"));
    let deaf = "env -u NVCC_PREPEND_FLAGS -u NVCC_APPEND_FLAGS";
    let output = project.run(&format!("custack wrap --deny {deaf} ./cxx two.o -o app"));
    assert!(output.status.code() == Some(1) && said(&output).contains("error[recursion]"), "{}", said(&output));

    let mut with_space = project.command("custack wrap --deny ./cxx two.o -o app");
    names_only_the_other(&with_space.env("TMPDIR", project.folder.path()).output().unwrap(), "error");

    stdout(&mut project.command("nvcc -dlink two.o -o link.o"));
    stdout(&mut project.command("ar qc libtwo.a two.o link.o"));
    project.builds_in_silence("custack wrap --deny ionice -c 3 g++ -L. -ltwo -lcudadevrt -lcudart_static -o app");
}

#[test]
#[ignore = "needs CUDA"]
fn a_launchers_own_output_is_neither_judged_nor_deleted() {
    let project = Project::with_script("13.5");
    project.script("log", "echo ran >> \"$2\"; shift 2; exec \"$@\"");
    let line = "custack wrap --deny ./log -o times.log ./cxx -cubin two.cu -o two.cubin";
    project.builds_in_silence(&format!("{line} -DBOTH"));
    project.fails_on_the_other(line, "two.cubin");
    assert_eq!(fs::read_to_string(project.path("times.log")).unwrap(), "ran\nran\n");
}

#[test]
#[ignore = "needs CUDA"]
fn each_module_of_a_device_link_is_found_or_missed_aloud() {
    let project = Project::with_script("13.0");
    project.write("empty.cu", "");
    stdout(&mut project.command("nvcc -arch=compute_90 -dc two.cu empty.cu"));
    stdout(&mut project.command("ar qcsT libtwo.a two.o"));
    let link = "-arch=compute_90 -dlink empty.o";
    project.fails_on_the_other(&format!("custack wrap --deny nvcc {link} -L/usr,. -ltwo,m"), "a_dlink.o");
    project.script("adds", "exec ./cxx \"$@\" libtwo.a");
    fails_unjudged(&project.run(&format!("custack wrap --deny ./adds {link}")), "none of the inputs");
}

#[test]
#[ignore = "needs CUDA"]
fn findcuda_is_guarded_or_refused() {
    let project = Project::new("13.5");
    let toolkit = project.nvcc.parent().unwrap().parent().unwrap().display();
    let configure = |lists: &str| {
        let find = format!(
            r#"set(CUDA_TOOLKIT_ROOT_DIR "{toolkit}" CACHE PATH "")
               set(CUDA_CUDART_LIBRARY "{toolkit}/lib/libcudart_static.a")
               find_package(CUDA REQUIRED)"#
        );
        project.configure_denying(&format!("{find}\n{lists}"))
    };
    stdout(&mut configure("cuda_add_library(open two.cu)\ncuda_add_library(marked two.cu OPTIONS -DBOTH)"));
    names_only_the_other(&project.run("cmake --build build -t open"), "error");
    assert!(!stdout(&mut project.command("cmake --build build -t marked")).contains("warning"));
    let refused = configure("set(CUDA_SEPARABLE_COMPILATION ON)\ncuda_add_library(open two.cu)").output().unwrap();
    assert!(!refused.status.success() && said(&refused).contains("custack can't judge"), "{}", said(&refused));
}
