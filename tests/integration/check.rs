//! `custack check`: what fails, what is accepted, and its formats.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support;
use crate::support::project::{Project, allow, assert_has, scene, scene_as, strings};
use crate::support::{case, cubin, nvcc, repo, source, stdout};

const PASSES: [&str; 0] = [];

fn built(name: &str) -> PathBuf {
    cubin(&case(name), "13.5/sm_90/release", &[])
}

#[test]
#[ignore = "needs CUDA"]
fn a_cause_fails_until_it_is_accepted_even_where_the_compiler_is_silent() {
    let input = scene_as("13.0/sm_90/release", &["TRACE"]);
    assert_eq!(Project::new("").failures("", &scene(&[])), PASSES);
    assert_eq!(Project::new("").failures("", &input), ["recursion"]);
    for wrong in [allow("alloca", "walk"), allow("recursion", "trace"), allow("recursion", "walk") + "arch = 'sm_80'"] {
        assert_eq!(Project::new(&wrong).failures("", &input), ["recursion"], "{wrong}");
    }
    let verdict = Project::new(&allow("recursion", "bvh::walk")).json("check", &[&input]);
    assert_eq!(
        (&verdict["passed"], &verdict["accepted"][0]["reasons"][0]),
        (&true.into(), &"the tree is shallow".into())
    );
    assert_eq!(verdict["unused"], serde_json::json!([]));
}

#[test]
#[ignore = "needs CUDA"]
fn the_exception_that_a_finding_suggests_accepts_it() {
    for name in ["mutual_recursion", "alloca_callee", "table_reentrant", "virtual_composite"] {
        let verdict = Project::new("").json("check", &[&built(name)]);
        let notes = verdict["findings"].as_array().unwrap().iter().flat_map(|it| strings(&it["notes"], "text"));
        let config: String = notes.filter_map(|note| Some(note.split_once("custack.toml:")?.1.to_owned())).collect();
        assert_eq!(verdict["passed"], false);
        assert_eq!(Project::new(&config).failures("", &built(name)), PASSES, "{config}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_marker_accepts_its_own_finding_and_is_reported_if_there_is_none() {
    let project = Project::new("");
    assert_eq!(project.failures("", &scene(&["TRACE", "MARKER=CUSTACK_ALLOW\\(recursion\\)"])), PASSES);
    let wrong = project.run("check", &[&scene(&["TRACE", "MARKER=CUSTACK_ALLOW\\(alloca\\)"])]);
    assert_eq!(wrong.status, 1);
    assert_has(&wrong.stdout, "CUSTACK_ALLOW(alloca) in `bvh::walk`, line 35, matches nothing");
}

#[test]
#[ignore = "needs CUDA"]
fn an_exception_accepts_only_the_cycles_through_its_function() {
    let text = "#include \"case.cuh\"
        FN int inner(int n);
        FN int outer(int n) { SCRATCH(4, n); return (n ? inner(n - 1) : 0) + scratch[n & 3]; }
        FN int inner(int n) { SCRATCH(4, n); return (n & 1 ? inner(n / 2) : 1) * outer(n / 3) + scratch[n & 3]; }
        __global__ void k(int *out) { *out = outer(*out); }";
    let input = cubin(&source("touching.cu", text), "13.5/sm_90/release", &[]);
    assert_eq!(Project::new(&allow("recursion", "outer")).failures("", &input), ["recursion"]);
    assert_eq!(Project::new(&allow("recursion", "inner")).failures("", &input), PASSES);
    assert_eq!(Project::new(&allow("recursion", "split")).failures("", &built("nested_cycles")), ["recursion"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_depth_is_held_against_the_limit_even_beside_an_exception() {
    let input = scene(&["TRACE"]);
    assert_eq!(Project::new("[depth]\nwalk = 4").failures("", &input), PASSES);
    let deep = format!("[depth]\nwalk = 100\n{}", allow("recursion", "walk"));
    assert_eq!(Project::new(&deep).failures("", &input), ["stack-overflow"]);
    assert_eq!(Project::new(&format!("stack-limit = 16384\n{deep}")).failures("", &input), PASSES);
    assert_eq!(Project::new(&(deep + &allow("stack-overflow", "trace"))).failures("", &input), PASSES);
}

#[test]
#[ignore = "needs CUDA"]
fn a_false_alarm_fails_only_if_it_overflows() {
    let input = cubin(&case("array_of_objects"), "13.5/sm_90/debug", &[]);
    assert_eq!(Project::new("").failures("", &input), ["stack-overflow"]);
    assert_eq!(Project::new("stack-limit = 9000").failures("", &input), PASSES);
}

#[test]
#[ignore = "needs CUDA"]
fn each_budget_passes_at_the_figure_and_fails_just_past_it() {
    let input = cubin(&case("self_recursion"), "13.5/sm_90/release", &[]);
    let spiller = "__global__ __launch_bounds__(1024, 2) void tile(float *p) {
        __shared__ float cache[9000]; float v[64]; cache[threadIdx.x] = p[0]; __syncthreads();
        _Pragma(\"unroll\") for (int i = 0; i < 64; i++) v[i] = ((volatile float *)p)[i];
        _Pragma(\"unroll\") for (int i = 0; i < 64; i++) ((volatile float *)p)[i] = v[63 - i] * cache[threadIdx.x ^ 1]; }";
    let spiller = cubin(&source("spiller.cu", spiller), "13.5/sm_90/release", &[]);
    let row = &support::json(&["resources", "--block-size", "32"], &spiller)["functions"][0];
    let figure = |field: &str| row[field].as_i64().unwrap();
    let occupancy = (100.0 * row["occupancy"]["warps"].as_f64().unwrap() / 64.0).round() as i64;
    for (key, exact, past) in [
        ("stack", figure("stack_bytes"), -1),
        ("registers", figure("registers"), -1),
        ("spills", figure("spill_store_bytes").max(figure("spill_load_bytes")), -1),
        ("shared", 36_000, -1),
        ("block-size = 32\noccupancy", occupancy, 1),
    ] {
        let failures = |value| Project::new(&format!("[[budget]]\n{key} = {value}")).failures("", &spiller);
        assert_eq!(failures(exact), PASSES, "{key}");
        assert_eq!(failures(exact + past), ["budget"], "{key}");
    }
    let unknown = Project::new(&format!("{}[[budget]]\nstack = 500000", allow("recursion", "*")));
    assert_eq!(unknown.failures("", &input), ["budget"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_budget_holds_for_its_kernels_and_architectures() {
    let failures = |scope: &str| Project::new(&format!("[[budget]]\nshared = 0\n{scope}")).failures("", &scene(&[]));
    for scope in ["kernel = 'ti*'", "arch = ['sm_80', 'sm_90']", "except = 'render'"] {
        assert_eq!(failures(scope), ["budget"], "{scope}");
    }
    for scope in ["kernel = ['render']", "arch = 'sm_80'", "except = 'tile'"] {
        assert_eq!(failures(scope), PASSES, "{scope}");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_figure_that_is_not_final_or_not_recorded_breaks_its_budget() {
    let build = |flags: &[&str], extension| nvcc("13.5", flags, &repo("tests/fixtures/builds/scene.cu"), extension);
    for (budget, input, why) in [
        ("registers = 255", build(&["-arch=sm_90", "-cubin", "-rdc=true"], "cubin"), "device link"),
        ("stack = 100000", build(&["-arch=sm_90", "-ptx"], "ptx"), "only PTX"),
        ("occupancy = 2", scene(&[]), "block-size"),
    ] {
        let ran = Project::new(&format!("[[budget]]\n{budget}")).run("check", &[&input]);
        assert_eq!(ran.status, 1, "{budget}");
        assert_has(&ran.stdout, why);
    }
}

#[test]
#[ignore = "needs CUDA"]
fn what_was_not_analysed_fails_unless_its_file_is_named() {
    let lto = nvcc("13.5", &["-gencode", "arch=compute_90,code=lto_90", "-dc"], &case("plain_chain"), "o");
    assert_eq!(Project::new("").failures("", &lto), ["not-analysed"]);
    let by_name =
        |glob| Project::new(&format!("[[allow]]\nfinding = 'not-analysed'\ninput = '{glob}'\nreason = 'linked later'"));
    assert_eq!(by_name("chain.o").failures("", &lto), ["not-analysed"]);
    let accepted = by_name("plain_*.o").run("check", &[&lto]);
    assert_eq!(accepted.status, 0);
    assert_has(&accepted.stdout, "was not analysed");

    assert_eq!(Project::new("").failures("", &repo("tests/fixtures/logs/werror.log")), ["compiler-warning"]);
    assert_eq!(Project::new("").failures("", &repo("tests/fixtures/logs/warn_spills_lmem.log")), ["not-analysed"]);
    let missing = Project::new("").run("check --format json", &[&scene(&[]), "missing.o".as_ref()]);
    assert_eq!((missing.status, &missing.json()["passed"]), (2, &false.into()));
}

#[test]
#[ignore = "needs CUDA"]
fn unused_entries_are_reported_at_their_lines_and_fail_on_request() {
    let config =
        format!("[depth]\nwalk = 2\nwolk = 2\n{}[[budget]]\nkernel = 'rendr'\nstack = 0", allow("recursion", "gone"));
    let (project, input) = (Project::new(&config), scene(&["TRACE"]));
    let unused = &project.json("check", &[&input])["unused"];
    let lines: Vec<_> = unused.as_array().unwrap().iter().map(|it| it["labels"][0]["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, [3, 4, 8]);
    assert_has(&strings(unused, "message")[2], "the nearest is `render`");
    assert_eq!(project.failures("", &input), PASSES);
    assert_eq!(project.failures("--deny-unused", &input), ["unused"; 3]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_failure_outlives_a_closed_pipe() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let project = Project::new("");
    assert_eq!(project.command("check", &[&scene(&["TRACE"])]).stdout(writer).status().unwrap().code(), Some(1));
}

/// A project whose one source has a path that URIs and workflow commands must escape.
fn awkward_project() -> (Project, PathBuf) {
    let project = Project::new("[depth]\nnothing = 1\n[[budget]]\nshared = 1");
    let (source, input) = (project.path("my src%/a:b.cu"), project.path("scene.cubin"));
    fs::create_dir(source.parent().unwrap()).unwrap();
    fs::copy(repo("tests/fixtures/builds/scene.cu"), &source).unwrap();
    let mut nvcc = Command::new(support::tool("13.5", "nvcc"));
    stdout(
        nvcc.args(["-arch=sm_90", "-cubin", "-lineinfo", "-DTRACE", "-I"])
            .arg(repo("include"))
            .arg(source)
            .arg("-o")
            .arg(&input),
    );
    (project, input)
}

#[test]
#[ignore = "needs CUDA"]
fn a_finding_takes_one_line_in_the_forms_of_gcc_and_visual_studio() {
    let (project, input) = awkward_project();
    let source = project.path("my src%/a:b.cu");
    let (nvcc, include) = (support::tool("13.5", "nvcc"), repo("include"));
    let compile =
        [&*nvcc, "-cubin".as_ref(), "-lineinfo".as_ref(), "-DTRACE".as_ref(), "-I".as_ref(), &include, &source];
    for (command, inputs, level) in
        [("explain", &[&*input][..], "warning"), ("check", &[&input], "error"), ("wrap", &compile, "warning")]
    {
        let first_line = |form| {
            let ran = project.run(&format!("{command} --format {form}"), inputs);
            (if command == "wrap" { ran.stderr } else { ran.stdout }).lines().next().unwrap().to_owned()
        };
        let (gcc, msvc, file) = (first_line("gcc"), first_line("msvc"), source.display());
        assert!(gcc.starts_with(&format!("{file}:36: {level}: `")) && gcc.ends_with(" [recursion]"), "{gcc}");
        assert!(msvc.starts_with(&format!("{file}(36): {level} recursion: `")), "{msvc}");
    }
    let without_lines = built("self_recursion");
    let text = project.run("explain --format gcc", &[&without_lines]).stdout;
    assert!(text.starts_with(&format!("{}: warning: `descend`", without_lines.display())), "{text}");
}

#[test]
#[ignore = "needs CUDA"]
fn sarif_is_valid_and_annotations_point_into_the_checkout() {
    let (project, input) = awkward_project();
    let annotations = project.run("check --format github", &[&input]).stdout;
    let lines: Vec<_> = annotations.lines().collect();
    assert!(lines[0].starts_with("::error file=my src%25/a%3Ab.cu,line=36,title=custack recursion::"), "{annotations}");
    assert!(lines[1].starts_with("::error file=custack.toml,line=4,") && lines[2].starts_with("::warning "));
    assert!(lines[3].starts_with("failed: ") && lines.len() == 4);

    let sarif = project.run("check --format sarif", &[&input]);
    let run = &sarif.json()["runs"][0];
    let place = &run["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&"my%20src%25/a%3Ab.cu".into(), &36.into())
    );
    assert_eq!(strings(&run["results"], "ruleId"), ["recursion", "budget", "unused"]);
    for rule in run["tool"]["driver"]["rules"].as_array().unwrap() {
        let length = |part: &str| rule[part]["text"].as_str().unwrap().len();
        assert!(length("help") > 0 && (1..=1000).contains(&length("fullDescription")), "{rule}");
    }
    let fingerprint = |input: &std::path::Path| {
        let sarif = Project::new("").run("check --format sarif", &[input]).json();
        sarif["runs"][0]["results"][0]["partialFingerprints"]["primaryLocationLineHash"].as_str().unwrap().to_owned()
    };
    assert_eq!(fingerprint(&input), fingerprint(&scene(&["TRACE"])));
    assert_ne!(fingerprint(&input), fingerprint(&built("self_recursion")));

    let validates = |texts: &[&str]| {
        let files = texts.iter().enumerate().map(|(index, text)| source(&format!("{index}.json"), text));
        Command::new(repo("scripts/validate")).arg("sarif").args(files).output().unwrap()
    };
    let others = [built("alloca_callee"), scene(&[]), repo("tests/fixtures/logs/warn_spills_lmem.log")];
    let others = others.map(|input| Project::new("").run("check --format sarif", &[&input]).stdout);
    let valid = validates(&[&sarif.stdout, &others[0], &others[1], &others[2]]);
    assert!(valid.status.success(), "{valid:?}");
    assert!(!validates(&[&sarif.stdout.replace("my%20src", "my src")]).status.success());
}

#[test]
#[ignore = "needs CUDA"]
fn a_check_that_saw_no_kernels_code_fails() {
    let library =
        nvcc("13.0", &["-arch=sm_90", "-dc"], &source("library.cu", "__device__ int f(int x) { return x + 1; }"), "o");
    let log = repo("tests/fixtures/logs/warn_spills_lmem.log");
    assert_eq!(Project::new("").failures("", &library), ["not-analysed"]);
    assert_eq!(Project::new("").run("check", &[&library, &log]).status, 1);
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_depth_does_not_pass_on_ptx_that_was_not_assembled() {
    let ptx = nvcc("13.0", &["-arch=sm_90", "-ptx"], &case("self_recursion"), "ptx");
    for format in ["text", "json", "sarif"] {
        let mut check = Project::new("").command(&format!("check --depth descend=2 --format {format}"), &[&ptx]);
        let output = check.current_dir(repo("tests")).env("CUSTACK_PTXAS", "").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&output.stdout), "is only PTX");
    }
}
