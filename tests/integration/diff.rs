//! `custack diff`, and the baselines that it shares with `check`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::project::{Project, assert_has, scene, scene_as, strings};
use crate::support::{case, cubin, nvcc, repo, source, stdout, tool};

const AGAINST: &str = "--baseline base.json";

fn record(project: &Project, input: &Path) -> String {
    let ran = project.run("check --baseline base.json --update-baseline", &[input]);
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    fs::read_to_string(project.path("base.json")).unwrap()
}

fn changes(old: &Path, new: &Path) -> Value {
    Project::new("").json("diff", &[old, new])["changes"].take()
}

#[test]
#[ignore = "needs CUDA"]
fn growth_is_traced_to_the_frame_or_the_call_that_did_it() {
    let grown = &changes(&scene(&[]), &scene(&["SHADE_WORDS=40"]))[0];
    let reason = &grown["reasons"][0];
    assert_eq!(
        [&grown["status"], &grown["name"], &reason["kind"], &reason["function"]],
        ["grew", "render", "frame", "shade"]
    );
    let step = |old: &Value, new: &Value| new.as_u64().unwrap() - old.as_u64().unwrap();
    assert_eq!(
        step(&grown["old"]["stack_bytes"], &grown["new"]["stack_bytes"]),
        step(&reason["old_bytes"], &reason["new_bytes"])
    );

    // In a whole program, ptxas folds the callees' frames into the kernel's.
    for build in ["13.5/sm_90/rdc", "13.5/sm_90/release"] {
        let (plain, textured) = (scene_as(build, &[]), scene_as(build, &["TEXTURED"]));
        assert_has(&Project::new("").run("diff", &[&plain, &textured]).stdout, "new call from `shade` to `texture`");
        assert_has(&Project::new("").run("diff", &[&textured, &plain]).stdout, "`shade` no longer calls `texture`");
    }
    let marked = |depth| scene(&["TRACE", &format!("MARKER=CUSTACK_MAX_DEPTH\\({depth}\\)")]);
    assert_eq!(
        changes(&marked(4), &marked(8))[0]["reasons"],
        json!([{"kind": "depth", "function": "bvh::walk", "old": 4, "new": 8}])
    );
    let lost = &changes(&marked(4), &scene(&["TRACE"]))[0];
    assert_eq!([&lost["status"], &lost["reasons"][0]["kind"]], ["grew", "new-cause"]);
}

#[test]
#[ignore = "needs CUDA"]
fn kernels_come_and_go_but_not_for_a_new_parameter_type() {
    let changed = changes(&scene(&["TRACE"]), &scene(&["PROBE", "PARAMETER=unsigned"]));
    assert_eq!(strings(&changed, "status"), ["added", "removed"]);
    assert_eq!(strings(&changed, "name"), ["probe", "trace"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_baseline_stands_for_its_binary_in_every_format() {
    let (project, old, new) = (Project::new(""), scene(&["TRACE"]), scene(&["TRACE", "TEXTURED", "WALK_WORDS=30"]));
    // As a formatter leaves it: with sorted keys, and one value a line.
    let reformatted = format!("{:#}", serde_json::from_str::<Value>(&record(&project, &old)).unwrap());
    fs::write(project.path("base.json"), reformatted).unwrap();
    for flags in ["--format text", "--format json", "--format markdown", "--kernel render"] {
        let diff = |old: &Path| project.run(&format!("diff {flags}"), &[old, &new]).stdout;
        assert_eq!(diff("base.json".as_ref()), diff(&old));
        assert_has(&diff(&old), "texture");
    }
    let markdown = project.run("diff --format markdown --exit-code", &[&old, &new]);
    assert_eq!(markdown.status, 1);
    assert_has(&markdown.stdout, "| grew | `render` | sm_90 | ");
}

fn built_in(folder: &Path, flags: &[&str]) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    fs::copy(repo("tests/fixtures/builds/private.cu"), folder.join("private.cu")).unwrap();
    stdout(
        Command::new(tool("13.5", "nvcc"))
            .args(["-arch=sm_90", "-c"])
            .args(flags)
            .arg(folder.join("private.cu"))
            .current_dir(folder),
    );
    folder.join("private.o")
}

#[test]
#[ignore = "needs CUDA"]
fn the_same_sources_in_two_folders_give_an_empty_diff_and_the_same_baseline() {
    for flags in [&["-lineinfo"][..], &["-rdc=true", "-G"]] {
        let project = Project::new("");
        let [one, other] = ["a", "somewhere/else"].map(|folder| built_in(&project.path(folder), flags));
        let symbols = |input| strings(&project.json("explain", &[input])["kernels"], "symbol");
        assert_ne!(symbols(&one), symbols(&other), "the symbols no longer depend on the folder");
        let diff = project.run("diff --exit-code", &[&one, &other]);
        assert_eq!((diff.status, diff.stdout.as_str(), diff.stderr.as_str()), (0, "", "no change in 3 kernels\n"));
        assert_eq!(record(&project, &one), record(&project, &other));
    }
}

#[test]
#[ignore = "needs CUDA"]
fn keys_outlive_a_new_version_of_cub() {
    let project = Project::new("");
    let inputs = ["12.9", "13.0", "13.5"]
        .map(|toolkit| nvcc(toolkit, &["-arch=sm_90", "-c"], &repo("tests/fixtures/builds/private.cu"), "o"));
    let keys = inputs
        .each_ref()
        .map(|input| strings(&serde_json::from_str::<Value>(&record(&project, input)).unwrap()["kernels"], "key"));
    assert_eq!([&keys[0], &keys[1]], [&keys[2]; 2]);
    assert_eq!(keys[0].len(), 3);
}

#[test]
#[ignore = "needs CUDA"]
fn a_baseline_passes_what_it_has_and_fails_what_is_new_or_worse() {
    let project = Project::new("[[budget]]\nkernel = 'render'\nstack = 100");
    record(&project, &scene(&["TRACE", "TEXTURED"]));
    for (macros, failures) in [
        (&["TRACE", "TEXTURED"][..], &[][..]),
        (&["TRACE", "SHADE_WORDS=40"], &[]),
        (&["TRACE", "TEXTURED", "PARAMETER=unsigned"], &[]),
        (&["TRACE", "PROBE"], &["recursion"]),
        (&["TRACE", "TEXTURED", "WALK_WORDS=30"], &["recursion"]),
        (&["TEXTURED", "SHADE_WORDS=40"], &["budget"]),
    ] {
        assert_eq!(project.failures(AGAINST, &scene(macros)), failures, "{macros:?}");
    }
    let new_kernel = project.json(&format!("check {AGAINST}"), &[&scene(&["TRACE", "PROBE"])]);
    assert_eq!(strings(&new_kernel["kernels"], "name"), ["probe"]);
    assert_eq!(project.json(&format!("check {AGAINST}"), &[&scene(&[])])["fixed_since_baseline"], 2);
    project.configure("[[budget]]\nkernel = 'render'\nstack = 50");
    assert_eq!(project.failures(AGAINST, &scene(&["TRACE", "TEXTURED"])), ["budget"]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_baseline_knows_overflows_and_unanalysed_files_by_their_size_and_name() {
    let (project, input) = (Project::new("depth.walk = 100"), scene(&["TRACE"]));
    record(&project, &input);
    assert!(project.failures(AGAINST, &input).is_empty());
    assert_eq!(project.failures(&format!("{AGAINST} --depth walk=101"), &input), ["stack-overflow"]);

    let lto = |name| nvcc("13.5", &["-gencode", "arch=compute_90,code=lto_90", "-dc"], &case(name), "o");
    record(&project, &lto("plain_chain"));
    assert!(project.failures(AGAINST, &lto("plain_chain")).is_empty());
    assert_eq!(project.failures(AGAINST, &lto("big_frame")), ["not-analysed"]);
    assert_has(&project.run("diff base.json", &[&lto("plain_chain")]).stdout, "`plain_chain.o` was not analysed");
}

#[test]
#[ignore = "needs CUDA"]
fn a_baseline_does_not_depend_on_the_order_of_the_inputs() {
    let project = Project::new("");
    let [one, other] = ["self_recursion", "plain_chain"].map(|name| cubin(&case(name), "13.5/sm_90/release", &[]));
    let text = |inputs: [&Path; 2]| {
        project.run("check --baseline base.json --update-baseline", &inputs);
        fs::read_to_string(project.path("base.json")).unwrap()
    };
    assert_eq!(text([&one, &other]), text([&other, &one]));
}

#[test]
#[ignore = "needs CUDA"]
fn a_bad_baseline_is_an_error_and_no_file_is_lost() {
    let (project, input) = (Project::new(""), scene(&["TRACE"]));
    let error = |line: &str, inputs: &[&Path]| {
        let ran = project.run(line, inputs);
        assert_eq!(ran.status, 2, "{line}");
        ran.stderr
    };
    assert_has(&error("check --baseline base.json", &[&input]), "base.json: there is no such baseline");
    project.configure("stack-limit = 2048");
    assert_has(&error("check --baseline custack.toml --update-baseline", &[&input]), "not overwritten");
    assert_eq!(fs::read_to_string(project.path("custack.toml")).unwrap(), "stack-limit = 2048");

    let good = record(&project, &input);
    assert_has(
        &error("check --baseline base.json --update-baseline", &[&scene(&[]), "gone.o".as_ref()]),
        "not written",
    );
    assert_eq!(fs::read_to_string(project.path("base.json")).unwrap(), good);
    for (text, cause) in [
        (good.replace("\"schema_version\": 1", "\"schema_version\": 2"), "has version 2"),
        (good[..good.len() / 2].into(), "damaged"),
        (good.replace("\"kernels\": [", "\"kernels\": [\n<<<<<<< HEAD"), "merge conflict"),
    ] {
        fs::write(project.path("base.json"), text).unwrap();
        assert_has(&error("check --baseline base.json", &[&input]), cause);
        assert_has(&error("diff base.json", &[&input]), cause);
    }
    assert_eq!(record(&project, &input), good);
}

#[test]
#[ignore = "needs CUDA"]
fn a_cycle_beside_a_deeper_one_is_seen_to_grow_and_so_is_a_new_overload() {
    let text = "#include \"case.cuh\"
        #define WALK(f, T, N) FN int f(const T *p) { SCRATCH(N, int(*p)); return *p ? f(p + 1) * f(p + 2) + scratch[int(*p)] : 1; }
        WALK(large, int, 60) WALK(small, int, SMALL) WALK(small, float, 1)
        __global__ void render(int *p) { *p = large(p) + small(p) + (OVERLOAD ? small((float *)p) : 0); }";
    let build = |flags: [&str; 2]| cubin(&source("two_cycles.cu", text), "13.0/sm_90/release", &flags);
    let (project, old) = (Project::new(""), build(["-DSMALL=1", "-DOVERLOAD=0"]));
    project.run("check --baseline b.json --update-baseline", &[&old]);
    assert_eq!(project.failures("--baseline b.json", &old), [""; 0]);
    for new in [build(["-DSMALL=30", "-DOVERLOAD=0"]), build(["-DSMALL=1", "-DOVERLOAD=1"])] {
        assert_eq!(project.failures("--baseline b.json", &new), ["recursion"]);
        let diff = project.run("diff --exit-code", &[&old, &new]);
        assert_eq!(diff.status, 1);
        assert_has(&diff.stdout, "`small`");
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_cycle_that_shares_a_function_with_a_deeper_one_is_seen_to_grow_or_come() {
    let text = "#include \"case.cuh\"
        FN int hub(const int *p);
        #define SPOKE(f, T, N) FN int f(const T *p) { SCRATCH(N, *p); return *p ? hub((int *)p + 1) * hub((int *)p + 2) + scratch[*p] : 1; }
        SPOKE(large, int, 100) SPOKE(small, TYPE, SMALL)
        FN int hub(const int *p) { return *p ? large(p + 1) * SECOND((TYPE *)p + 2) + p[3] : 1; }
        __global__ void render(int *p) { *p = hub(p); }";
    let build = |flags: &str| cubin(&source("hub.cu", text), "13.0/sm_90/release", &Vec::from_iter(flags.split(' ')));
    let (project, new) = (Project::new(""), build("-DTYPE=int -DSMALL=60 -DSECOND=small"));
    for (old, words) in [("-DSECOND=large", "`small` has joined a recursion"), ("-DSECOND=small", "frame of `small`")] {
        let old = build(&format!("-DTYPE=int -DSMALL=4 {old}"));
        record(&project, &old);
        assert_eq!(project.failures(AGAINST, &old), [""; 0]);
        assert_eq!(project.failures(AGAINST, &new), ["recursion"]);
        assert_has(&project.run("diff", &[&old, &new]).stdout, words);
    }
    assert_eq!(project.failures(AGAINST, &build("-DTYPE=unsigned -DSMALL=4 -DSECOND=small")), [""; 0]);
}
