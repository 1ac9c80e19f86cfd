//! Which files a finding quotes. A binary names them, and it may be a stranger's.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::support::project::{Project, assert_has};
use crate::support::{stdout, tool};

const RECURSION: &str = "__device__ __noinline__ int walk(int *p) { return *p ? walk(p + *p) * walk(p + 1) : p[1]; }
__global__ void render(int *p) { *p = walk(p); }";

/// A project whose `k.cubin` says that its recursion is on the first line of `path`.
fn claiming(path: &str) -> Project {
    claiming_with("13.0", path)
}

/// CUDA 13.0 records the size and time of a source that is there, and 13.5 does not.
fn claiming_with(toolkit: &str, path: &str) -> Project {
    let project = Project::new("");
    fs::write(project.path("private.env"), "PRIVATE=1\n").unwrap();
    fs::write(project.path("public.cu"), "PUBLIC();\n").unwrap();
    fs::write(project.path("k.cu"), format!("#line 1 \"{}\"\n{RECURSION}", project.path(path).display())).unwrap();
    let mut nvcc = Command::new(tool(toolkit, "nvcc"));
    stdout(nvcc.args(["-arch=sm_90", "-lineinfo", "-cubin", "k.cu"]).current_dir(project.path("")));
    project
}

fn everything_printed(project: &Project) -> String {
    let commands = ["explain", "check", "explain --format html", "resources --format html"];
    commands.map(|command| project.run(command, &["k.cubin".as_ref()]).stdout).concat()
}

#[test]
#[ignore = "needs CUDA"]
fn a_source_is_quoted_until_it_changes() {
    let project = claiming("public.cu");
    assert_has(&everything_printed(&project), "PUBLIC();");
    let source = File::options().write(true).open(project.path("public.cu")).unwrap();
    source.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    // A copy of the binary would be as new.
    let binary = File::options().write(true).open(project.path("k.cubin")).unwrap();
    binary.set_modified(SystemTime::now() + Duration::from_secs(120)).unwrap();
    let printed = everything_printed(&project);
    assert_has(&printed, "public.cu has changed since the build");
    assert!(!printed.contains("PUBLIC();"));
}

#[test]
#[ignore = "needs CUDA"]
fn no_other_file_is_quoted_even_through_a_link() {
    let project = claiming("private.env");
    assert_has(&everything_printed(&project), "private.env:1");
    assert!(!everything_printed(&project).contains("PRIVATE=1"));
    #[cfg(unix)]
    {
        let project = claiming("link.cu");
        std::os::unix::fs::symlink("private.env", project.path("link.cu")).unwrap();
        assert!(!everything_printed(&project).contains("PRIVATE=1"));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_line_break_in_a_path_starts_no_line() {
    let project = claiming("one_FORGED.cu");
    let mut bytes = fs::read(project.path("k.cubin")).unwrap();
    let at = memchr::memmem::find(&bytes, b"_FORGED").unwrap();
    bytes[at] = b'\n';
    fs::write(project.path("k.cubin"), bytes).unwrap();
    let printed =
        ["explain", "graph", "check --format github"].map(|it| project.run(it, &["k.cubin".as_ref()]).stdout).concat();
    assert_has(&printed, r"one\nFORGED.cu");
    assert!(
        !printed.contains("%0AFORGED") && printed.lines().all(|line| !line.trim_start().starts_with("FORGED")),
        "{printed}"
    );
}

#[test]
#[ignore = "needs CUDA"]
fn a_file_that_the_binary_only_names_is_quoted_if_it_is_gpu_code_of_the_project() {
    let project = claiming_with("13.5", "public.cu");
    assert_has(&everything_printed(&project), "PUBLIC();");
    assert!(!Project::new("").run("explain", &[&project.path("k.cubin")]).stdout.contains("PUBLIC();"));

    let project = claiming("settings.py");
    fs::write(project.path("settings.py"), "PRIVATE=1\n").unwrap();
    stdout(Command::new(tool("13.0", "nvcc")).args(["-lineinfo", "-ptx", "k.cu"]).current_dir(project.path("")));
    assert!(!everything_printed(&project).contains("PRIVATE=1"));
    // The ptxas that custack runs finds the file, and records it.
    let mut explain = project.command("explain k.ptx", &[]);
    let printed = stdout(explain.env("CUSTACK_PTXAS", tool("13.0", "ptxas")));
    assert!(printed.contains("settings.py:1") && !printed.contains("PRIVATE=1"), "{printed}");
}
