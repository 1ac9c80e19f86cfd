//! `custack graph`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::hostile::cubin_with_hostile_names;
use crate::support::{case, cubin, custack, json, repo, source, stderr, stdout};

fn tracer() -> PathBuf {
    cubin(&repo("tests/fixtures/graph/tracer.cu"), "13.5/sm_90/release", &["-lineinfo"])
}

fn graph(input: &Path, flags: &[&str]) -> String {
    stdout(custack(["graph"]).arg(input.file_name().unwrap()).args(flags).current_dir(input.parent().unwrap()))
}

/// PTX in which each function has so many local bytes and this body. Those named `k…` are kernels.
fn ptx(name: &str, functions: &[(String, u32, String)]) -> PathBuf {
    let mut text = String::from(".version 8.0\n.target sm_80\n.address_size 64\n");
    functions.iter().filter(|it| !it.0.starts_with('k')).for_each(|it| writeln!(text, ".func {}();", it.0).unwrap());
    for (name, bytes, body) in functions {
        let kind = if name.starts_with('k') { ".visible .entry" } else { ".func" };
        writeln!(text, "{kind} {name}() {{ .local .b8 depot[{bytes}]; .reg .b64 %rd<2>; {body} ret; }}").unwrap();
    }
    source(name, &text)
}

/// The totals of the lines that are marked as the deepest path.
fn marked_totals(tree: &str) -> Vec<u64> {
    tree.lines().filter_map(|line| line.strip_prefix("* ")?.split_whitespace().nth(1)?.parse().ok()).collect()
}

#[test]
#[ignore = "needs CUDA"]
fn a_tree_shows_frames_totals_cycles_pointers_and_the_deepest_path() {
    insta::assert_snapshot!(graph(&tracer(), &[]));
}

#[test]
#[ignore = "needs CUDA"]
fn a_stated_depth_gives_the_bound_of_explain() {
    let flags = ["--kernel", "shadows", "--depth", "traverse=32"];
    let bound = &json(&[&["explain"], &flags[..]].concat(), &tracer())["kernels"][0]["stack_bytes"];
    let tree = graph(&tracer(), &flags);
    assert!(
        tree.contains(&format!("needs {bound} bytes with the stated facts; the default limit of 1024 is too small")),
        "{tree}"
    );
    assert!(tree.contains(&format!("↺ (down to {bound})")), "{tree}");
}

#[test]
#[ignore = "needs CUDA"]
fn the_marked_path_ends_at_the_bound() {
    for name in ["plain_chain", "table_bounded", "virtual_false_cycle", "system_calls"] {
        for build in ["13.0/sm_90/debug", "13.0/sm_90/rdc"] {
            let input = cubin(&case(name), build, &[]);
            let flags = ["--kernel", "probe", "--const-table", "*"];
            let bound =
                json(&[&["explain", "--all"], &flags[..]].concat(), &input)["kernels"][0]["stack_bytes"].as_u64();
            assert!(bound > Some(0), "{name} {build}");
            assert_eq!(marked_totals(&graph(&input, &flags)).last().copied(), bound, "{name} {build}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn the_way_round_a_cycle_and_the_way_out_are_both_marked() {
    let tree = graph(&cubin(&case("virtual_composite"), "13.0/sm_90/debug", &[]), &[]);
    let is_marked = |name: &str| tree.lines().any(|line| line.starts_with('*') && line.contains(name));
    assert!(is_marked("Group::hit") && is_marked("Sphere::hit") && !is_marked("Group::Group"), "{tree}");
}

#[test]
#[ignore = "needs CUDA"]
fn json_links_each_node_to_its_deepest_callee() {
    let document = json(&["graph", "--kernel", "shadows"], &tracer());
    let graph = &document["graphs"][0];
    let node = |index: &Value| index.as_u64().map(|index| &graph["nodes"][index as usize]);
    let path: Vec<_> =
        std::iter::successors(node(&graph["roots"][0]["node"]), |it| node(&it["deepest_callee"])).collect();
    let names: Vec<_> = path.iter().map(|node| node["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["shadows", "bvh::traverse", "bvh::hit_triangle"]);
    assert_eq!(path.iter().map(|node| node["cycle"].is_null()).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(path[0]["formulas"], json(&["explain", "--kernel", "shadows"], &tracer())["kernels"][0]["formulas"]);
    assert!(path[0]["stack_bytes"].is_null());
    assert_eq!(path[2]["stack_bytes"], path[2]["frame_bytes"]);
}

#[test]
fn a_shared_subtree_is_listed_once() {
    const RUNGS: usize = 60;
    let calls = |rung| if rung < RUNGS { format!("call a{rung}; call b{rung};") } else { String::new() };
    let rungs = (0..RUNGS).flat_map(|rung| ["a", "b"].map(|side| (format!("{side}{rung}"), 8, calls(rung + 1))));
    let input = ptx("ladder.ptx", &rungs.chain([("k".into(), 8, calls(0))]).collect::<Vec<_>>());
    let tree = graph(&input, &["--all"]);
    assert!(tree.lines().count() < 5 * RUNGS);
    assert_eq!(tree.matches("shown above").count(), 2 * (RUNGS - 2));
    assert_eq!(marked_totals(&tree).last(), Some(&(8 * (RUNGS as u64 + 1))));
}

#[test]
fn a_long_chain_stays_narrow_and_is_shared_by_its_kernels() {
    const DEPTH: usize = 10_000;
    let link = |at| (format!("f{at}"), 8, if at + 1 < DEPTH { format!("call f{};", at + 1) } else { String::new() });
    let kernels = (0..50).map(|at| (format!("k{at}"), 8, "call f0;".into()));
    let input = ptx("chain.ptx", &(0..DEPTH).map(link).chain(kernels).collect::<Vec<_>>());

    let whole = graph(&input, &["--all"]);
    assert!(marked_totals(&whole).contains(&80_008));
    assert!(whole.lines().count() < DEPTH + 400 && whole.lines().all(|line| line.chars().count() < 100));
    let short = graph(&input, &["--top", "1"]);
    assert!(short.lines().count() < 120 && short.contains("calls not shown; down to at least 80008"), "{short}");
    assert_eq!(graph(&input, &["--all", "--format", "dot"]).matches("penwidth").count(), DEPTH - 1 + 50);
}

#[test]
fn calls_through_pointers_share_their_targets() {
    const COUNT: u32 = 2000;
    let call = "ld.u64 %rd1, [%rd0]; prototype: .callprototype _; call %rd1, prototype;";
    let take_all: String = (0..COUNT).map(|at| format!("st.u64 [%rd0], t{at}; call c{at};")).collect();
    let functions =
        (0..COUNT).flat_map(|at| [(format!("t{at}"), 8 + at, String::new()), (format!("c{at}"), 8, call.into())]);
    let input = ptx("pointers.ptx", &functions.chain([("k".into(), 8, take_all)]).collect::<Vec<_>>());

    let short = graph(&input, &[]);
    assert!(short.lines().count() < 60 && short.contains("pointer to 2000 targets") && short.contains("… 1988 more"));
    assert_eq!(marked_totals(&short).last(), Some(&(8 + 8 + 8 + 1999)), "{short}");
    assert_eq!(graph(&input, &["--format", "dot"]).matches(" -> ").count(), 3 * COUNT as usize);
}

#[test]
fn a_library_shows_its_deepest_kernels_and_counts_the_rest() {
    let kernels: Vec<_> = (1..=500).map(|at| (format!("k{at}"), at, String::new())).collect();
    let input = ptx("library.ptx", &kernels);
    let tree = graph(&input, &[]);
    assert_eq!(marked_totals(&tree), (491..=500).rev().collect::<Vec<_>>());
    assert!(tree.contains("The deepest 10 of 500 kernels"), "{tree}");
    assert_eq!(json(&["graph"], &input)["graphs"][0]["roots"].as_array().unwrap().len(), 500);
}

#[test]
fn code_without_kernels_is_drawn_from_its_device_functions() {
    let input = ptx("functions.ptx", &[("inner".into(), 8, String::new()), ("outer".into(), 16, "call inner;".into())]);
    assert!(graph(&input, &["--top", "1"]).contains("*    16     16  outer\n*     8     24  └─ inner"));
}

#[test]
#[ignore = "needs CUDA"]
fn what_has_no_graph_is_an_error() {
    let log = custack(["graph"]).arg(repo("tests/fixtures/logs/werror.log")).output().unwrap();
    assert_eq!(log.status.code(), Some(2));
    assert!(stderr(&log).contains("werror.log: it is a log"), "{}", stderr(&log));
    let misspelt = custack(["graph", "--kernel", "shadow"]).arg(tracer()).output().unwrap();
    assert_eq!(misspelt.status.code(), Some(2));
    assert!(stderr(&misspelt).contains("`shadows`"), "{}", stderr(&misspelt));
}

#[test]
#[ignore = "needs CUDA"]
fn names_cannot_drive_a_terminal() {
    let tree = stdout(custack(["graph", "--full-names"]).arg(cubin_with_hostile_names()).env("CLICOLOR_FORCE", "1"));
    assert!(tree.contains(r"\u{1b}[2J\u{202e}\n") && !tree.contains("\u{1b}[2J"), "{tree}");
}
