//! Every command and format gives the same stack, limit and verdict for the same input and facts.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::project::{Project, assert_has};
use crate::support::{case, cubin, repo};

/// The data that the page's scripts read.
fn page_data(page: &str) -> Value {
    let start = page.split_once("id=\"data\">").unwrap().1;
    serde_json::from_str(start.split_once("</script>").unwrap().0).unwrap()
}

/// `inputs` have one kernel, whose bound under `facts` is `stack`.
fn assert_all_agree(facts: &str, inputs: &[&Path], stack: Option<u64>, limit: Option<u64>, verdict: &str) {
    let project = Project::new(facts);
    let run = |line: &str| project.run(line, inputs);
    let explained = project.json("explain --all", inputs);
    let least = &explained["kernels"][0]["least_bytes"];
    assert_eq!((&explained["kernels"][0]["stack_bytes"], &explained["limit"]["bytes"]), (&json!(stack), &json!(limit)));

    for (command, record, least_field) in [
        ("explain --all", "/kernels/0", "least_bytes"),
        ("check --all", "/kernels/0", "least_bytes"),
        ("resources", "/functions/0", "least_stack_bytes"),
        ("graph", "/graphs/0/nodes/0", "least_bytes"),
    ] {
        let document = project.json(command, inputs);
        let record = document.pointer(record).unwrap();
        assert_eq!((&record["stack_bytes"], &record[least_field]), (&json!(stack), least), "{command}");
        assert_eq!((&document["verdict"], &document["limit"]), (&json!(verdict), &explained["limit"]), "{command}");
    }
    for command in ["explain", "resources"] {
        let page = page_data(&run(&format!("{command} --format html")).stdout);
        let figures = page["rows"][0].as_array().unwrap().last().unwrap();
        assert_eq!((&page["header"]["verdict"][0], &figures[0]), (&json!(verdict), least), "{command}");
        let [bytes, step] = ["limitBytes", "limitStep"].map(|field| page["whole"][field].as_u64().unwrap());
        assert!(limit.is_none_or(|limit| bytes.next_multiple_of(step) == limit), "{command}");
    }

    let cell = stack.map_or(format!("≥{least}"), |bytes| bytes.to_string());
    let text = run("explain --all").stdout;
    assert!(text.lines().any(|line| line.starts_with(&format!("{verdict}: "))), "{text}");
    for table in [text, run("resources").stdout, run("resources --format markdown").stdout] {
        assert!(table.split_whitespace().any(|word| word == cell), "no {cell} in:\n{table}");
    }
    let csv = run("resources --format csv").stdout;
    let column = |line: usize| csv.lines().nth(line).unwrap().split(',').collect::<Vec<_>>();
    let at = column(0).iter().position(|title| *title == "stack_bytes").unwrap();
    assert_eq!(column(1)[at].parse().ok(), stack);

    assert_eq!(run("explain --format limit").stdout.trim().parse().ok(), limit);
    assert_eq!(run("explain --format header").stdout.split_whitespace().last().and_then(|it| it.parse().ok()), limit);
    for format in ["text", "json", "sarif", "github"] {
        assert_eq!(run(&format!("check --format {format}")).status == 0, verdict == "safe", "{format}");
    }
    project.run("check --baseline b.json --update-baseline", &inputs[..1]);
    let stored: Value = serde_json::from_slice(&std::fs::read(project.path("b.json")).unwrap()).unwrap();
    assert_eq!(stored["kernels"][0]["stack_bytes"], json!(stack));
}

#[test]
fn on_the_example_under_each_verdict() {
    let example = &*repo("examples/bvh.cubin");
    assert_all_agree("", &[example], None, None, "unknown");
    assert_all_agree("[depth]\ntraverse = 2", &[example], Some(96), Some(1024), "safe");
    assert_all_agree("[depth]\ntraverse = 32", &[example], Some(1536), Some(1536), "unsafe");
    assert_all_agree("stack-limit = 2048\n[depth]\ntraverse = 32", &[example], Some(1536), Some(1536), "safe");
}

#[test]
fn an_input_that_was_not_read_leaves_no_limit_and_nothing_safe() {
    assert_all_agree(
        "[depth]\ntraverse = 2",
        &[&repo("examples/bvh.cubin"), "missing.o".as_ref()],
        Some(96),
        None,
        "unknown",
    );
}

#[test]
#[ignore = "needs CUDA"]
fn on_a_clean_kernel_and_on_a_false_alarm() {
    assert_all_agree("", &[&cubin(&case("plain_chain"), "13.0/sm_90/release", &[])], Some(160), Some(1024), "safe");
    let alarm = cubin(&case("array_of_objects"), "13.5/sm_90/debug", &[]);
    let stack = Project::new("").json("explain", &[&alarm])["kernels"][0]["stack_bytes"].as_u64();
    assert_all_agree("", &[&alarm], stack, stack.map(|bytes| bytes.next_multiple_of(16)), "unsafe");
}

#[test]
fn each_kernel_pattern_must_match() {
    let project = Project::new("[depth]\ntraverse = 2");
    for command in ["explain", "check", "resources", "graph"] {
        let ran = project.run(&format!("{command} --kernel render --kernel rendr"), &[&repo("examples/bvh.cubin")]);
        assert_eq!(ran.status, 2, "{command}");
        assert_has(&ran.stderr, "no kernel matches `rendr`; the nearest is `render`");
        assert!(!ran.stdout.contains("safe:") && !ran.stdout.contains("passed:"), "{}", ran.stdout);
    }
}
